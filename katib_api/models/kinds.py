"""The kinds of object that pykatib reads and writes."""

from dataclasses import dataclass
from typing import Any

# An object as the API server sends it.
Object = dict[str, Any]


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    plural: str


EXPERIMENT = Kind("kubeflow.org/v1beta1", "Experiment", "experiments")
TRIAL = Kind("kubeflow.org/v1beta1", "Trial", "trials")
SUGGESTION = Kind("kubeflow.org/v1beta1", "Suggestion", "suggestions")
TFJOB = Kind("kubeflow.org/v1", "TFJob", "tfjobs")
PYTORCHJOB = Kind("kubeflow.org/v1", "PyTorchJob", "pytorchjobs")
JOB = Kind("batch/v1", "Job", "jobs")
POD = Kind("v1", "Pod", "pods")
SERVICE = Kind("v1", "Service", "services")
EVENT = Kind("v1", "Event", "events")
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
SECRET = Kind("v1", "Secret", "secrets")
CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
VOLUME = Kind("v1", "PersistentVolume", "persistentvolumes")
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
CONTROLLER_REVISION = Kind("apps/v1", "ControllerRevision", "controllerrevisions")

_OLD_JOB_VERSIONS = ("kubeflow.org/v1beta2", "kubeflow.org/v1beta1", "kubeflow.org/v1alpha2")
# The versions that still work as they are.
OLD_VERSIONS = {
    EXPERIMENT: ("kubeflow.org/v1alpha3",),
    TFJOB: _OLD_JOB_VERSIONS,
    PYTORCHJOB: _OLD_JOB_VERSIONS,
}
