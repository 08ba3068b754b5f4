"""A forked process that waits to become a trial."""

import io
import os
import signal
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from katib_controller.local.forking import protocol

_ANSWER_SECONDS = 10


class Spare:
    """The runner's own child, so that it outlives its server and its exit code is exact.

    Once it has been started, it can stand in for a `subprocess.Popen`.
    """

    stdout: IO[bytes]
    stderr: IO[bytes]

    def __init__(
        self,
        pid: int,
        channel: socket.socket,
        output: bytes,
        on_imports: Callable[[list[str]], None] | None,
    ) -> None:
        """`on_imports` is called after the exit, with what the libraries imported lazily."""
        self.pid = pid
        self.returncode: int | None = None
        # What the server's imports have printed, which belongs at the top of each trial's log.
        self.output = output
        self._channel = channel
        self._on_imports = on_imports

    def start(self, argv: list[str], environment: dict[str, str], folder: Path) -> None:
        """Make it a trial. Raises OSError, as when it has died."""
        with ExitStack() as theirs, ExitStack() as ours:
            readers, writers = [], []
            for _ in range(2):
                reader, writer = os.pipe()
                theirs.callback(os.close, writer)
                readers.append(ours.enter_context(io.FileIO(reader)))
                writers.append(writer)
            request = {
                "argv": argv,
                "variables": {n: v for n, v in environment.items() if protocol.is_per_trial(n)},
                "folder": str(folder),
                "notes_imports": self._on_imports is not None,
            }
            protocol.send(self._channel, request, writers)
            # One that has just been killed still takes a message, and would pass for the trial.
            self._channel.settimeout(_ANSWER_SECONDS)
            protocol.receive(self._channel)
            self._channel.setblocking(False)
            self.stdout, self.stderr = readers
            ours.pop_all()

    def discard(self) -> None:
        """End it, unless it has ended."""
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)
            self.wait()

    def poll(self) -> int | None:
        self._reap(os.WNOHANG)
        return self.returncode

    def wait(self) -> int:
        self._reap(0)
        assert self.returncode is not None
        return self.returncode

    def _reap(self, options: int) -> None:
        if self.returncode is not None:
            return
        pid, status = os.waitpid(self.pid, options)
        if pid:
            self.returncode = os.waitstatus_to_exitcode(status)
            with self._channel, suppress(OSError):
                if self._on_imports:
                    self._on_imports(protocol.receive(self._channel)[0])
