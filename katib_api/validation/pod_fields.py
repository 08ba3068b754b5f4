"""Checks every field of a pod template against Kubernetes' own schema.

scripts/generate_pod_schema.py writes that schema, and says how a type is written in it.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any

from katib_api.models.problems import FieldPath, Problem, choose_from, quote
from katib_api.validation.shape import unknown_key, wrong_type

_JSON_TYPES = {str: "string", int: "integer", bool: "boolean", list: "array", dict: "object"}
_QUANTITY = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d+)?\s*")
_RESOURCES = ("cpu", "memory", "ephemeral-storage")
_LEVELS = {"Container": "a container", "PodSpec": "the pod's spec"}


def check_fields(value: Any, type_name: str, path: FieldPath = ()) -> Iterator[Problem]:
    """Yield the unknown keys in a tidy value of that type, and what the API server would refuse."""
    fields = _models().get(type_name)
    wanted = {"[": "array", "{": "object"}.get(type_name[0], "object" if fields else type_name)
    if wanted == "quantity":
        yield from map(_refused, _check_quantity(value, path))
    elif wanted != "any" and _JSON_TYPES.get(type(value)) != wanted:
        yield _refused(wrong_type(path, value, wanted))
    elif fields:
        for key, item in value.items():
            if key in fields:
                yield from check_fields(item, fields[key], (*path, key))
            else:
                yield _unknown((*path, key), [other for other in fields if other not in value])
    elif wanted in ("array", "object"):
        for key, item in value.items() if wanted == "object" else enumerate(value):
            yield from check_fields(item, type_name[1:-1], (*path, key))


@cache
def _models() -> dict[str, dict[str, str]]:
    return dict(json.loads(files(__package__).joinpath("pod_schema.json").read_bytes()))


def _unknown(path: FieldPath, absent: list[str]) -> Problem:
    problem = unknown_key(path, absent)
    level = next((words for name, words in _LEVELS.items() if path[-1] in _models()[name]), None)
    return replace(problem, fix=f"It is a field of {level}: move it there.") if level else problem


def _check_quantity(value: Any, path: FieldPath) -> Iterator[Problem]:
    name = str(path[-1])
    if type(value) not in (int, float) and not _QUANTITY.fullmatch(str(value)):
        yield Problem(
            path, f"{quote(value)} is not a quantity", "Write one such as 2, 500m or 4Gi."
        )
    is_resource = path[-2:-1] in (("limits",), ("requests",))
    if is_resource and not (name in _RESOURCES or "/" in name or name.startswith("hugepages-")):
        fix = "Write nvidia.com/gpu." if "gpu" in name.lower() else choose_from(name, _RESOURCES)
        yield Problem(path, "is not a resource", fix)


def _refused(problem: Problem) -> Problem:
    message = f"{problem.message}, so Kubernetes refuses it"
    return replace(problem, message=message, severity="warning", fails_on_cluster=True)
