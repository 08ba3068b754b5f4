"""Ends the trainers when the runner dies, even by SIGKILL.

This file also runs as a process of its own. It is told each trainer's process group through a
pipe, and when the pipe closes it kills those that are left. The runner may die between starting a
trainer and telling of it, so trainers inherit a descriptor by which they can be found in /proc.
"""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

_STARTING = 0
_MAX_EXIT_SECONDS = 30


class Watchdog:
    def __init__(self, held_files: Sequence[int] = ()) -> None:
        """Start the process. It keeps `held_files` open, so their locks outlast the trainers."""
        self._marker, unused = os.pipe()
        os.close(unused)
        marker_name = f"pipe:[{os.fstat(self._marker).st_ino}]"
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, str(os.getpid()), marker_name],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            pass_fds=held_files,
            start_new_session=True,
        )

    def before_start(self) -> int:
        """Announce a trainer that is about to start, and return the descriptor it must inherit."""
        self._send(_STARTING)
        return self._marker

    def register(self, process_group: int) -> None:
        self._send(process_group)

    def unregister(self, process_group: int) -> None:
        self._send(-process_group)

    def close(self) -> None:
        self._process.communicate()
        os.close(self._marker)

    def _send(self, number: int) -> None:
        assert self._process.stdin
        with suppress(OSError, ValueError):
            self._process.stdin.write(b"%d\n" % number)


def signal_group(process_group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process_group, number)


def kill_process_trees(leaders: set[int]) -> set[int]:
    """Kill these process groups and their descendants, and return all the groups killed.

    Descendants with sessions of their own, such as torchrun's workers, are included.
    """
    # Stopped, a parent starts no more children, and stays their parent while we look for them.
    for leader in leaders:
        signal_group(leader, signal.SIGSTOP)
    _, groups = process_trees(leaders)
    for group in groups:
        signal_group(group, signal.SIGKILL)
    return groups


def process_trees(leaders: set[int]) -> tuple[set[int], set[int]]:
    """Return the processes of these sessions with their descendants, and the groups of them all."""
    others = dict(_live_processes()) if leaders else {}
    tree, sessions, groups = set(leaders), set(leaders), set(leaders)
    while related := [p for p, ids in others.items() if ids[0] in tree or ids[2] in sessions]:
        for pid in related:
            _, group, session = others.pop(pid)
            tree.add(pid)
            groups.add(group)
            sessions.add(session)
    return tree, groups


def _live_processes() -> Iterator[tuple[int, tuple[int, int, int]]]:
    """Yield each process's id, with its parent, group and session. Without /proc, yield nothing."""
    for folder in _entries(Path("/proc")):
        with suppress(OSError, ValueError):
            pid = int(folder.name)
            state, *ids = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            parent, group, session = map(int, ids[:3])
            if state not in (b"Z", b"X") and group > 0 and session > 0:
                yield pid, (parent, group, session)


def _has_open(pid: int, file_name: str) -> bool:
    for descriptor in _entries(Path(f"/proc/{pid}/fd")):
        with suppress(OSError):
            if str(descriptor.readlink()) == file_name:
                return True
    return False


def _entries(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError:
        return []


def _watch(lines: Iterable[bytes], runner: int, marker_name: str) -> None:
    registered: set[int] = set()
    is_starting = False
    for number in map(int, lines):
        is_starting = number == _STARTING
        if number > 0:
            registered.add(number)
        else:
            registered.discard(-number)
    if is_starting:
        leaders = (pid for pid, (_, _, session) in _live_processes() if pid == session != runner)
        registered.update(pid for pid in leaders if _has_open(pid, marker_name))
    killed = kill_process_trees(registered)
    # A trainer takes a while to give back its memory and GPUs.
    deadline = time.monotonic() + _MAX_EXIT_SECONDS
    while killed and time.monotonic() < deadline:
        killed &= {group for _, (_, group, _) in _live_processes()}
        time.sleep(0.01)


if __name__ == "__main__":
    _watch(sys.stdin.buffer, int(sys.argv[1]), sys.argv[2])
