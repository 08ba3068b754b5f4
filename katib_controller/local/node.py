"""This machine as a node: runs each pod that appears, and ends each one that goes.

It also runs batch Jobs, which come with any cluster.
"""

import asyncio
from collections.abc import Callable
from datetime import timedelta

from katib_api.jobs.pod_layout import SHARED_METRICS_PATH
from katib_api.kube.cache import Cache
from katib_api.kube.interface import Key, Selector
from katib_api.kube.objects import annotations_of, labels_of, uid_of
from katib_api.kube.pod_state import has_final_phase
from katib_api.models import labels
from katib_api.models.kinds import JOB, POD, Object
from katib_controller.local.batch_job import BatchJobReconciler
from katib_controller.local.collecting import Collector, Collectors
from katib_controller.local.folders import delete_files
from katib_controller.local.forking.servers import ForkServers
from katib_controller.local.gpu_pool import GpuPool
from katib_controller.local.limits import StartQueue, raise_soft_limits
from katib_controller.local.path_claims import PathClaims
from katib_controller.local.pauses import PauseDetector, postpone_deadlines
from katib_controller.local.peers import Peers
from katib_controller.local.pod_run import NodeResources, PodRun
from katib_controller.local.ports import Ports
from katib_controller.local.sandbox import Site
from katib_controller.local.store import LocalCluster, matches
from katib_controller.local.watchdog import Watchdog
from katib_controller.runtime.events import Recorder
from katib_controller.runtime.reconciler import system_clock

# Someone who presses Ctrl-C will not wait out a pod's whole grace period.
_SHUTDOWN_GRACE_SECONDS = 5


class Node:
    def __init__(
        self,
        cluster: LocalCluster,
        site: Site,
        new_collector: Callable[[list[str]], Collector],
        watchdog: Watchdog,
        peers: Peers | None = None,
    ) -> None:
        raise_soft_limits()
        cluster.before_listing_pods = self._wait_for_statuses
        self._resources = NodeResources(
            cluster,
            site,
            Collectors(new_collector),
            watchdog,
            Ports(),
            GpuPool(peers),
            PathClaims(peers),
            StartQueue(),
            ForkServers(site.working_folder, watchdog),
        )
        self._pods = Cache(cluster, POD)
        self._pods.on_change(self._on_change)
        self._recorder = Recorder(cluster)
        self._jobs = Cache(cluster, JOB)
        self._batch = BatchJobReconciler(self._jobs, self._pods, self._recorder, system_clock)
        self._runs: dict[Key, PodRun] = {}
        # The newest task for each pod name. It outlasts those before it.
        self._tasks: dict[Key, asyncio.Task[None]] = {}
        self._unfinished: dict[PodRun, asyncio.Task[None]] = {}
        self._pauses: PauseDetector | None = None
        self._postponing: asyncio.Task[None] | None = None
        self._crash: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def run(self) -> None:
        """Run pods until cancelled, and then end them. Their status is left as it was."""
        await self._pods.load()
        loops = (self._pods, self._jobs, self._batch.queue, self._recorder)
        working = [asyncio.create_task(loop.run()) for loop in loops]
        pauses = self._pauses = PauseDetector(self._on_pause)
        try:
            await self._crash
        finally:
            pauses.close()
            for task in working:
                task.cancel()
            for run in self._unfinished:
                run.abandon(_SHUTDOWN_GRACE_SECONDS)
            await asyncio.wait([*working, *self._tasks.values()])
            self._resources.collectors.close()
            await self._resources.forks.aclose()

    async def delete_files(self, trial: Key) -> bool:
        """Delete a trial's files, and return False if it is too early. Raises OSError.

        A deleted pod is gone at once, while its trainer goes on through its grace period.
        """
        if any(labels_of(run.pod).get(labels.TRIAL) == trial.name for run in self._unfinished):
            return False
        await asyncio.to_thread(delete_files, self._resources.site.state, trial)
        return True

    async def _wait_for_statuses(self, selector: Selector) -> None:
        """Wait until pods' statuses show their exits, so that no finished pod misses a deadline."""
        # A pass that was due before a pause must meet the deadline that the pause has moved.
        if self._pauses:
            self._pauses.check()
        if self._postponing and not self._postponing.done():
            await asyncio.wait([self._postponing])
        for run in [run for run in self._unfinished if matches(run.pod, selector)]:
            await run.wait_for_status()

    def _on_pause(self, began: float, length: timedelta) -> None:
        blocked = [
            run.pod for run in self._unfinished if run.extend_deadline_for_pause(began, length)
        ]
        postponing = postpone_deadlines(self._resources.cluster, blocked, length)
        self._postponing = asyncio.create_task(postponing)

    def _on_change(self, changed: Object) -> None:
        key = Key.of(changed)
        pod, run = self._pods.get(key), self._runs.get(key)
        if run and pod and run.uid == uid_of(pod):
            run.observe(pod)
            return
        if run:
            del self._runs[key]
            if run in self._unfinished:
                run.abandon()
            if not any(other.job_uid == run.job_uid for other in self._runs.values()):
                self._resources.ports.release(run.job_uid)
        if pod and not has_final_phase(pod):
            # A deleted pod's trainer goes on through its grace period. A new pod of its name
            # needs its folder and port, and any pod may write to a metrics path that trials share.
            waits_for_all = SHARED_METRICS_PATH in annotations_of(pod)
            terminating = self._tasks.keys() - self._runs.keys() if waits_for_all else {key}
            earlier = [self._tasks[other] for other in terminating if other in self._tasks]
            run = self._runs[key] = PodRun(pod, self._resources)
            # Nor may a paused trial go on while its last run can still write its checkpoint.
            earlier += [task for old, task in self._unfinished.items() if _succeeds(run, old)]
            task = asyncio.create_task(self._run_pod(key, run, earlier))
            self._tasks[key] = self._unfinished[run] = task

    async def _run_pod(self, key: Key, run: PodRun, earlier: list[asyncio.Task[None]]) -> None:
        try:
            if earlier:
                await asyncio.wait(earlier)
            await run.run()
        except Exception as error:
            run.abandon(longest_grace=0)
            # A pod whose end is never reported would be a silent stall.
            if not self._crash.done():
                self._crash.set_exception(error)
        finally:
            del self._unfinished[run]
            if self._tasks[key] is asyncio.current_task():
                del self._tasks[key]


def _succeeds(run: PodRun, old: PodRun) -> bool:
    """Return whether the two pods are of one trial, and `old` is of an earlier job."""
    own, other = (annotations_of(each.pod).get(labels.TRIAL_UID) for each in (run, old))
    return own is not None and own == other and run.job_uid != old.job_uid
