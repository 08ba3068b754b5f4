"""What one trial of a Study has reported, read and scored as a tuned function's reports are."""

import json
import time
from collections.abc import Mapping
from typing import Any

from katib_api.kube.objects import name_of, uid_of
from katib_api.metrics.accumulator import Point
from katib_api.metrics.scoring import counted_series
from katib_api.metrics.values import number_or_nan
from katib_api.models.kinds import Object
from katib_api.models.tuning import Objective
from katib_api.rpc import results_pb2 as pb
from katib_collector.json_lines import JsonLinesReader


class Reports:
    """A trial's reports since it was handed out. They count as one attempt."""

    def __init__(self, trial: Object, objective: Objective) -> None:
        self._objective = objective.objective_metric_name
        rule = trial["spec"]["scoringRule"]
        self._reader = JsonLinesReader(objective.metric_names, rule, keeps_unlisted=True)
        namespace, name = trial["metadata"]["namespace"], name_of(trial)
        self._trial = pb.TrialRef(namespace=namespace, name=name, uid=uid_of(trial))
        self._ref = pb.AttemptRef(pod=name, pod_uid=uid_of(trial), number=1, start_micros=_now())
        self._points: list[Point] = []
        self._stored_points = self._stored_batches = 0
        self.count = 0
        # Why it was advised to stop, if it was.
        self.why_stopped = ""

    def add(self, record: Mapping[str, Any]) -> None:
        """Add a record in the form that `pykatib.report` writes."""
        self._points += self._reader.feed(f"{json.dumps(record)}\n".encode(), _now())
        self.count += 1

    def attempt(self, exit_code: int | None = None) -> pb.Attempt:
        """Return the reports so far. With an `exit_code`, they are all."""
        attempt = self._reader.describe()
        attempt.ref.CopyFrom(self._ref)
        attempt.source = "what was told"
        if exit_code is not None:
            attempt.closed, attempt.exit_code = True, exit_code
        return attempt

    def curve(self) -> list[float]:
        """Return the objective's values so far."""
        counted = counted_series([self.attempt()])
        ids = {series.id for _, series in counted if series.metric == self._objective}
        return [number_or_nan(point.value) for point in self._points if point.series_id in ids]

    @property
    def has_unstored_points(self) -> bool:
        return len(self._points) > self._stored_points

    def next_batch(self, exit_code: int | None = None, log: str = "") -> pb.ReportRequest:
        """Return all that `mark_stored` has not been called for."""
        return pb.ReportRequest(
            trial=self._trial,
            attempt=self.attempt(exit_code),
            # So the curve of a trial that is handed out again replaces its earlier one.
            reading=self._ref.start_micros,
            batch=self._stored_batches,
            points=[pb.Point(**point._asdict()) for point in self._points[self._stored_points :]],
            log=log.encode(errors="replace"),
        )

    def mark_stored(self) -> None:
        self._stored_points, self._stored_batches = len(self._points), self._stored_batches + 1


def _now() -> int:
    return time.time_ns() // 1000
