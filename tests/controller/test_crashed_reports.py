"""Which pushed values count, by what a pod's status still says about a crash."""

import pytest

from katib_api.rpc.api_pb2 import Metric, MetricLog
from katib_api.validation import check_trial
from katib_controller.trial.crashed_reports import without_crashed
from tests.scenarios.manifests import bare_pod


def at(second):
    return f"2026-01-31T12:00:{second:02}Z"


def ended(code, start, end):
    return {"terminated": {"exitCode": code, "startedAt": at(start), "finishedAt": at(end)}}


@pytest.mark.parametrize(
    ("status", "counted"),
    [
        ({"state": ended(0, 1, 9)}, "247"),
        ({"state": ended(0, 4, 9), "restartCount": 1, "lastState": ended(1, 1, 4)}, "7"),
        ({"state": ended(0, 5, 9), "restartCount": 1}, "7"),
        ({"state": ended(0, 8, 9), "restartCount": 1}, "247"),
    ],
    ids=["no crash", "crash", "crash that the kubelet forgot", "nothing reported after it"],
)
def test_values_from_before_a_crash_are_left_out(status, counted):
    objective = {"type": "minimize", "objectiveMetricName": "loss"}
    spec = {"objective": objective, "scoringRule": 2, "runSpec": bare_pod("train")}
    heading = {"apiVersion": "kubeflow.org/v1beta1", "kind": "Trial", "metadata": {"name": "t"}}
    pod = bare_pod("train") | {
        "metadata": {"name": "t", "creationTimestamp": at(0)},
        "status": {"containerStatuses": [{"name": "main", **status}]},
    }
    entries = [MetricLog(time_stamp=at(int(n)), metric=Metric(name="loss", value=n)) for n in "247"]

    kept = without_crashed(check_trial(heading | {"spec": spec}).value, [pod], entries)

    assert "".join(entry.metric.value for entry in kept) == counted
