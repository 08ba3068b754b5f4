"""A trial's files on a claim and in S3, through evictions and the store's troubles."""

import io
import subprocess
import time
import zipfile
from contextlib import suppress
from functools import partial

import h5py
import numpy as np
import pytest

from katib_api.jobs.registry import pod_templates
from katib_api.kube.objects import status_of
from katib_artifacts.bucket import Bucket, StoreError
from katib_artifacts.snapshots import Snapshots
from tests.cli.conftest import Katib
from tests.cluster.stores import bind_claim, secret
from tests.cluster.test_causes import evict
from tests.cluster.test_examples import example
from tests.cluster.test_fetching import user
from tests.scenarios.manifests import (
    AT_THE_GATE,
    FOR_EVER,
    X,
    batch_job,
    container,
    experiment,
    replica,
    tfjob,
)
from tests.scenarios.world import outcome
from tests.seaweedfs import BUCKET
from tests.waiting import eventually

SAVE_MODEL = 'echo "model $1" > $KATIB_TRIAL_DIR/model; echo loss=$1'


@pytest.fixture
def stored(request, tmp_path):
    """Return a function that reads a trial's files from its store, past pykatib's pods."""

    def read(trial):
        folder = trial.object["spec"]["artifacts"]
        if "claimName" in folder:
            root = tmp_path / "claim" / folder["path"]
            return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*")}
        (keys := tmp_path / "keys").mkdir(exist_ok=True)
        for name, value in request.getfixturevalue("seaweedfs").secret.items():
            (keys / name).write_text(value)
        saved = Snapshots(Bucket(folder["url"], folder["path"], keys))
        return {file.name: b"".join(saved.read(file.name)) for file in saved.files()}

    return read


async def test_without_a_store_the_folder_is_there_all_the_same(world):
    script = "touch $KATIB_TRIAL_DIR/model && test $1 = $KATIB_TRIAL_DIR && echo loss=$2"
    trainer = container(script, "$(KATIB_TRIAL_DIR)", X, securityContext={"runAsUser": 1234})

    ended = await world.run(experiment(tfjob(Worker=replica(trainer))))

    assert outcome(ended)[0] == "Succeeded", outcome(ended)
    assert "files" not in status_of((await world.first_trial()).object)


async def test_replicas_share_the_folder_and_one_that_never_ends_is_saved_too(
    world, kubectl, store, stored
):
    kubectl("label", "namespace", world.namespace, "pod-security.kubernetes.io/enforce=baseline")
    chief = f"until [ -e $KATIB_TRIAL_DIR/shard ]; do sleep 0.1; done; {SAVE_MODEL}"
    server = f"umask 077; echo shard > $KATIB_TRIAL_DIR/shard; {FOR_EVER}"
    job = tfjob(Chief=replica(container(chief, X)), PS=replica(container(server, name="server")))

    await world.run(experiment(job, artifacts=store))

    trial = await world.first_trial()
    assert (trial.state, status_of(trial.object)["files"]["state"]) == ("Succeeded", "Saved")
    assert stored(trial) == {"model": b"model 1\n", "shard": b"shard\n"}
    await world.until_names("Pod")


async def test_a_checkpoint_that_an_eviction_cuts_off_replaces_nothing(
    world, kubectl, s3_store, stored
):
    script = f"""cd $KATIB_TRIAL_DIR
        if [ -e model ]; then echo loss=$(wc -c < model).$1; exit; fi
        printf whole > model; {AT_THE_GATE}
        exec 3> model; printf ha >&3; echo writing; sleep 3600"""
    job = tfjob(Worker=world.gated(container(script, X)))
    created = await world.create(experiment(job, artifacts=s3_store))
    trial = await world.first_trial()
    await eventually(lambda: stored(trial), world.patience, interval=0.2)
    world.open_gate()
    await world.until_output(f"{trial.name}-worker-0", "writing")

    evict(kubectl, f"{trial.name}-worker-0")

    await world.ended(created)
    assert (await world.first_trial()).objective_value == "5.1"


