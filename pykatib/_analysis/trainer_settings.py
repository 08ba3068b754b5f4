"""Collects the values of a trainer's flags and config files, as some are paths of its files."""

import ast
import re
import tomllib
from collections import defaultdict
from contextlib import suppress
from typing import Any

import yaml

# In a path, for a part that is not known.
ANY = "*"

# The sections that lead to a setting, and its name.
Keys = tuple[str, ...]

_INTERPOLATION = re.compile(r"\$\{[^}]*\}")
# A larger file is data, and slow to parse.
_MAX_CONFIG_CHARACTERS = 64 << 10
_MAX_DEPTH = 4


class TrainerSettings:
    def __init__(self) -> None:
        self._flags: dict[Keys, str] = {}
        self._defaults: dict[Keys, list[ast.expr]] = defaultdict(list)
        # By the last key.
        self._configured: dict[str, set[tuple[Keys, str]]] = defaultdict(set)

    def add_flag(self, flag: str, value: str) -> None:
        self._flags[_keys_of(flag)] = value

    def add_default(self, flag: str, value: ast.expr) -> None:
        self._defaults[_keys_of(flag)].append(value)

    def add_config(self, text: str, suffix: str) -> None:
        """Add the settings in TOML, YAML or JSON text. Any other text is ignored."""
        with suppress(yaml.YAMLError, ValueError, RecursionError):
            if len(text) <= _MAX_CONFIG_CHARACTERS:
                self.add((), tomllib.loads(text) if suffix == ".toml" else yaml.safe_load(text))

    def add(self, keys: Keys, value: Any) -> None:
        if isinstance(value, dict) and len(keys) < _MAX_DEPTH:
            for key, inner in value.items():
                self.add((*keys, str(key)), inner)
        elif keys:
            text = _INTERPOLATION.sub(ANY, value) if isinstance(value, str) and value else ANY
            self._configured[keys[-1]].add((keys, text))

    def from_flags(self, keys: Keys) -> list[ast.expr]:
        """Return a flag's value in the command, or its defaults."""
        endings = (keys[start:] for start in range(len(keys)))
        if flag := next(filter(None, map(self._flags.get, endings)), None):
            return [ast.Constant(flag)]
        return self._defaults.get(keys[-1:], [])

    def from_config(self, keys: Keys) -> list[ast.expr]:
        """Return a setting's value, or none if the keys fit several, as in two sections."""
        values = {
            value
            for own, value in (self._configured.get(keys[-1], ()) if keys else ())
            if own[-len(keys) :] == keys[-len(own) :]
        }
        return [*map(ast.Constant, values)] if len(values) == 1 else []


def _keys_of(flag: str) -> Keys:
    return tuple(flag.lstrip("-+").replace("-", "_").split("."))
