"""Compares two texts of a config file by their values, and not by comments or layout."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from katib_api.trainer_config.entries import Entry, entries_of


def differences(
    path: str, old: str, new: str, ignored: Iterable[str]
) -> Iterator[tuple[str, str | None, str | None]]:
    """Yield each key that differs, with its value in both texts. Raise BadConfig."""
    within = tuple(f"{key}." for key in ignored)
    before, after = _values(path, old), _values(path, new)
    for name in after | before:
        if not f"{name}.".startswith(within) and before.get(name) != after.get(name):
            yield name, before.get(name), after.get(name)


def _values(path: str, text: str) -> dict[str, str]:
    last = {name: entries[-1] for name, entries in entries_of(path, text).by_name.items()}
    parents = {entry.keys[:-1] for entry in last.values()}
    return {
        name: f"{entry.tag} {_value(entry, text)}".lstrip()
        for name, entry in last.items()
        if entry.tag or entry.keys not in parents
    }


def _value(entry: Entry, text: str) -> str:
    if entry.is_alias:
        return text[entry.start : entry.end]
    if entry.kind in ("int", "float"):
        with suppress(ValueError):
            return entry.text if entry.kind == "int" else repr(float(entry.text)).removesuffix(".0")
    if entry.kind == "bool":
        return "true" if entry.is_true else "false"
    if entry.kind in ("null", "list", "mapping"):
        return entry.kind
    return repr(entry.text)
