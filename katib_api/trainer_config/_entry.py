"""A value in a config file, and the error for a file that cannot be used."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["int", "float", "bool", "null", "text", "list", "mapping", "other"]

MAX_DEPTH = 50


class BadConfig(Exception):
    def __init__(self, cause: str, fix: str, line: int | None = None) -> None:
        super().__init__(f"{cause}. {fix}")
        self.cause, self.fix, self.line = cause, fix, line

    def in_file(self, path: str) -> str:
        return f"{path}{f':{self.line}' if self.line else ''}: {self}"


@dataclass(frozen=True)
class Entry:
    keys: tuple[str | int, ...]
    """The keys and list indexes that lead to it."""
    kind: Kind
    text: str
    """A scalar without its quotes."""
    start: int
    end: int
    is_alias: bool = False
    tag: str = ""
    lead: str = ""
    """What must precede a value that takes its place."""

    @property
    def name(self) -> str:
        return ".".join(map(str, self.keys))

    @property
    def is_true(self) -> bool:
        return self.text.lower() in ("true", "yes", "on")


def too_deep() -> BadConfig:
    return BadConfig(f"this is nested more than {MAX_DEPTH} levels deep", "Flatten it.")
