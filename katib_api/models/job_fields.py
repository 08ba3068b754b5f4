"""The types that Kubernetes wants in jobs and pods, where YAML or a placeholder can give another.

Fields are known by the end of their path, so the same rules serve any kind of job.
"""

from collections.abc import Iterator
from typing import Any, cast

from katib_api.models.problems import FieldPath
from katib_api.models.values import as_text

# Beside a pod's own, where Tekton, Argo and TrainJob describe containers.
_CONTAINER_LISTS = ("containers", "initContainers", "steps", "sidecars")
_CONTAINERS = ("container", "script", "trainer")
_TEXT_MAPS = {"labels", "annotations", "nodeSelector", "matchLabels"}
_TEXT_LISTS = {"command", "args"}
_SELECTOR_TERMS = {"matchExpressions", "matchFields"}
_TEXT_FIELDS = {
    "name",
    "image",
    "workingDir",
    "subPath",
    "key",
    "claimName",
    "secretName",
    "nprocPerNode",
}
_NAMED_VALUE_LISTS = {"env", "tolerations"}
_INTEGER_FIELDS = {
    "activeDeadlineSeconds",
    "backoffLimit",
    "backoffLimitPerIndex",
    "completions",
    "containerPort",
    "fsGroup",
    "hostPort",
    "maxFailedIndexes",
    "maxReplicas",
    "maxRestarts",
    "minAvailable",
    "minReplicas",
    "nProcPerNode",
    "numNodes",
    "parallelism",
    "priority",
    "rdzvPort",
    "replicas",
    "runAsGroup",
    "runAsUser",
    "scheduleTimeoutSeconds",
    "slotsPerWorker",
    "terminationGracePeriodSeconds",
    "tolerationSeconds",
    "ttlSecondsAfterFinished",
}
_FREE_FORM_MAPS = _TEXT_MAPS | {"volumeAttributes", "options"}


def wants_text(path: FieldPath) -> bool:
    owner, grandparent, parent, key = (None, None, None, None, *path)[-4:]
    if isinstance(key, int):
        return parent in _TEXT_LISTS or (parent == "values" and owner in _SELECTOR_TERMS)
    return (
        parent in _TEXT_MAPS
        or key in _TEXT_FIELDS
        or (key == "value" and grandparent in _NAMED_VALUE_LISTS)
    )


def wants_integer(path: FieldPath) -> bool:
    parent, key = (None, None, *path)[-2:]
    return key in _INTEGER_FIELDS and parent not in _FREE_FORM_MAPS


def kubelet_expands(path: FieldPath) -> bool:
    """Return whether the kubelet replaces `$(NAME)` and `$$` in this field."""
    match path:
        case (*container, "command" | "args", int()) | (*container, "env", int(), "value"):
            group, key = (None, None, *container)[-2:]
            return group in _CONTAINER_LISTS if isinstance(key, int) else key in _CONTAINERS
    return False


def normalise(tree: dict[str, Any]) -> dict[str, Any]:
    """Return a copy without null fields, and with text wherever text is wanted."""
    return cast(dict[str, Any], _tidy(tree, ()))


def _tidy(node: Any, path: FieldPath) -> Any:
    if isinstance(node, dict):
        return {key: _tidy(item, (*path, key)) for key, item in node.items() if item is not None}
    if isinstance(node, list):
        return [_tidy(item, (*path, index)) for index, item in enumerate(node)]
    return node if isinstance(node, str) or not wants_text(path) else as_text(node)


def walk(node: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """Yield every value in a tree with its path, parents first."""
    stack = [(path, node)]
    while stack:
        path, node = stack.pop()
        yield path, node
        if isinstance(node, (dict, list)):
            items = node.items() if isinstance(node, dict) else enumerate(node)
            stack += reversed([((*path, key), item) for key, item in items])


def value_at(node: Any, *path: str | int) -> Any:
    """Return the value at `path`, or None if the tree has another shape."""
    for key in path:
        if isinstance(node, dict):
            node = node.get(key)
        elif isinstance(node, list) and isinstance(key, int) and key < len(node):
            node = node[key]
        else:
            return None
    return node


def list_at(node: Any, *path: str | int) -> list[Any]:
    """Return the list at `path`, or an empty one if the tree has another shape."""
    return found if isinstance(found := value_at(node, *path), list) else []


def dict_at(node: Any, *path: str | int) -> dict[str, Any]:
    """Return the mapping at `path`, or an empty one if the tree has another shape."""
    return found if isinstance(found := value_at(node, *path), dict) else {}
