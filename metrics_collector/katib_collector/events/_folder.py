"""Follows the event files under a folder as they appear and grow.

Other trials may write there too. A file is then known to be this trial's by the trial's name in its
path: in a folder's name, or in its own, where writers put the host's and so the pod's name.
"""

import os
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from katib_api.jobs import pod_layout
from katib_api.metrics.accumulator import LATEST_RULE, PointTuple
from katib_api.rpc.results_pb2 import Attempt
from katib_collector.events._reader import EventReader

_CHUNK_BYTES = 64 * 1024
_FINGERPRINT_BYTES = 64
# A file this much older than the attempt is not even opened: a shared volume may hold gigabytes
# of them. The margin is for a file server whose clock is behind ours.
_STALE_MICROS = 10 * 60 * 1_000_000


@dataclass
class _Progress:
    location: Path
    offset: int = 0
    modified_micros: int = 0
    # The bytes just before `offset`. If they change, the file was written anew.
    fingerprint: bytes = b""


class EventFolder:
    """Reads one attempt's events from the files under `root`.

    `next_start` returns the start of the next attempt, or None while there is none. `is_shared`
    says that other trials write under `root` at the same time.
    """

    def __init__(
        self,
        root: Path,
        metrics: Sequence[str],
        start_micros: int = 0,
        next_start: Callable[[], int | None] = lambda: None,
        *,
        trial: str = "",
        is_shared: bool = False,
        rule: int = LATEST_RULE,
    ) -> None:
        self._is_shared = is_shared
        # Whole words only, and with a separator, so that `run-NAME` without it is `run`.
        name = rf"(?<![^\W_]){re.escape(trial)}(?![^\W_])" if trial else "(?!)"
        self._trial_name = re.compile(rf"[-_.]{name}|{name}[-_.]?")
        self._root = root.absolute()
        self._start_micros = start_micros
        self._next_start = next_start
        self._reader = EventReader(
            metrics, _printable(self._root), start_micros, self._folder_of, rule
        )
        self._files: dict[str, _Progress] = {}
        self._root_exists = False

    def read(self) -> Iterator[list[PointTuple]]:
        """Yield the points written since the last call, a chunk at a time."""
        found = {_printable(file.relative_to(self._root)): file for file in self._event_files()}
        for path in self._of_this_trial(list(found)):
            yield from self._read_file(path, found[path])

    def finish(self) -> Iterator[list[PointTuple]]:
        """Read what is left, now that the attempt has ended."""
        yield from self.read()
        for path in self._files:
            yield self._reader.finish(path)
        written = {
            path: progress.location
            for path, progress in self._files.items()
            if progress.offset
            and self._start_micros <= progress.modified_micros < self._reader.end_micros
        }
        # Some writers date events by a clock of their own, or not at all. But beside a file with
        # true dates, one with old dates is a copy, as of a pretrained model's folder.
        if self._reader.has_found_nothing() and all(map(self._is_backdated, written)):
            for path, location in written.items():
                self._reader.ignore_dates(path)
                del self._files[path]
                yield from self._read_file(path, location)
                yield self._reader.finish(path)

    def describe(self) -> Attempt:
        attempt = self._reader.describe()
        attempt.source = f"the event files under {_printable(self._root)}"
        if not self._files and self._is_shared:
            attempt.source += (
                " (parallel trials share it, and none has this trial's name in its path: write "
                f"them to a folder ${pod_layout.TRIAL_NAME_VARIABLE} in it)"
            )
        elif not self._files:
            attempt.source += " (none was found)" if self._root_exists else " (no such folder)"
        return attempt

    def _of_this_trial(self, paths: list[str]) -> list[str]:
        if self._is_shared:
            return list(filter(self._trial_name.search, paths))
        return [path for path in paths if self._trial_name.search(path.rpartition("/")[0])] or paths

    def _folder_of(self, path: str) -> str:
        """Return a file's folder without the trial's name, so that it is the same in all trials."""
        parts = self._trial_name.sub("", path.rpartition("/")[0]).split("/")
        return "/".join(filter(None, parts))

    def _is_backdated(self, path: str) -> bool:
        return self._reader.last_date_micros(path) < self._start_micros

    def _event_files(self) -> Iterator[Path]:
        for folder, subfolders, names in os.walk(self._root, onerror=self._warn_unlistable):
            self._root_exists = True
            self._reader.clear_unreadable(_printable(os.path.relpath(folder, self._root)))
            subfolders.sort()
            for name in sorted(names):
                if "tfevents" in name and not name.endswith(".profile-empty"):
                    yield Path(folder, name)

    def _warn_unlistable(self, error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            self._root_exists = True
            path = _printable(os.path.relpath(error.filename, self._root))
            self._reader.warn_unreadable(path, error)

    def _read_file(self, path: str, location: Path) -> Iterator[list[PointTuple]]:
        progress = self._files.setdefault(path, _Progress(location))
        try:
            status = location.stat()
            modified_micros = status.st_mtime_ns // 1000
            has_same_size = status.st_size == progress.offset
            unchanged = has_same_size and modified_micros == progress.modified_micros
            if unchanged or not stat.S_ISREG(status.st_mode):
                return
            if modified_micros < self._start_micros - _STALE_MICROS:
                self._reader.warn_of_earlier_events(path)
                return
            yield from self._read_up_to(status.st_size, path, progress)
            progress.modified_micros = modified_micros
            self._reader.clear_unreadable(path)
        except FileNotFoundError:
            pass  # Keras's workers delete their files when they end.
        except OSError as error:
            self._reader.warn_unreadable(path, error)

    def _read_up_to(self, size: int, path: str, progress: _Progress) -> Iterator[list[PointTuple]]:
        with progress.location.open("rb", buffering=0) as file:
            file.seek(progress.offset - len(progress.fingerprint))
            if file.read(len(progress.fingerprint)) != progress.fingerprint:
                yield self._reader.finish(path)
                progress.offset, progress.fingerprint = file.seek(0), b""
            while chunk := file.read(min(_CHUNK_BYTES, max(0, size - progress.offset))):
                progress.offset += len(chunk)
                progress.fingerprint = (progress.fingerprint + chunk)[-_FINGERPRINT_BYTES:]
                # Asked after the read: if no attempt has followed yet, none wrote these bytes.
                if (next_start := self._next_start()) is not None:
                    self._reader.end_micros = next_start
                yield self._reader.feed(path, chunk)


def _printable(path: Path | str) -> str:
    """Decode a path, which may be any bytes, for a protobuf string."""
    return os.fsencode(path).decode(errors="backslashreplace")
