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
    return job.has_succeeded(
        {
            replica: pod_state(pod, replica.main_container)
            if (pod := by_name.get(replica.name))
            else None
            for replica in job.replicas
        }
    )
