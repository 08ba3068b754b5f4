"""Decides which of a finished job's pods are deleted or stopped, and when the job expires."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from katib_api.kube.conditions import FAILED
from katib_api.kube.objects import is_being_deleted, status_of
from katib_api.kube.pod_state import holds_resources
from katib_api.models.kinds import Object
from katib_api.models.training import JobStatus, RunPolicy


@dataclass(frozen=True)
class Cleanup:
    to_delete: list[Object]
    to_stop: list[Object]
    expiry: datetime | None


def plan_cleanup(policy: RunPolicy, status: JobStatus, children: Sequence[Object]) -> Cleanup:
    pods = [pod for pod in children if not is_being_deleted(pod)]
    running = [pod for pod in pods if holds_resources(pod)]
    to_delete = {"None": [], "Running": running, "All": pods}[policy.clean_pod_policy]
    to_stop = []
    if status.holds(FAILED) and policy.clean_pod_policy == "None":
        # A pod that no kubelet has taken cannot be stopped, and has no logs to lose.
        to_delete = [pod for pod in running if "startTime" not in status_of(pod)]
        to_stop = [pod for pod in running if "startTime" in status_of(pod)]
    expiry = None
    if policy.ttl_seconds_after_finished is not None and status.completion_time:
        expiry = status.completion_time + timedelta(seconds=policy.ttl_seconds_after_finished)
    return Cleanup([*to_delete, *filter(is_being_deleted, children)], to_stop, expiry)
