"""Turns a forked process into what `python -c` would be in the trial's place, and ends it."""

import atexit
import ctypes
import fcntl
import gc
import io
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from types import GeneratorType
from typing import Any

from katib_controller.local.forking import protocol
from katib_controller.local.forking.lazy_imports import LazyImports
from katib_controller.local.forking.safety import FOLDER_VARIABLES
from katib_controller.local.workspace import overlay
from katib_controller.local.workspace.startup import sitecustomize

_LIBC = ctypes.CDLL(None)


def run(request: dict[str, Any], streams: list[int], channel: socket.socket) -> None:
    """Take on the trial's streams, variables and folder, and run its program."""
    for number, file in enumerate(streams, 1):
        os.dup2(file, number)
        os.close(file)
    os.environ.update(request["variables"])
    project = str(Path.cwd())
    os.chdir(request["folder"])
    mount, command = overlay.split_command(request["argv"])
    if mount and not overlay.enter_without_exec(mount):
        sys.exit(1)
    for module, name in FOLDER_VARIABLES.items():
        path = getattr(sys.modules.get(module), name, None)
        if isinstance(path, str) and Path(path).is_relative_to(project):
            setattr(sys.modules[module], name, str(Path(path).relative_to(project).absolute()))
    sitecustomize.install_hooks()
    _, option, program, *arguments = sys.orig_argv = command
    sys.argv[:] = [option, *arguments]
    if request["notes_imports"]:
        sys.meta_path.insert(0, lazy := LazyImports())
        atexit.register(_send_imports, lazy, channel, os.getpid())
    else:
        channel.close()
    exec(compile(program, "<string>", "exec"), vars(sys.modules["__main__"]))


def _send_imports(lazy: LazyImports, channel: socket.socket, trial: int) -> None:
    with suppress(OSError), channel:
        channel.setblocking(False)
        if os.getpid() == trial:
            protocol.send(channel, lazy.statements())


class QuickExit:
    """Skips the last step of Python's exit, where that would only free memory.

    That step takes the modules apart, which with scikit-learn takes as long as a short trial. By
    then threads have been joined, and the other `atexit` handlers have run.
    """

    def __init__(self) -> None:
        self.has_succeeded = False

    def exit_if_possible(self) -> None:
        if self.has_succeeded and not _has_file_to_write() and not _has_finalizer_to_run():
            with suppress(OSError, ValueError, AttributeError):
                for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
                    stream.flush()  # type: ignore[union-attr]
                _LIBC.fflush(None)
                os._exit(0)


def _has_file_to_write() -> bool:
    for descriptor in map(int, (link.name for link in Path("/proc/self/fd").iterdir())):
        with suppress(OSError):  # The listing's own.
            if descriptor > 2 and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE:
                return True
    return False


def _has_finalizer_to_run() -> bool:
    """Look at the trial's own objects. The server's are frozen, and so are not listed."""
    objects = gc.get_objects()
    if any(each.gi_suspended for each in objects if type(each) is GeneratorType):
        return True
    kinds = (kind for kind in set(map(type, objects)) if hasattr(kind, "__del__"))
    # The standard library's other finalizers only close files.
    return any(
        kind in (io.TextIOWrapper, io.BufferedWriter)
        or str(kind.__module__).partition(".")[0] not in sys.stdlib_module_names
        for kind in kinds
    )
