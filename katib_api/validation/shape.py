"""Checks an object against its model: types, missing fields, unknown keys and spellings."""

from collections.abc import Container, Iterable, Iterator
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from katib_api.models.base import Model
from katib_api.models.job_fields import value_at
from katib_api.models.problems import FieldPath, Problem, choose_from, nearest, quote
from katib_api.models.schema import Schema, schema_at, schema_of
from katib_api.models.values import as_text, fold

M = TypeVar("M", bound=Model)

_TYPE_ERRORS = {
    "string": ("text", "Write one value, in quotes."),
    "integer": ("a whole number", "Write one, such as 3."),
    "number": ("a finite number", "Write one, such as 0.95."),
    "boolean": ("true or false", "Write one of the two."),
    "array": ("a list", 'Start each item on its own line with "- ".'),
    "object": ("a mapping", "Indent `key: value` lines under it."),
}
_BOUND_ERRORS = {
    "greater_than_equal": ("ge", "below", "more"),
    "less_than_equal": ("le", "above", "less"),
}


def read(model: type[M], raw: Any) -> tuple[M | None, list[Problem]]:
    """Parse `raw`, and return its value, or None, with the problems found."""
    schema = schema_of(model)
    warnings = list(_check_keys_and_spellings(raw, schema, ()))
    try:
        return model.model_validate(raw), warnings
    except ValidationError as error:
        errors = [_explain(detail, schema) for detail in error.errors()]
        at_fault = {problem.path for problem in errors}
        return None, [*errors, *(problem for problem in warnings if problem.path not in at_fault)]


def in_stages(*stages: Iterable[Problem]) -> list[Problem]:
    """Return the problems of all stages, but none that only repeats an earlier stage's error."""
    problems: list[Problem] = []
    for stage in stages:
        faulty = {problem.path for problem in problems if problem.severity == "error"}
        problems += outside_fields(stage, faulty)
    return problems


def outside_fields(problems: Iterable[Problem], paths: set[FieldPath]) -> list[Problem]:
    """Drop the problems that lie at or inside these faulty fields."""
    # A list with a malformed item is parsed as absent.
    lists = {path[:-1] for path in paths if path and isinstance(path[-1], int)}
    return [
        problem
        for problem in problems
        if problem.path not in lists
        and not any(problem.path[:end] in paths for end in range(len(problem.path) + 1))
    ]


def unknown_key(path: FieldPath, known: Iterable[str]) -> Problem:
    match = nearest(str(path[-1]), known)
    fix = f"Did you mean {quote(match)}?" if match else "Remove it, or check its indentation."
    return Problem(path, "is not a known field, and is ignored", fix, "warning", is_ignored=True)


def wrong_type(path: FieldPath, value: Any, wanted_type: str) -> Problem:
    wanted, fix = _TYPE_ERRORS[wanted_type]
    return Problem(path, f"must be {wanted}, not {quote(value)}", fix)


def unquoted(path: FieldPath, value: Any) -> Problem:
    return Problem(
        path,
        f"is not quoted and is read as {quote(as_text(value))}, which may not be what was typed",
        "Put it in quotes: kubectl changes values such as y, on, 3.10 and 010.",
        "warning",
    )


def _explain(error: ErrorDetails, root: Schema) -> Problem:
    path, cause, value = error["loc"], error["type"], error["input"]
    if path[-1:] == ("[key]",):
        choices = schema_at(root, path[:-2]).get("propertyNames", {}).get("enum", ())
        return Problem(path[:-1], "is not a known key", choose_from(value, choices))
    schema = schema_at(root, path)
    if cause == "missing":
        return Problem(path, "is missing", _how_to_add(schema))
    if cause == "literal_error" and schema:
        choices = schema.get("enum") or [schema["const"]]
        fix = choose_from(value, choices) if len(choices) > 1 else f"Write {choices[0]}."
        return Problem(path, f"cannot be {quote(value)}", fix)
    if cause in ("too_short", "string_too_short"):
        return Problem(path, "is empty", f"Fill it in. {schema.get('description', '')}".strip())
    if cause in _BOUND_ERRORS:
        key, side, direction = _BOUND_ERRORS[cause]
        bound = error["ctx"][key]
        return Problem(path, f"{quote(value)} is {side} {bound}", f"Use {bound} or {direction}.")
    if "type" in schema:
        return wrong_type(path, value, schema["type"])
    return Problem(path, f"cannot be {quote(value)}", f"{error['msg']}.")


def _how_to_add(schema: Schema) -> str:
    if "enum" in schema:
        return f"Add it, as one of: {', '.join(schema['enum'])}."
    return f"Add it. {schema.get('description', '')}".strip()


def _check_keys_and_spellings(value: Any, schema: Schema, path: FieldPath) -> Iterator[Problem]:
    if "x-spellings" in schema:
        yield from _check_spelling(value, schema, path)
    elif schema.get("x-text") and isinstance(value, bool):
        yield unquoted(path, value)
    elif schema.get("type") in ("integer", "number", "boolean") and isinstance(value, str):
        if value:
            fix = f"Write {_TYPE_ERRORS[schema['type']][0]}, with no quotes."
            yield Problem(path, "is text, which kubectl apply refuses here", fix, "warning")
    elif isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            yield from _check_keys_and_spellings(item, schema["items"], (*path, index))
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _check_entry(key, item, schema, (*path, key), value)


def _check_entry(
    key: str, value: Any, parent: Schema, path: FieldPath, siblings: Container[str]
) -> Iterator[Problem]:
    if value is None:
        return
    known = parent.get("properties")
    if "propertyNames" in parent:
        yield from _check_spelling(key, parent["propertyNames"], path)
    if known is not None and key not in known:
        # The models take their fields' Python names too.
        meant = "list" if key == "values" else to_camel(key)
        if meant not in known or key != key.lower():
            yield unknown_key(path, (other for other in known if other not in siblings))
            return
        if known[meant].get("type") == "object":
            # The checks and the admission policies would not look inside it.
            yield Problem(path, "is not a known field", f"Write {meant}.")
            return
        yield Problem(path, f"is read as {meant}", f"Write {meant}.", "warning")
        key = meant
    yield from _check_keys_and_spellings(value, schema_at(parent, (key,)), path)


def _check_spelling(value: Any, schema: Schema, path: FieldPath) -> Iterator[Problem]:
    word = value_at(value, 0) if schema["x-in-list"] and isinstance(value, list) else value
    meant = schema["x-spellings"].get(fold(word)) if isinstance(word, str) else None
    if meant and meant != value and (word is value or len(value) == 1):
        yield Problem(path, f"{quote(value)} is read as {meant}", f"Write {meant}.", "warning")
