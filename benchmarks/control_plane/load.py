"""Measures throughput with trials that take no time, so that only the control plane counts."""

import asyncio
import time
from bisect import bisect_right
from collections.abc import AsyncIterator

from benchmarks.control_plane import manifests
from benchmarks.control_plane.fake_kubelet import fake_kubelet
from benchmarks.control_plane.testbed import Testbed, api_writes
from katib_api.kube.objects import status_of
from katib_api.models.kinds import EXPERIMENT, Object

_PARALLEL = 50
_TRIALS_PER_LINE = 1000
_CROWD_PARALLEL = 10


class _Progress:
    """The times at which the Experiments' counts of succeeded trials rose, summed over them all."""

    def __init__(self, testbed: Testbed) -> None:
        self._counts: dict[str, int] = {}
        self._times: list[float] = []
        self._changed = asyncio.Event()
        testbed.experiments.on_change(self._record)

    async def time_of(self, count: int) -> float:
        while len(self._times) < count:
            self._changed.clear()
            await self._changed.wait()
        return self._times[count - 1]

    async def rate(self, first: int, last: int) -> float:
        """Return the trials a minute between two counts. A count may rise by many at once."""
        began, ended = await self.time_of(first), await self.time_of(last)
        trials = bisect_right(self._times, ended) - bisect_right(self._times, began)
        return trials / (ended - began) * 60

    def _record(self, experiment: Object) -> None:
        name, count = (
            experiment["metadata"]["name"],
            status_of(experiment).get("trialsSucceeded", 0),
        )
        self._times += [time.time()] * (count - self._counts.get(name, 0))
        self._counts[name] = max(count, self._counts.get(name, 0))
        self._changed.set()


async def one_experiment(testbed: Testbed, kind: str, trials: int) -> AsyncIterator[str]:
    """Yield one Experiment's rates, without the first 50 trials, which wait for its start."""
    progress = _Progress(testbed)
    async with fake_kubelet(testbed):
        writes, usage = await api_writes(), await testbed.controllers_usage()
        await testbed.apply(manifests.instant("many", kind, trials, _PARALLEL))
        ending = testbed.tasks.create_task(testbed.succeeded("many"))
        for last in range(_TRIALS_PER_LINE, trials + 1, _TRIALS_PER_LINE):
            rate = await progress.rate(max(last - _TRIALS_PER_LINE, _PARALLEL), last)
            memory = (await testbed.controllers_usage()).mebibytes
            yield f"  up to trial {last:,}: {rate:.0f} a minute, controller at {memory:.0f} MiB"
        await ending
        yield f"{await progress.rate(_PARALLEL, trials):.0f} trials a minute"
        writes, used = await api_writes() - writes, await testbed.controllers_usage()
    shares = (f"{name} {count / trials:.1f}" for name, count in writes.most_common(9))
    yield f"{writes.total() / trials:.1f} API writes a trial: {', '.join(shares)}"
    cpu = (used.cpu_seconds - usage.cpu_seconds) / trials * 1000
    yield f"controllers: {cpu:.0f} ms of CPU a trial; {used.mebibytes:.0f} MiB at the end"


async def concurrent(
    testbed: Testbed, kind: str, experiments: int, trials: int
) -> AsyncIterator[str]:
    """Yield the rate of many Experiments at once, and how much they slow a small one.

    The small one is run alone, and again when the others are a tenth through.
    """

    async def run_small(name: str) -> float:
        began = time.time()
        await testbed.apply(manifests.instant(name, kind, trials=3, parallel=1))
        return await testbed.succeeded(name) - began

    async with fake_kubelet(testbed):
        alone = await run_small("alone")
        progress, began = _Progress(testbed), time.time()
        names = [f"crowd-{number}" for number in range(experiments)]
        for name in names:
            experiment = manifests.instant(name, kind, trials, _CROWD_PARALLEL)
            experiment["metadata"]["namespace"] = testbed.namespace
            testbed.tasks.create_task(testbed.cluster.create(EXPERIMENT, experiment))
        endings = [testbed.tasks.create_task(testbed.succeeded(name)) for name in names]
        await progress.time_of(experiments * trials // 10)
        under_load = await run_small("late")
        yield f"3 trials in a row: {alone:.1f} s alone, {under_load:.1f} s in the crowd"
        seconds = max(await asyncio.gather(*endings)) - began
        rate = experiments * trials / seconds * 60
        memory = (await testbed.controllers_usage()).mebibytes
        yield f"all {experiments} succeeded in {seconds:.0f} s: {rate:.0f} trials a minute"
        yield f"controller at {memory:.0f} MiB"
