"""Plugins in pods of their own, added to katib-config while the controller runs."""

import fcntl
import json
import os
from contextlib import contextmanager

import pytest
import yaml

from katib_api.kube.objects import status_of
from scripts.build_image import IMAGE
from tests.cluster.harness.images import EXAMPLE_PLUGIN, SDK_IMAGE
from tests.cluster.harness.kubectl import Kubectl
from tests.cluster.harness.sandbox import INSIDE_VARIABLE, ROOT
from tests.scenarios.early_stopping import trainer
from tests.scenarios.manifests import IMAGE as BUSYBOX
from tests.scenarios.manifests import algorithm, experiment
from tests.scenarios.tuning import REPORT, best
from tests.waiting import wait_until

BACKWARDS = {
    "image": SDK_IMAGE,
    "command": ["python3", "-c", (ROOT / "tests/trainers/sdk_plugin.py").read_text()],
}
STOPPER = """
from pykatib.plugin import Rule, Stopper, serve

class WorseThanTheFirst(Stopper):
    def rules(self, experiment, curve):
        for trial in experiment.trials[:1]:
            yield Rule(cut_off=curve(trial)[-1], start_step=2)

serve(WorseThanTheFirst())
"""


@pytest.fixture
def configured(installed, tmp_path_factory):
    """Under the lock of `apply_manifests`, which would put the shipped config back."""

    @contextmanager
    def configure(**runtime):
        with (tmp_path_factory.getbasetemp().parent / "manifests.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            config = yaml.safe_load((ROOT / "manifests/services/katib-config.yaml").read_text())
            data = {"katib-config.yaml": yaml.safe_dump(config | {"runtime": runtime})}
            patch = ("patch", "configmap/katib-config", "--patch", json.dumps({"data": data}))
            Kubectl("kubeflow")(*patch)
            yield

    return configure


@pytest.mark.skipif(not os.environ.get(INSIDE_VARIABLE), reason="needs a hostPath volume")
async def test_plugins_on_katibs_stubs_and_on_ours_drive_an_experiment(
    configured, world, kubectl, tmp_path
):
    backwards = {
        "algorithmName": "backwards",
        **BACKWARDS,
        "persistentVolumeSpec": {
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": str(tmp_path)},
            "persistentVolumeReclaimPolicy": "Retain",
        },
    }
    stopper = {"algorithmName": "worse", "image": IMAGE, "command": ["python3", "-c", STOPPER]}
    obj = experiment(
        trainer(REPORT),
        "91",
        algorithm=algorithm("backwards"),
        earlyStopping=algorithm("worse"),
        parallelTrialCount=1,
        resumePolicy="FromVolume",
    )

    with configured(suggestions=[backwards], earlyStoppings=[stopper]):
        ended = await world.run(obj)

    trials = await world.trials()
    assert [(t.state, t.score) for t in trials] == [("Succeeded", 1), ("EarlyStopped", 9)]
    assert best(ended) == ("1", "1")
    wait_until(lambda: not kubectl.get("deployments,services"))
    assert status_of(kubectl.get("pvc", "search-backwards"))["phase"] == "Bound"


async def test_example_plugin_runs_from_its_image(configured, world):
    config = yaml.safe_load((EXAMPLE_PLUGIN / "katib-config.yaml").read_text())
    obj = yaml.safe_load((EXAMPLE_PLUGIN / "experiment.yaml").read_text())
    obj["spec"] |= {"maxTrialCount": 1, "resumePolicy": "LongRunning"}

    with configured(**config["runtime"]):
        ended = await world.run(obj)

    assert status_of(ended)["trialsSucceeded"] == 1
    assert await world.names("Deployment") == ["bowl-compass-compass"]


async def test_plugin_that_cannot_run_says_why_and_can_be_mended(configured, world):
    crash = {"image": BUSYBOX, "command": ["sh", "-c", "echo ImportError: no torch; exit 1"]}
    entries = {
        "misspelt": {"image": "localhost/absent:1", "imagePullPolicy": "Never"},
        "crash": crash,
    }

    with configured(suggestions=[{"algorithmName": name, **e} for name, e in entries.items()]):
        objects = [
            await world.create(experiment(REPORT, name=name, algorithm=algorithm(name)))
            for name in entries
        ]
        waits = [
            await world.until_condition(o, "Waiting", "SuggestionUnavailable") for o in objects
        ]

    assert "cannot get the image localhost/absent:1" in waits[0]["message"]
    assert "exited with code 1. Last output: ImportError: no torch" in waits[1]["message"]

    mended = {"algorithmName": "misspelt", **BACKWARDS}
    with configured(suggestions=[mended]):
        assert best(await world.ended(objects[0])) == ("1", "1")
