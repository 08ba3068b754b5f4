"""The job that `tune` builds for a cluster: its volumes, placement, workers and user."""

import json
import os

import pytest
import yaml

import pykatib
from katib_api.jobs.registry import pod_templates
from katib_api.models.kinds import EXPERIMENT
from katib_controller.local.store import LocalCluster
from pykatib import Experiment
from pykatib._api.blocking import call
from pykatib._api.run import target_of
from pykatib._api.submitting import create_or_resume
from pykatib._in_trial.folder import ensure_writable_working_folder

SPACE = {"x": [1]}
SPOT = {"key": "spot", "operator": "Exists"}


def built(**options):
    return Experiment.build(["python", "train.py"], SPACE, minimize="loss", **options)


def pods_of(manifest):
    job = manifest["spec"]["trialTemplate"]["trialSpec"]
    return {found.replica_type: (found.replicas, found.template) for found in pod_templates(job)}


def sent(**options):
    ((_, template),) = pods_of(yaml.safe_load(built(**options).to_yaml())).values()
    return template["spec"]


def test_options_reach_every_pod():
    manifest = built(
        volumes={"/data": "imagenet", "/Data": {"secret": {"secretName": "s"}, "readOnly": True}},
        service_account="trainer",
        node_selector={"pool": "gpu"},
        tolerations=[SPOT],
        labels={"team": "vision"},
        job_kind="PyTorchJob",
        workers=3,
        allow_duplicates=True,
    ).manifest

    pods, job = pods_of(manifest), manifest["spec"]["trialTemplate"]["trialSpec"]
    assert {name: count for name, (count, _) in pods.items()} == {"Master": 1, "Worker": 2}
    assert manifest["spec"]["allowDuplicates"]
    assert manifest["metadata"]["labels"] == job["metadata"]["labels"] == {"team": "vision"}
    for _, template in pods.values():
        (trainer,) = template["spec"].pop("containers")
        assert template["metadata"] == {"labels": {"team": "vision"}}
        assert template["spec"] == {
            "serviceAccountName": "trainer",
            "nodeSelector": {"pool": "gpu"},
            "tolerations": [SPOT],
            "volumes": [
                {"name": "data", "persistentVolumeClaim": {"claimName": "imagenet"}},
                {"name": "data-2", "secret": {"secretName": "s"}},
            ],
        }
        assert trainer["volumeMounts"] == [
            {"name": "data", "mountPath": "/data"},
            {"name": "data-2", "mountPath": "/Data", "readOnly": True},
        ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 4}, "use parallel_trials"),
        ({"workers": 0, "job_kind": "TFJob"}, "whole number from 1"),
        ({"job_kind": "tfjob"}, 'Give "Job", "TFJob" or "PyTorchJob"'),
        ({"volumes": {"imagenet": "/data"}}, "the folder that the trainer sees"),
        ({"volumes": {"/data": 3}}, "Give a claim's name"),
        ({"volumes": {"/data": "./imagenet"}}, "Give a claim's name"),
        ({"volumes": {"/data": {"claimName": "imagenet"}}}, "Give a claim's name"),
        ({"volumes": ["/data"]}, "volumes must be a dict"),
        ({"tolerations": SPOT}, "list of dicts"),
        ({"node_selector": {"gpu": True}}, "value is text"),
        ({"labels": {"team": "a b"}}, "labels"),
        ({"allow_duplicates": "no"}, "True or False"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(pykatib.Error, match=message):
        built(**options)


def test_pods_run_as_a_user_unless_root_is_asked_for():
    default = sent()["securityContext"]

    assert (default["runAsUser"], default["runAsNonRoot"]) == (1000, True)
    assert "fsGroup" not in default
    assert sent(artifacts={"claimName": "models"})["securityContext"]["fsGroup"] == 1000
    assert sent(security_context={"runAsUser": 7})["securityContext"] == default | {"runAsUser": 7}
    assert "runAsUser" not in sent(security_context={"runAsUser": None})["securityContext"]
    as_root = sent(security_context={"runAsUser": 0})
    assert as_root["securityContext"] == {"runAsUser": 0}
    assert "securityContext" not in as_root["containers"][0]


@pytest.mark.parametrize("began_restricted", [True, False])
def test_a_search_goes_on_as_the_user_that_it_began_as(tmp_path, began_restricted):
    async def submit_twice(client):
        first = await create_or_resume(client, built().manifest, restrict=began_restricted)
        await create_or_resume(client, built(max_trials=30).manifest, restrict=True)
        return first, (await client.cluster.list(EXPERIMENT)).items

    LocalCluster(tmp_path).close()
    first, (stored,) = call(target_of(False, None, tmp_path), submit_twice)

    assert stored["spec"] == first["spec"] | {"maxTrialCount": 30}
    assert ("securityContext" in pods_of(stored)["Job"][1]["spec"]) == began_restricted


def test_a_function_can_write_beside_the_files_of_a_folder_that_is_not_its_own(
    tmp_path, monkeypatch
):
    (image := tmp_path / "image").mkdir()
    (image / ".data").write_text("rows")
    monkeypatch.chdir(image)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # Root may write anywhere.

    ensure_writable_working_folder()

    (tmp_path.cwd() / "model").write_text((tmp_path.cwd() / ".data").read_text())
    assert [path.name for path in image.iterdir()] == [".data"]


def test_only_the_first_worker_of_a_tfjob_need_report(tmp_path):
    def train(x):
        config = json.loads(os.environ["TF_CONFIG"])
        return None if config["task"]["index"] else x * len(config["cluster"]["worker"])

    run = pykatib.tune(
        train,
        {"x": [3]},
        minimize="loss",
        algorithm="random",
        allow_duplicates=True,
        max_trials=2,
        job_kind="TFJob",
        workers=2,
        state=tmp_path,
        progress=False,
    )

    assert [trial.value for trial in run.trials] == [6, 6]
