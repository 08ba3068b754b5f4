"""How the sidecar learns that an attempt began, what it printed, and that it ended."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from katib_api.jobs import pod_layout
from katib_collector.log_segments import LogReader, Output

# The container runtime writes this file once, when it sets up the pod. So its date comes before
# any trainer's start, and is the same for a sidecar that was restarted.
_WRITTEN_AT_POD_START = Path("/etc/hostname")


class Termination(NamedTuple):
    exit_code: int | None


def has_begun(run_folder: Path, number: int) -> bool:
    try:
        pod_layout.start_marker(run_folder, number).lstat()
    except FileNotFoundError:
        return False
    except OSError:
        # The folder itself is closed to us. One attempt is reported, to carry the warning.
        return number == 1
    return True


class LaunchedAttempt:
    """An attempt that the launcher started."""

    def __init__(self, run_folder: Path, number: int, log_offset: int = 0) -> None:
        self._folder = run_folder
        self._number = number
        self._log = LogReader(run_folder, number, log_offset)
        self._unreadable: dict[Path, str] = {}
        self.start_micros = self._read_start(number)

    def termination(self) -> Termination | None:
        """Return how the attempt ended, or None while it may still write."""
        # In this order, as the exit marker is written before the next start marker.
        was_followed = has_begun(self._folder, self._number + 1)
        marker = pod_layout.exit_marker(self._folder, self._number)
        if _modified_micros(marker) is not None:
            return Termination(self._read_number(marker))
        return Termination(None) if was_followed else None

    def next_start_micros(self) -> int | None:
        following = self._number + 1
        return self._read_start(following) if has_begun(self._folder, following) else None

    def read_output(self) -> Iterator[Output]:
        """Yield what was printed between the last call and this one."""
        try:
            yield from self._log.read()
        except OSError as error:
            self._unreadable[self._log.path] = error.strerror or str(error)
        else:
            self._unreadable.pop(self._log.path, None)

    def warnings(self) -> list[str]:
        return [f"Could not read {path}: {cause}." for path, cause in self._unreadable.items()]

    def _read_start(self, number: int) -> int:
        marker = pod_layout.start_marker(self._folder, number)
        return self._read_number(marker) or _modified_micros(marker) or 0

    def _read_number(self, marker: Path) -> int | None:
        try:
            return int(marker.read_bytes())
        except OSError as error:
            self._unreadable[marker] = error.strerror or str(error)
        except ValueError:
            self._unreadable[marker] = "it does not hold a number"
        return None


class PodLifetime:
    """The one attempt of a pod with no launcher, from the pod's start until SIGTERM."""

    def __init__(self, is_stopping: Callable[[], bool]) -> None:
        self._is_stopping = is_stopping
        self.start_micros = _modified_micros(_WRITTEN_AT_POD_START) or 0

    def termination(self) -> Termination | None:
        return Termination(None) if self._is_stopping() else None

    def next_start_micros(self) -> int | None:
        return None

    def read_output(self) -> Iterator[Output]:
        return iter(())

    def warnings(self) -> list[str]:
        return []


AttemptWatcher = LaunchedAttempt | PodLifetime


def _modified_micros(path: Path) -> int | None:
    try:
        return path.lstat().st_mtime_ns // 1000
    except OSError:
        return None
