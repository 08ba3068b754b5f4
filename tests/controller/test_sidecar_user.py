"""The sidecar can read the trainer's files, and has no right that the trainer lacks."""

import pytest

from katib_api.validation import check_trial
from katib_controller.pods.collector_injection import CollectorSettings
from katib_controller.trial.job import trial_job
from tests.scenarios.collectors import file_collector
from tests.scenarios.manifests import bare_pod, container

FILE = file_collector("/logs/m.log")


@pytest.mark.parametrize(
    ("collector", "given", "user", "added"),
    [
        (FILE, {}, 0, ["DAC_OVERRIDE"]),
        (FILE, {"capabilities": {"drop": ["ALL"]}}, 0, None),
        (FILE, {"runAsUser": 1234}, 1234, None),
        (FILE, {"runAsNonRoot": True}, 65532, None),
        ({}, {}, 65532, None),
    ],
)
def test_it_is_root_only_for_the_files_of_a_trainer_that_may_be(collector, given, user, added):
    spec = {
        "objective": {"type": "minimize", "objectiveMetricName": "loss"},
        "metricsCollector": collector,
        "runSpec": bare_pod(container("train", securityContext=given)),
    }
    metadata = {"name": "trial", "namespace": "default", "uid": "1"}
    obj = {
        "apiVersion": "kubeflow.org/v1beta1",
        "kind": "Trial",
        "metadata": metadata,
        "spec": spec,
    }

    pod = trial_job(obj, check_trial(obj).value, CollectorSettings("pykatib", "db"))

    context = pod["spec"]["initContainers"][-1]["securityContext"]
    assert (context["runAsUser"], context["capabilities"].get("add")) == (user, added)
