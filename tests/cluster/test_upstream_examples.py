"""Katib's and the training operator's example files, applied as their users apply them.

Only the trainer is swapped, and in the file's text, so that kubectl reads the rest as written.
"""

import json
import os
import re
import subprocess
import sys
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
import yaml

from katib_api.kube.objects import labels_of, name_of, status_of
from katib_api.models import labels
from scripts.build_image import IMAGE as OUR_IMAGE
from tests.api.samples import UPSTREAM, upstream_files
from tests.cluster.harness.kubectl import Kubectl
from tests.scenarios.early_stopping import EVENT_WRITER
from tests.scenarios.manifests import IMAGE as BUSYBOX
from tests.scenarios.manifests import batch_job
from tests.scenarios.world import outcome
from tests.trainers import FOLDER, inline
from tests.waiting import wait_until

ON_REQUEST = pytest.mark.skipif(
    not os.environ.get("KATIB_TEST_EVERY_EXAMPLE"),
    reason="runs hundreds of trials: set KATIB_TEST_EVERY_EXAMPLE=1",
)
pytestmark = [
    pytest.mark.skipif(not UPSTREAM.is_dir(), reason="needs upstream's example manifests"),
    pytest.mark.timeout(1200),
]

# Their jobs are run by operators that this cluster lacks.
FOREIGN = {
    "argoproj.io": "workflows",
    "tekton.dev": "pipelineruns",
    "trainer.kubeflow.org": "trainjobs",
    "kubeflow.org": "mpijobs",
}
NOT_RUN = re.compile("nas_|argo_|tekton_|mpijob|xgboostjob|trainjob")
EXPERIMENTS = [p for p in sorted(UPSTREAM.glob("katib-*/*.yaml")) if not NOT_RUN.search(p.name)]
BARE_JOBS = sorted(UPSTREAM.glob("tfjob-*/*.yaml"))
# The name is looked up after admission, and another test may be running the same file.
ADMITTED = re.compile("^Warning: .*katib convert|AlreadyExists")

RATES = {"lr", "--lr", "eta", "learning_rate", "--learning_rate"}
WRITES_EVENTS = f"""{EVENT_WRITER}
import pathlib, sys
options = dict(option.replace("_", "-").split("=") for option in sys.argv[1:])
folder = pathlib.Path(options.get("--log-path") or options["--log-dir"], "test")
tag = "accuracy_1" if "--log-dir" in options else "accuracy"
for step, lag in enumerate([0.0002, 0.0001, 0]):
    append(folder, scalar(tag, 1 - float(options["--learning-rate"]) / 100 - lag, step))
"""
STORED_TEMPLATE = batch_job(
    {
        "name": "training-container",
        "image": "trainer",
        "command": [
            "python3",
            "train.py",
            "--lr=${trialParameters.learningRate}",
            "--num-layers=${trialParameters.numberLayers}",
            "--optimizer=${trialParameters.optimizer}",
        ],
    }
)


def with_trainer(text, image, command):
    """Each container gets this image, and this command in place of Python and its script."""

    def as_items(found):
        return "".join(f"{found[1]}- {json.dumps(word)}\n" for word in command)

    text, swapped = re.subn(r'(?m)^( *)- "?python3?"?\n *- .*\n', as_items, text)
    added = "" if swapped else f"command: {json.dumps(command)}"
    text = re.sub(r"(?m)^( *)image: .*", lambda m: f"{m[1]}image: {image}\n{m[1]}{added}", text)
    # Our images are on the node and in no registry, and the node has no GPU or FPGA.
    text = text.replace("imagePullPolicy: Always", "imagePullPolicy: IfNotPresent")
    return re.sub(r"(nvidia\.com/gpu|xilinx/[\w-]+): 1", r"\1: 0", text)


def with_our_collector(text):
    command = json.dumps(["python3", *inline("file_collector.py")])
    return re.sub(
        r"(?m)^( *)imagePullPolicy: .*\n(?= *name: custom-)",
        lambda found: f"{found[0]}{found[1]}command: {command}\n",
        text.replace(f"image: {BUSYBOX}", f"image: {OUR_IMAGE}"),
    )


def volume_for(claim, namespace, folder):
    """The test cluster has no storage provisioner."""
    spec = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "hostPath": {"path": str(folder)},
        "claimRef": {"namespace": namespace, "name": claim},
    }
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": claim},
        "spec": spec,
    }


def claim_of(name):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    metadata = {"name": name}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}


@asynccontextmanager
async def applied(world, text, presumed):
    """The world of the file's own namespace, and its object as it ended."""
    obj = yaml.safe_load(text)
    world = replace(world, namespace=obj["metadata"].get("namespace", world.namespace))
    kubectl = Kubectl(world.namespace)
    whole = "\n---\n".join([*map(json.dumps, presumed), text])
    kubectl("apply", "--filename=-", input=whole)
    try:
        yield world, await replace(world, patience=1000).ended(obj)
    finally:
        kubectl("delete", "--filename=-", "--wait=false", input=whole)


def test_an_editor_of_the_namespace_may_create_each(installed, namespace):
    Kubectl().apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "argo"}})
    rules = [
        {"apiGroups": [group], "resources": resources.split(","), "verbs": ["create"]}
        for group, resources in FOREIGN.items()
    ]
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "rules": rules}
    Kubectl().apply(role | {"metadata": {"name": namespace}})
    for place in map(Kubectl, ("kubeflow", "argo", namespace)):
        for granted in ("edit", namespace):
            options = (f"--clusterrole={granted}", f"--user={namespace}")
            place("create", "rolebinding", f"{namespace}-{granted}", *options)

    def dry_run(path):
        home = yaml.safe_load(path.read_text())["metadata"].get("namespace", namespace)
        options = ("--dry-run=server", f"--as={namespace}", "--filename", path)
        result = Kubectl(home)("create", *options, check=False)
        return [line for line in result.stderr.splitlines() if not ADMITTED.search(line)]

    # A new binding takes a moment to come into force.
    wait_until(lambda: not dry_run(BARE_JOBS[0]))
    for path in upstream_files():
        assert dry_run(path) == [], path


