"""Experiments that mean the same to Katib and to pykatib."""

from katib_api.models.kinds import EXPERIMENT, POD, TFJOB, Object

METRIC = "value"
CONTAINER = "tensorflow"
# No scheduler has this name, so no kubelet ever sees these pods.
NO_SCHEDULER = "control-plane-benchmark"


def instant(name: str, kind: str, trials: int, parallel: int) -> Object:
    """Return an Experiment whose pods no scheduler takes, for `fake_kubelet` to complete."""
    pod = _pod("none", "true") | {"schedulerName": NO_SCHEDULER}
    return _experiment(name, kind, pod, "Push", trials, parallel)


def real(name: str, image: str, trials: int, seconds: float) -> Object:
    """Return an Experiment of one trial at a time, whose result is its trainer's exit time."""
    pod = _pod(image, f"sleep {seconds}; date +{METRIC}=%s.%N")
    return _experiment(name, TFJOB.name, pod, "StdOut", trials, parallel=1)


def _pod(image: str, script: str) -> Object:
    container = {
        "name": CONTAINER,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["sh", "-c", ": ${trialParameters.rate} ${trialParameters.size}; " + script],
    }
    return {"restartPolicy": "Never", "containers": [container]}


def _experiment(
    name: str, kind: str, pod: Object, collector: str, trials: int, parallel: int
) -> Object:
    worker = {"replicas": 1, "restartPolicy": "Never", "template": {"spec": pod}}
    job = {
        POD.name: {"apiVersion": POD.api_version, "spec": pod},
        TFJOB.name: {
            "apiVersion": TFJOB.api_version,
            "spec": {"tfReplicaSpecs": {"Worker": worker}},
        },
    }[kind]
    parameters = [
        {"name": "rate", "parameterType": "double", "feasibleSpace": {"min": "0", "max": "1"}},
        {"name": "size", "parameterType": "int", "feasibleSpace": {"min": "1", "max": "512"}},
    ]
    return {
        "apiVersion": EXPERIMENT.api_version,
        "kind": EXPERIMENT.name,
        "metadata": {"name": name},
        "spec": {
            "objective": {"type": "minimize", "objectiveMetricName": METRIC},
            "algorithm": {"algorithmName": "random"},
            "parameters": parameters,
            "parallelTrialCount": parallel,
            "maxTrialCount": trials,
            "maxFailedTrialCount": 1,
            "metricsCollectorSpec": {"collector": {"kind": collector}},
            "trialTemplate": {
                "primaryContainerName": CONTAINER,
                "trialParameters": [
                    {"name": p["name"], "reference": p["name"]} for p in parameters
                ],
                "trialSpec": {"kind": kind, **job},
            },
        },
    }