async def test_a_job_under_restricted_pod_security_and_with_no_command_keeps_its_files(
    world, kubectl, s3_store, stored
):
    kubectl("label", "namespace", world.namespace, "pod-security.kubernetes.io/enforce=restricted")
    trainer = container(f"umask 077; {SAVE_MODEL}", X, name="main")
    trainer["args"] = trainer.pop("command")
    trainer["securityContext"] = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    job = batch_job(trainer, pod={"securityContext": {"runAsNonRoot": True, "runAsUser": 1234}})

    await world.run(experiment(job, artifacts=s3_store, template={"retain": True}))

    trial = await world.first_trial()
    assert (trial.state, stored(trial)) == ("Succeeded", {"model": b"model 1\n"})
    await world.until_condition({"kind": "Job", "metadata": {"name": trial.name}}, "Complete")


async def test_a_trainer_that_fails_fails_its_trial_and_leaves_its_files(world, s3_store, stored):
    trainer = container(f"{SAVE_MODEL}; exit 3", X, name="main")

    await world.run(experiment(batch_job(trainer, backoffLimit=0), artifacts=s3_store))

    trial = await world.first_trial()
    assert trial.state == "Failed"
    assert "exited with code 3" in trial.cause.message
    await world.until_names("Pod")
    assert stored(trial) == {"model": b"model 1\n"}


async def test_wrong_keys_hold_the_start_until_they_are_corrected(
    world, kubectl, seaweedfs, s3_store
):
    kubectl.apply(secret("store", seaweedfs.secret | {"AWS_SECRET_ACCESS_KEY": "wrong"}))
    created = await world.create(experiment(SAVE_MODEL, artifacts=s3_store))

    waiting = await world.until_condition(created, "Waiting", "StoreUnavailable")
    assert "SignatureDoesNotMatch" in waiting["message"]

    kubectl.apply(secret("store", seaweedfs.secret))

    # The kubelet would bring the new keys within a minute. Any change to the pod hurries it.
    def has_ended():
        # Unchecked, as the pod may be deleted just after kubectl has listed it.
        kubectl("annotate", "pods", "--all", "--overwrite", f"at={time.time()}", check=False)
        return "completionTime" in status_of(kubectl.get("experiment", "search"))

    await eventually(has_ended, world.patience, interval=1)
    assert (await world.first_trial()).state == "Succeeded"


async def test_a_finished_training_waits_for_a_full_store_or_says_what_is_lost(
    world, kubectl, seaweedfs, s3_store, stored
):
    job = tfjob(Worker=world.gated(container(f"echo ready; {AT_THE_GATE}; {SAVE_MODEL}", X)))
    created = await world.create(experiment(job, ["1", "2"], artifacts=s3_store))
    await eventually(lambda: len(kubectl.get("pods")) == 2, world.patience, interval=0.2)
    kept, lost = await world.trials_with("1", "2")
    for trial in (kept, lost):
        await world.until_output(f"{trial.name}-worker-0", "ready")

    with seaweedfs.full(f"katib/{world.namespace}"):
        world.open_gate()
        for obj in (kept.object, lost.object, created):
            waiting = await world.until_condition(obj, "Waiting", "FilesNotSaved")
            assert f"s3://{BUCKET}/katib answers" in waiting["message"]
        kubectl("delete", "pod", f"{lost.name}-worker-0", "--grace-period=1")
        await world.ended(lost.object)
    await world.ended(created)

    kept, lost = await world.trials_with("1", "2")
    assert (kept.state, stored(kept)) == ("Succeeded", {"model": b"model 1\n"})
    assert status_of(kept.object)["files"]["state"] == "Saved"
    assert (lost.state, lost.objective_value, stored(lost)) == ("Succeeded", "2", {})
    assert status_of(lost.object)["files"]["state"] == "Incomplete"
    assert "Its files may be missing" in lost.cause.message


async def test_a_claim_that_is_missing_and_then_full_holds_the_start(
    world, kubectl, tmp_path, stored
):
    created = await world.create(experiment(SAVE_MODEL, artifacts={"claimName": "models"}))
    waiting = await world.until_condition(created, "Waiting", "Unschedulable")
    assert '"models" not found' in waiting["message"]
    assert "Create it" in waiting["message"]

    (volume := tmp_path / "claim").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", volume], check=True)
    try:
        (volume / "filler").write_bytes(bytes(1 << 20))
        bind_claim(world.namespace, "models", volume)
        waiting = await world.until_condition(created, "Waiting", "StoreUnavailable")
        assert "is full" in waiting["message"]

        (volume / "filler").unlink()
        await world.ended(created)
        assert stored(await world.first_trial()) == {"model": b"model 1\n"}
    finally:
        subprocess.run(["umount", "--lazy", volume], check=True)


