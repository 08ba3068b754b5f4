"""Environment variables that a container never sees, because a later entry replaces them."""

from collections.abc import Iterator, Mapping
from typing import Any

from katib_api.jobs.registry import main_container, pod_templates
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.problems import FieldPath, Problem

_REMOVE = "Remove it."
_OF_EVERY_TORCH_JOB = {
    "PYTHONUNBUFFERED": _REMOVE,
    "PET_NNODES": "Set the replicas, or elasticPolicy, instead.",
    "PET_NPROC_PER_NODE": "Set spec.nprocPerNode instead.",
}
_WITH_A_MASTER = {
    **dict.fromkeys(("MASTER_ADDR", "PET_MASTER_ADDR", "RANK", "PET_NODE_RANK"), _REMOVE),
    **dict.fromkeys(
        ("MASTER_PORT", "PET_MASTER_PORT"), "Give a port named pytorchjob-port instead."
    ),
    "WORLD_SIZE": "Set the replicas and spec.nprocPerNode instead.",
}
# With the field of elasticPolicy that each comes from.
_ELASTIC = {
    "PET_RDZV_ENDPOINT": "rdzvHost",
    "PET_RDZV_BACKEND": "rdzvBackend",
    "PET_RDZV_ID": "rdzvId",
    "PET_RDZV_CONF": "rdzvConf",
    "PET_MAX_RESTARTS": "maxRestarts",
    "PET_STANDALONE": "standalone",
}
_ALWAYS_ELASTIC = ("PET_RDZV_ENDPOINT", "PET_RDZV_BACKEND")


def check_tensorflow_variables(job: Object) -> Iterator[Problem]:
    """Paths start at the job's spec."""
    templates = pod_templates(job)
    fix = "Remove it: each replica is given its own."
    for pod in templates if sum(pod.replicas for pod in templates) > 1 else ():
        if main := main_container(pod.template, "tensorflow"):
            path = (
                *pod.path[1:],
                "spec",
                "containers",
                pod.template["spec"]["containers"].index(main),
            )
            yield from _check_replaced(main, path, {"TF_CONFIG": fix})


def check_pytorch_variables(job: Object) -> Iterator[Problem]:
    """Paths start at the job's spec."""
    templates, fixes = pod_templates(job), dict(_OF_EVERY_TORCH_JOB)
    if any(pod.replica_type == "Master" and pod.replicas for pod in templates):
        fixes |= _WITH_A_MASTER
    if isinstance(elastic := value_at(job, "spec", "elasticPolicy"), dict):
        for name, field in _ELASTIC.items():
            if name in _ALWAYS_ELASTIC or elastic.get(field) not in (None, [], ""):
                fixes[name] = f"Set elasticPolicy.{field} instead."
    for pod in templates:
        containers = value_at(pod.template, "spec", "containers")
        for index, container in enumerate(containers if isinstance(containers, list) else ()):
            path = (*pod.path[1:], "spec", "containers", index)
            yield from _check_replaced(container, path, fixes)


def check_repeated_variables(container: Any) -> Iterator[Problem]:
    """Paths start at the container."""
    entries = _entries(container)
    last = {name: index for index, name in entries}
    for index, name in entries:
        # As in PATH: $(PATH):/opt/bin.
        if last[name] != index and f"$({name})" not in str(container["env"][index + 1 :]):
            message = f"{name} is replaced by a later entry of that name"
            yield Problem(("env", index), message, "Keep one.", "warning", is_ignored=True)


def _check_replaced(container: Any, path: FieldPath, fixes: Mapping[str, str]) -> Iterator[Problem]:
    for index, name in _entries(container):
        is_as_given = name == "PYTHONUNBUFFERED" and container["env"][index].get("value") not in (
            0,
            "0",
            "",
        )
        if name in fixes and not is_as_given:
            message = f"{name} is replaced by the operator"
            yield Problem((*path, "env", index), message, fixes[name], "warning", is_ignored=True)


def _entries(container: Any) -> list[tuple[int, str]]:
    listed = value_at(container, "env")
    names = (
        enumerate(value_at(entry, "name") for entry in listed) if isinstance(listed, list) else ()
    )
    return [(index, name) for index, name in names if isinstance(name, str)]
