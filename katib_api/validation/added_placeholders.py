"""Tells whether a template has changed only by the placeholders of added parameters.

Such a placeholder may take the place of a value that equals its default, or be new along with its
flag, key or variable. Either way the earlier trials ran as the new template would with the default.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from katib_api.jobs.template import PLACEHOLDER
from katib_api.models.problems import FieldPath
from katib_api.models.values import as_number, as_text

Difference = tuple[FieldPath, Any, Any]

# A word that only names the value after it: a flag, a config file's key or section, or `export`.
_LABEL = re.compile(r"--?[^\W\d][\w.-]*|\S+:|\[\S+\]|=|export")
_PUNCTUATION = re.compile(r"\\\n|[,;](?=\s|$)")


@dataclass(frozen=True)
class AddedPlaceholders:
    # By the name in the placeholder.
    defaults: Mapping[str, str]

    def differences(self, old: Any, new: Any, path: FieldPath = ()) -> Iterator[Difference]:
        """Yield the changes that the added placeholders do not account for."""
        if old == new:
            return
        if isinstance(old, dict) and isinstance(new, dict):
            for key in old | new:
                yield from self.differences(old.get(key), new.get(key), (*path, key))
        elif isinstance(old, list) and isinstance(new, list):
            if self._lines_up(old, new):
                return
            if len(old) != len(new):
                yield path, old, new
                return
            for index, (before, after) in enumerate(zip(old, new, strict=True)):
                yield from self.differences(before, after, (*path, index))
        elif not (self._is_addition(new) if old is None else self._is_same_text(old, new)):
            yield path, old, new

    def _is_in(self, text: Any) -> bool:
        return isinstance(text, str) and not self.defaults.keys().isdisjoint(
            PLACEHOLDER.findall(text)
        )

    def _is_same_text(self, old: Any, new: Any) -> bool:
        if not (self._is_in(new) and isinstance(old := as_text(old), str)):
            return False
        filled = PLACEHOLDER.sub(lambda found: self.defaults.get(found[1], found[0]), new)
        if _words(filled) == _words(old):
            return True
        if len(words := _words(new)) > 1 or len(_words(old)) > 1:
            return self._lines_up(_words(old), words)
        return self._has_defaults(old.strip(), words[0])

    def _has_defaults(self, old: str, word: str) -> bool:
        """Return whether `old` is the word with the defaults in it, however those are spelt."""
        pieces = PLACEHOLDER.split(word)
        if not self.defaults.keys() >= set(names := pieces[1::2]):
            return False
        found = re.fullmatch("(.*?)".join(map(re.escape, pieces[::2])), old)
        defaults = (self.defaults[name] for name in names)
        return found is not None and all(map(_is_same_value, found.groups(), defaults))

    def _is_addition(self, node: Any) -> bool:
        """Return whether a node does nothing but pass on added parameters."""
        if isinstance(node, dict):
            values = [value for key, value in node.items() if key != "name" or len(node) == 1]
            return bool(values) and all(map(self._is_addition, values))
        if isinstance(node, list):
            return bool(node) and self._lines_up([], node)
        if not self._is_in(node):
            return False
        if len(words := _words(node)) > 1:
            return self._lines_up([], words)
        return self.defaults.keys() >= set(PLACEHOLDER.findall(node))

    def _lines_up(self, old: Sequence[Any], new: Sequence[Any]) -> bool:
        """Return whether `new` is `old` with additions among its items."""
        added = [False] * (len(new) + 1)
        for index, item in reversed(list(enumerate(new))):
            added[index] = self._is_addition(item) or (added[index + 1] and _names_next(new, index))
        # How many items of `old` the items so far may stand for.
        counts = {0}
        for index, item in enumerate(new):
            matched = {
                count + 1
                for count in counts
                if count < len(old) and not any(self.differences(old[count], item))
            }
            counts = matched | counts if added[index] else matched
        return len(old) in counts


def _names_next(items: Sequence[Any], index: int) -> bool:
    """Return whether an item is the name of the value that follows it."""
    item, following = items[index : index + 2]
    if not (isinstance(item, str) and isinstance(following, str)):
        return False
    if item.startswith("-") and not PLACEHOLDER.match(following.lstrip("\"'")):
        return False  # A switch, as in `--amp --lr=...`.
    return following == "=" or bool(_LABEL.fullmatch(item))


def _words(text: str) -> list[str]:
    return _PUNCTUATION.sub(" ", text).split()


def _is_same_value(one: str, other: str) -> bool:
    if as_number(one) is not None:
        return as_number(one) == as_number(other)
    return one == other or (one.lower() == other.lower() in ("true", "false"))
