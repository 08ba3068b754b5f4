"""Every Experiment's trials as rows, kept up to date from a watch.

Each change gets a number, so that a page can ask for what is new since its last look.
"""

import logging
import secrets
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from katib_api.kube.cache import Cache
from katib_api.kube.conditions import SUCCEEDED
from katib_api.kube.interface import Key
from katib_api.kube.objects import labels_of, owner_uid, status_of, uid_of
from katib_api.models import labels
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.tuning import Objective
from katib_api.results import pareto
from katib_api.results.best import front_of, optimal_names
from katib_api.results.columns import objective_of
from katib_api.results.ranking import Ranking
from katib_api.results.schemas import TrialChanges, TrialRow
from katib_api.results.series import series_of
from katib_api.results.states import INTERRUPTED, has_ended
from katib_api.results.trial_state import EARLY_STOPPED, FINAL_STATES, TrialState

log = logging.getLogger(__name__)

T = TypeVar("T")


def row_of(trial: TrialState, ranking: Ranking) -> TrialRow:
    status, objective = status_of(trial.object), objective_of(trial.object)
    score = trial.score if trial.state in (SUCCEEDED, EARLY_STOPPED) else None
    standing = None if score is None else trial.standing
    return TrialRow(
        name=trial.name,
        number=trial.number,
        state=trial.state,
        message=trial.cause.message if trial.cause and trial.state != SUCCEEDED else "",
        value=trial.objective_value,
        score=score,
        shortfalls=standing.shortfalls if standing else [],
        why_partial=trial.why_partial(ranking),
        tier=trial.tier(ranking),
        costs=standing.costs if standing else None,
        series=series_of(trial.object),
        parameters={str(name): str(value) for name, value in trial.assignments.items()},
        metrics=additional_metrics(objective, status),
        code_version=labels_of(trial.object).get(labels.CODE_VERSION),
        created=trial.object["metadata"]["creationTimestamp"],
        started=status.get("runStartTime")
        or (trial.is_finished and status.get("startTime"))
        or None,
        ended=status.get("completionTime"),
    )


def rows_of(
    experiment: Object, trials: Iterable[TrialState], *, is_attended: bool = True
) -> list[TrialRow]:
    ranking = Ranking.of(experiment)
    rows = (row_of(trial, ranking) for trial in trials)
    return list(rows if is_attended else map(as_interrupted, rows))


def additional_metrics(objective: Objective, holder: Object) -> dict[str, str]:
    """From what holds an observation: a Trial's status, or an Experiment's optimal trial."""
    observed = value_at(holder, "observation", "metrics") or []
    values = {metric.get("name", ""): pareto.metric_value(objective, metric) for metric in observed}
    return {
        n: value for n, value in values.items() if value and n != objective.objective_metric_name
    }


def as_interrupted(row: TrialRow) -> TrialRow:
    """What a row really is while nothing is at work on its Experiment."""
    if row.state in FINAL_STATES:
        return row
    return row.model_copy(update={"state": INTERRUPTED, "message": "", "started": None})


