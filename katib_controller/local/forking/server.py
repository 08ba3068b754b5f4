"""The fork server: imports libraries, and forks spare processes that then become trials.

It takes one request at a time: its settings first, then an import, or a fork with the socket for
the spare. It exits after refusing an import, which cannot be undone.
"""

import atexit
import gc
import importlib
import os
import socket
import sys
from contextlib import suppress
from typing import NoReturn

from katib_controller.local.forking import protocol, trial
from katib_controller.local.forking.generators import Generators
from katib_controller.local.forking.safety import ImportGuard

# For `python -c`, as a trial is. No file in the project may take the place of a module used here.
PROGRAM = f"""\
import sys
path, sys.path[:] = sys.path[:], filter(None, sys.path)
from {__name__} import main
main(path)
"""


def main(path: list[str]) -> None:
    """Serve the socket whose descriptor is in argv. Only a trial returns from this."""
    control = socket.socket(fileno=int(sys.argv.pop()))
    control.set_inheritable(False)
    for name in ("sys", "path", "main"):
        delattr(sys.modules["__main__"], name)
    ending = trial.QuickExit()
    atexit.register(ending.exit_if_possible)  # The first to be registered is the last to run.
    generators = Generators()
    try:
        channel = _serve(control, path, generators)
        control.close()
        generators.renew()
        protocol.send(channel, os.getpid())
        request, files = protocol.receive(channel)
        protocol.send(channel, {})
    except OSError:
        os._exit(0)
    trial.run(request, files, channel)
    ending.has_succeeded = True


def _serve(control: socket.socket, path: list[str], generators: Generators) -> socket.socket:
    """Answer requests. Return only in a spare process, with its socket."""

    def refuse(reason: str) -> NoReturn:
        with suppress(OSError):
            protocol.send(control, {"refused": reason})
        os._exit(0)

    settings, _ = protocol.receive(control)
    for name, text in settings["variables"].items():
        os.environ.setdefault(name, text)
    sys.path.insert(0, settings["archive"])
    importlib.import_module(protocol.TRIAL_PACKAGE)
    # Without the archive and the working folder, which a search for packages' metadata would open.
    sys.path[:] = given = [*settings["path"], *filter(None, path)]
    guard = ImportGuard(settings["archive"], generators, refuse)
    # Trials keep these objects for good, and would copy every page that a collection visits.
    gc.disable()
    while True:
        request, files = protocol.receive(control)
        if "import" in request:
            guard.run(request["import"], is_lazy=request["is_lazy"])
        else:
            generators.find()
            gc.freeze()
            channel = socket.socket(fileno=files[0])
            if _fork_orphan():
                channel.set_inheritable(False)
                gc.enable()
                # The trial adds its folders itself.
                sys.path[:] = [*path, *(folder for folder in sys.path if folder not in given)]
                return channel
            channel.close()
        sys.stdout.flush()
        sys.stderr.flush()
        protocol.send(control, {})


def _fork_orphan() -> bool:
    """Fork a session leader whose parent exits, so the runner adopts it. Return True in it."""
    if middle := os.fork():
        os.waitpid(middle, 0)
        return False
    if os.fork():
        os._exit(0)
    os.setsid()
    return True
