"""Makes sure that all trials of an Experiment are scored on the same series of each metric.

Each trial is scored on the best series that it has. Whatever the order in which they end, the
Experiment's is the most trusted of those, and a trial that has only another has no result.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from katib_api.kube import conditions
from katib_api.kube.cache import Cache
from katib_api.kube.conditions import SUCCEEDED, Cause
from katib_api.kube.objects import owner_key, owner_uid, status_of, uid_of
from katib_api.metrics.scoring import kind_rank
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.models.trial import TrialStatus
from katib_api.models.tuning import CountedSeries, Objective
from katib_api.results.trial_index import TrialIndex, TrialIndexes
from katib_api.results.trial_state import EARLY_STOPPED, METRICS_UNAVAILABLE, TrialState


@dataclass
class _Entry:
    revision: int = 0
    series: dict[str, CountedSeries] = field(default_factory=dict)
    # The names of the trials that may have been scored on others.
    to_check: set[str] = field(default_factory=set)


class CommonSeries:
    def __init__(self, experiments: Cache, indexes: TrialIndexes) -> None:
        self._experiments = experiments
        self._indexes = indexes
        self._entries: dict[str, _Entry] = {}
        experiments.on_removal(self._forget)

    def of(self, experiment: Object) -> list[CountedSeries]:
        """Return the series that the Experiment's trials are scored on, the objective's first."""
        return list(self._update(experiment)[0].series.values())

    def of_owner(self, trial: Object) -> list[CountedSeries]:
        """Return those of the Trial's Experiment, which must be in the Trial's own namespace."""
        key = owner_key(trial, EXPERIMENT.name)
        owner = self._experiments.get(key) if key else None
        return self.of(owner) if owner and uid_of(owner) == owner_uid(trial) else []

    def mismatched(self, experiment: Object, objective: Objective) -> list[TrialState]:
        """Return the trials that still have a result from another series."""
        entry, index = self._update(experiment)
        if not entry.to_check:
            return []
        mismatched = [
            trial
            for trial in index.in_order
            if trial.name in entry.to_check
            and trial.has_result
            and _mismatch(series_of(trial), entry.series.values(), objective)
        ]
        entry.to_check = {trial.name for trial in mismatched}
        return mismatched

    def _forget(self, experiment: Object) -> None:
        self._entries.pop(uid_of(experiment), None)

    def _update(self, experiment: Object) -> tuple[_Entry, TrialIndex]:
        uid = uid_of(experiment)
        index = self._indexes.of(uid, experiment["metadata"]["namespace"])
        entry = self._entries.get(uid, _Entry())
        changed = index.changed_since(entry.revision)
        if changed is None:
            entry, changed = _Entry(), list(index.in_order)
        entry.revision = index.revision
        for trial in changed:
            for own in series_of(trial) if trial.has_result else ():
                common = entry.series.get(own.metric)
                # A trial that was stopped may not have got as far as its best series.
                if trial.state == SUCCEEDED and (
                    common is None or kind_rank(own.kind) < kind_rank(common.kind)
                ):
                    entry.series[own.metric] = own
                    entry.to_check.update(t.name for t in index.in_order if t.has_result)
                elif common and not _is_same(own, common):
                    entry.to_check.add(trial.name)
        if index:
            self._entries[uid] = entry
        return entry, index


def series_of(trial: TrialState) -> list[CountedSeries]:
    return list(map(CountedSeries.model_validate, status_of(trial.object).get("series") or []))


def drop_result_of_other_series(
    common: Iterable[CountedSeries], status: TrialStatus, objective: Objective, now: datetime
) -> None:
    """Remove the result from a status that was scored on a less trusted series than `common`."""
    why = status.objective_value and _mismatch(status.series or [], common, objective)
    if not why:
        return
    status.objective_value = status.observation = status.series = None
    if stopped := status.condition(EARLY_STOPPED):
        stopped.message = f"{stopped.message} {why}"
    else:
        conditions.remove_condition(status, SUCCEEDED)
        ended = status.completion_time or now
        conditions.finish(status, METRICS_UNAVAILABLE, Cause("OtherSeries", why), ended)


def _mismatch(
    own: Iterable[CountedSeries], common: Iterable[CountedSeries], objective: Objective
) -> str | None:
    by_metric = {one.metric: one for one in common if one.metric in objective.deciding_metric_names}
    for one in own:
        other = by_metric.get(one.metric)
        if other and kind_rank(one.kind) >= kind_rank(other.kind) and not _is_same(one, other):
            return (
                f"This trial reports only {_describe(one)}, and the Experiment's trials are scored "
                f"on {_describe(other)}. Report that in every trial, or name one they all have."
            )
    return None


def _is_same(one: CountedSeries, other: CountedSeries) -> bool:
    return (one.kind, one.unit) == (other.kind, other.unit)


def _describe(series: CountedSeries) -> str:
    return f'"{series.name}", as in "{series.line}"' if series.line else f'"{series.name}"'
