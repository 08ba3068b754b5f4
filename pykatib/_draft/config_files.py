"""Finds the config files that a command names, and the values to tune in them."""

import os
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path, PurePath

from katib_api.trainer_config.entries import FORMATS, Entry, entries_of
from katib_api.validation.credentials import find_secret, holds_secret
from pykatib._analysis.config_files import read_config_file
from pykatib._draft.ranges import words_in
from pykatib._draft.template import NUMBER, DraftedFile, Template
from pykatib._errors import BadInput

_UNPADDED_NUMBER = rf"(?!0\d|.*\.\d+0$)(?:{NUMBER})"
# Data, vocabularies and earlier results come in the same formats.
_OF_A_CONFIG = re.compile(
    r"c|cfgs?|confs?|config\w*|h?params|parameters|hyp|hyperparam\w*|settings|opts?|options|args"
    r"|recipe"
)
_OF_AN_OUTPUT = frozenset(("out", "output", "save", "dump"))
_ASSIGNED = re.compile(r"([-+]*[^\W\d][\w.-]*)=(.*)", re.DOTALL)
_FLAG = re.compile(r"--?[^\W\d][\w.-]*")
# YAML 1.1 reads 010 as 8, and YAML 1.2 as 10.
_OCTAL = re.compile(r"[-+]?0\d+")


def add_config_files(template: Template, words: list[str]) -> None:
    """Add the config files among a trainer's arguments and variables, as the user typed them."""
    # Each of these overrides the key of its name.
    given = {_folded(flag): flag for flag, _ in arguments(words) if flag}
    seen = set()
    for flag, path in arguments(words):
        if PurePath(path).suffix.lower() not in FORMATS or os.path.normpath(path) in seen:
            continue
        hints = words_in(f"{flag} {PurePath(path).stem}")
        if words_in(flag) & _OF_AN_OUTPUT or (flag and not any(map(_OF_A_CONFIG.fullmatch, hints))):
            template.fixed.append(f"{flag} {path} is not named like a config file")
        elif not os.path.isfile(path):  # noqa: PTH113 (it raises for no name)
            template.fixed.append(f"{path} is not a file here")
        elif not flag and path.endswith(".json") and not _is_settings(path):
            template.fixed.append(f"{path} looks like data")
        else:
            seen.add(os.path.normpath(path))
            _add_file(template, path, given)


def arguments(words: list[str]) -> Iterator[tuple[str, str]]:
    """Yield each word or assigned value, with its flag or "" for none."""
    for before, word in pairwise(["", *words]):
        if assigned := _ASSIGNED.fullmatch(word):
            yield assigned[1], assigned[2]
        else:
            yield before if _FLAG.fullmatch(before) else "", word


def _is_settings(path: str) -> bool:
    """Return whether a JSON file could be a config, by its name or as one small object."""
    try:
        entries = entries_of(path, read_config_file(Path(path)))
    except BadInput:
        return any(map(_OF_A_CONFIG.fullmatch, words_in(PurePath(path).stem)))
    return all(isinstance(entry.keys[0], str) for entry, *_ in entries.by_name.values())


def _add_file(template: Template, path: str, given: dict[str, str]) -> None:
    content = read_config_file(Path(path))
    entries = entries_of(path, content)
    file = DraftedFile(path, content, find_secret(entries, content))
    for key, (entry, *again) in entries.by_name.items():
        # Text such as "3.10" or "007" is a name, which would not survive being a number.
        is_quoted_number = entry.kind == "text" and re.fullmatch(_UNPADDED_NUMBER, entry.text)
        is_tunable = entry.kind in ("int", "float", "bool") or is_quoted_number
        if entry.is_alias or holds_secret(entry) or not is_tunable:
            continue
        name, written = None, f"{key}: {entry.text} in {path}"
        if isinstance(entry.keys[-1], int):
            reason = f"{key.rpartition('.')[0]} in {path} holds several values"
            template.fixed += [] if reason in template.fixed else [reason]
        elif again:
            template.fixed.append(f"{key} is set twice in {path}")
        elif flag := given.get(_folded(key)) or given.get(_folded(str(entry.keys[-1]))):
            template.fixed.append(f"{written} is overridden by {flag}")
        else:
            name = _add_entry(template, entry, written)
        if name:
            file.values[key] = name
    if file.values:
        template.files.append(file)


def _add_entry(template: Template, entry: Entry, written: str) -> str | None:
    if entry.kind == "bool":
        values = ["true", "false"] if entry.is_true else ["false", "true"]
        return template.add_switch(entry.name, values, written)
    number = entry.text.replace("_", "")
    if not re.fullmatch(NUMBER, number) or _OCTAL.fullmatch(number):
        template.fixed.append(f"{written} is not a decimal number")
        return None
    return template.add_number(entry.name, number, written)


def _folded(name: str) -> str:
    return name.lstrip("-+").replace("-", "_")
