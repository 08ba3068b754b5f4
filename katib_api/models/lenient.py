"""Parses what is readable of an object that has malformed fields."""

from typing import Any, TypeVar

from pydantic import ValidationError

from katib_api.models.base import Model
from katib_api.models.problems import FieldPath

M = TypeVar("M", bound=Model)

_MAX_REPAIRS = 30


def parse_lenient(model: type[M], raw: Any, **fallbacks: Any) -> M | None:
    """Parse `raw` without its malformed fields, so that the others can still be checked.

    `fallbacks` take the place of required fields that the caller does not depend on.
    """
    for _ in range(_MAX_REPAIRS):
        if not isinstance(raw, dict):
            break
        try:
            return model.model_validate(fallbacks | raw)
        except ValidationError as error:
            path = error.errors()[0]["loc"]
            if not path or path[0] not in raw:
                break
            raw = _without(raw, path)
    return None


def parse_or_default(model: type[M], raw: Any, **fallbacks: Any) -> M:
    """Return what `parse_lenient` can read, or else the model with its defaults."""
    return parse_lenient(model, raw, **fallbacks) or model(**fallbacks)


def parse_each_lenient(model: type[M], raw: Any, **fallbacks: Any) -> dict[int, M]:
    """Return the items of a list that `parse_lenient` can read, by their index in it."""
    items = enumerate(raw if isinstance(raw, list) else ())
    return {i: value for i, item in items if (value := parse_lenient(model, item, **fallbacks))}


def _without(tree: dict[str, Any], path: FieldPath) -> dict[str, Any]:
    key = str(path[0])
    inner = tree[key]
    if len(path) > 1 and isinstance(inner, dict) and path[1] in inner:
        return tree | {key: _without(inner, path[1:])}
    return {name: value for name, value in tree.items() if name != key}
