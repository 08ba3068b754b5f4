"""Keeps a fork server for each function and environment, and gets trials' processes from them.

Whatever goes wrong here, the answer is that there is no spare process, and the trial then starts
the plain way.
"""

import asyncio
import ctypes
import json
import logging
import os
import signal
import socket
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from katib_controller.local.forking import protocol
from katib_controller.local.forking.protocol import Preload
from katib_controller.local.forking.server import PROGRAM
from katib_controller.local.forking.spare import Spare
from katib_controller.local.limits import check_reserve
from katib_controller.local.watchdog import Watchdog, signal_group
from katib_controller.local.workspace.overlay import split_command

log = logging.getLogger(__name__)

NO_FORK = "KATIB_NO_FORK"

_MAX_FAILURES = 3
_IMPORT_SECONDS = 60
_FORK_SECONDS = 10
_SET_CHILD_SUBREAPER = 36


class ForkServers:
    def __init__(self, project: Path, watchdog: Watchdog) -> None:
        self._project = project
        self._watchdog = watchdog
        self._servers: dict[object, _Server] = {}
        self._closing: set[asyncio.Task[None]] = set()

    async def spare_for(self, argv: list[str], environment: dict[str, str]) -> Spare | None:
        """Return a process that has imported what a function's trial will, if one can be had."""
        archive = environment.get(protocol.ARCHIVE_VARIABLE, "")
        is_ours = split_command(argv)[1][:2] == [sys.executable, "-c"] and archive.startswith("/")
        if sys.platform != "linux" or not is_ours or environment.get(NO_FORK):
            return None
        shared = {n: v for n, v in environment.items() if not protocol.is_per_trial(n)}
        try:
            # Python keeps a zip file's directory, and another call of `tune` may write it anew.
            key = archive, Path(archive).stat().st_mtime_ns, frozenset(shared.items())
            if key not in self._servers:
                self._close_idle()
                self._servers[key] = _Server(archive, shared, self._project, self._watchdog)
        except (OSError, KeyError, zipfile.BadZipFile):  # An earlier release wrote no Preload.
            return None
        return await self._servers[key].take()

    async def aclose(self) -> None:
        """End the servers, once no trial runs."""
        await asyncio.gather(*self._closing, *(each.aclose() for each in self._servers.values()))

    def _close_idle(self) -> None:
        """Keep only those in use, as for each GPU. A parameter in `env` would pile them up."""
        for key in [key for key, server in self._servers.items() if server.is_idle]:
            self._closing.add(task := asyncio.create_task(self._servers.pop(key).aclose()))
            task.add_done_callback(self._closing.discard)


class _Refused(Exception):
    """The server has found an import unsafe, and has exited."""


class _Server:
    """One server, which is started again when it has died or has refused an import."""

    def __init__(
        self, archive: str, environment: dict[str, str], project: Path, watchdog: Watchdog
    ) -> None:
        with zipfile.ZipFile(archive) as opened:
            self._preload = Preload(**json.loads(opened.read(protocol.PRELOAD_FILE)))
        self._archive = archive
        self._environment = environment
        self._project = project
        self._watchdog = watchdog
        self._imports = [*self._preload.imports]
        self._takes_more = not self._preload.sets_environment
        # For the top of each trial's log, so that a user can see why trials are slow to start.
        self._notice = ""
        self._failures = 0
        self._process: _ServerProcess | None = None
        self._taken: list[Spare] = []
        self._lock = asyncio.Lock()
        self._next: asyncio.Task[Spare | None] | None = None

    @property
    def is_idle(self) -> bool:
        """Whether no trial of it runs or waits."""
        return not self._lock.locked() and all(s.returncode is not None for s in self._taken)

    async def take(self) -> Spare | None:
        """Return the spare process, and have the next one forked while that trial runs."""
        async with self._lock:
            try:
                check_reserve()  # A spare holds a descriptor while its trial waits for others.
            except OSError:
                return None
            self._next = self._next or asyncio.create_task(self._fork())
            spare = await asyncio.shield(self._next)
            self._next = asyncio.create_task(self._fork())
            self._taken = [s for s in (*self._taken, spare) if s and s.returncode is None]
            return spare

    async def aclose(self) -> None:
        unused = None
        if self._next:
            self._next.cancel()
            await asyncio.wait([self._next])
            unused = None if self._next.cancelled() else self._next.result()
        self._stop()
        for spare in filter(None, (unused, *self._taken)):
            spare.discard()

    async def _fork(self) -> Spare | None:
        while self._failures < _MAX_FAILURES:
            try:
                return await self._fork_once()
            except _Refused:
                self._stop()
            except OSError as error:
                log.info("the fork server has failed: %r", error)
                self._failures = (
                    _MAX_FAILURES if type(error) is TimeoutError else self._failures + 1
                )
                self._stop()
        return None

    async def _fork_once(self) -> Spare:
        if self._process is None:
            self._process = _ServerProcess(self._environment, self._project, self._watchdog)
            path, variables, *_ = self._preload
            self._process.send({"archive": self._archive, "path": path, "variables": variables})
        process = self._process
        while process.imported < len(self._imports):
            statement = self._imports[process.imported]
            request = {"import": statement, "is_lazy": statement not in self._preload.imports}
            if reason := (await process.ask(request, _IMPORT_SECONDS)).get("refused"):
                self._notice = f"pykatib: each trial runs `{statement}` anew, since {reason}.\n"
                # Those after it may depend on what it does.
                del self._imports[process.imported :]
                self._takes_more = False
                raise _Refused
            process.imported += 1
        pid, channel = await process.fork()
        output = self._notice.encode(errors="replace") + process.output()
        return Spare(pid, channel, output, self._add if self._takes_more else None)

    def _add(self, statements: list[str]) -> None:
        if self._takes_more:
            self._imports += [each for each in statements if each not in self._imports]

    def _stop(self) -> None:
        if self._process:
            self._process.close()
            self._process = None