def test_katib_validate_accepts_each_but_architecture_search():
    command = [sys.executable, "-m", "pykatib", "validate", *upstream_files()]

    result = subprocess.run(command, capture_output=True, text=True)

    expected = [f"{path}: ok" for path in upstream_files() if not path.name.startswith("nas_")]
    assert result.stdout.splitlines() == expected, result.stderr


@ON_REQUEST
@pytest.mark.parametrize("path", EXPERIMENTS, ids=lambda path: path.stem)
async def test_experiment_succeeds_with_the_values_of_its_trainer(world, path, tmp_path):
    text = path.read_text()
    spec = yaml.safe_load(text)["spec"]
    collector = spec.get("metricsCollectorSpec", {}).get("collector", {}).get("kind")
    # Where the search is the example's point, the goal is out of reach and the whole budget runs.
    floor = 0.1 if path.name.startswith(("hp-tuning", "early-stopping")) else 0
    settings = f"FLOOR={floor} LINGER={3 if 'earlyStopping' in spec else 0}"
    trainer = BUSYBOX, ["sh", "-c", f"{settings}\n{(FOLDER / 'stand_in.sh').read_text()}", "sh"]
    if collector == "TensorFlowEvent":
        trainer = OUR_IMAGE, ["python3", "-c", WRITES_EVENTS]
    text = with_trainer(text, *trainer)
    text = with_our_collector(text) if collector == "Custom" else text
    presumed = []
    if source := spec["trialTemplate"].get("configMap"):
        shared = {"name": source["configMapName"], "labels": {labels.COMPONENT: "trial-templates"}}
        data = {source["templatePath"]: with_trainer(yaml.safe_dump(STORED_TEMPLATE), *trainer)}
        presumed = [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": shared, "data": data}]
    if spec["algorithm"]["algorithmName"] == "pbt":
        presumed = [volume_for("simple-pbt-pbt", "kubeflow", tmp_path)]

    async with applied(world, text, presumed) as (home, ended):
        name = name_of(ended)
        trials = [t for t in await home.trials() if labels_of(t.object)[labels.EXPERIMENT] == name]

    reason = "ExperimentMaxTrialsReached" if floor else "ExperimentGoalReached"
    assert outcome(ended)[:2] == ("Succeeded", reason), outcome(ended)
    losses = {t.name: checked_loss(t, spec, floor) for t in trials if t.is_finished}
    best = losses[status_of(ended)["currentOptimalTrial"]["bestTrialName"]]
    # Once a goal is reached, the trials that are still running may yet do better.
    if floor:
        assert (len(losses), best) == (spec["maxTrialCount"], min(losses.values()))


def checked_loss(trial, spec, floor):
    """Holds the trial's point to the space, and each of its metrics to that point."""
    assert trial.state in ("Succeeded", "EarlyStopped"), trial.cause
    job = json.dumps(trial.object["spec"]["runSpec"])
    for parameter in spec["parameters"]:
        space, value = parameter["feasibleSpace"], trial.assignments[parameter["name"]]
        assert f'={value}"' in job
        assert value in space.get("list", ()) or (
            float(space["min"]) <= float(value) <= float(space["max"])
        )
    (rate,) = (float(value) for name, value in trial.assignments.items() if name in RATES)
    loss = floor + rate / 100
    objective = spec["objective"]
    names = [objective["objectiveMetricName"], *objective.get("additionalMetricNames", ())]
    metrics = {m["name"]: m for m in status_of(trial.object)["observation"]["metrics"]}
    # A trial that is stopped may not have made the last of its three reports.
    margin = 1e-7 if trial.state == "Succeeded" else 1.01e-4
    for name in names:
        expected = 1 - loss if "accuracy" in name else loss
        assert float(metrics[name]["latest"]) == pytest.approx(expected, abs=margin)
    assert trial.objective_value == metrics[names[0]]["latest"]
    return trial.score if objective["type"] == "minimize" else 1 - trial.score


@pytest.mark.parametrize("path", BARE_JOBS, ids=lambda path: path.stem)
async def test_bare_job_succeeds_and_its_chief_knows_its_peers(world, path, tmp_path):
    text = with_trainer(path.read_text(), BUSYBOX, ["sh", "-c", 'echo "${TF_CONFIG:-null}"', "sh"])
    job = yaml.safe_load(text)
    namespace = job["metadata"].get("namespace", world.namespace)
    presumed = [
        made
        for claim in re.findall(r'claimName: "?([\w-]+)', text)
        for made in (volume_for(claim, namespace, tmp_path), claim_of(claim))
    ]
    counts = {key.lower(): r["replicas"] for key, r in job["spec"]["tfReplicaSpecs"].items()}
    chief = "chief" if "chief" in counts else "worker"

    async with applied(world, text, presumed) as (home, ended):
        config = json.loads(await home.output(f"{name_of(job)}-{chief}-0"))

    assert outcome(ended)[0] == "Succeeded", outcome(ended)
    if sum(counts.values()) == 1:
        assert config is None
    else:
        assert config["task"] == {"type": chief, "index": 0}
        assert {role: len(hosts) for role, hosts in config["cluster"].items()} == counts
