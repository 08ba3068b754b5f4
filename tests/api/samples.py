"""Valid objects, and a short way to write each variation of them."""

import copy
import json
from pathlib import Path

import pytest

from katib_api.validation import CHECKS

check_tfjob, check_pytorchjob = CHECKS["TFJob"], CHECKS["PyTorchJob"]

GONE = object()

JOB = "spec.trialTemplate.trialSpec"
REPLICAS = "spec.tfReplicaSpecs"
POD = f"{REPLICAS}.Worker.template.spec"
CONTAINER = f"{POD}.containers.0"
TRAINER = f"{JOB}.{CONTAINER}"
TORCH = "spec.pytorchReplicaSpecs"
JAX = "spec.jaxReplicaSpecs"
XGB = "spec.xgbReplicaSpecs"
RANGE = "spec.parameters.0.feasibleSpace"
CHOICES = "spec.parameters.1.feasibleSpace"

UPSTREAM = Path(__file__).resolve().parents[3] / "shared" / "data"


def upstream_files():
    """Upstream's examples, for those who keep them beside the checkout."""
    if not UPSTREAM.is_dir():
        pytest.skip("needs upstream's example manifests")
    return sorted(UPSTREAM.glob("*-examples/*.yaml"))


def changed(obj, changes):
    """A copy with each dotted path set, appended to its list, or removed by GONE."""
    obj = copy.deepcopy(obj)
    for dotted, value in (changes or {}).items():
        *parents, last = [int(key) if key.isdigit() else key for key in dotted.split(".")]
        node = obj
        for key in parents:
            node = node[key] if isinstance(key, int) else node.setdefault(key, {})
        if value is GONE:
            del node[last]
        elif isinstance(last, int) and last == len(node):
            node.append(copy.deepcopy(value))
        else:
            node[last] = copy.deepcopy(value)
    return obj


def container(name="tensorflow"):
    return {"name": name, "image": "trainer", "command": ["python", "train.py"]}


def replica(replicas=1, name="tensorflow"):
    return {"replicas": replicas, "template": {"spec": {"containers": [container(name)]}}}


def tfjob(changes=None):
    job = {
        "apiVersion": "kubeflow.org/v1",
        "kind": "TFJob",
        "metadata": {"name": "digits"},
        "spec": {"tfReplicaSpecs": {"Worker": replica(2)}},
    }
    return changed(job, changes)


def pytorchjob(changes=None):
    replicas = {"Master": replica(name="pytorch"), "Worker": replica(2, "pytorch")}
    job = {
        "apiVersion": "kubeflow.org/v1",
        "kind": "PyTorchJob",
        "metadata": {"name": "digits"},
        "spec": {"pytorchReplicaSpecs": replicas},
    }
    return changed(job, changes)


def jaxjob(changes=None):
    spec = {"jaxReplicaSpecs": {"Worker": replica(2, "jax")}}
    return changed(tfjob({"kind": "JAXJob", "spec": spec}), changes)


def xgboostjob(changes=None):
    replicas = {"Master": replica(name="xgboost"), "Worker": replica(2, "xgboost")}
    return changed(tfjob({"kind": "XGBoostJob", "spec": {"xgbReplicaSpecs": replicas}}), changes)


def first_tfjob(changes=None):
    """A TFJob of v1alpha1."""
    template = {"spec": {"containers": [container()], "restartPolicy": "OnFailure"}}
    spec = {
        "replicaSpecs": [
            {"template": template},
            {"tfReplicaType": "PS", "replicas": 2, "tfPort": 3333, "template": template},
        ],
        "terminationPolicy": {"chief": {"replicaName": "MASTER", "replicaIndex": 0}},
    }
    job = tfjob({"apiVersion": "kubeflow.org/v1alpha1", "spec": json.loads(json.dumps(spec))})
    return changed(job, changes)


def pod(changes=None):
    spec = {"containers": [container("trainer")]}
    obj = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "digits"}, "spec": spec}
    return changed(obj, changes)


def batch_job(changes=None):
    spec = {"template": {"spec": pod()["spec"]}}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "digits"}, "spec": spec}
    return changed(job, changes)


def trial(changes=None):
    obj = {
        "apiVersion": "kubeflow.org/v1beta1",
        "kind": "Trial",
        "metadata": {"name": "by-hand"},
        "spec": {
            "objective": {"type": "minimize", "objectiveMetricName": "loss"},
            "runSpec": tfjob({"metadata": GONE}),
        },
    }
    return changed(obj, changes)


def experiment(changes=None):
    arguments = ["--lr=${trialParameters.rate}", "${trialParameters.optimizer}"]
    obj = {
        "apiVersion": "kubeflow.org/v1beta1",
        "kind": "Experiment",
        "metadata": {"name": "search"},
        "spec": {
            "maxTrialCount": 12,
            "objective": {"type": "maximize", "objectiveMetricName": "accuracy"},
            "algorithm": {"algorithmName": "random"},
            "parameters": [
                {
                    "name": "lr",
                    "parameterType": "double",
                    "feasibleSpace": {"min": "0.01", "max": "0.5"},
                },
                {
                    "name": "optimizer",
                    "parameterType": "categorical",
                    "feasibleSpace": {"list": ["sgd", "adam"]},
                },
            ],
            "trialTemplate": {
                "trialParameters": [
                    {"name": "rate", "reference": "lr"},
                    {"name": "optimizer", "reference": "optimizer"},
                ],
                "trialSpec": tfjob({"metadata": GONE, f"{CONTAINER}.args": arguments}),
            },
        },
    }
    return changed(obj, changes)


def experiment_with(job, changes=None):
    """An Experiment whose trials run `job`, which need not use the parameters."""
    values = "${trialParameters.rate} ${trialParameters.optimizer}"
    return changed(experiment({JOB: job | {"metadata": {"annotations": {"a": values}}}}), changes)


GO_TEMPLATE = """\
apiVersion: batch/v1
kind: Job
metadata:
  name: {{.Trial}}
  namespace: {{.NameSpace}}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: {{.Trial}}
          image: trainer
          command:
            - python
            - train.py
            {{- with .HyperParameters}}
            {{- range .}}
            - "{{.Name}}={{.Value}}"
            {{- end}}
            {{- end}}
          workingDir: /runs/{{.Experiment}}
"""


def old_experiment(changes=None, text=GO_TEMPLATE):
    old = {
        "apiVersion": "kubeflow.org/v1alpha3",
        "spec.parameters.0.name": "--lr",
        "spec.parameters.1.name": "--optimizer",
        "spec.trialTemplate": {"goTemplate": {"rawTemplate": text}},
    }
    return changed(experiment(old), changes)


def dotted(problems):
    return [".".join(map(str, problem.path)) for problem in problems]