class _ServerProcess:
    def __init__(self, environment: dict[str, str], folder: Path, watchdog: Watchdog) -> None:
        self.imported = 0
        self._watchdog = watchdog
        self._output = bytearray()
        self._control, theirs = protocol.connection()
        self._control.setblocking(False)
        with theirs:
            self._popen = subprocess.Popen(
                [sys.executable, "-c", PROGRAM, str(theirs.fileno())],
                env=environment,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                pass_fds=[theirs.fileno()],
            )
        watchdog.register(self._popen.pid)
        assert self._popen.stdout
        self._pipe = self._popen.stdout
        os.set_blocking(self._pipe.fileno(), False)
        asyncio.get_running_loop().add_reader(self._pipe, self._read_output)

    def send(self, request: dict[str, Any], *files: int) -> None:
        protocol.send(self._control, request, files)

    async def ask(self, request: dict[str, Any], seconds: float, *files: int) -> dict[str, Any]:
        self.send(request, *files)
        answer: dict[str, Any] = await _receive(self._control, seconds)
        return answer

    async def fork(self) -> tuple[int, socket.socket]:
        """Return a new spare process's id, and the socket on which it waits."""
        channel, theirs = protocol.connection()
        channel.setblocking(False)
        try:
            with theirs, _adopting_orphans():
                await self.ask({"fork": True}, _FORK_SECONDS, theirs.fileno())
            pid: int = await _receive(channel, _FORK_SECONDS)
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # Unless it is ours.
        except BaseException:
            channel.close()
            raise
        return pid, channel

    def output(self) -> bytes:
        self._read_output()
        return bytes(self._output)

    def close(self) -> None:
        signal_group(self._popen.pid, signal.SIGKILL)
        self._watchdog.unregister(self._popen.pid)
        self._popen.wait()
        asyncio.get_running_loop().remove_reader(self._pipe)
        self._pipe.close()
        self._control.close()

    def _read_output(self) -> None:
        with suppress(BlockingIOError):
            while chunk := os.read(self._pipe.fileno(), 1 << 16):
                self._output += chunk
            asyncio.get_running_loop().remove_reader(self._pipe)


async def _receive(channel: socket.socket, seconds: float) -> Any:
    loop, is_ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(channel, is_ready.set)
    try:
        async with asyncio.timeout(seconds):
            await is_ready.wait()
    finally:
        loop.remove_reader(channel)
    return protocol.receive(channel)[0]


_adoptions = 0


@contextmanager
def _adopting_orphans() -> Iterator[None]:
    """Be the parent of descendants that lose theirs. Only briefly, as nothing reaps the others."""
    global _adoptions
    prctl = ctypes.CDLL(None).prctl
    _adoptions += 1
    prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    try:
        yield
    finally:
        _adoptions -= 1
        prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(bool(_adoptions)))