def test_the_best_job_runs_alone_with_a_folder_beside_the_trials(
    installed, kubectl, claim_store, tmp_path
):
    kubectl.apply(experiment(SAVE_MODEL, artifacts=claim_store))
    kubectl("wait", "--for=condition=Succeeded", "experiment/search", "--timeout=120s")
    here = ("--cluster", "-n", kubectl.namespace)

    printed = Katib(tmp_path)("best", "search", "-o", "manifest", *here).stdout

    kubectl("apply", "--filename", "-", input=printed)
    kubectl("wait", "--for=condition=Succeeded", "tfjob/search-best", "--timeout=120s")
    folder = tmp_path / "claim" / kubectl.namespace / "search" / "search-best"
    assert (folder / "model").read_text() == "model 1\n"


# The example's trainer. Unless it has resumed, one worker stops once four epochs are saved.
HELD_MIDWAY = """
import json, os, threading, train
worker = json.loads(os.environ['TF_CONFIG'])['task']['index']
load, evaluate, epochs = train.load_checkpoint, train.evaluate, []
def load_and_tell(*arguments):
    print("Epochs done:", done := load(*arguments), flush=True)
    epochs.extend([None] * done)
    train.evaluate = evaluate if done else hold
    return done
def hold(*arguments):
    if worker == WORKER and len(epochs) == 4 - worker:
        threading.Event().wait()
    epochs.append(None)
    return evaluate(*arguments)
train.load_checkpoint = load_and_tell
train.main()
"""


def digits(name, store, script=None):
    search = example("tensorflow", maxTrialCount=1, artifacts=store)
    search["metadata"]["name"] = name
    values = {"learning-rate": "0.05", "hidden-units": "16", "activation": "tanh"}
    listed = [{"name": key, "value": value} for key, value in values.items()]
    search["spec"]["initialTrials"] = [{"parameterAssignments": listed}]
    (pod,) = pod_templates(search["spec"]["trialTemplate"]["trialSpec"])
    # TensorFlow's workers take SIGTERM for a notice, and sit out the grace period.
    pod.template["spec"]["terminationGracePeriodSeconds"] = 1
    if script:
        pod.template["spec"]["containers"][0]["command"][1:2] = ["-c", script]
    return search


@pytest.mark.timeout(900)
async def test_an_evicted_tfjob_resumes_and_ends_with_its_twins_score_and_model(
    world, kubectl, claim_store, s3_store, stored, tmp_path
):
    world.patience = 400
    await world.create(digits("twin", claim_store))
    for name, store, worker in (("claim", claim_store, 1), ("s3", s3_store, 0)):
        await world.create(digits(name, store, f"WORKER = {worker}{HELD_MIDWAY}"))

    async def trial_of(name):
        return next((t for t in await world.trials() if t.name.startswith(f"{name}-")), None)

    def epochs_saved(trial):
        with suppress(KeyError, OSError, StoreError):
            return np.load(io.BytesIO(stored(trial)["checkpoint.npz"]))["epoch"]

    for name, worker in (("claim", 1), ("s3", 0)):
        trial = await eventually(partial(trial_of, name), world.patience, interval=0.5)
        await eventually(lambda t=trial: epochs_saved(t) == 4, world.patience, interval=1)
        evict(kubectl, f"{trial.name}-worker-{worker}")

    ada, results = user(kubectl, "ada", "edit", tmp_path), {}
    for name in ("twin", "claim", "s3"):
        ended = await world.ended({"kind": "Experiment", "metadata": {"name": name}})
        assert outcome(ended)[0] == "Succeeded", outcome(ended)
        ada("best", name, "--files", name + "-files", "--cluster")
        with zipfile.ZipFile(tmp_path / f"{name}-files" / "model.keras") as model:
            weights = h5py.File(io.BytesIO(model.read("model.weights.h5")))
            kernel = weights["layers/dense/vars/0"][()].tolist()
        results[name] = status_of(ended)["currentOptimalTrial"]["observation"], kernel
    assert results["claim"] == results["s3"] == results["twin"]
    for name in ("claim", "s3"):
        trial = await trial_of(name)
        assert status_of(trial.object)["reruns"] == 1
        assert "Epochs done: 4" in ada("logs", trial.name, "--cluster").stdout
