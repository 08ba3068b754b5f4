"""Tells Keras's `evaluate` from an epoch of its `fit`, which it prints alike."""

import re
from dataclasses import dataclass

from metrics_collector.text._headings import EVALUATED, NO_VALUES

# A pass over the data, as a bar or as text, with its number of batches.
PASS = re.compile(rb" *\d+/(?:(\d+) (?:- \d+s - |\[[=>.]|\xe2\x94\x81)|Unknown )")
_EPOCH = re.compile(rb"Epoch \d+(?:/\d+)?\r?\n")


@dataclass
class KerasPasses:
    """An evaluation follows no `Epoch` line, and has another number of batches than an epoch."""

    epoch_length: str = ""
    # There has been such a line since the last pass of a known length.
    awaits_epoch: bool = False

    def pass_over(self, text: bytes, start: int, end: int) -> None:
        """Take in output that has no pass."""
        if self.epoch_length and not self.awaits_epoch:
            self.awaits_epoch = bool(_EPOCH.search(text, start, end))

    def heading_of(self, found: re.Match[bytes]) -> str:
        if not found[1]:
            return NO_VALUES  # The pass's last drawing has its length.
        if self.awaits_epoch or not self.epoch_length:
            self.epoch_length, self.awaits_epoch = found[1].decode(), False
        return "" if found[1].decode() == self.epoch_length else EVALUATED
