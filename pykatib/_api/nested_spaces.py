"""Flattens a space's nested dicts to dotted names. `literals.nest` does the reverse."""

from collections.abc import Iterator, Mapping
from typing import Any

from pykatib._errors import BadInput

Keys = tuple[str | int, ...]

MAX_DEPTH = 20


def leaves_of(space: Mapping[Any, Any], under: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Yield the parameters and constants of nested dicts, each with the keys that lead to it."""
    if len(under) >= MAX_DEPTH:
        raise BadInput(f"{under[0]} has dicts more than {MAX_DEPTH} deep. Flatten it.")
    for key, given in space.items():
        if not (isinstance(key, str) or (under and type(key) is int)):
            raise BadInput(f"{key!r} cannot name a parameter. Use letters, digits, _ . / and -.")
        if isinstance(given, Mapping) and given:
            yield from leaves_of(given, (*under, key))
        else:
            yield (*under, key), given


def dotted(keys: Keys) -> str:
    return ".".join(map(str, keys))


def keys_by_name(leaves: list[tuple[Keys, Any]]) -> dict[str, Keys]:
    found: dict[str, Keys] = {}
    for keys, _ in leaves:
        if found.setdefault(name := dotted(keys), keys) != keys:
            raise BadInput(f"two entries of the space have the name {name}. Remove one.")
    return found
