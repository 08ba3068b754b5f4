"""Takes the kubelet's timestamps off a log, and uses them to go on where a stream broke off."""

from datetime import datetime

_LONGEST_LINE = 1 << 20


class TimestampedLines:
    def __init__(self) -> None:
        self._partial_line = b""
        # Stamps have a fixed width, so they compare as bytes. Several lines may share one.
        self._last_stamp = b""
        self._lines_at_last_stamp = 0
        # How many of those are still to come again; None once the stream has caught up.
        self._repeats_left: int | None = None

    def resume(self) -> datetime | None:
        """Expect a new stream, and say from when it should start."""
        self._partial_line = b""
        if not self._last_stamp:
            return None
        self._repeats_left = self._lines_at_last_stamp
        return datetime.fromisoformat(self._last_stamp.decode())

    def feed(self, chunk: bytes) -> bytes:
        """Return the complete lines that are new."""
        *lines, self._partial_line = (self._partial_line + chunk).split(b"\n")
        if len(self._partial_line) > _LONGEST_LINE:
            stamp, _, _ = self._partial_line.partition(b" ")
            _, _, whole_words = self._partial_line[-_LONGEST_LINE // 2 :].partition(b" ")
            self._partial_line = stamp + b" " + whole_words
        fresh = []
        for line in lines:
            stamp, _, text = line.partition(b" ")
            # The kubelet puts its own complaints into the stream, with no stamp.
            if stamp[:4].isdigit() and not self._is_repeat(stamp):
                is_same = stamp == self._last_stamp
                self._lines_at_last_stamp = self._lines_at_last_stamp + 1 if is_same else 1
                self._last_stamp = stamp
                fresh.append(text + b"\n")
        return b"".join(fresh)

    def unfinished(self) -> bytes:
        return self._partial_line.partition(b" ")[2]

    def _is_repeat(self, stamp: bytes) -> bool:
        if self._repeats_left is None:
            return False
        if stamp == self._last_stamp and self._repeats_left:
            self._repeats_left -= 1
            return True
        if stamp < self._last_stamp:
            return True
        self._repeats_left = None
        return False
