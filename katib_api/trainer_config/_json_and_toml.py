"""Finds the values in JSON or TOML text, once the standard library has found it valid."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Callable
from typing import Any

from katib_api.trainer_config._entry import MAX_DEPTH, BadConfig, Entry, Kind, too_deep

_Keys = tuple[str | int, ...]

_QUOTED = r'"(?:\\.|[^"\\])*"'
_JSON_TOKEN = re.compile(rf"{_QUOTED}|[\w.+-]+|\S")
_TOML_TOKEN = re.compile(
    rf"""\"\"\"(?:\\.|[^\\])*?"{{3,5}}|'''.*?'{{3,5}}|{_QUOTED}|'[^']*'|#[^\n]*"""
    r"|(?:\d{4}-\d\d-\d\d (?=\d))?[\w.:+-]+|\S",
    re.DOTALL,
)
_KINDS: dict[type, Kind] = {
    int: "int",
    float: "float",
    bool: "bool",
    str: "text",
    type(None): "null",
}


def json_entries(text: str) -> list[Entry]:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        fix = "Check the commas, brackets and quotes. JSON has no comments."
        raise BadConfig(f"this is not valid JSON ({error.msg})", fix, error.lineno) from None
    scanner = _Scanner(text, _JSON_TOKEN, json.loads, lambda key: (json.loads(key),))
    scanner.value(())
    return scanner.entries


def toml_entries(text: str) -> list[Entry]:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        fix = "Check the keys, brackets and quotes."
        raise BadConfig(f"this is not valid TOML: {error}", fix) from None
    scanner = _Scanner(text, _TOML_TOKEN, lambda v: tomllib.loads(f"v={v}")["v"], _toml_keys)
    scanner.tables()
    return scanner.entries


def _toml_keys(written: str) -> _Keys:
    keys: list[str] = []
    table: Any = tomllib.loads(f"{written}=0")
    while isinstance(table, dict):
        ((key, table),) = table.items()
        keys.append(key)
    return tuple(keys)


class _Scanner:
    def __init__(
        self,
        text: str,
        token: re.Pattern[str],
        read_scalar: Callable[[str], Any],
        read_keys: Callable[[str], _Keys],
    ) -> None:
        self.entries: list[Entry] = []
        self._text, self._read_scalar, self._read_keys = text, read_scalar, read_keys
        # Last first, so that the next is taken from the end.
        self._tokens = [found for found in token.finditer(text) if found[0][0] != "#"][::-1]

    def tables(self) -> None:
        """Scan a TOML document."""
        table: _Keys = ()
        lengths = Counter[_Keys]()  # Of the arrays of tables.
        while self._tokens:
            if not self._skip("["):
                self.value(table + self._keys())
                continue
            is_array, table = self._skip("["), ()
            *parents, last = self._keys()
            for key in parents:
                table += (key,)
                table += (lengths[table] - 1,) if table in lengths else ()
            table += (last,)
            if is_array:
                self._skip("]")
                lengths[table] += 1
                table += (lengths[table] - 1,)

    def value(self, keys: _Keys) -> None:
        if len(keys) > MAX_DEPTH:
            raise too_deep()
        first = last = self._tokens.pop()
        if closing := {"[": "]", "{": "}"}.get(first[0]):
            kind: Kind = "list" if closing == "]" else "mapping"
            text, count = "", 0
            while self._tokens[-1][0] != closing:
                self.value(keys + ((count,) if kind == "list" else self._keys()))
                self._skip(",")
                count += 1
            last = self._tokens.pop()
        else:
            scalar = self._read_scalar(first[0])
            kind = _KINDS.get(type(scalar), "other")
            text = scalar if kind == "text" else first[0]
        if keys:
            self.entries.append(Entry(keys, kind, text, first.start(), last.end()))

    def _keys(self) -> _Keys:
        """Read a key, and the sign that ends it."""
        start = self._tokens[-1].start()
        while (token := self._tokens.pop())[0] not in (":", "=", "]"):
            pass
        return self._read_keys(self._text[start : token.start()])

    def _skip(self, sign: str) -> bool:
        return self._tokens[-1][0] == sign and bool(self._tokens.pop())
