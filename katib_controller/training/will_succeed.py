"""Tells from a job's pods that it has succeeded, before the operator has written its status."""

from collections.abc import Sequence

from katib_api.kube.objects import name_of
from katib_api.kube.pod_state import pod_state
from katib_api.models.kinds import Object
from katib_api.validation.training import parse_training_job


def will_succeed(obj: Object, pods: Sequence[Object]) -> bool:
    if (job := parse_training_job(obj).value) is None:
        return False
    by_name = {name_of(pod): pod for pod in pods}
    states = {
        r: pod_state(by_name[r.name], r.main_container) if r.name in by_name else None
        for r in job.replicas
    }
    return job.has_succeeded(states)
