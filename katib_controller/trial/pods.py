"""Tells a pod's trainer container, its state, and whether the trial's metrics come from it."""

from katib_api.jobs.registry import main_container
from katib_api.kube.objects import annotations_of, has_labels, labels_of, name_of
from katib_api.kube.pod_state import PodState, pod_state
from katib_api.models import labels
from katib_api.models.kinds import Object
from katib_api.models.trial import Trial


def trainer_of(trial: Trial, pod: Object) -> Object:
    return main_container(pod, trial.spec.primary_container_name) or pod["spec"]["containers"][0]


def state_of(trial: Trial, pod: Object) -> PodState:
    return pod_state(pod, trainer_of(trial, pod)["name"])


def is_primary(trial: Trial, pod: Object) -> bool:
    """Whether the trial's metrics come from this pod."""
    has_trainer = main_container(pod, trial.spec.primary_container_name) is not None
    return has_trainer and has_labels(labels_of(pod), trial.spec.primary_pod_labels)


def replica_of(pod: Object) -> str:
    """Return the replica's name, which is the same for successive tries at one piece of work."""
    return annotations_of(pod).get(labels.REPLICA) or name_of(pod)
