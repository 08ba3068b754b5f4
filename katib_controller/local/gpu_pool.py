"""Shares this machine's GPUs among the jobs of a run, and among the runs of a state folder.

A job gets the GPUs of all its pods at once, so that two never each hold half their need. A run's
jobs go in order of arrival. Among runs, `gpus_open_to` decides.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field

from katib_controller.local.gpus import identity_of, machine_gpus, may_be_same
from katib_controller.local.peers import POLL_SECONDS, GpuRequest, Peers, Usage
from katib_controller.runtime.waiting import is_set_within

_REQUEST_SECONDS = 5


@dataclass
class _Job:
    count: int
    arrival: float = field(default_factory=time.monotonic)
    # The pods that wait or run. The job keeps its GPUs until there are none.
    pods: int = 0
    gpus: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)


def gpus_open_to(
    own: GpuRequest, held: Sequence[str], arrival: float, others: Sequence[Usage], now: float
) -> list[str]:
    """Return the free GPUs that a run may take for a job that arrived at `arrival`.

    It leaves them to any waiting run that holds fewer, or as many and has waited longer. They stay
    idle until that run has enough, so a large job is not starved. Only jobs that arrived before
    that wait began may use them meanwhile.
    """
    busy = [*held, *(gpu for other in others for gpu in other.get("gpus", ()))]
    left = _without(own["visible"], busy)
    for other in others:
        request = other.get("gpu_request")
        if request is None or request["expires"] < now:
            continue
        is_ahead = (len(other.get("gpus", ())), request["since"]) < (len(held), own["since"])
        can_start = len(_without(request["visible"], busy)) >= request["count"]
        if is_ahead and (can_start or request["since"] < arrival):
            left = _without(left, request["visible"])
    return left


def _without(gpus: Sequence[str], taken: Sequence[str]) -> list[str]:
    return [gpu for gpu in gpus if not any(may_be_same(gpu, other) for other in taken)]


class GpuPool:
    def __init__(self, peers: Peers | None = None) -> None:
        self._peers = peers
        self._jobs: dict[str, _Job] = {}
        # What GpuRequest has under this name.
        self._since = 0.0
        self._holders: list[str] = []
        self._changed = asyncio.Event()

    @asynccontextmanager
    async def allocate(
        self, job_uid: str, count: int, total: int, on_wait: Callable[[str], Awaitable[None]]
    ) -> AsyncIterator[list[str]]:
        """Wait for a pod's `count` of its job's `total` GPUs, and hold them during the block.

        `on_wait` is told who has the GPUs, whenever that changes.
        """
        if not count:
            yield []
            return
        if not self._next_job():
            self._since = time.monotonic()
        job = self._jobs.setdefault(job_uid, _Job(min(max(count, total), len(machine_gpus()))))
        job.pods += 1
        allocated: list[str] = []
        try:
            await self._wait_for(job, count, on_wait)
            allocated, job.unused = job.unused[:count], job.unused[count:]
            yield allocated
        finally:
            job.unused += allocated
            job.pods -= 1
            if not job.pods:
                del self._jobs[job_uid]
            self._announce(has_changed=bool(job.gpus) and not job.pods)

    async def _wait_for(
        self, job: _Job, count: int, on_wait: Callable[[str], Awaitable[None]]
    ) -> None:
        said = ""
        while True:
            changed = self._changed
            if job is self._next_job():
                async with self._peers.exclusive() if self._peers else nullcontext():
                    if job is self._next_job():  # Another of its pods may have been first.
                        self._try_to_reserve(job)
            if len(job.unused) >= count:
                return
            if (obstacle := self._obstacle(job)) != said:
                await on_wait(said := obstacle)
            await is_set_within(changed, POLL_SECONDS)

    def _try_to_reserve(self, job: _Job) -> None:
        others = self._peers.others() if self._peers else []
        request = self._request_for(job)
        free = gpus_open_to(request, self._held(), job.arrival, others, time.monotonic())
        if len(free) >= job.count:
            job.gpus = free[: job.count]
            names = {identity_of(name): name for name in machine_gpus()}
            job.unused = [names[gpu] for gpu in job.gpus]
            self._announce(has_changed=True)
            return
        self._holders = sorted(
            other["name"]
            for other in others
            if _without(request["visible"], other.get("gpus", ())) != request["visible"]
        )
        if self._peers:
            self._peers.publish(Usage(gpu_request=request))

    def _obstacle(self, job: _Job) -> str:
        if job.gpus:
            return "the job's other pods have all of this machine's GPUs"
        if holders := [*self._holders, *["this run's other trials"] * bool(self._held())]:
            return f"the GPUs are held by {' and '.join(holders)}"
        return "another run is next in line for the GPUs"

    def _announce(self, *, has_changed: bool) -> None:
        """Tell the waiting pods and the other runs. `has_changed` is about the GPUs held."""
        if has_changed:
            self._since = time.monotonic()
        self._changed.set()
        self._changed = asyncio.Event()
        if self._peers:
            job = self._next_job()
            request = self._request_for(job) if job else None
            self._peers.publish(Usage(gpus=self._held(), gpu_request=request))

    def _next_job(self) -> _Job | None:
        return next((job for job in self._jobs.values() if not job.gpus), None)

    def _held(self) -> list[str]:
        return [gpu for job in self._jobs.values() for gpu in job.gpus]

    def _request_for(self, job: _Job) -> GpuRequest:
        return GpuRequest(
            count=job.count,
            visible=[identity_of(name) for name in machine_gpus()],
            since=self._since,
            # In whole seconds, so that the record is not written at every poll.
            expires=int(time.monotonic()) + _REQUEST_SECONDS,
        )
