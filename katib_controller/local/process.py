"""Runs one container's command as a process group, with both its streams in one log."""

import asyncio
import io
import os
import signal
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from katib_api.jobs.pod_layout import CHECKPOINT_GRACE_VARIABLE, TRIAL_DIR_VARIABLE
from katib_api.models.values import as_number
from katib_controller.local.checkpoint_writes import wait_for_checkpoint
from katib_controller.local.forking.spare import Spare
from katib_controller.local.invocation import Invocation
from katib_controller.local.output import Log, Stream
from katib_controller.local.watchdog import Watchdog, kill_process_trees, signal_group

T = TypeVar("T")

_KILLED_BY_SIGNAL = 128
_STOP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
# As in the launcher: after the exit, a child such as `tee` may pass on output for this long.
_LATE_OUTPUT_SECONDS = 1
_SHORT_RUN_SECONDS = 20
_FIRST_HANDLER_CHECK_SECONDS = 0.02

_to_kill: set[int] = set()


class Process:
    def __init__(
        self,
        invocation: Invocation,
        log: BinaryIO,
        watchdog: Watchdog,
        on_output: Callable[[], None] = lambda: None,
        spare: Spare | None = None,
    ) -> None:
        """Start the command, in `spare` if possible. Raise OSError or ValueError if it fails."""
        self._watchdog = watchdog
        if spare and not _start_in(spare, invocation, watchdog):
            spare = None
        self._popen = spare or _start_anew(invocation, watchdog)
        self._started = time.monotonic()
        self._may_handle_sigterm = False
        self._environment = invocation.environment
        self._terminating: asyncio.Task[None] | None = None
        self._on_output = on_output
        self._log = Log(log, self._handle_output)
        if spare and spare.output:
            self._log.write(spare.output)
        pipes = self._popen.stdout, self._popen.stderr
        self._streams = [Stream(pipe, self._log) for pipe in pipes if pipe]
        # Opened at once, so that the check before the next start counts this descriptor too.
        self._exit = asyncio.create_task(self._finish(_open_pidfd(self._popen.pid)))
        self._check_handlers_later()

    @property
    def log_failure(self) -> OSError | None:
        """The error that kept output from the log, if any. Read it after the exit."""
        return self._log.failure

    @property
    def may_have_been_stopped(self) -> bool:
        """Whether a signal from outside may have caused the exit, even one with code 0."""
        return self._may_handle_sigterm or self._exit.result() - _KILLED_BY_SIGNAL in _STOP_SIGNALS

    def has_exited(self) -> bool:
        """Return whether it has exited. The kernel knows that before the event loop does."""
        self._check_handlers()
        return self._popen.poll() is not None

    def was_blocked_since(self, moment: float) -> bool:
        return any(stream.was_full_since(moment) for stream in self._streams)

    async def wait(self) -> int:
        """Wait for the exit, and return the code as a container has it: 128 + N for signal N."""
        return await asyncio.shield(self._exit)

    def signal(self, number: int) -> None:
        if self._exit.done():
            return
        if number == signal.SIGKILL and self._popen.returncode is None:
            _to_kill.add(self._popen.pid)
            asyncio.get_running_loop().call_soon(_kill_together)
        elif number == signal.SIGTERM and CHECKPOINT_GRACE_VARIABLE in self._environment:
            self._terminating = self._terminating or asyncio.create_task(self._terminate())
        else:
            signal_group(self._popen.pid, number)

    async def _terminate(self) -> None:
        """Send SIGTERM between two checkpoints."""
        folder = Path(self._environment[TRIAL_DIR_VARIABLE])
        seconds = as_number(self._environment[CHECKPOINT_GRACE_VARIABLE]) or 0
        await wait_for_checkpoint(self._popen.pid, folder, seconds)
        if not self._exit.done():
            signal_group(self._popen.pid, signal.SIGTERM)

    async def _finish(self, pidfd: int | None) -> int:
        await (in_own_thread(self._popen.wait) if pidfd is None else _until_exit(pidfd))
        self._check_handlers()
        code = self._popen.wait()
        code = _KILLED_BY_SIGNAL - code if code < 0 else code
        for stream in self._streams:
            stream.after_exit()
        await asyncio.wait([s.closed for s in self._streams], timeout=_LATE_OUTPUT_SECONDS)
        for stream in self._streams:
            stream.before_kill()
        # As in a container, nothing outlives the first process.
        signal_group(self._popen.pid, signal.SIGKILL)
        self._watchdog.unregister(self._popen.pid)
        for stream in self._streams:
            if code <= _KILLED_BY_SIGNAL:
                stream.end_line()
            elif stream.leave_line_open():
                break  # Only one line can be the log's last.
        self._log.write(b"")  # Flushes what a full disk held back.
        return code

    def _handle_output(self) -> None:
        self._check_handlers()
        self._on_output()

    def _check_handlers_later(self) -> None:
        """Look for a SIGTERM handler at doubling intervals: Python removes its own on exit."""
        self._check_handlers()
        if self._popen.returncode is None and not self._may_handle_sigterm:
            delay = max(time.monotonic() - self._started, _FIRST_HANDLER_CHECK_SECONDS)
            asyncio.get_running_loop().call_later(delay, self._check_handlers_later)

    def _check_handlers(self) -> None:
        """Record whether it may handle SIGTERM. Assume so of a long run, which loses little."""
        if self._popen.returncode is None and not self._may_handle_sigterm:
            is_long = time.monotonic() - self._started > _SHORT_RUN_SECONDS
            self._may_handle_sigterm = is_long or _catches_sigterm(self._popen.pid)


def _start_anew(invocation: Invocation, watchdog: Watchdog) -> subprocess.Popen[bytes]:
    popen = subprocess.Popen(
        invocation.argv,
        env=invocation.environment,
        cwd=invocation.folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        pass_fds=[watchdog.before_start()],
    )
    watchdog.register(popen.pid)
    return popen


def _start_in(spare: Spare, invocation: Invocation, watchdog: Watchdog) -> bool:
    """Start the command in a forked process. Return False if that cannot be, as when it is dead."""
    watchdog.register(spare.pid)
    try:
        spare.start(invocation.argv, invocation.environment, invocation.folder)
    except OSError:
        watchdog.unregister(spare.pid)
        spare.discard()
        return False
    return True


def _kill_together() -> None:
    """Kill all queued process trees in one pass, as finding descendants reads all of /proc."""
    kill_process_trees(_to_kill)
    _to_kill.clear()


def _catches_sigterm(pid: int) -> bool:
    """Return whether the process has a SIGTERM handler, or False where there is no /proc."""
    with suppress(OSError, IndexError, ValueError), io.FileIO(f"/proc/{pid}/stat") as stat:
        caught = stat.read(4096).rpartition(b")")[2].split()[31]
        return bool(int(caught) >> (signal.SIGTERM - 1) & 1)
    return False


def _open_pidfd(pid: int) -> int | None:
    try:
        return os.pidfd_open(pid)
    except (AttributeError, OSError):  # Not Linux, or an old one.
        return None


async def _until_exit(pidfd: int) -> None:
    loop, has_ended = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(pidfd, has_ended.set)
    try:
        await has_ended.wait()
    finally:
        loop.remove_reader(pidfd)
        os.close(pidfd)


def in_own_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    """Run `work` in a new thread. Calls that last as long as a trainer would use up a pool."""
    executor = ThreadPoolExecutor(1)
    future = asyncio.get_running_loop().run_in_executor(executor, work)
    executor.shutdown(wait=False)
    return future
