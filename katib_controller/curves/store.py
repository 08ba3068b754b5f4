"""Reads each Experiment's learning curves from the DB manager, and caches them.

A trial's curve is read again when its state changes, and while it runs, as it grows. Nothing is
read until a search or a forecast asks, so other Experiments cost nothing.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from pydantic import ValidationError

from katib_api.kube.cache import Cache
from katib_api.kube.conditions import RUNNING, SUCCEEDED
from katib_api.kube.interface import Key
from katib_api.kube.objects import owner_uid, status_of, uid_of
from katib_api.metrics.milestones import passes_milestone
from katib_api.metrics.scoring import counted_series, identity
from katib_api.models.kinds import Object
from katib_api.models.trial import Trial
from katib_api.results.trial_index import TrialIndex, TrialIndexes
from katib_api.results.trial_state import TrialState
from katib_controller.curves.curve import Curve, TrialCurve, comparable, last_step, may_have_curve
from katib_controller.curves.reading import attempts_so_far, next_read
from katib_controller.runtime.queue import WorkQueue
from katib_controller.runtime.reconciler import Clock
from katib_controller.runtime.waiting import gather_all, is_set_within
from katib_controller.trial.results_client import ResultsClient, ResultsUnavailable

_LATEST_TRIALS = 500
_READS_AT_ONCE = 8
# How long a suggestion waits for curves, unless the DB manager was found slow.
_WAIT_SECONDS = 0.5


class History(NamedTuple):
    """The trials that a forecast is made from, in order of creation, and their curves."""

    trials: list[TrialState]
    curves: dict[str, TrialCurve]
    # Of the latest trial that has succeeded.
    final: Curve | None
    # The name of the trial that runs the user's own values.
    baseline: str | None = None


@dataclass(frozen=True)
class _Entry:
    curve: Curve
    # What the trial's status said as it was read.
    version: object
    # Which series of which attempts it was read from, and how many values they had.
    source: object = None
    reports: int = 0
    stale_at: datetime | None = None


@dataclass
class _Curves:
    """One Experiment's, by the trial's name."""

    entries: dict[str, _Entry] = field(default_factory=dict)
    # Each is set after the next round of reads.
    waiting: list[asyncio.Event] = field(default_factory=list)
    is_slow: bool = False


class CurveStore:
    def __init__(
        self, experiments: Cache, indexes: TrialIndexes, results: ResultsClient, clock: Clock
    ) -> None:
        self._experiments = experiments
        self._indexes = indexes
        self._results = results
        self._clock = clock
        # By the Experiment's UID.
        self._curves: dict[str, _Curves] = {}
        self.queue = WorkQueue[Key]("curves", self._read_in_background)
        experiments.on_change(self._forget_if_over)
        experiments.on_removal(self._forget)

    async def for_search(self, experiment: Object) -> dict[str, TrialCurve]:
        """Return the curves that are known, after a short wait for those that have changed."""
        trials, final = self._window(experiment)
        if final and not any(t.state != RUNNING and may_have_curve(t) for t in trials):
            return {}  # Its trials report only once.
        known = self._of(uid_of(experiment))
        if self._outdated(experiment) or self._grown(experiment):
            self.queue.wake(Key.of(experiment))
            if not known.is_slow:
                known.waiting.append(done := asyncio.Event())
                if not await is_set_within(done, _WAIT_SECONDS):
                    known.is_slow = True
        return self._history(experiment).curves

    async def history(self, experiment: Object) -> History:
        """Return the history, in which no curve is unread. Raises ResultsUnavailable.

        Running trials are in it as `read` last found them.
        """
        while outdated := self._outdated(experiment):
            await gather_all(map(self.read, outdated[:_READS_AT_ONCE]))
        return self._history(experiment)

    async def read(self, trial: TrialState, *, exactly: bool = False) -> Curve:
        """Read a trial's curve, and keep it. Raises ResultsUnavailable.

        A long one that is still growing lacks up to an eighth of its steps, unless `exactly`.
        """
        known = self._of(owner_uid(trial.object) or "")
        entry = _Entry(Curve(), _version(trial))
        with suppress(ValidationError):  # One malformed Trial must not hold up the others.
            entry = await self._read(trial, known.entries.get(trial.name), exactly=exactly)
        known.entries[trial.name] = entry
        return entry.curve

    async def _read(self, trial: TrialState, old: _Entry | None, *, exactly: bool) -> _Entry:
        parsed = Trial.model_validate(trial.object)
        objective, version = parsed.spec.objective, _version(trial)
        attempts = await attempts_so_far(parsed, self._results)
        name = objective.objective_metric_name
        own = [(a, series) for a, series in counted_series(attempts) if series.metric == name]
        source = [(a.ref.pod_uid, a.ref.number, identity(s, a.rule)) for a, s in own]
        # After a pause, the sidecar counts only the present run's reports.
        reports = sum(series.count for attempt, series in own if attempt is own[-1][0])
        stale_at = next_read(parsed, self._clock()) if trial.state == RUNNING else None
        if old and (old.version, old.source) == (version, source):
            is_same = reports == old.reports
            if is_same or not (exactly or passes_milestone(old.reports, reports)):
                return replace(old, stale_at=stale_at)
        values = await self._results.objective_values(parsed) if own else []
        curve = Curve.of(attempts, values[: last_step(trial)], objective)
        return _Entry(curve, version, source, reports, stale_at)

    async def _read_in_background(self, key: Key) -> float | None:
        experiment = self._experiments.get(key)
        if not (experiment and (known := self._curves.get(uid_of(experiment)))):
            return None
        waiting, known.waiting, began = known.waiting, [], self._clock()
        outdated, grown = self._outdated(experiment), self._grown(experiment)
        try:
            await gather_all(map(self.read, outdated[:_READS_AT_ONCE] + grown[:_READS_AT_ONCE]))
        except ResultsUnavailable:
            known.is_slow = True
            return None  # The next suggestion tries again.
        finally:
            for done in waiting:
                done.set()
        known.is_slow = (self._clock() - began).total_seconds() > _WAIT_SECONDS
        return 0 if len(outdated) > _READS_AT_ONCE else None

    def _of(self, experiment_uid: str) -> _Curves:
        return self._curves.setdefault(experiment_uid, _Curves())

    def _forget_if_over(self, experiment: Object) -> None:
        if is_over(experiment):
            self._forget(experiment)

    def _forget(self, experiment: Object) -> None:
        self._curves.pop(uid_of(experiment), None)

    def _window(self, experiment: Object) -> tuple[list[TrialState], TrialState | None]:
        return latest_trials(self._index(experiment))

    def _index(self, experiment: Object) -> TrialIndex:
        return self._indexes.of(uid_of(experiment), experiment["metadata"]["namespace"])

    def _outdated(self, experiment: Object) -> list[TrialState]:
        """Return the trials that were not read in their present state, the most telling first."""
        trials, final = self._window(experiment)
        entries = self._of(uid_of(experiment)).entries
        outdated = [
            trial
            for trial in reversed(trials)
            if (trial.name not in entries or entries[trial.name].version != _version(trial))
            and (trial is final or may_have_curve(trial))
        ]
        return sorted(outdated, key=lambda t: (t is not final, t.name not in entries))

    def _grown(self, experiment: Object) -> list[TrialState]:
        """Return the running trials that are due to be read again, the longest overdue first."""
        index = self._index(experiment)
        entries, now = self._of(uid_of(experiment)).entries, self._clock()
        due = {
            trial.name: entry.stale_at
            for trial in index.with_state(RUNNING)
            if (entry := entries.get(trial.name)) and entry.stale_at and entry.stale_at <= now
        }
        running = (trial for trial in index.with_state(RUNNING) if trial.name in due)
        return sorted(running, key=lambda trial: due[trial.name])

    def _history(self, experiment: Object) -> History:
        trials, final = self._window(experiment)
        known = self._of(uid_of(experiment))
        entries = known.entries = {
            trial.name: known.entries[trial.name]
            for trial in trials
            if trial.name in known.entries and (trial is final or may_have_curve(trial))
        }
        final_curve = entries[final.name].curve if final and final.name in entries else None
        read = [(t, entries[t.name].curve) for t in trials if t.name in entries]
        curves = comparable([pair for pair in read if may_have_curve(pair[0])], final_curve)
        return History(trials, curves, final_curve)


def is_over(experiment: Object) -> bool:
    """Return whether an Experiment has ended, and so have the trials that ran on past its goal."""
    status = status_of(experiment)
    is_active = status.get("trialsRunning") or status.get("trialsPending")
    return "completionTime" in status and not is_active


def _version(trial: TrialState) -> object:
    return uid_of(trial.object), trial.state, trial.paused_at


def latest_trials(index: TrialIndex) -> tuple[list[TrialState], TrialState | None]:
    """Return the latest trials with the older ones that still matter, and the latest success."""
    final = next((t for t in reversed(index.with_state(SUCCEEDED)) if t.has_result), None)
    if len(index) <= _LATEST_TRIALS:
        return list(index.in_order), final
    latest = index.in_order[-_LATEST_TRIALS:]
    # Which of the two is the best depends on the direction, and the other does no harm.
    kept = [*index.unfinished, final, index.best(lowest=True), index.best(lowest=False)]
    older = {
        trial.sort_key: trial for trial in kept if trial and trial.sort_key < latest[0].sort_key
    }
    return [*(older[key] for key in sorted(older)), *latest], final
