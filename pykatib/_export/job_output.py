"""Reads every metric that a job's pods print, with the collector's parser."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Container, Sequence
from contextlib import aclosing
from functools import partial
from itertools import chain, count
from operator import attrgetter
from pathlib import Path

from katib_api.jobs.registry import pod_templates
from katib_api.kube.interface import Cluster, ClusterError, Key, NotFound
from katib_api.kube.objects import name_of, uid_of
from katib_api.kube.pod_state import container_status, is_running, termination
from katib_api.metrics.scoring import selecting_name
from katib_api.metrics.values import is_number
from katib_api.models.kinds import Object
from katib_api.results.curves import Point, steps_of, time_of
from katib_api.results.pods import main_container_name, pods_of
from katib_api.results.states import has_ended
from katib_api.rpc.results_pb2 import Attempt
from katib_collector.every_metric import other_names
from katib_collector.text import TextReader
from katib_controller.local.folders import pod_folders
from katib_controller.trial.timestamped_lines import TimestampedLines
from pykatib._export.live_data import thinned
from pykatib._export.records import Curves

# A trainer may print hundreds of settings before its first metric.
MOST_NAMES = 400
# The parser looks for names in no more than this.
_BLOCK_BYTES = 64 * 1024
_READING_SECONDS = 3
# A stream that has lasted this long was cut for being quiet, which is no fault.
_QUIET_SECONDS = 60


class _Curve:
    def __init__(self) -> None:
        # Each has its index as its step, since later ones may show that the given steps are none.
        self._points: list[Point] = []
        self._given: list[int | None] = []

    def __len__(self) -> int:
        return len(self._points)

    def add(self, step: int | None, value: float, micros: int) -> None:
        self._points.append(Point(len(self), value, time_of(micros)))
        self._given.append(step)

    def thinned(self) -> list[Point]:
        # A new name's reader has missed the epochs before it, so a lone value gets none.
        steps = steps_of(self._given)[0] if len(self) > 1 else [1]
        return [point._replace(step=steps[point.step]) for point in thinned(self._points)]


class PrintedCurves:
    """The curves in one start of a trainer."""

    def __init__(self) -> None:
        self.started = time.time()
        self.is_finished = False
        self._names: list[str] = []
        # A reader seeks fixed names, so those that appear later get a reader of their own.
        self._readers: list[tuple[TextReader, dict[int, _Curve]]] = []
        self._partial_line = b""

    def feed(self, output: bytes) -> None:
        for first in range(0, len(output), _BLOCK_BYTES // 2):
            block = self._partial_line + output[first : first + _BLOCK_BYTES // 2]
            end = max(block.rfind(b"\n"), block.rfind(b"\r")) + 1
            if not end and len(block) >= _BLOCK_BYTES:
                end = len(block)
            self._partial_line = block[end:]
            self._read(block[:end])

    def finish(self) -> None:
        if not self.is_finished:
            self.is_finished = True
            self._read(self._partial_line)

    @property
    def is_full(self) -> bool:
        return len(self._names) >= MOST_NAMES

    def curves(self) -> Curves:
        curves: Curves = {}
        for reader, points in self._readers:
            # The plain name goes to an epoch's value before a batch's, and to an exact one first.
            for series in sorted(reader.describe().series, key=attrgetter("in_pass", "notation")):
                curve = points[series.id]
                # Most of these are settings or sizes. TensorBoard folds a prefix into one group.
                name = ("printed once/" if len(curve) == 1 else "") + selecting_name(series)
                name += " by batch" if series.in_pass and name in curves else ""
                if curve:
                    curves[unused_name(name, curves)] = curve.thinned()
        return curves

    def _read(self, block: bytes) -> None:
        if block and (names := other_names(partial(_describe, block), self._names, MOST_NAMES)):
            self._names += names
            self._readers.append((TextReader(names), defaultdict(_Curve)))
        for reader, points in self._readers:
            found = reader.feed(block, time.time_ns() // 1000)
            for point in found + (reader.finish() if self.is_finished else []):
                if is_number(point.value):
                    points[point.series_id].add(point.step, float(point.value), point.time_micros)


def unused_name(name: str, taken: Container[str]) -> str:
    names = chain([name], (f"{name} ({number})" for number in count(2)))
    return next(candidate for candidate in names if candidate not in taken)


def _describe(block: bytes, names: Sequence[str]) -> Attempt:
    reader = TextReader(names)
    reader.feed(block)
    reader.finish()
    return reader.describe()


class LocalOutput:
    """Reads the log files in a state folder, which outlive the pods."""

    def __init__(self, state: Path) -> None:
        self._state = state
        # By pod name.
        self.printed: dict[str, PrintedCurves] = {}
        # The length that was read of each log, and its last bytes, which tell a new log from it.
        self._read: dict[str, tuple[int, bytes]] = {}

    async def refresh(self, job: Object) -> None:
        names = [main_container_name(job, found.template) for found in pod_templates(job)]
        for folder in pod_folders(self._state, job):
            logs = (folder / f"{name}.log" for name in names)
            if log := next(filter(Path.exists, logs), None):
                await self._read_on(folder.name, log, has_ended=has_ended(job))

    async def _read_on(self, pod: str, log: Path, *, has_ended: bool) -> None:
        offset, last = self._read.get(pod, (0, b""))
        deadline = time.monotonic() + _READING_SECONDS
        with log.open("rb") as file:
            file.seek(offset - len(last))
            if pod not in self.printed or file.read(len(last)) != last:
                self.printed[pod], self._read[pod] = PrintedCurves(), (file.seek(0), b"")
            while block := file.read(_BLOCK_BYTES):
                self.printed[pod].feed(block)
                self._read[pod] = file.tell(), block[-256:]
                await asyncio.sleep(0)
                if time.monotonic() > deadline:
                    return
        if has_ended:
            self.printed[pod].finish()

    def close(self) -> None:
        """There is nothing to end: a file is open only while it is read."""


class ClusterOutput:
    """Follows the logs of a job's pods, and keeps what it has read when they are deleted."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        # By pod name, with a number for each later start.
        self.printed: dict[str, PrintedCurves] = {}
        # By pod UID and restart count.
        self._starts: dict[tuple[str, int], tuple[PrintedCurves, TimestampedLines]] = {}
        self._streams: dict[tuple[str, int], asyncio.Task[None]] = {}

    async def refresh(self, job: Object) -> None:
        """Follow each log that is not followed, and raise what has broken a stream."""
        pods = await pods_of(self._cluster, job)
        ended = [self._streams.pop(key) for key, task in [*self._streams.items()] if task.done()]
        for pod in pods:
            container = main_container_name(job, pod)
            status = container_status(pod, container)
            start = uid_of(pod), status.get("restartCount", 0)
            is_live = is_running(pod, container)
            if not (is_live or termination(status, "state") or termination(status, "lastState")):
                continue
            if start not in self._starts:
                self._starts[start] = PrintedCurves(), TimestampedLines()
                self.printed[unused_name(name_of(pod), self.printed)] = self._starts[start][0]
            if start not in self._streams and not self._starts[start][0].is_finished:
                following = self._follow(pod, container, *self._starts[start], is_live)
                self._streams[start] = asyncio.create_task(following)
        for start, (printed, _) in self._starts.items():
            if start not in self._streams:  # Its pod is gone, or has started the trainer again.
                printed.finish()
        if self._streams:
            await asyncio.wait(self._streams.values(), timeout=0.5)
        for error in filter(None, [task.exception() for task in ended]):
            raise error

    async def _follow(
        self,
        pod: Object,
        container: str,
        printed: PrintedCurves,
        lines: TimestampedLines,
        is_live: bool,
    ) -> None:
        began = time.monotonic()
        chunks = self._cluster.follow_log(Key.of(pod), container, lines.resume())
        try:
            async with aclosing(chunks):
                async for chunk in chunks:
                    printed.feed(lines.feed(chunk))
                    # Lets output gather, as each block costs a search for new names.
                    await asyncio.sleep(0 if len(chunk) > _BLOCK_BYTES // 4 else 0.2)
        except ClusterError as error:
            if not isinstance(error, NotFound) and time.monotonic() < began + _QUIET_SECONDS:
                raise
        else:
            if not is_live:
                printed.finish()

    def close(self) -> None:
        for task in self._streams.values():
            if not task.cancel():
                task.exception()