class TrialSet:
    """The trials of one Experiment."""

    def __init__(self) -> None:
        # In order of their last change, each with the number of that change.
        self._entries: dict[str, tuple[int, TrialRow, TrialState]] = {}
        self._revision = 0
        # A cursor from before a deletion, or from another process, has another epoch.
        self._epoch = secrets.token_hex(4)
        self._derived: dict[Hashable, Any] = {}
        self._ranking = Ranking()

    def __len__(self) -> int:
        return len(self._entries)

    def put(self, trial: Object) -> None:
        try:
            state = TrialState.of(trial)
            row = row_of(state, self._ranking)
        except (ValueError, LookupError, TypeError) as error:
            # One made by hand must not end the watch that serves every namespace.
            log.warning("cannot read the Trial %s: %r", Key.of(trial), error)
            return
        self._revision += 1
        self._entries.pop(state.name, None)
        self._entries[state.name] = self._revision, row, state
        self._derived.clear()

    def remove(self, name: str) -> None:
        self._entries.pop(name, None)
        self._epoch = secrets.token_hex(4)
        self._derived.clear()

    def rank_by(self, ranking: Ranking) -> None:
        if ranking != self._ranking:
            self._ranking = ranking
            for _, _, state in list(self._entries.values()):
                self.put(state.object)

    def remember(self, key: Hashable, derive: Callable[[], T]) -> T:
        """Work something out once for as long as no trial changes."""
        if key not in self._derived:
            self._derived[key] = derive()
        value: T = self._derived[key]
        return value

    def row(self, name: str) -> TrialRow | None:
        return self._entries[name][1] if name in self._entries else None

    def state(self, name: str) -> TrialState:
        return self._entries[name][2]

    def rows(self, *, is_attended: bool = True) -> list[TrialRow]:
        """In order of creation."""
        if not is_attended:
            return self.remember("unattended", lambda: [*map(as_interrupted, self.rows())])
        rows = (row for _, row, _ in self._entries.values())
        return self.remember(
            "rows", lambda: sorted(rows, key=lambda row: (row.number, row.created, row.name))
        )

    def unfinished(self) -> list[TrialRow]:
        return self.remember(
            "unfinished", lambda: [row for row in self.rows() if row.state not in FINAL_STATES]
        )

    def by_score(self, direction: str) -> list[TrialRow]:
        """Every result, feasible or not, tier by tier. Of equals the earlier leads."""
        sign = 1 if direction == "minimize" else -1
        scored = (row for row in self.rows() if row.score is not None)
        return self.remember(
            ("score", sign), lambda: sorted(scored, key=lambda r: (r.tier, sign * (r.score or 0)))
        )

    def best_first(self, direction: str) -> list[TrialRow]:
        """Only the feasible ones."""
        feasible = (row for row in self.by_score(direction) if not row.shortfalls)
        return self.remember(("best", direction), lambda: list(feasible))

    def front(self, experiment: Object) -> list[str]:
        key = "front", has_ended(experiment), *optimal_names(experiment)
        return self.remember(key, lambda: [row.name for row in front_of(experiment, self.rows())])

    def champions(self, experiment: Object) -> dict[str, TrialRow]:
        """For each of several objectives, the trial of the front that is best by it."""
        front = [self._entries[name][1] for name in self.front(experiment)]
        costed = [(row.costs, row) for row in front if row.costs]
        return {
            name: min(costed, key=lambda pair: pair[0][axis])[1]
            for axis, name in enumerate(objective_of(experiment).directions if costed else ())
        }

    def changes(self, since: str, *, is_attended: bool) -> TrialChanges:
        is_cut_off = not is_attended and bool(self.unfinished())
        epoch = f"{self._epoch}{'i' if is_cut_off else ''}"
        cursor = f"{epoch}.{self._revision}"
        known_epoch, _, known = since.partition(".")
        if known_epoch != epoch or not known.isdecimal():
            rows = self.rows(is_attended=is_attended)
            return TrialChanges(cursor=cursor, is_complete=True, trials=rows)
        rows = []
        for revision, row, _ in reversed(self._entries.values()):
            if revision <= int(known):
                break
            rows.append(as_interrupted(row) if is_cut_off else row)
        return TrialChanges(cursor=cursor, is_complete=False, trials=rows[::-1])


class RowIndex:
    def __init__(self, trials: Cache) -> None:
        self._trials = trials
        self._sets: defaultdict[str, TrialSet] = defaultdict(TrialSet)
        self._homes: dict[Key, str] = {}
        trials.on_change(self._on_change)

    def of(self, experiment: Object) -> TrialSet:
        trials = self._sets.get(self._home(experiment, uid_of(experiment))) or TrialSet()
        trials.rank_by(Ranking.of(experiment))
        return trials

    def _on_change(self, changed: Object) -> None:
        key = Key.of(changed)
        trial = self._trials.get(key)
        home = self._home(trial, owner_uid(trial)) if trial else None
        if (former := self._homes.pop(key, None)) and former != home:
            self._sets[former].remove(key.name)
            if not self._sets[former]:
                del self._sets[former]
        if trial and home:
            self._homes[key] = home
            self._sets[home].put(trial)

    @staticmethod
    def _home(obj: Object, experiment_uid: str | None) -> str:
        # With the namespace, since anybody can write any UID into an owner reference.
        return f"{obj['metadata']['namespace']}/{experiment_uid}"
