"""Tells an evaluation from an epoch of training where both are printed alike, as Keras does."""

import re
from dataclasses import dataclass, field

from katib_collector.text._headings import EVALUATED, NO_VALUES

# A pass over the data with no name, as a bar or as text, with its number of batches.
PASS = re.compile(
    rb" *(?:step +|\d+%\|[^|]*\| *)?"
    rb"\d+/(?:(\d+) (?:- \d+s - |\[(?:[=>.]|\d\d:)|\xe2\x94\x81)|Unknown )"
)
_EPOCH = re.compile(rb"Epoch \d+(?:/\d+)?\r?\n")
_MOST_EVALUATIONS = 8


@dataclass
class PassTracker:
    """Numbers the evaluations: passes that follow no `Epoch` line and differ in length from one.

    The field names are keys in a bookmark file.
    """

    epoch_length: str = ""
    # There has been such a line since the last pass of a known length.
    awaits_epoch: bool = False
    # Each stands for a data set of its own.
    other_lengths: list[str] = field(default_factory=list)

    def skip(self, text: bytes, start: int, end: int) -> None:
        """Take in output that has no pass."""
        if self.epoch_length and not self.awaits_epoch:
            self.awaits_epoch = bool(_EPOCH.search(text, start, end))

    def heading_of(self, found: re.Match[bytes]) -> str:
        if not found[1]:
            return NO_VALUES  # The pass's last frame has its length.
        length, others = found[1].decode(), self.other_lengths
        if self.awaits_epoch or not self.epoch_length:
            self.epoch_length, self.awaits_epoch = length, False
        if length == self.epoch_length:
            return ""
        if length not in others and len(others) < _MOST_EVALUATIONS:
            others.append(length)
        return f"{EVALUATED}{others.index(length) + 1 if length in others else 0}"
