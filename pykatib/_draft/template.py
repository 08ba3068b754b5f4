"""What `katib init` has found to tune, and what it leaves alone."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import chain, count

from pykatib._draft.ranges import Range, guess_range, is_model_switch

NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?"


@dataclass(frozen=True)
class Tuned:
    name: str
    # As it stood in the command or the file.
    written: str
    value: str
    guess: Range


@dataclass
class DraftedFile:
    path: str
    content: str
    # The key or line that seems to hold a secret, for which the content stays out of the draft.
    secret: str | None
    # The name of each tuned key's parameter.
    values: dict[str, str] = field(default_factory=dict)


@dataclass
class Template:
    """A command and its config files, with placeholders for the values that are to be tuned."""

    # The switches that the user has asked for, without their dashes.
    asked: Collection[str] = ()
    words: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    files: list[DraftedFile] = field(default_factory=list)
    tuned: list[Tuned] = field(default_factory=list)
    # What stays as it is, each with the reason.
    fixed: list[str] = field(default_factory=list)
    # Whether each switch that was found is tuned.
    switches: dict[str, bool] = field(default_factory=dict)
    # The flags and variables that seem to hold a secret.
    secrets: list[str] = field(default_factory=list)
    program: str = ""

    @property
    def placed(self) -> list[str]:
        """The parameters that have a placeholder."""
        in_files = {name for file in self.files for name in file.values.values()}
        return [tuned.name for tuned in self.tuned if tuned.name not in in_files]

    @property
    def offered(self) -> list[str]:
        """The switches that are not tuned."""
        return [name for name, is_tuned in self.switches.items() if not is_tuned]

    @property
    def has_numbers(self) -> bool:
        return any(tuned.guess.parameter_type != "categorical" for tuned in self.tuned)

    def add_number(self, flag: str, number: str, written: str) -> str | None:
        """Record a number, and return its parameter's name, or None if it stays fixed."""
        guess = guess_range(flag, number)
        if isinstance(guess, str):
            self.fixed.append(f"{written} {guess}")
            return None
        return self._add(flag, written, number, guess)

    def add_switch(self, flag: str, values: list[str], written: str) -> str | None:
        """Record a switch, whose present value is the first, and return as `add_number` does."""
        stem = flag.lstrip("-")
        self.switches[stem] = stem in self.asked or is_model_switch(stem)
        guess = Range("categorical", {"list": values})
        return self._add(flag, written, values[0], guess) if self.switches[stem] else None

    def _add(self, flag: str, written: str, value: str, guess: Range) -> str:
        stem = re.sub(r"[^\w.-]", "_", flag.strip("-+=:")) or "value"
        taken = {tuned.name for tuned in self.tuned}
        names = chain([stem], (f"{stem}-{repeat}" for repeat in count(2)))
        name = next(name for name in names if name not in taken)
        self.tuned.append(Tuned(name, written, value, guess))
        return name
