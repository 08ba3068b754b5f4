"""Checks a pod template for the mistakes that can be seen before any pod is made.

What pykatib itself reads must be right. The rest is checked against Kubernetes' schema.
"""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from katib_api.jobs.registry import main_container
from katib_api.models.job_fields import (
    dict_at,
    list_at,
    normalise,
    walk,
    wants_integer,
    wants_text,
)
from katib_api.models.problems import FieldPath, Problem, choose_from, quote
from katib_api.validation.metadata import check_labels, is_dns_label
from katib_api.validation.pod_fields import check_fields
from katib_api.validation.shape import in_stages, unquoted, wrong_type
from katib_api.validation.variables import check_repeated_variables

# A shape is a type, a list of one shape, or a dict of shapes in which "*" is any key and "!"
# marks a required one.
_CONTAINER = {
    "name!": str,
    "image!": str,
    "command": [str],
    "args": [str],
    "workingDir": str,
    "env": [{"name!": str, "value": str, "valueFrom": {}}],
    "envFrom": [{}],
    "ports": [{"name": str, "containerPort!": int}],
    "volumeMounts": [{"name!": str, "mountPath!": str, "subPath": str}],
    "resources": {"limits": {}, "requests": {}},
    "securityContext": {},
}
_METADATA = {"labels": {"*": str}, "annotations": {"*": str}}
_TEMPLATE = {
    "metadata": _METADATA,
    "spec!": {
        "containers!": [_CONTAINER],
        "initContainers": [_CONTAINER],
        "volumes": [{"name!": str, "emptyDir": {}, "hostPath": {"path!": str}}],
        "securityContext": {},
        "restartPolicy": str,
    },
}
_NAME_FIX = "Use at most 63 lower-case letters, digits and dashes"
_POD_RESTART_POLICIES = ("Always", "OnFailure", "Never")


def check_pod_template(raw: dict[str, Any], main_name: str | None) -> list[Problem]:
    """Check a pod template. With a `main_name`, the pod must have a main container."""
    template = normalise(raw)
    return in_stages(
        _check_shape(template, _TEMPLATE, ()),
        [*_check_scalars(raw), *_check_pod(template, main_name)],
        check_fields(template, "PodTemplateSpec"),
    )


def check_job_metadata(job: dict[str, Any]) -> list[Problem]:
    metadata = normalise({"metadata": job.get("metadata")})
    malformed = [*_check_shape(metadata, {"metadata": _METADATA}, ()), *_check_labels(metadata)]
    return in_stages(malformed, check_fields(metadata, "PodTemplateSpec"))


def check_container_fields(container: dict[str, Any]) -> list[Problem]:
    """Check a container that is completed elsewhere, so that no field is required."""
    optional = {key.removesuffix("!"): shape for key, shape in _CONTAINER.items()}
    return in_stages(_check_shape(container, optional, ()), check_fields(container, "Container"))


def _check_shape(value: Any, shape: Any, path: FieldPath) -> Iterator[Problem]:
    wanted: Any = shape if isinstance(shape, type) else type(shape)
    if not isinstance(value, wanted) or isinstance(value, bool):
        names = {str: "string", int: "integer", list: "array", dict: "object"}
        yield wrong_type(path, value, names[wanted])
    elif isinstance(shape, list):
        for index, item in enumerate(value):
            yield from _check_shape(item, shape[0], (*path, index))
    elif isinstance(shape, dict):
        for marked, inner in shape.items():
            for key in value if marked == "*" else [marked.removesuffix("!")]:
                if marked.endswith("!") and value.get(key) in (None, "", []):
                    yield Problem((*path, key), "is missing", f"Add {key}.")
                elif key in value:
                    yield from _check_shape(value[key], inner, (*path, key))


def _check_scalars(raw: dict[str, Any]) -> Iterator[Problem]:
    for path, value in walk(raw):
        if isinstance(value, int | float) and wants_text(path):
            yield unquoted(path, value)
        elif value is not None and wants_integer(path) and type(value) is not int:
            yield wrong_type(path, value, "integer")


def _check_pod(template: dict[str, Any], main_name: str | None) -> Iterator[Problem]:
    yield from _check_labels(template)
    pod = template.get("spec")
    if not isinstance(pod, dict):
        return
    if (policy := pod.get("restartPolicy")) and policy not in _POD_RESTART_POLICIES:
        fix = choose_from(policy, _POD_RESTART_POLICIES)
        yield Problem(("spec", "restartPolicy"), f"cannot be {quote(policy)}", fix)
    if main_name and main_container(template, main_name) is None:
        yield Problem(
            ("spec", "containers"),
            f"none is named {main_name}, so it is not known which one trains",
            f"Name the main container {main_name}.",
        )
    volumes: list[Any] = []
    for index, volume in _entries(pod, "volumes"):
        problems = _check_name(volume.get("name"), "volume", volumes, _NAME_FIX)
        yield from (problem.under("spec", "volumes", index) for problem in problems)
        volumes.append(volume.get("name"))
    names: list[Any] = []
    for group in ("containers", "initContainers"):
        for index, container in _entries(pod, group):
            problems = _check_container(container, names, volumes, main_name)
            yield from (problem.under("spec", group, index) for problem in problems)
            names.append(container.get("name"))


def _check_container(
    container: dict[str, Any], earlier_names: list[Any], volumes: list[Any], main_name: str | None
) -> Iterator[Problem]:
    yield from check_repeated_variables(container)
    fix = f"{_NAME_FIX}; name the main container {main_name}" if main_name else _NAME_FIX
    yield from _check_name(container.get("name"), "container", earlier_names, fix)
    for index, mount in _entries(container, "volumeMounts"):
        if mount.get("name") not in volumes:
            yield Problem(
                ("volumeMounts", index, "name"),
                f"the pod has no volume {quote(mount.get('name'))}",
                "Add it to the pod's volumes.",
            )
        for key in ("subPath", "subPathExpr"):
            inside = PurePosixPath(str(mount.get(key, "")))
            if inside.is_absolute() or ".." in inside.parts:
                message = f"{quote(mount[key])} leads out of the volume"
                fix = "Write a relative path with no .. in it."
                yield Problem(("volumeMounts", index, key), message, fix)


def _check_name(name: Any, noun: str, earlier: list[Any], fix: str) -> Iterator[Problem]:
    if isinstance(name, str) and not is_dns_label(name):
        yield Problem(("name",), f"{quote(name)} is not a valid {noun} name", f"{fix}.")
    elif name in earlier:
        yield Problem(("name",), f"{quote(name)} is used twice", f"Rename one of the {noun}s.")


def _check_labels(owner: dict[str, Any]) -> Iterator[Problem]:
    labels = dict_at(owner, "metadata", "labels")
    texts = {key: value for key, value in labels.items() if isinstance(value, str)}
    return check_labels(texts, ("metadata", "labels"))


def _entries(mapping: dict[str, Any], key: str) -> list[tuple[int, dict[str, Any]]]:
    return [(i, item) for i, item in enumerate(list_at(mapping, key)) if isinstance(item, dict)]
