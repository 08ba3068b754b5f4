"""The trial index: each Experiment's Trials, kept sorted by number, state and value.

An Experiment is reconciled after every change of a Trial. If each pass read them all, its last
trials would take many times as long as its first.
"""

from bisect import bisect_left, bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count, takewhile
from operator import attrgetter

from katib_api.kube.cache import Cache
from katib_api.kube.conditions import FAILED, PAUSED, RUNNING
from katib_api.kube.interface import Key
from katib_api.kube.objects import owner_uid, status_of, uid_of
from katib_api.models.conditional import Defaults
from katib_api.models.experiment import Parameter
from katib_api.models.kinds import Object
from katib_api.results.pareto import Costs, Front
from katib_api.results.points import PointIndex
from katib_api.results.ranking import FULL, Ranking
from katib_api.results.trial_state import METRICS_UNAVAILABLE, PENDING, SortKey, TrialState

_sort_key = attrgetter("sort_key")
# Shared, so that a revision of an earlier index means nothing to a later one.
_revisions = count(1)


class TrialIndex:
    def __init__(self, trials: Iterable[Object] = ()) -> None:
        # All lists are in order of creation, except those by score.
        self._all: list[TrialState] = []
        self._by_state: defaultdict[str, list[TrialState]] = defaultdict(list)
        self.ranking = Ranking()
        self.defaults = Defaults()
        # By tier: the results within the constraints, and how many there are with the others.
        self._by_score: defaultdict[float, list[TrialState]] = defaultdict(list)
        self._tier_sizes: Counter[float] = Counter()
        self._by_name: dict[str, TrialState] = {}
        # None until it is asked for, and again once it has lost a member.
        self._front: Front[SortKey] | None = None
        self._points: PointIndex | None = None  # None until it is asked for.
        self.outside_constraints = 0
        # By name, why trials did not go on from their checkpoints after a pause.
        self.resume_faults: dict[str, str] = {}
        # The revision at which each came to its present state, the latest last.
        self._changes: dict[str, int] = {}
        self.revision = self._last_removal = next(_revisions)
        for trial in trials:
            self.put(trial)

    def __len__(self) -> int:
        return len(self._all)

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def get(self, name: str) -> TrialState | None:
        return self._by_name.get(name)

    @property
    def in_order(self) -> Sequence[TrialState]:
        """The trials in order of creation. The list is live: copy it to keep it over an await."""
        return self._all

    @property
    def unfinished(self) -> list[TrialState]:
        return self.with_any_state(PENDING, RUNNING, PAUSED)

    @property
    def active(self) -> list[TrialState]:
        """The trials that take a slot of parallelTrialCount."""
        return self.with_any_state(PENDING, RUNNING)

    @property
    def without_result(self) -> list[TrialState]:
        return self.with_any_state(FAILED, METRICS_UNAVAILABLE)

    def with_state(self, state: str) -> Sequence[TrialState]:
        return self._by_state[state]

    def with_any_state(self, *states: str) -> list[TrialState]:
        return sorted(chain.from_iterable(map(self.with_state, states)), key=_sort_key)

    def rank_by(self, ranking: Ranking) -> None:
        """Set the ranking that the best and the front follow, and sort again if it is new."""
        if ranking != self.ranking:
            self.ranking, self._front = ranking, None
            self._by_score.clear()
            self._tier_sizes.clear()
            for trial in self._all:
                self._enter_tier(trial)

    def use_defaults(self, defaults: Defaults) -> None:
        """Set the defaults that the trials' assignments are filled in with."""
        if defaults != self.defaults:
            self.defaults = defaults
            for trial in list(self._all):
                self.put(trial.object)

    @property
    def top_tier(self) -> float:
        """The tier of the most complete results, which alone can be the best."""
        return min(self._tier_sizes, default=FULL)

    @property
    def partial_results(self) -> int:
        return self._tier_sizes.total() - self._tier_sizes[FULL]

    def best(self, *, lowest: bool) -> TrialState | None:
        """Return the top tier's best feasible result. The earlier trial wins a tie."""
        if not (by_score := self._by_score[self.top_tier]):
            return None
        score = by_score[0 if lowest else -1].score or 0.0
        return by_score[bisect_left(by_score, score, key=attrgetter("score"))]

    def count_near(self, score: float, margin: float) -> int:
        """Return how many of the trials that `best` chooses among are that near to a score."""
        by_score, key = self._by_score[self.top_tier], attrgetter("score")
        first = bisect_left(by_score, score - margin, key=key)
        return bisect_right(by_score, score + margin, key=key) - first

    def points(self, parameters: Iterable[Parameter], *, lowest: bool) -> PointIndex:
        """Return the trials grouped by their values. It is kept up to date from then on."""
        ranges = frozenset(p.name for p in parameters if not p.feasible_space.values)
        if self._points is None or (self._points.ranges, self._points.lowest) != (ranges, lowest):
            self._points = PointIndex(self._by_name.__getitem__, ranges, lowest=lowest)
            for trial in self._all:
                self._points.add(trial)
        return self._points

    def contenders(self) -> list[TrialState]:
        """Return the trials that `best` chooses among, in order of creation."""
        return sorted(self._by_score[self.top_tier], key=_sort_key)

    def front_size(self) -> int:
        return len(self._current_front())

    def front(self, most: int) -> list[TrialState]:
        """Return the Pareto front, thinned to `most` trials."""
        return [self._by_name[name] for *_, name in self._current_front().spread(most)]

    def changed_since(self, revision: int) -> list[TrialState] | None:
        """Return the trials that are new or have a new state or value; None after a deletion."""
        if revision < self._last_removal:
            return None
        names = takewhile(lambda name: self._changes[name] > revision, reversed(self._changes))
        return sorted((self._by_name[name] for name in names), key=_sort_key)

    def put(self, obj: Object) -> None:
        trial = TrialState.of(obj, self.defaults)
        old = self._by_name.get(trial.name)
        if old and uid_of(old.object) != uid_of(obj):
            self.remove(trial.name)
            old = None
        top_tier = self.top_tier
        if old:
            self._unlist(old)
        if old is None or _outcome(old) != _outcome(trial):
            self._changes.pop(trial.name, None)
            self._changes[trial.name] = self.revision = next(_revisions)
        self._by_name[trial.name] = trial
        for listing in (self._all, self._by_state[trial.state]):
            insort(listing, trial, key=_sort_key)
        self._enter_tier(trial)
        if self._points:
            self._points.add(trial)
        self.outside_constraints += _is_outside(trial)
        if fault := status_of(obj).get("resumeFault"):
            self.resume_faults[trial.name] = fault
        if self.top_tier != top_tier:
            self._front = None
        elif old is None or self._point(old) != self._point(trial):
            self._leave_front(old)
            if self._front is not None and (point := self._point(trial)):
                self._front.add(*point)

    def remove(self, name: str) -> None:
        if trial := self._by_name.pop(name, None):
            top_tier = self.top_tier
            self._leave_front(trial)
            self._unlist(trial)
            if self.top_tier != top_tier:
                self._front = None
            del self._changes[name]
            self.revision = self._last_removal = next(_revisions)

    def _unlist(self, trial: TrialState) -> None:
        for listing in (self._all, self._by_state[trial.state]):
            del listing[bisect_left(listing, trial.sort_key, key=_sort_key)]
        self._leave_tier(trial)
        if self._points:
            self._points.remove(trial)
        self.outside_constraints -= _is_outside(trial)
        self.resume_faults.pop(trial.name, None)

    def _enter_tier(self, trial: TrialState) -> None:
        if trial.has_result and trial.score is not None:
            tier = trial.tier(self.ranking)
            self._tier_sizes[tier] += 1
            if trial.is_result:
                insort(self._by_score[tier], trial, key=_rank)

    def _leave_tier(self, trial: TrialState) -> None:
        if trial.has_result and trial.score is not None:
            tier = trial.tier(self.ranking)
            self._tier_sizes -= Counter([tier])
            if trial.is_result:
                by_score = self._by_score[tier]
                del by_score[bisect_left(by_score, _rank(trial), key=_rank)]

    def _current_front(self) -> Front[SortKey]:
        if self._front is None:
            self._front = Front(filter(None, map(self._point, self._by_score[self.top_tier])))
        return self._front

    def _leave_front(self, trial: TrialState | None) -> None:
        """Drop the front if the trial is on it, as any that it dominated may take its place."""
        if trial and self._front and (point := self._point(trial)) and point in self._front:
            self._front = None

    def _point(self, trial: TrialState) -> tuple[Costs, SortKey] | None:
        costs = trial.evaluation.costs if trial.evaluation and trial.score is not None else None
        if costs and trial.has_result and trial.tier(self.ranking) == self.top_tier:
            return costs, trial.sort_key
        return None


