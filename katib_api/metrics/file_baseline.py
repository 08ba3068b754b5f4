"""The metrics file as it was just before an attempt began.

Lines carry no dates, so this is all that tells an attempt's own from those of earlier attempts
and earlier trials. Only what starts the trainer can take it in time: the launcher, which writes
the same bytes as `encode`, or the local node.
"""

import os
import stat
from pathlib import Path
from typing import NamedTuple, Self

TAIL_BYTES = 4096


class Baseline(NamedTuple):
    """A file's size, date and last bytes."""

    size: int = 0
    modified_nanos: int = 0
    # If these bytes are no longer just before `size`, the file was written anew.
    tail: bytes = b""

    @classmethod
    def of(cls, file: Path) -> Self:
        try:
            status = file.stat()
            if not stat.S_ISREG(status.st_mode):
                return cls()
            with file.open("rb") as opened:
                length = min(status.st_size, TAIL_BYTES)
                tail = os.pread(opened.fileno(), length, status.st_size - length)
        except OSError:
            return cls()
        return cls(status.st_size, status.st_mtime_ns, tail)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        """Parse what `encode` or the launcher wrote. Raises ValueError."""
        header, _, tail = data.partition(b"\n")
        size, modified_nanos = map(int, header.split())
        return cls(size, modified_nanos, tail)

    def encode(self) -> bytes:
        return b"%d %d\n%b" % self

    def is_prefix_of(self, descriptor: int) -> bool:
        """Return whether an open file has at most been appended to since."""
        return os.pread(descriptor, len(self.tail), self.size - len(self.tail)) == self.tail
