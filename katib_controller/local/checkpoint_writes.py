"""Waits until a trainer has written its checkpoint, so that SIGTERM does not cut it off.

A pause comes just after a report, which is when trainers save. On a cluster the launcher waits, by
the same rule (`trial_dir.c`). Without /proc there is no wait.
"""

import asyncio
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from katib_controller.local.watchdog import process_trees

_POLL_SECONDS = 0.01
# Open files that grow by less than this in this time are logs, and no checkpoint.
_LOG_BYTES, _LOG_SECONDS = 100_000, 1


async def wait_for_checkpoint(leader: int, folder: Path, seconds: float) -> None:
    """Return once none of `leader`'s processes is writing in the folder, or after `seconds`."""
    processes, _ = process_trees({leader})
    folder, now = folder.resolve(), time.monotonic()
    give_up, taken_for_logs = now + seconds, now + _LOG_SECONDS
    last_size, was_writing = 0, False
    while (now := time.monotonic()) < min(give_up, taken_for_logs):
        sizes = [size for pid in processes for size in _open_sizes(pid, folder)]
        # One more look, as a checkpoint may be several files.
        if not (sizes or was_writing):
            return
        was_writing = bool(sizes)
        if abs(sum(sizes) - last_size) >= _LOG_BYTES:
            last_size, taken_for_logs = sum(sizes), now + _LOG_SECONDS
        await asyncio.sleep(_POLL_SECONDS)


def _open_sizes(pid: int, folder: Path) -> Iterator[int]:
    """Yield the size of each file in the folder that the process is writing, and not appending."""
    with suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                if descriptor.readlink().is_relative_to(folder):
                    fields = Path(f"/proc/{pid}/fdinfo/{descriptor.name}").read_text().split()
                    flags = int(fields[fields.index("flags:") + 1], 8)
                    if flags & os.O_ACCMODE != os.O_RDONLY and not flags & os.O_APPEND:
                        yield descriptor.stat().st_size