def _outcome(trial: TrialState) -> tuple[str, str | None]:
    return trial.state, trial.objective_value


def _is_outside(trial: TrialState) -> bool:
    return bool(trial.is_finished and trial.evaluation and trial.evaluation.broken)


def _rank(trial: TrialState) -> tuple[float | None, SortKey]:
    return trial.score, trial.sort_key


class TrialIndexes:
    """The index of every Experiment, kept up to date from a cache of Trials."""

    _index_type = TrialIndex

    def __init__(self, trials: Cache) -> None:
        self._trials = trials
        # By the Experiment's UID and namespace, each with the Trials that have changed since it was
        # last read. They are read only on request, so that a malformed one harms no other.
        self._kept: dict[str, dict[str, tuple[TrialIndex, set[Key]]]] = {}
        trials.on_change(self._note)

    def of(self, experiment_uid: str, namespace: str) -> TrialIndex:
        """Return an Experiment's index. The namespace keeps out Trials with a forged owner."""
        index, changed = self._kept.get(experiment_uid, {}).get(namespace) or (
            self._index_type(),
            {Key.of(trial) for trial in self._trials.children(experiment_uid)},
        )
        for key in sorted(key for key in changed if key.namespace == namespace):
            trial = self._trials.get(key)
            if trial and owner_uid(trial) == experiment_uid:
                index.put(trial)
            else:
                index.remove(key.name)
        if self._trials.has_children(experiment_uid):
            self._kept.setdefault(experiment_uid, {})[namespace] = index, set()
        return index

    def _note(self, trial: Object) -> None:
        owner = owner_uid(trial) or ""
        if not self._trials.has_children(owner):
            self._kept.pop(owner, None)
        for _, changed in self._kept.get(owner, {}).values():
            changed.add(Key.of(trial))
