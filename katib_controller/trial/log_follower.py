"""Reads metrics from a pod's log through the API, where no sidecar could be put.

This is the fallback. A log loses its start to rotation, so it is followed from the moment the
trainer starts; and it can be cut at exit, so a last line with no newline is never scored.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import aclosing
from itertools import count

from katib_api.jobs.pod_layout import SIGTERM_EXIT_CODE
from katib_api.kube.backoff import backoff
from katib_api.kube.interface import Cluster, ClusterError, Key
from katib_api.kube.objects import is_being_deleted, uid_of
from katib_api.kube.pod_state import container_status, is_disrupted, termination
from katib_api.models.kinds import POD, Object
from katib_api.models.trial import Trial
from katib_api.rpc import results_pb2 as pb
from katib_collector.text import TextReader
from katib_controller.pods.collector_injection import has_collector
from katib_controller.trial.pods import is_primary, trainer_of
from katib_controller.trial.results_client import (
    ResultsClient,
    ResultsUnavailable,
    attempt_ref,
    trial_ref,
)
from katib_controller.trial.timestamped_lines import TimestampedLines

log = logging.getLogger(__name__)

_SOURCE = "the pod's log"
_NOTICE = (
    "Metrics were read from the pod's log, as no sidecar could be added. "
    "Output that the node had rotated away before it was read is missed."
)
_CUT = (
    "The pod's log ends in the middle of a line, which was not scored. The container runtime may "
    "have dropped the last output, so later values may be missing. Wait a second before exiting."
)
# Lets output gather between batches, and a pod's status catch up with its log's end.
_PAUSE_SECONDS = 0.25
_FULL_BATCH_BYTES = 1 << 16


class LogFollower:
    def __init__(
        self, cluster: Cluster, results: ResultsClient, on_delivery: Callable[[Key], None]
    ) -> None:
        self._cluster = cluster
        self._results = results
        self._on_delivery = on_delivery
        # By trial UID, then by pod UID and attempt.
        self._tasks: dict[str, dict[tuple[str, int], asyncio.Task[None]]] = {}

    def follow(self, trial: Trial, pods: Sequence[Object]) -> None:
        """Start reading the log of each started trainer that has no sidecar, if not yet done."""
        if trial.spec.metrics_collector.is_reported:
            return
        for pod in pods:
            status = container_status(pod, trainer_of(trial, pod)["name"])
            has_started = (status.get("state") or {}).keys() & {"running", "terminated"}
            if has_started and is_primary(trial, pod) and not has_collector(pod):
                tasks = self._tasks.setdefault(trial.metadata.uid or "", {})
                attempt = uid_of(pod), status.get("restartCount", 0) + 1
                if attempt not in tasks:
                    reading = self._deliver(trial, pod, attempt[1])
                    tasks[attempt] = asyncio.create_task(reading)

    def forget(self, trial_uid: str) -> None:
        for task in self._tasks.pop(trial_uid, {}).values():
            task.cancel()

    async def run(self) -> None:
        try:
            await asyncio.Future()
        finally:
            for trial_uid in list(self._tasks):
                self.forget(trial_uid)

    async def _deliver(self, trial: Trial, pod: Object, number: int) -> None:
        for failures in count():
            try:
                stored = await self._results.attempts(trial.metadata.uid or "")
                closed = {(a.ref.pod_uid, a.ref.number) for a in stored if a.closed}
                if (uid_of(pod), number) not in closed:
                    await _LogReader(self._cluster, self._results, trial, pod, number).run()
                break
            except Exception as error:
                is_bug = not isinstance(error, ResultsUnavailable)
                log.warning(
                    "will read the log of %s again: %s", Key.of(pod), error, exc_info=is_bug
                )
                await asyncio.sleep(backoff(failures, first=1))
        self._on_delivery(Key(trial.metadata.namespace or "", trial.metadata.name))


class _LogReader:
    """Reads the log of one start of the trainer. Its values replace those of an earlier reader."""

    def __init__(
        self, cluster: Cluster, results: ResultsClient, trial: Trial, pod: Object, number: int
    ) -> None:
        self._cluster = cluster
        self._results = results
        self._trial = trial
        self._pod = pod
        self._container = trainer_of(trial, pod)["name"]
        self._ref = attempt_ref(trial, pod, number)
        self._serial = time.time_ns() // 1000
        self._batches = count()
        self._lines = TimestampedLines()
        spec = trial.spec
        self._reader = TextReader(
            spec.objective.metric_names, spec.metrics_collector.filters, spec.scoring_rule or 1
        )

    async def run(self) -> None:
        await self._send(b"")
        failures = 0
        while True:
            try:
                if await self._read_stream():
                    return
                failures = 0
            except ClusterError as error:
                log.warning("lost the log of %s: %s", Key.of(self._pod), error)
                failures += 1
            await asyncio.sleep(backoff(failures, first=_PAUSE_SECONDS))

    async def _read_stream(self) -> bool:
        """Read until the stream ends, and return whether the log has ended too."""
        key = Key.of(self._pod)
        pod = await self._cluster.get(POD, key)
        if pod is None or uid_of(pod) != uid_of(self._pod):
            return True
        status = container_status(pod, self._container)
        if status.get("restartCount", 0) >= self._ref.number:
            await self._send(b"", closed=True)
            return True
        # Asked first: a stream may also end because its connection did.
        is_backing_off = "waiting" in (status.get("state") or {})
        ended = termination(status, "lastState" if is_backing_off else "state")
        chunks = self._cluster.follow_log(key, self._container, self._lines.resume())
        async with aclosing(chunks):
            async for chunk in chunks:
                await self._send(self._lines.feed(chunk))
                if len(chunk) < _FULL_BATCH_BYTES:
                    await asyncio.sleep(_PAUSE_SECONDS)
        if ended:
            was_cut_short = is_being_deleted(pod) or is_disrupted(pod)
            code = SIGTERM_EXIT_CODE if was_cut_short else ended["exitCode"]
            await self._send(b"", closed=True, exit_code=code)
        return bool(ended)

    async def _send(
        self, output: bytes, *, closed: bool = False, exit_code: int | None = None
    ) -> None:
        points = self._reader.feed(output, time.time_ns() // 1000)
        if exit_code == 0 and not self._lines.unfinished():
            points += self._reader.finish()
        attempt = self._reader.describe()
        attempt.ref.CopyFrom(self._ref)
        attempt.source, attempt.closed = _SOURCE, closed
        attempt.warnings.append(_NOTICE)
        if exit_code is not None:
            attempt.exit_code = exit_code
        if closed and (unfinished := self._lines.unfinished()):
            output += unfinished
            attempt.warnings.append(_CUT)
        request = pb.ReportRequest(
            trial=trial_ref(self._trial),
            attempt=attempt,
            reading=self._serial,
            batch=next(self._batches),
            points=[pb.Point(**point._asdict()) for point in points],
            log=output,
        )
        await self._results.report(request)
