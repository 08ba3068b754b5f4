"""Writes values into the text of a config file, each with the type that its key has there."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

from katib_api.models import literals
from katib_api.models.config_files import ConfigFile
from katib_api.models.experiment import Parameter
from katib_api.models.problems import quote
from katib_api.models.values import as_number, format_float
from katib_api.trainer_config.entries import BadConfig, Entry, entries_of, format_of

_NUMBER = re.compile(
    r"[-+]?(0|[1-9]\d{0,99}|(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?)", re.ASCII
)
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_BOOLEANS = {"yes": True, "on": True, "1": True, "no": False, "off": False, "0": False}
_NOT_FINITE = {
    "YAML": {"inf": ".inf", "-inf": "-.inf", "nan": ".nan"},
    "JSON": {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"},
    "TOML": {"inf": "inf", "-inf": "-inf", "nan": "nan"},
}
# JSON leaves these as they are, but YAML refuses them or takes them for a line break.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


def render_file(
    file: ConfigFile,
    texts: Mapping[str, str],
    parameters: Iterable[Parameter],
    python_lists: Iterable[str],
) -> str:
    """Return a trial's copy of the file. A key whose reference is not in `texts` stays as it is."""
    types: dict[str, str] = {p.name: p.parameter_type for p in parameters}
    types |= dict.fromkeys(python_lists, literals.LITERAL)
    entries = entries_of(file.path, file.content or "")
    values = {
        each.key: typed(texts[each.reference], types.get(each.reference), entries.find(each.key))
        for each in file.values
        if each.reference in texts
    }
    return with_values(file.path, file.content or "", values)


def with_values(path: str, text: str, values: Mapping[str, Any]) -> str:
    """Return the text with these values in place of those of their keys. Raise BadConfig."""
    entries = sorted(map(entries_of(path, text).find, values), key=lambda e: (e.start, -e.end))
    for outer, inner in pairwise(entries):
        if inner.start < outer.end:
            raise BadConfig(
                f"{quote(inner.name)} is a part of {quote(outer.name)}", "Set only one."
            )
    for entry in reversed(entries):
        _check_shape(values[entry.name], entry)
        written = entry.lead + spell(values[entry.name], format_of(path))
        text = text[: entry.start] + written + text[entry.end :]
    return text


def typed(text: str, parameter_type: str | None, entry: Entry) -> Any:
    """Return a parameter's value as the type of the entry that it replaces, where it can be one."""
    if parameter_type == literals.LITERAL:
        value = literals.read(text, literals.LITERAL)
    elif entry.kind in ("list", "mapping"):
        value = _collection(text)
    elif entry.kind in ("text", "other") and parameter_type in ("categorical", None):
        value = text
    else:
        value = _scalar(text, _WORDS | _BOOLEANS if entry.kind == "bool" else _WORDS)
    if type(value) not in (int, float):
        return value
    if entry.kind == "text" and as_number(entry.text) is not None:
        return text
    if entry.kind == "float" or parameter_type == "double":
        return float(value)
    is_whole = isinstance(value, float) and value.is_integer()
    return int(value) if is_whole and (entry.kind == "int" or parameter_type == "int") else value


def spell(value: Any, form: str) -> str:
    """Return a value on one line, as every parser of that format reads it back."""
    if isinstance(value, float):
        return _NOT_FINITE[form][repr(value)] if not math.isfinite(value) else format_float(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(spell(item, form) for item in value)}]"
    if isinstance(value, dict):
        sign = " = " if form == "TOML" else ": "
        keys = (spell(key if form == "YAML" else str(key), form) for key in value)
        pairs = (k + sign + spell(v, form) for k, v in zip(keys, value.values(), strict=True))
        return f"{{{', '.join(pairs)}}}"
    if not isinstance(value, str | int | None) or (value is None and form == "TOML"):
        raise BadConfig(f"{form} has no way to write {value!r:.60}", "List another value.")
    written = json.dumps(value, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", written)


def _scalar(text: str, words: Mapping[str, bool | None]) -> Any:
    if text.lower() in words:
        return words[text.lower()]
    return literals.read(text, literals.LITERAL) if _NUMBER.fullmatch(text) else text


def _collection(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return literals.read(text, literals.LITERAL)


def _check_shape(value: Any, entry: Entry) -> None:
    """Refuse to put a list or a mapping in place of anything else, or the reverse. Null may."""
    shapes: dict[type, str] = {list: "list", tuple: "list", dict: "mapping"}
    given = shapes.get(type(value), "single value")
    present = entry.kind if entry.kind in shapes.values() else "single value"
    if given != present and value is not None and entry.kind != "null":
        example = {"list": ", such as [64, 32]", "mapping": ', such as {"a": 1}'}.get(present, "")
        cause = f"{quote(entry.name)} holds a {present}, and {value!r:.60} is not one"
        raise BadConfig(cause, f"Give a {present}{example}.")
