"""Runs one container of a local pod, and keeps its log and the status that a kubelet would give."""

import asyncio
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from katib_api.jobs import pod_layout
from katib_api.kube.objects import timestamp
from katib_api.metrics.file_baseline import Baseline
from katib_api.models.kinds import Object
from katib_controller.local.disk_space import check_disk_space
from katib_controller.local.folders import read_tail, write_atomically
from katib_controller.local.forking.protocol import ARCHIVE_VARIABLE
from katib_controller.local.forking.servers import ForkServers
from katib_controller.local.forking.spare import Spare
from katib_controller.local.invocation import Invocation
from katib_controller.local.limits import limit_behind
from katib_controller.local.process import Process
from katib_controller.local.sandbox import Sandbox
from katib_controller.local.watchdog import Watchdog
from katib_controller.pods.collector_injection import is_launched
from katib_controller.runtime.waiting import is_set_within

_MESSAGE_BYTES = 2048
# systemd and Slurm signal every process, in any order: the runner's signal may be this far behind.
_SIGNAL_LAG_SECONDS = 1


class Container:
    """Runs a container's command, again at each restart.

    `on_activity` is called when it has started, printed something or ended.
    """

    def __init__(
        self, spec: Object, sandbox: Sandbox, watchdog: Watchdog, on_activity: Callable[[], None]
    ) -> None:
        self.spec = spec
        self.status: Object = {
            "name": spec["name"],
            "restartCount": 0,
            "state": {"waiting": {"reason": "PodInitializing"}},
        }
        self._sandbox = sandbox
        self._watchdog = watchdog
        self._on_activity = on_activity
        self._process: Process | None = None
        self._prepared: tuple[Invocation, Spare | None] | None = None
        self._starts = 0
        # The log of an attempt that has begun, and whose process is still to be started.
        self._next_log: Path | None = None
        self._was_told_to_stop = False
        self._interrupted = asyncio.Event()
        # The launcher is a Linux binary in our image, so here this class does its part.
        self._run_folder = sandbox.volume(pod_layout.RUN_VOLUME) if is_launched(spec) else None

    async def prepare(self, forks: ForkServers) -> None:
        """Wait for a forked process to start in, if it calls a function and one can be had."""
        names = (entry["name"] for entry in self.spec.get("env") or ())
        if ARCHIVE_VARIABLE in names and not self.spec.get("workingDir"):
            invocation = self._sandbox.invocation(self.spec)
            self._prepared = (
                invocation,
                await forks.spare_for(invocation.argv, invocation.environment),
            )

    def start(self) -> asyncio.Task[int]:
        """Start the process. If this fails for a shortage, it may be called again.

        The task gives the exit code or raises OSError. End it with `signal`: do not cancel it.
        """
        invocation, spare = self._prepared or (self._sandbox.invocation(self.spec), None)
        self._prepared = None
        self._next_log = self._next_log or self._begin_log(invocation, self._starts + 1)
        log, code = self._next_log.open("wb"), None
        try:
            self._process = Process(invocation, log, self._watchdog, self._on_activity, spare)
        except (OSError, ValueError, MemoryError) as error:
            if limit_behind(error):
                log.close()
                raise
            self._process, code = None, _log_start_error(invocation, error, log)
        self._next_log = None
        self.status["restartCount"] = self._starts
        self._starts += 1
        started = timestamp(datetime.now(UTC))
        self.enter({"running": {"startedAt": started}})
        self._on_activity()
        return asyncio.create_task(self._finish(log, code, started))

    def has_exited(self) -> bool:
        """Return whether its latest process is gone, which its status may not show yet."""
        return self._process is None or self._process.has_exited()

    def was_blocked_since(self, moment: float) -> bool:
        """Return whether its output has filled a pipe after that monotonic time."""
        return self._process is not None and self._process.was_blocked_since(moment)

    def signal(self, number: signal.Signals) -> None:
        self._was_told_to_stop |= not self.has_exited()
        if self._process:
            self._process.signal(number)

    def interrupt(self) -> None:
        """Record an attempt that is under way as told to stop, whatever it exits with."""
        self._interrupted.set()

    def enter(self, state: Object) -> None:
        """Set the container's state, and keep a terminated one as `lastState`."""
        if "terminated" in self.status["state"]:
            self.status["lastState"] = self.status["state"]
        self.status["state"] = state

    def _begin_log(self, invocation: Invocation, attempt: int) -> Path:
        """Write the launcher's files for a new attempt, and return the path of its log."""
        latest = self._sandbox.folder / f"{self.spec['name']}.log"
        if self._run_folder is None:
            return latest
        if folder := invocation.environment.get(pod_layout.EVENT_FOLDER_VARIABLE):
            with suppress(OSError):  # The trainer may still be able to make it.
                Path(folder).mkdir(parents=True, exist_ok=True)
        if file := invocation.environment.get(pod_layout.METRICS_FILE_VARIABLE):
            baseline = pod_layout.file_baseline(self._run_folder, attempt)
            write_atomically(baseline, Baseline.of(Path(file)).encode())
        _write_marker(pod_layout.start_marker(self._run_folder, attempt), time.time_ns() // 1000)
        path = pod_layout.attempt_log(self._run_folder, attempt)
        latest.unlink(missing_ok=True)
        latest.symlink_to(path.relative_to(self._sandbox.folder))
        return path

    async def _finish(self, log: BinaryIO, code: int | None, started: str) -> int:
        with log:
            if code is None:
                assert self._process
                code = await self._process.wait()
            if fault := self._sandbox.sharing_fault():  # Its value may be another trial's.
                log.write(f"{fault}\n".encode(errors="replace"))
                code = code or 1
        if self._process and self._process.log_failure:
            raise self._process.log_failure
        finished = timestamp(datetime.now(UTC))
        # The disk may be why it failed, or why its metrics file ends early.
        check_disk_space(self._sandbox.folder)
        if self._process and self._process.may_have_been_stopped and not self._was_told_to_stop:
            await is_set_within(self._interrupted, _SIGNAL_LAG_SECONDS)
        if self._run_folder:
            was_stopped = self._interrupted.is_set() or self._was_told_to_stop
            recorded = pod_layout.SIGTERM_EXIT_CODE if was_stopped else code
            _write_marker(pod_layout.exit_marker(self._run_folder, self._starts), recorded)
            self._on_activity()
        ended = {
            "exitCode": code,
            "reason": "Error" if code else "Completed",
            "startedAt": started,
            "finishedAt": finished,
        }
        if code and (tail := read_tail(Path(log.name), _MESSAGE_BYTES)):
            ended["message"] = tail.output.decode(errors="replace")
        self.enter({"terminated": ended})
        return code


def _log_start_error(invocation: Invocation, error: Exception, log: BinaryIO) -> int:
    """Log why a command could not be started, and return the code that a shell would."""
    if not invocation.folder.is_dir():
        log.write(f"the workingDir {invocation.folder} is not a folder on this machine\n".encode())
        return 1
    cause = getattr(error, "strerror", None) or error
    log.write(f"cannot run {invocation.argv[0]}: {cause}\n".encode(errors="replace"))
    return 127 if isinstance(error, FileNotFoundError) else 126


def _write_marker(path: Path, number: int) -> None:
    write_atomically(path, b"%d\n" % number)
