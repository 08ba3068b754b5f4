"""Runs one local pod as a kubelet would, from waiting for GPUs to its last status."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from katib_api.jobs import pod_layout
from katib_api.jobs.gpus import GPU_RESOURCE, requested_gpus
from katib_api.kube.backoff import backoff
from katib_api.kube.interface import Cluster, ClusterError, Key
from katib_api.kube.objects import (
    annotations_of,
    labels_of,
    owner_uid,
    timestamp,
    uid_of,
)
from katib_api.models import labels
from katib_api.models.kinds import POD, TRIAL, Object
from katib_api.models.trial import continued_trial
from katib_controller.local.collecting import Collectors, RunningCollector
from katib_controller.local.container import Container
from katib_controller.local.disk_space import DiskFull, check_disk_space, is_disk_full
from katib_controller.local.folders import copy_once
from katib_controller.local.forking.servers import ForkServers
from katib_controller.local.gpu_pool import GpuPool
from katib_controller.local.gpus import gpus_of_owner, machine_gpus
from katib_controller.local.limits import LimitReached, StartQueue, limit_behind
from katib_controller.local.path_claims import PathClaims, path_read_by
from katib_controller.local.ports import Ports
from katib_controller.local.process import in_own_thread
from katib_controller.local.sandbox import LAUNCHER_CONTAINERS, Sandbox, Site
from katib_controller.local.watchdog import Watchdog
from katib_controller.pods.diagnosis import GPUS_IN_USE, LIMIT_REACHED, METRICS_PATH_IN_USE
from katib_controller.runtime.queue import COALESCE_SECONDS
from katib_controller.runtime.waiting import is_set_within

log = logging.getLogger(__name__)

_DEADLINE_RETRY_SECONDS = 0.05


@dataclass(frozen=True)
class NodeResources:
    """What all pods share."""

    cluster: Cluster
    site: Site
    collectors: Collectors
    watchdog: Watchdog
    ports: Ports
    gpus: GpuPool
    paths: PathClaims
    starts: StartQueue
    forks: ForkServers


class PodRun:
    def __init__(self, pod: Object, resources: NodeResources) -> None:
        self.uid = uid_of(pod)
        self.job_uid = owner_uid(pod) or self.uid
        self.pod = pod
        self._resources = resources
        self._status: Object = {"phase": "Pending"}
        self._init: list[Container] = []
        self._main: list[Container] = []
        self._collector: RunningCollector | None = None
        self._started: datetime | None = None
        self._stopping = asyncio.Event()
        self._is_abandoned = False
        self._timers: list[asyncio.TimerHandle] = []
        # The task that runs the pod, while it waits for GPUs or a metrics path.
        self._queued: asyncio.Task[object] | None = None
        self._starting: set[asyncio.Task[asyncio.Task[int]]] = set()
        # The main containers that have started, and whose end the pod's status does not show.
        self._unreported: set[Container] = set()
        self._status_written = asyncio.Event()

    async def wait_for_status(self) -> None:
        """Return once the pod's status shows every trainer's end that has happened."""
        while self._has_unreported_exit():
            self._status_written.clear()
            await self._status_written.wait()

    def observe(self, pod: Object) -> None:
        """Apply a change of `activeDeadlineSeconds`, the one edit that a running pod allows."""
        earlier = self.pod["spec"].get("activeDeadlineSeconds")
        self.pod = pod
        if pod["spec"].get("activeDeadlineSeconds") != earlier:
            self._arm_deadline()

    def extend_deadline_for_pause(self, began: float, length: timedelta) -> bool:
        """Extend the deadline if the runner's pause blocked a container. Return whether it did."""
        containers = (*self._init, *self._main)
        if self._started and any(container.was_blocked_since(began) for container in containers):
            self._started += length
            return True
        return False

    def abandon(self, longest_grace: float | None = None) -> None:
        """End the processes and report no more: the pod is deleted, or the runner is stopping."""
        self._is_abandoned = True
        self._status_written.set()
        for container in self._main:
            container.interrupt()
        if self._queued:
            self._queued.cancel()
        self._stop(longest_grace)

    async def run(self) -> None:
        if self._is_abandoned:
            return
        count = requested_gpus(self.pod)
        if count and count > (present := len(machine_gpus())):  # A trial's value may set the count.
            message = f"it needs {count} of {GPU_RESOURCE}, and this machine has {present}"
            await self._write_status(phase="Failed", message=message)
            return
        self._queued = asyncio.current_task()
        total = await gpus_of_owner(self._resources.cluster, self.pod) if count else 0
        on_wait = partial(self._report_queued, GPUS_IN_USE)
        async with self._resources.gpus.allocate(self.job_uid, count, total, on_wait) as gpus:
            self._queued = None
            try:
                succeeded = await self._run_containers(gpus)
            except Exception as error:
                if shortage := limit_behind(error):
                    raise LimitReached(shortage) from error
                if not isinstance(error, OSError):
                    raise
                if is_disk_full(error):
                    raise DiskFull(self._resources.site.state, error.strerror) from error
                succeeded = False
                self._status["message"] = f"this machine cannot run it: {error}"
            finally:
                for timer in self._timers:
                    timer.cancel()
        is_success = succeeded and "reason" not in self._status
        self._unreported.clear()
        await self._write_status(phase="Succeeded" if is_success else "Failed")

    async def _report_queued(self, reason: str, message: str) -> None:
        unscheduled = {"type": "PodScheduled", "status": "False"}
        await self._write_status(conditions=[unscheduled | {"reason": reason, "message": message}])

    @asynccontextmanager
    async def _metrics_path(self, collector_arguments: list[str]) -> AsyncIterator[None]:
        """Hold the path that a collector reads, if other runs can write to it."""
        path = path_read_by(collector_arguments)
        if self._is_abandoned or not path or path.is_relative_to(self._resources.site.state):
            yield
            return
        self._queued = asyncio.current_task()
        async with self._resources.paths.claim(
            self.job_uid,
            path,
            partial(self._report_queued, METRICS_PATH_IN_USE),
            is_exclusive=pod_layout.SHARED_METRICS_PATH in annotations_of(self.pod),
        ):
            self._queued = None
            self._status["conditions"] = []
            yield

    async def _run_containers(self, gpus: list[str]) -> bool:
        resources, spec = self._resources, self.pod["spec"]
        sandbox = Sandbox(self.pod, resources.site, resources.ports, gpus)
        check_disk_space(sandbox.folder)
        if parent := await self._continued_trial():
            await in_own_thread(lambda: sandbox.inherit(parent))
        self._init, self._main = (
            [Container(c, sandbox, resources.watchdog, self._wake) for c in spec.get(section) or []]
            for section in ("initContainers", "containers")
        )
        self._status["conditions"] = []
        policy = spec.get("restartPolicy", "Always")
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(sandbox.working_folder())
            for container in self._init:
                if container.spec["name"] in LAUNCHER_CONTAINERS:
                    await _emulate_launcher(container, sandbox)
                elif container.spec["name"] in pod_layout.SIDECARS:
                    _, _, *arguments = sandbox.invocation(container.spec).argv
                    await stack.enter_async_context(self._metrics_path(arguments))
                    await stack.enter_async_context(self._collecting(container, sandbox, arguments))
                elif container.spec.get("restartPolicy") == "Always":
                    await stack.enter_async_context(self._native_sidecar(container))
                elif await self._keep_running(
                    container, "Never" if policy == "Never" else "OnFailure"
                ):
                    return False
            try:
                codes = await asyncio.gather(*(self._keep_running(c, policy) for c in self._main))
            finally:
                self._signal_all(signal.SIGKILL, self._main)
            return not any(codes)

    async def _continued_trial(self) -> str | None:
        name = labels_of(self.pod).get(labels.TRIAL)
        key = Key(Key.of(self.pod).namespace, name or "")
        trial = await self._resources.cluster.get(TRIAL, key) if name else None
        return continued_trial(trial) if trial else None

    async def _keep_running(self, container: Container, policy: str) -> int:
        """Run a container as often as the policy says, and return its last exit code."""
        code = 1
        while not self._stopping.is_set():
            code = await self._run_once(container)
            if self._stopping.is_set() or policy == "Never" or (policy == "OnFailure" and not code):
                break
            container.enter({"waiting": {"reason": "CrashLoopBackOff"}})
            await self._write_status()
            delay = backoff(container.status["restartCount"], first=0.25)
            await is_set_within(self._stopping, delay)
        if any("terminated" not in other.status["state"] for other in self._main):
            await self._write_status()
        return code

    async def _run_once(self, container: Container) -> int:
        try:
            if (exited := await self._start(container)) is None:
                return 1
            # Nobody would see that it ran if it ends at once.
            await asyncio.wait([exited], timeout=COALESCE_SECONDS)
            if not exited.done():
                await self._write_status()
            return await exited
        except Exception as error:
            if limit_behind(error) or (isinstance(error, OSError) and is_disk_full(error)):
                self.abandon(longest_grace=0)  # So that no container counts as failed.
            raise

    async def _start(self, container: Container) -> asyncio.Task[int] | None:
        """Start a container when the runner's limits allow. None if the pod is stopped first."""

        async def report_wait(shortage: str) -> None:
            container.enter({"waiting": {"reason": LIMIT_REACHED, "message": shortage}})
            await self._write_status()

        async def start() -> asyncio.Task[int]:
            await container.prepare(self._resources.forks)
            start_now = partial(self._start_now, container)
            return await self._resources.starts.start(start_now, report_wait)

        starting = asyncio.create_task(start())
        self._starting.add(starting)
        await asyncio.wait([starting])
        self._starting.remove(starting)
        return None if starting.cancelled() else starting.result()

    def _start_now(self, container: Container) -> asyncio.Task[int]:
        exited = container.start()
        if container in self._main:
            self._status["phase"] = "Running"
            self._unreported.add(container)
        if self._started is None:
            self._started = datetime.now(UTC)
            self._status["startTime"] = timestamp(self._started)
            self._arm_deadline()
        return exited

    @asynccontextmanager
    async def _native_sidecar(self, container: Container) -> AsyncIterator[None]:
        """Run a native sidecar for as long as the main containers run."""
        running = asyncio.create_task(self._keep_running(container, "Always"))
        try:
            await asyncio.sleep(0)  # It starts before the next container does.
            yield
        finally:
            self._stop()
            await running

    @asynccontextmanager
    async def _collecting(
        self, container: Container, sandbox: Sandbox, arguments: list[str]
    ) -> AsyncIterator[None]:
        message = sandbox.folder / "termination-message"
        arguments.append(f"--termination-message={message}")
        collector = self._collector = self._resources.collectors.start(arguments)
        container.enter({"running": {}})
        try:
            yield
        finally:
            (error,) = await asyncio.gather(collector.stop(), return_exceptions=True)
            if error and limit_behind(error):
                raise error
            if error:
                log.error("the metrics collector of %s failed", Key.of(self.pod), exc_info=error)
            summary = message.read_text() if message.exists() else ""
            if not summary:
                check_disk_space(sandbox.folder)
            container.enter({"terminated": {"exitCode": int(bool(error)), "message": summary}})

    def _wake(self) -> None:
        if self._collector:
            self._collector.wake()

    def _has_unreported_exit(self) -> bool:
        return not self._is_abandoned and any(c.has_exited() for c in self._unreported)

    def _arm_deadline(self) -> None:
        if (left := self._seconds_left()) is not None:
            self._after(left, self._expire)

    def _seconds_left(self) -> float | None:
        seconds: int | None = self.pod["spec"].get("activeDeadlineSeconds")
        if seconds is None or self._started is None:
            return None
        return seconds - (datetime.now(UTC) - self._started).total_seconds()

    def _expire(self) -> None:
        left = self._seconds_left() or 0
        # A trainer may have ended in time, while the runner was paused.
        if left > 0 or self._has_unreported_exit():
            self._after(max(left, _DEADLINE_RETRY_SECONDS), self._expire)
        elif any("terminated" not in container.status["state"] for container in self._main):
            self._status["reason"] = "DeadlineExceeded"
            self._stop()

    def _stop(self, longest_grace: float | None = None) -> None:
        grace = self.pod["spec"].get("terminationGracePeriodSeconds")
        grace = 30 if grace is None else grace
        containers = [*self._init, *self._main]
        if not self._stopping.is_set():
            self._stopping.set()
            for starting in self._starting:
                starting.cancel()
            self._signal_all(signal.SIGTERM, containers)
        wait = grace if longest_grace is None else min(grace, longest_grace)
        self._after(wait, lambda: self._signal_all(signal.SIGKILL, containers))

    def _after(self, seconds: float, action: Callable[[], None]) -> None:
        self._timers.append(asyncio.get_running_loop().call_later(seconds, action))

    @staticmethod
    def _signal_all(number: signal.Signals, containers: list[Container]) -> None:
        for container in containers:
            container.signal(number)

    async def _write_status(self, **changes: object) -> None:
        self._status |= changes
        self._status["initContainerStatuses"] = [container.status for container in self._init]
        self._status["containerStatuses"] = [container.status for container in self._main]
        cluster = self._resources.cluster
        failures = 0
        while not self._is_abandoned:
            try:
                pod = await cluster.get(POD, Key.of(self.pod))
                if pod and uid_of(pod) == self.uid:
                    await cluster.update_status(POD, {**pod, "status": self._status})
                self._unreported = {c for c in self._unreported if "running" in c.status["state"]}
                self._status_written.set()
                return
            except ClusterError as error:
                log.warning("cannot record the state of %s: %s", Key.of(self.pod), error)
                await asyncio.sleep(backoff(failures, first=0.5, longest=5))
                failures += 1


async def _emulate_launcher(container: Container, sandbox: Sandbox) -> None:
    if container.spec["name"] == pod_layout.INHERIT_CONTAINER:
        *_, source, target = sandbox.invocation(container.spec).argv
        await in_own_thread(lambda: copy_once(Path(source), Path(target)))
    container.enter({"terminated": {"exitCode": 0, "reason": "Completed"}})
