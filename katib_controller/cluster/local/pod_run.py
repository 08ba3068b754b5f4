"""The life of one local pod, from waiting for GPUs to its last status."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Executor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Protocol

from katib_api import pod_layout
from katib_api.kinds import POD, Object
from katib_controller.cluster.interface import Cluster, ClusterError, Key
from katib_controller.cluster.local.container import Container
from katib_controller.cluster.local.folders import copy_once
from katib_controller.cluster.local.gpus import GPU_RESOURCE, GpuPool, gpus_asked, machine_gpus
from katib_controller.cluster.local.ports import Ports
from katib_controller.cluster.local.process import in_own_thread
from katib_controller.cluster.local.room import DiskFull, check_room, is_lack_of_room
from katib_controller.cluster.local.sandbox import Sandbox, Site
from katib_controller.cluster.local.watchdog import Watchdog
from katib_controller.cluster.objects import owner_uid, timestamp, uid_of
from katib_controller.runtime.backoff import backoff
from katib_controller.runtime.pace import Pace

log = logging.getLogger(__name__)

_NO_GPU = {
    "type": "PodScheduled",
    "status": "False",
    "reason": "Unschedulable",
    "message": "the GPUs of this machine are in use",
}
# They run the launcher, a Linux binary in our image.
_PLAYED_HERE = (
    pod_layout.LAUNCHER_CONTAINER,
    pod_layout.INHERIT_INSTALLER,
    pod_layout.INHERIT_CONTAINER,
)
_LATE_START_SECONDS = 0.25


class Collector(Protocol):
    """The metrics sidecar, run in a thread."""

    def run(self) -> None: ...
    def wake(self) -> None: ...
    def stop(self) -> None: ...


@dataclass(frozen=True)
class Machine:
    """What all pods share."""

    cluster: Cluster
    site: Site
    new_collector: Callable[[list[str]], Collector]
    watchdog: Watchdog
    ports: Ports
    gpus: GpuPool
    # With no limit, as a collector holds its thread for as long as the trainer runs.
    threads: Executor
    # Past it, a first start is reported a moment late, so that it may go out with the end.
    prompt_starts: Pace


class PodRun:
    def __init__(self, pod: Object, machine: Machine) -> None:
        self.uid = uid_of(pod)
        self.job_uid = owner_uid(pod) or self.uid
        self._pod = pod
        self._machine = machine
        self._status: Object = {"phase": "Pending"}
        self._init: list[Container] = []
        self._main: list[Container] = []
        self._collector: Collector | None = None
        self._started: datetime | None = None
        self._stopping = asyncio.Event()
        self._is_abandoned = False
        self._timers: list[asyncio.TimerHandle] = []
        self._late_reports: list[asyncio.Task[None]] = []
        self._waiting_for_gpus: asyncio.Task[object] | None = None

    def observe(self, pod: Object) -> None:
        """Take up the one edit that a running pod allows."""
        is_new = pod["spec"].get("activeDeadlineSeconds") != self._pod["spec"].get(
            "activeDeadlineSeconds"
        )
        self._pod = pod
        if is_new:
            self._arm_deadline()

    def abandon(self, longest_grace: float | None = None) -> None:
        """End the processes and report no more: the pod is deleted, or the runner is stopping."""
        self._is_abandoned = True
        if self._waiting_for_gpus:
            self._waiting_for_gpus.cancel()
        self._stop(longest_grace)

    async def run(self) -> None:
        if self._is_abandoned:
            return
        count = gpus_asked(self._pod["spec"])
        if count and count > (present := len(machine_gpus())):  # A trial's value may set the count.
            message = f"it needs {count} of {GPU_RESOURCE}, and this machine has {present}"
            await self._publish(phase="Failed", message=message)
            return
        self._waiting_for_gpus = asyncio.current_task()
        if not self._machine.gpus.can_lend(self.job_uid, count):
            await self._publish(conditions=[_NO_GPU])
        async with self._machine.gpus.lend(self.job_uid, count) as gpus:
            self._waiting_for_gpus = None
            try:
                succeeded = await self._run_containers(gpus)
            except OSError as error:
                if is_lack_of_room(error):
                    raise DiskFull(self._machine.site.state, error.strerror) from error
                succeeded = False
                self._status["message"] = f"this machine cannot run it: {error}"
            finally:
                for timer in self._timers:
                    timer.cancel()
                await asyncio.gather(*self._late_reports)
        is_success = succeeded and "reason" not in self._status
        await self._publish(phase="Succeeded" if is_success else "Failed")

    async def _run_containers(self, gpus: list[str]) -> bool:
        machine, spec = self._machine, self._pod["spec"]
        sandbox = Sandbox(self._pod, machine.site, machine.ports, gpus)
        check_room(sandbox.folder)
        self._init, self._main = (
            [Container(c, sandbox, machine.watchdog) for c in spec.get(section) or []]
            for section in ("initContainers", "containers")
        )
        self._started = datetime.now(UTC)
        self._status |= {"startTime": timestamp(self._started), "conditions": []}
        self._arm_deadline()
        policy = spec.get("restartPolicy", "Always")
        async with AsyncExitStack() as helpers:
            for container in self._init:
                if container.spec["name"] in _PLAYED_HERE:
                    await _play_launcher(container, sandbox)
                elif container.spec["name"] in pod_layout.SIDECARS:
                    await helpers.enter_async_context(self._collecting(container, sandbox))
                elif container.spec.get("restartPolicy") == "Always":
                    await helpers.enter_async_context(self._beside(container))
                elif await self._keep_running(
                    container, "Never" if policy == "Never" else "OnFailure"
                ):
                    return False
            self._status["phase"] = "Running"
            try:
                codes = await asyncio.gather(*(self._keep_running(c, policy) for c in self._main))
            finally:
                self._signal_all(signal.SIGKILL, self._main)
            return not any(codes)

    async def _keep_running(self, container: Container, policy: str) -> int:
        """Run a container as often as the policy says, and return its last exit code."""
        code = 1
        while not self._stopping.is_set():
            code = await self._run_once(container)
            if self._collector:
                self._collector.wake()
            if self._stopping.is_set() or policy == "Never" or (policy == "OnFailure" and not code):
                break
            container.enter({"waiting": {"reason": "CrashLoopBackOff"}})
            await self._publish()
            with suppress(TimeoutError):
                async with asyncio.timeout(backoff(container.status["restartCount"], first=0.25)):
                    await self._stopping.wait()
        if any("running" in other.status["state"] for other in self._main):
            await self._publish()
        return code

    async def _run_once(self, container: Container) -> int:
        try:
            exited = container.start()
            if container.status["restartCount"] or self._machine.prompt_starts.admit():
                await self._publish()
            else:
                self._after(_LATE_START_SECONDS, self._publish_late)
            return await exited
        except OSError as error:
            if is_lack_of_room(error):
                self.abandon(longest_grace=0)  # The others' ends are not their own.
            raise

    @asynccontextmanager
    async def _beside(self, container: Container) -> AsyncIterator[None]:
        """Run a native sidecar for as long as the main containers run."""
        running = asyncio.create_task(self._keep_running(container, "Always"))
        try:
            await asyncio.sleep(0)  # It starts before the next container does.
            yield
        finally:
            self._stop()
            await running

    @asynccontextmanager
    async def _collecting(self, container: Container, sandbox: Sandbox) -> AsyncIterator[None]:
        message = sandbox.folder / "termination-message"
        _, _, *arguments = sandbox.invocation(container.spec).argv
        collector = self._machine.new_collector([*arguments, f"--termination-message={message}"])
        self._collector = collector
        running = asyncio.get_running_loop().run_in_executor(self._machine.threads, collector.run)
        container.enter({"running": {}})
        try:
            yield
        finally:
            collector.stop()
            (error,) = await asyncio.gather(running, return_exceptions=True)
            if error:
                log.error("the metrics collector of %s failed", Key.of(self._pod), exc_info=error)
            summary = message.read_text() if message.exists() else ""
            if not summary:
                check_room(sandbox.folder)
            container.enter({"terminated": {"exitCode": int(bool(error)), "message": summary}})

    def _arm_deadline(self) -> None:
        seconds = self._pod["spec"].get("activeDeadlineSeconds")
        if seconds is not None and self._started:
            left = self._started + timedelta(seconds=seconds) - datetime.now(UTC)
            self._after(left.total_seconds(), self._expire)

    def _expire(self) -> None:
        self._status["reason"] = "DeadlineExceeded"
        self._stop()

    def _stop(self, longest_grace: float | None = None) -> None:
        grace = self._pod["spec"].get("terminationGracePeriodSeconds")
        grace = 30 if grace is None else grace
        containers = [*self._init, *self._main]
        if not self._stopping.is_set():
            self._stopping.set()
            self._signal_all(signal.SIGTERM, containers)
        wait = grace if longest_grace is None else min(grace, longest_grace)
        self._after(wait, lambda: self._signal_all(signal.SIGKILL, containers))

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        self._timers.append(asyncio.get_running_loop().call_later(seconds, action))

    @staticmethod
    def _signal_all(number: signal.Signals, containers: list[Container]) -> None:
        for container in containers:
            container.signal(number)

    def _publish_late(self) -> None:
        self._late_reports.append(asyncio.create_task(self._publish()))

    async def _publish(self, **changes: object) -> None:
        self._status |= changes
        self._status["initContainerStatuses"] = [container.status for container in self._init]
        self._status["containerStatuses"] = [container.status for container in self._main]
        cluster = self._machine.cluster
        failures = 0
        while not self._is_abandoned:
            try:
                pod = await cluster.get(POD, Key.of(self._pod))
                if pod and uid_of(pod) == self.uid:
                    await cluster.update_status(POD, {**pod, "status": self._status})
                return
            except ClusterError as error:
                log.warning("cannot record the state of %s: %s", Key.of(self._pod), error)
                await asyncio.sleep(backoff(failures, first=0.5, longest=5))
                failures += 1


async def _play_launcher(container: Container, sandbox: Sandbox) -> None:
    if container.spec["name"] == pod_layout.INHERIT_CONTAINER:
        *_, source, target = sandbox.invocation(container.spec).argv
        await in_own_thread(lambda: copy_once(Path(source), Path(target)))
    container.enter({"terminated": {"exitCode": 0, "reason": "Completed"}})
