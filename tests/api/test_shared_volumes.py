"""Which paths trials share, what each is given instead, and what is refused."""

from pathlib import PurePosixPath

import pytest

from katib_api.jobs.shared_volumes import give_own_path, shared_location
from katib_api.models.tuning import SharedPath
from katib_api.validation import check_experiment
from tests.scenarios.collectors import file_collector
from tests.scenarios.manifests import X, batch_job, container, experiment

CLAIM = {"persistentVolumeClaim": {"claimName": "data"}}
POD_NAME = {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}


def job(script="train", volume=CLAIM, env=(), **mount):
    mounts = [{"name": "data", "mountPath": "/data", **mount}]
    trainer = container(script, X, name="main", volumeMounts=mounts, env=[*env])
    return batch_job(trainer, pod={"volumes": [{"name": "data", **volume}]})


def located(job, path, **options):
    spec, shared = job["spec"]["template"]["spec"], SharedPath(PurePosixPath(path), "." in path)
    return spec, shared, shared_location(spec, spec["containers"][0], shared, **options)


def errors(job, collector, **spec):
    obj = experiment(job, ["1", "2"], metricsCollectorSpec=collector, **spec)
    return " ".join(map(str, check_experiment(obj).errors))


@pytest.mark.parametrize(
    "shared",
    [
        job(),
        job(volume={"hostPath": {"path": "/mnt"}}),
        job(volume={"nfs": {"server": "files", "path": "/export"}}),
        job(subPath="runs"),
        job(subPathExpr="$(RUN)", env=[{"name": "RUN", "value": "fixed"}]),
        job("train /data/m.log.bak /old/data/m.log"),
        job("train /data/m.log", mountPath="/data/m.log"),
    ],
)
def test_a_file_that_parallel_trials_must_share_is_refused(shared):
    collector = file_collector("/data/m.log")
    assert "parallel trials share" in errors(shared, collector)
    assert errors(shared, collector, parallelTrialCount=1) == ""


@pytest.mark.parametrize(
    "own",
    [
        job("train --log=/data/m.log"),
        job(env=[{"name": "LOG", "value": "/data/m.log"}]),
        job(volume={"emptyDir": {}}),
        job(volume={"ephemeral": {"volumeClaimTemplate": {"spec": {}}}}),
        job(mountPath="/datasets"),
        job(subPath=X),
        job(subPathExpr="$(KATIB_TRIAL_NAME)"),
        job(subPathExpr="$(RUN)", env=[POD_NAME, {"name": "RUN", "value": "run-$(POD)"}]),
    ],
)
def test_a_file_of_each_trials_own_is_accepted(own):
    assert errors(own, file_collector("/data/m.log")) == ""


@pytest.mark.parametrize(
    ("script", "is_refused"),
    [("read /data/logs", True), ("read /data/logs/$KATIB_TRIAL_NAME", False)],
)
def test_a_custom_collector_must_read_the_trials_own_folder(script, is_refused):
    collector = {
        "collector": {"kind": "Custom", "customCollector": container(script, name="own")},
        "source": {"fileSystemPath": {"path": "/data/logs", "kind": "Directory"}},
    }
    assert ("subPathExpr" in errors(job("train /data/logs"), collector)) == is_refused


@pytest.mark.parametrize(
    ("path", "script", "expected"),
    [
        ("/data/m.log", "a --to=/data/m.log '/data/m.log'", "a --to=/data/m.t.log '/data/m.t.log'"),
        ("/data/logs", "a /data/logs /data/logs/eval;b", "a /data/logs/t /data/logs/t/eval;b"),
        ("/data/logs", "a /data/logs2 s3://b/data/logs /data", None),
        ("/data/logs", "a /data/logs/t/eval /data/logs/${KATIB_TRIAL_NAME}", None),
        ("/data", "a /data/ /data/mnist /data/$NAME", "a /data/t/ /data/mnist /data/$NAME"),
    ],
)
def test_only_the_shared_path_is_replaced(path, script, expected):
    spec, shared, location = located(job(script), path)
    give_own_path(spec, shared, location, "t")
    assert spec["containers"][0]["command"][2] == (expected or script)


def test_locations_are_compared_by_what_is_behind_the_mounts():
    def location(host, path, **options):
        return located(job(volume={"hostPath": {"path": host}}), path, **options)[2]

    logs = location("/mnt", "/data/logs")
    assert logs.overlaps(location("/mnt/logs", "/data/m.log", namespace="other"))
    assert not logs.overlaps(location("/mnt", "/data/logs2"))
    ours, theirs = (located(job(), "/data/logs", namespace=name)[2] for name in "ab")
    assert ours.overlaps(ours) and not ours.overlaps(theirs)
    assert located(job(volume={"emptyDir": {}}), "/data/logs", also_shared={"data"})[2]
