"""Finds a value's step: the epoch or step that its line names, or else the last epoch above it."""

import re
from dataclasses import dataclass

# In lower case. `2s/epoch` and `seconds per step: 2` are rates.
_NUMBERED = rb"""(?<![\w/])(?<!per )(?:%s)[ :=#\["']{1,12}(\d{1,18})"""
_EPOCH = re.compile(_NUMBERED % rb"epoch")
_STEP = re.compile(_NUMBERED % rb"epoch|step|global_step|iter|iteration")
_WORDS = re.compile(rb"epoch|step|iter")


@dataclass
class StepTracker:
    """The field names are keys in a bookmark file."""

    epoch: int | None = None

    def skip(self, output: bytes) -> None:
        """Take in whole lines. Of several epochs on one, the first counts: the rest are remarks."""
        text = output.lower()
        end = len(text)
        while (at := text.rfind(b"epoch", 0, end)) >= 0:
            start = text.rfind(b"\n", 0, at) + 1
            start = text.rfind(b"\r", start, at) + 1 or start
            if found := _EPOCH.search(text, start, end):
                self.epoch = int(found[1])
                return
            end = start


def step_in(line: bytes) -> int | None:
    """Return the first epoch or step that a line names."""
    text = line.lower()
    # The full pattern is slow to skip text.
    word = _WORDS.search(text)
    found = word and _STEP.search(text, max(word.start() - len("global_"), 0))
    return int(found[1]) if found else None
