"""Trials as rows, the form in which every view lists them."""

import logging
import secrets
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import datetime
from itertools import takewhile
from typing import Any, TypeVar, cast

from katib_api.jobs.gpus import GPU_RESOURCES, job_gpus
from katib_api.kube.conditions import PAUSED, SUCCEEDED
from katib_api.kube.interface import Key
from katib_api.kube.objects import labels_of, name_of, status_of
from katib_api.models import labels
from katib_api.models.job_fields import dict_at
from katib_api.models.kinds import Object
from katib_api.models.repeats import is_repeat
from katib_api.results import pareto
from katib_api.results.fields import objective_of, series_of
from katib_api.results.ranking import Ranking
from katib_api.results.schemas import TrialChanges, TrialRow
from katib_api.results.states import INTERRUPTED
from katib_api.results.trial_index import TrialIndex, TrialIndexes
from katib_api.results.trial_state import FINAL_STATES, TrialState

log = logging.getLogger(__name__)

T = TypeVar("T")


def row_of(trial: TrialState, ranking: Ranking) -> TrialRow:
    status, objective = status_of(trial.object), objective_of(trial.object)
    score = trial.score if trial.has_result else None
    evaluation = None if score is None else trial.evaluation
    metrics = {m.get("name", ""): pareto.metric_value(objective, m) for m in trial.metrics}
    metrics.pop(objective.objective_metric_name, None)
    run_started, has_earlier_runs = status.get("runStartTime"), "earlierRunSeconds" in status
    if has_earlier_runs or (trial.is_finished and not run_started):
        started = status.get("startTime")
    else:
        started = run_started
    # A row lasts until its Trial changes, so the present run is left out.
    until = datetime.fromisoformat(run_started or trial.object["metadata"]["creationTimestamp"])
    return TrialRow(
        name=trial.name,
        number=trial.number,
        state=trial.state,
        message=trial.cause.message if trial.cause and trial.state != SUCCEEDED else "",
        value=trial.objective_value,
        score=score,
        violations=evaluation.violations if evaluation else [],
        why_partial=trial.why_partial(ranking),
        tier=trial.tier(ranking),
        costs=evaluation.costs if evaluation else None,
        series=series_of(trial.object),
        parameters=trial.assignments,
        metrics={name: value for name, value in metrics.items() if value},
        code_version=labels_of(trial.object).get(labels.CODE_VERSION),
        is_repeat=is_repeat(trial.object),
        created=trial.object["metadata"]["creationTimestamp"],
        started=started,
        ended=status.get("completionTime"),
        run_started=run_started if has_earlier_runs else started,
        run_seconds=trial.seconds_run(until),
        steps=status.get("steps"),
        was_paused=bool(trial.paused_at),
        was_seen_running=bool(run_started) or has_earlier_runs,
        gpus=job_gpus(dict_at(trial.object, "spec", "runSpec"), GPU_RESOURCES),
    )


def as_interrupted(row: TrialRow) -> TrialRow:
    """Return the row as it is while no process runs its Experiment."""
    if row.state in (*FINAL_STATES, PAUSED):
        return row
    idle = {"state": INTERRUPTED, "message": "", "started": None, "run_started": None}
    return row.model_copy(update=idle)


def count_code_versions(rows: Sequence[TrialRow]) -> int:
    return len({row.code_version for row in rows})


class RowIndex(TrialIndex):
    """A TrialIndex that caches its rows, and numbers their changes for pages that poll."""

    def __init__(self, trials: Iterable[Object] = ()) -> None:
        self._rows: dict[str, TrialRow] = {}
        self._cached: dict[Hashable, Any] = {}
        # The number of each Trial's last update, the latest last.
        self._updates: dict[str, int] = {}
        self._last_update = 0
        # A cursor from before a deletion, or from another process, has another epoch.
        self._epoch = secrets.token_hex(4)
        super().__init__(trials)

    def put(self, obj: Object) -> None:
        try:
            super().put(obj)
        except (ValueError, LookupError, TypeError) as error:
            # One made by hand must not break the page that lists every Experiment.
            log.warning("cannot read the Trial %s: %r", Key.of(obj), error)
            return
        self._forget(name_of(obj))
        self._last_update += 1
        self._updates[name_of(obj)] = self._last_update

    def remove(self, name: str) -> None:
        super().remove(name)
        self._forget(name)
        self._epoch = secrets.token_hex(4)

    def rank_by(self, ranking: Ranking) -> None:
        if ranking != self.ranking:
            super().rank_by(ranking)
            self._rows.clear()
            self._cached.clear()
            self._epoch = secrets.token_hex(4)

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return what `compute` returns, and call it again only after a Trial has changed."""
        if key not in self._cached:
            self._cached[key] = compute()
        value: T = self._cached[key]
        return value

    def row(self, trial: TrialState) -> TrialRow:
        if self.get(trial.name) is not trial:
            return row_of(trial, self.ranking)
        if trial.name not in self._rows:
            self._rows[trial.name] = row_of(trial, self.ranking)
        return self._rows[trial.name]

    def rows(self, *, is_idle: bool = False) -> list[TrialRow]:
        """Return every row, in order of creation."""
        if is_idle:
            return self.cached("idle rows", lambda: [*map(as_interrupted, self.rows())])
        return self.cached("rows", lambda: [*map(self.row, self.in_order)])

    def changes(self, since: str, *, is_idle: bool) -> TrialChanges:
        """Return the rows that have changed since a cursor, or all if the cursor is not valid."""
        is_interrupted = is_idle and bool(self.active)
        epoch = f"{self._epoch}{'i' if is_interrupted else ''}"
        cursor = f"{epoch}.{self._last_update}"
        known_epoch, _, known = since.partition(".")
        if known_epoch != epoch or not known.isdecimal():
            return TrialChanges(cursor=cursor, is_complete=True, trials=self.rows(is_idle=is_idle))
        names = takewhile(lambda name: self._updates[name] > int(known), reversed(self._updates))
        rows = [self.row(self._by_name[name]) for name in names][::-1]
        rows = [*map(as_interrupted, rows)] if is_interrupted else rows
        return TrialChanges(cursor=cursor, is_complete=False, trials=rows)

    def _forget(self, name: str) -> None:
        self._rows.pop(name, None)
        self._updates.pop(name, None)
        self._cached.clear()


class RowIndexes(TrialIndexes):
    _index_type = RowIndex

    def of(self, experiment_uid: str, namespace: str) -> RowIndex:
        return cast(RowIndex, super().of(experiment_uid, namespace))
