"""`Problem`, an error or a warning about one field, and helpers that word its message."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, Literal

FieldPath = tuple[str | int, ...]
Severity = Literal["error", "warning"]

_PLAIN_KEY = re.compile(r"[\w-]+")
_LONGEST_QUOTE = 80


@dataclass(frozen=True)
class Problem:
    """An error or a warning. `message` continues the field's name; `fix` is a whole sentence."""

    path: FieldPath
    message: str
    fix: str
    severity: Severity = "error"
    text_line: int | None = None
    """Where the path leads into a text that holds YAML, the line in that text, from 1."""
    is_ignored: bool = False
    """Whether the field has no effect, so that a value put there reaches nothing."""
    fails_on_cluster: bool = False
    """Of a warning: only a run on one machine gets by with it, so `katib validate` refuses it."""

    @property
    def field(self) -> str:
        return field_name(self.path)

    def under(self, *prefix: str | int) -> "Problem":
        """Return the same problem, seen from an object that holds this one at `prefix`."""
        return replace(self, path=(*prefix, *self.path))

    def __str__(self) -> str:
        text = f"{self.message.removesuffix('.')}. {self.fix}"
        text = f"{self.field}: {text}" if self.path else text
        # JSON can carry half of a surrogate pair, which cannot be printed.
        return text.encode(errors="replace").decode()


def field_name(path: FieldPath) -> str:
    parts = (
        f".{key}" if isinstance(key, str) and _PLAIN_KEY.fullmatch(key) else f"[{quote(key)}]"
        for key in path
    )
    return "".join(parts).removeprefix(".")


def quote(value: Any) -> str:
    """Return a user's value, fit for a message: on one line, and short."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """Return the choice that `word` is probably a misspelling of."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(word[:_LONGEST_QUOTE].lower(), by_lower_case, n=1, cutoff=0.65)
    return by_lower_case[matches[0]] if matches else None


def choose_from(word: Any, choices: Iterable[str]) -> str:
    """Return the fix for a value that is not among `choices`."""
    choices = list(choices)
    if match := nearest(str(word), choices):
        return f"Did you mean {quote(match)}?"
    return f"Use one of: {', '.join(choice or quote('') for choice in choices[:20])}."
