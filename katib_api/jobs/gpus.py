"""Counts the GPUs that a job asks for."""

from katib_api.jobs.registry import pod_templates
from katib_api.models.job_fields import list_at, value_at
from katib_api.models.kinds import Object

# The one kind that `katib run` hands out.
GPU_RESOURCE = "nvidia.com/gpu"
GPU_RESOURCES = (GPU_RESOURCE, "amd.com/gpu")


def requested_gpus(pod: Object, resource: str = GPU_RESOURCE) -> int:
    """Return how many GPUs a pod, or a pod template, needs."""

    def amount(container: Object) -> int:
        limit = value_at(container, "resources", "limits", resource)
        text = str(limit or value_at(container, "resources", "requests", resource))
        return int(text) if text.isdecimal() else 0

    return sum(map(amount, list_at(pod, "spec", "containers")))


def job_gpus(job: Object, resources: tuple[str, ...] = (GPU_RESOURCE,)) -> int:
    """Return how many GPUs the pods of a job need together."""
    pods = pod_templates(job)
    return sum(requested_gpus(p.template, name) * p.replicas for p in pods for name in resources)
