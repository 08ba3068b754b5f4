"""Warns of environment variables that a container never sees, as a later entry replaces them."""

from collections.abc import Iterator, Mapping
from typing import Any

from katib_api.jobs.registry import main_container, pod_templates
from katib_api.jobs.training.base import TrainingJob
from katib_api.models.job_fields import list_at, value_at
from katib_api.models.kinds import Object
from katib_api.models.problems import FieldPath, Problem


def check_reserved_variables(framework: type[TrainingJob], job: Object) -> Iterator[Problem]:
    """Warn of each variable that the operator replaces. Paths start at the job's spec."""
    templates = pod_templates(job)
    fixes = framework.reserved_variables(job.get("spec"), templates)
    for pod in templates:
        main = main_container(pod.template, framework.container_name)
        for index, container in enumerate(list_at(pod.template, "spec", "containers")):
            if container is main or framework.sets_variables_in_all_containers:
                path = (*pod.path[1:], "spec", "containers", index)
                yield from _check_replaced(container, path, fixes)


def check_repeated_variables(container: Any) -> Iterator[Problem]:
    """Warn of each variable that is set twice. Paths start at the container."""
    entries = _entries(container)
    last = {name: index for index, name in entries}
    for index, name in entries:
        # As in PATH: $(PATH):/opt/bin.
        if last[name] != index and f"$({name})" not in str(container["env"][index + 1 :]):
            message = f"{name} is replaced by a later entry of that name"
            yield Problem(("env", index), message, "Keep one.", "warning", is_ignored=True)


def _check_replaced(container: Any, path: FieldPath, fixes: Mapping[str, str]) -> Iterator[Problem]:
    for index, name in _entries(container):
        value = container["env"][index].get("value")
        is_as_given = name == "PYTHONUNBUFFERED" and value not in (0, "0", "")
        if name in fixes and not is_as_given:
            message = f"{name} is replaced by the operator"
            yield Problem((*path, "env", index), message, fixes[name], "warning", is_ignored=True)


def _entries(container: Any) -> list[tuple[int, str]]:
    names = (value_at(entry, "name") for entry in list_at(container, "env"))
    return [(index, name) for index, name in enumerate(names) if isinstance(name, str)]
