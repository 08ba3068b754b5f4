"""Sends a signal that does not wake a process's main thread."""

import os
from pathlib import Path


def signal_without_waking(process, number):
    """Have another thread take the signal, so that Python only notes it for the main one.

    So it goes, rarely, with any signal that comes just as the main thread starts to wait.
    """
    threads = {int(task.name) for task in Path(f"/proc/{process.pid}/task").iterdir()}
    # The oldest, as later ones come and go. Linux prefers the thread that `kill` names.
    os.kill(min(threads - {process.pid}), number)
