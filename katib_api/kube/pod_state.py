"""Derive the state of a trainer from its pod's status.

The main container decides, not the pod's phase: a mesh proxy keeps a pod Running for ever, and a
sidecar delays the phase by seconds.
"""

import re
from enum import Enum, auto
from typing import Any

from katib_api.kube.objects import is_being_deleted, status_of, true_condition
from katib_api.models.kinds import Object

# The kubelet's reasons for ending or turning away a pod through no fault of the pod's.
_DISRUPTIONS = ("Evicted", "NodeLost", "NodeShutdown", "Shutdown", "Terminated", "Preempting")
_REJECTIONS = ("OutOf", "NodeAffinity", "UnexpectedAdmissionError")
_OWN_LIMIT = re.compile(r"exceed(s|ed) (the|its) [a-z ]*limit")

# Setting this activeDeadlineSeconds is the one way to end a pod without deleting it.
STOP_DEADLINE = 1


class PodState(Enum):
    PENDING = auto()
    ACTIVE = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    DISRUPTED = auto()
    TERMINATING = auto()


def pod_state(pod: Object, main: str) -> PodState:
    # A trainer that is told to stop may well exit 0, which is no success.
    if is_being_deleted(pod):
        return PodState.TERMINATING
    phase = status_of(pod).get("phase")
    if is_disrupted(pod) and (has_final_phase(pod) or has_ended(pod, main)):
        return PodState.DISRUPTED
    if has_passed_own_limit(pod):
        return PodState.FAILED
    if phase == "Succeeded" or (has_ended(pod, main) and exit_code(pod, main) == 0):
        return PodState.SUCCEEDED
    if phase == "Failed" or has_ended(pod, main):
        return PodState.FAILED
    return PodState.ACTIVE if phase == "Running" else PodState.PENDING


def has_final_phase(pod: Object) -> bool:
    """Return whether the phase is Succeeded or Failed, which may be long after the trainer ends."""
    return status_of(pod).get("phase") in ("Succeeded", "Failed")


def has_passed_own_limit(pod: Object) -> bool:
    """Return whether the kubelet ended the pod for exceeding its own deadline or disk limit."""
    status = status_of(pod)
    if status.get("reason") == "DeadlineExceeded":
        return not was_stopped(pod)
    return status.get("reason") == "Evicted" and bool(_OWN_LIMIT.search(status.get("message", "")))


def is_disrupted(pod: Object) -> bool:
    """Return whether the pod was evicted, preempted or rejected through no fault of its own."""
    if has_passed_own_limit(pod):
        return False
    reason = status_of(pod).get("reason") or ""
    return bool(true_condition(pod, "DisruptionTarget")) or reason.startswith(
        _DISRUPTIONS + _REJECTIONS
    )


def was_stopped(pod: Object) -> bool:
    """Return whether the controller has stopped the pod, by setting STOP_DEADLINE."""
    return bool(pod["spec"].get("activeDeadlineSeconds") == STOP_DEADLINE)


def container_statuses(pod: Object) -> list[dict[str, Any]]:
    status = status_of(pod)
    return [*(status.get("initContainerStatuses") or []), *(status.get("containerStatuses") or [])]


def container_status(pod: Object, container: str) -> dict[str, Any]:
    return next((status for status in container_statuses(pod) if status["name"] == container), {})


def termination(status: dict[str, Any], state: str = "state") -> dict[str, Any]:
    """Return a container's `terminated` record under `state` or `lastState`, or an empty dict."""
    return (status.get(state) or {}).get("terminated") or {}


def exit_code(pod: Object, container: str) -> int | None:
    return termination(container_status(pod, container)).get("exitCode")


def is_running(pod: Object, container: str) -> bool:
    return "running" in (container_status(pod, container).get("state") or {})


def has_ended(pod: Object, container: str) -> bool:
    """Return whether the container has exited, and the kubelet will not start it again."""
    code = exit_code(pod, container)
    policy = pod["spec"].get("restartPolicy", "Always")
    return code is not None and (policy == "Never" or (policy == "OnFailure" and code == 0))


def holds_resources(pod: Object) -> bool:
    """Return whether any of the pod's containers runs or is still to run."""
    if has_final_phase(pod):
        return False
    return not all(has_ended(pod, container["name"]) for container in pod["spec"]["containers"])


def restart_count(pod: Object) -> int:
    """Count the past and imminent restarts of the pod's containers, except sidecars."""
    if pod["spec"].get("restartPolicy") == "Never":
        return 0
    init = pod["spec"].get("initContainers") or []
    sidecars = {c["name"] for c in init if c.get("restartPolicy") == "Always"}
    count = 0
    for status in container_statuses(pod):
        if status["name"] not in sidecars:
            is_waiting = "waiting" in (status.get("state") or {})
            backing_off = is_waiting and termination(status, "lastState")
            just_crashed = termination(status).get("exitCode") and holds_resources(pod)
            count += status.get("restartCount", 0) + bool(backing_off or just_crashed)
    return count
