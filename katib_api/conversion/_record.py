"""Records what a conversion did, so that problems can be shown where the user wrote them."""

from dataclasses import dataclass, field, replace
from typing import Any

from katib_api.models.kinds import Object
from katib_api.models.problems import FieldPath, Problem


@dataclass(frozen=True)
class Move:
    new: FieldPath
    old: FieldPath
    text_lines: dict[FieldPath, int]
    """If the old field was a text, the line in it of each field that it became."""


@dataclass(frozen=True)
class Converted:
    content: Object | None
    """None exactly when one of the problems is an error."""
    problems: list[Problem]
    """What could not be carried over. Paths are those of the old object."""
    age: Problem | None
    """The first sign that the object is old. An error if it does not run until it is converted."""
    _moves: list[Move] = field(repr=False)

    def at_origin(self, problem: Problem) -> Problem:
        """Return a problem of `content` with the path that it has in the old object."""
        return _undo(self._moves, problem)


@dataclass(frozen=True)
class Record:
    """Collects a conversion's problems and moved fields.

    It takes paths as they are at that point of the conversion, starting at `prefix`.
    """

    prefix: FieldPath = ()
    _problems: list[Problem] = field(default_factory=list)
    _ages: list[Problem] = field(default_factory=list)
    _moves: list[Move] = field(default_factory=list)

    def under(self, *keys: str | int) -> "Record":
        return replace(self, prefix=(*self.prefix, *keys))

    def report(self, problem: Problem) -> None:
        self._problems.append(_undo(self._moves, problem.under(*self.prefix)))

    def found_old(self, path: FieldPath, message: str, *, runs: bool = True) -> None:
        fix = "Run `katib convert` on the file to rewrite it."
        problem = Problem((*self.prefix, *path), message, fix, "warning" if runs else "error")
        self._ages.append(_undo(self._moves, problem))

    def moved(
        self, old: FieldPath, new: FieldPath, text_lines: dict[FieldPath, int] | None = None
    ) -> None:
        self._moves.append(Move((*self.prefix, *new), (*self.prefix, *old), text_lines or {}))

    def result(self, content: Object) -> Converted:
        failed = any(problem.severity == "error" for problem in self._problems)
        age = min(self._ages, key=lambda problem: problem.severity != "error", default=None)
        return Converted(None if failed else content, self._problems, age, self._moves)


def replace_key(mapping: dict[str, Any], old: str, entries: dict[str, Any]) -> None:
    """Put `entries` where the key `old` is, so that a converted file keeps its order."""
    items = list(mapping.items())
    mapping.clear()
    for key, value in items:
        if key == old:
            mapping.update(entries)
        elif key not in entries:
            mapping[key] = value


def _undo(moves: list[Move], problem: Problem) -> Problem:
    for move in reversed(moves):
        if problem.path[: len(move.new)] == move.new:
            rest = problem.path[len(move.new) :]
            lines = (move.text_lines.get(rest[:end]) for end in range(len(rest), -1, -1))
            line = next(filter(None, lines), problem.text_line)
            problem = replace(problem, path=(*move.old, *rest), text_line=line)
    return problem
