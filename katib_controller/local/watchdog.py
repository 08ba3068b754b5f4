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
_LONGEST_DEATH_SECONDS = 30


class Watchdog:
    def __init__(self, held_files: Sequence[int] = ()) -> None:
        """It keeps `held_files` open, so a lock on one lasts until the trainers are gone."""
        self._mark, unused = os.pipe()
        os.close(unused)
        mark_name = f"pipe:[{os.fstat(self._mark).st_ino}]"
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, str(os.getpid()), mark_name],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            pass_fds=held_files,
            start_new_session=True,
        )

    def expect(self) -> int:
        """Call just before starting a session. Gives the descriptor that it must inherit."""
        self._tell(_STARTING)
        return self._mark

    def guard(self, process_group: int) -> None:
        self._tell(process_group)

    def release(self, process_group: int) -> None:
        self._tell(-process_group)

    def close(self) -> None:
        self._process.communicate()
        os.close(self._mark)

    def _tell(self, number: int) -> None:
        assert self._process.stdin
        with suppress(OSError, ValueError):
            self._process.stdin.write(b"%d\n" % number)


def signal_group(process_group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process_group, number)


def kill_families(leaders: set[int]) -> set[int]:
    """Also descendants with sessions of their own, as torchrun's workers. Gives their groups."""
    # Stopped, a parent starts no more children, and stays their parent while we look for them.
    for leader in leaders:
        signal_group(leader, signal.SIGSTOP)
    others = dict(_living()) if leaders else {}
    family, sessions, groups = set(leaders), set(leaders), set(leaders)
    while kin := [p for p, ids in others.items() if ids[0] in family or ids[2] in sessions]:
        for pid in kin:
            _, group, session = others.pop(pid)
            family.add(pid)
            groups.add(group)
            sessions.add(session)
    for group in groups:
        signal_group(group, signal.SIGKILL)
    return groups


def _living() -> Iterator[tuple[int, tuple[int, int, int]]]:
    """Each process with its parent, group and session. There are none where there is no /proc."""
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


def _watch(lines: Iterable[bytes], runner: int, mark_name: str) -> None:
    guarded: set[int] = set()
    is_starting = False
    for number in map(int, lines):
        is_starting = number == _STARTING
        if number > 0:
            guarded.add(number)
        else:
            guarded.discard(-number)
    if is_starting:
        leaders = (pid for pid, (_, _, session) in _living() if pid == session != runner)
        guarded.update(pid for pid in leaders if _has_open(pid, mark_name))
    killed = kill_families(guarded)
    # A trainer takes a while to give back its memory and GPUs.
    deadline = time.monotonic() + _LONGEST_DEATH_SECONDS
    while killed and time.monotonic() < deadline:
        killed &= {group for _, (_, group, _) in _living()}
        time.sleep(0.01)


if __name__ == "__main__":
    _watch(sys.stdin.buffer, int(sys.argv[1]), sys.argv[2])
