"""Hyperband (Li et al., 2018): many points train briefly, and the best of them again for longer.

Brackets are numbered from 0, on through all rounds, and a trial's labels give its bracket and rung.
The budget goes to brackets in that order, promotions still to come included, so running more
trials at once starts later brackets early and never takes a trial from an earlier one. Only a
trial with the whole resource can be the best, so a budget too small for one shrinks the bracket.
"""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from fractions import Fraction
from typing import NamedTuple

from katib_api.algorithms.search import HyperbandSettings, hyperband_round, least_resource
from katib_api.models.labels import HYPERBAND_BRACKET, HYPERBAND_PARENT, HYPERBAND_RUNG
from katib_suggestion._batch import Batch, BatchStatus
from katib_suggestion._history import History, Outcome, Trial
from katib_suggestion._space import Point


class _Rung(NamedTuple):
    size: int
    resource: str


class _Work(NamedTuple):
    """What a bracket has yet to start."""

    rung: int
    # What can start now: new points on the first rung, and promoted ones on the others.
    new: int
    promoted: list[Trial]
    # At most this many trials follow on higher rungs.
    later: int

    @property
    def total(self) -> int:
        return self.new + len(self.promoted) + self.later


_Trials = dict[int, list[Trial]]


def schedule(batch: Batch[HyperbandSettings]) -> BatchStatus:
    plan = _plan_round(batch)
    started = _by_bracket_and_rung(batch.history, plan)
    budget = math.inf
    if batch.max_trials and batch.can_wait:
        budget = max(batch.max_trials - len(batch.history.trials), batch.wanted)

    # Whether a trial with the whole resource has a result, runs, or has its place in the budget.
    awaiting, is_done, has_full = "", True, False
    for bracket in _bracket_numbers(batch, started, len(plan)):
        rungs, trials = plan[bracket % len(plan)], started.get(bracket, {})
        work = _next_work(rungs, trials, batch.untried)
        if work.total > budget and not has_full and len(rungs) > 1:
            rungs = _shrunk(rungs, trials, batch, budget)
            if not trials and rungs[-2].size < 2:
                continue  # It would choose too early. The next bracket has one rung less.
            work = _next_work(rungs, trials, batch.untried)
        has_full |= bool(work.total or _count_promotable(trials.get(len(rungs) - 1, [])))
        ready = work.new + len(work.promoted)
        given = int(min(ready, budget, batch.wanted - len(batch.points)))
        labels = {HYPERBAND_BRACKET: str(bracket), HYPERBAND_RUNG: str(work.rung)}
        resource = rungs[work.rung].resource
        for _ in range(min(given, work.new)):
            batch.add(batch.random_point(), labels, resource)
        for parent in work.promoted[:given]:
            batch.add(parent.point, labels | {HYPERBAND_PARENT: parent.name}, resource)

        budget -= work.total
        is_done &= given == ready and not work.later
        if work.later and not awaiting:
            awaiting = (
                f"hyperband promotes the best of rung {work.rung} in bracket {bracket} "
                "once all of that rung's trials have ended."
            )
        if len(batch.points) == batch.wanted and not is_done:
            return BatchStatus()
        if budget <= 0 and not is_done:
            break
    return BatchStatus(exhausted=is_done, awaiting=awaiting)


def _plan_round(batch: Batch[HyperbandSettings]) -> list[list[_Rung]]:
    assert batch.space.resource
    plan = hyperband_round(batch.settings, least_resource(batch.space.resource))
    return [[_Rung(size, batch.space.format_resource(r)) for size, r in rungs] for rungs in plan]


def _shrunk(
    rungs: list[_Rung], trials: _Trials, batch: Batch[HyperbandSettings], budget: float
) -> list[_Rung]:
    """Return the largest bracket with these resources that the budget takes to its top rung."""
    eta = Fraction(str(batch.settings.eta))

    def starting_with(points: int) -> list[_Rung]:
        return [rung._replace(size=max(points // eta**n, 1)) for n, rung in enumerate(rungs)]

    def cost(points: int) -> int:
        return _next_work(starting_with(points), trials, batch.untried).total

    return starting_with(bisect_right(range(1, rungs[0].size + 1), budget, key=cost))


def _bracket_numbers(
    batch: Batch[HyperbandSettings], started: Collection[int], per_round: int
) -> Iterator[int]:
    """Yield new brackets while there are points for them, and then those already started."""
    limit = math.inf if batch.max_trials or not batch.can_wait else per_round
    number = 0
    while number < limit and batch.untried:
        yield number
        number += 1
    yield from sorted(bracket for bracket in started if bracket >= number)


def _next_work(rungs: list[_Rung], trials: _Trials, untried: float) -> _Work:
    # A rung is closed once the next has begun, so a Trial deleted from it is not made up for.
    rung = max(trials, default=0)
    new = int(min(max(rungs[0].size - len(trials.get(0, [])), 0), untried)) if rung == 0 else 0
    promoted = _promotions(rungs, trials, rung)
    is_open = new or promoted or any(t.outcome is Outcome.PENDING for t in trials.get(rung, []))
    if not is_open and rung + 1 < len(rungs):
        rung += 1
        promoted = _promotions(rungs, trials, rung)
    promotable = _count_promotable(trials.get(rung, [])) + new + len(promoted)
    later = sum(min(higher.size, promotable) for higher in rungs[rung + 1 :])
    return _Work(rung, new, promoted, later)


def _count_promotable(trials: list[Trial]) -> int:
    return sum(t.exact and t.outcome in (Outcome.PENDING, Outcome.SCORED) for t in trials)


def _promotions(rungs: list[_Rung], trials: _Trials, rung: int) -> list[Trial]:
    """Return the best trials of the rung below whose points this one lacks."""
    # One whose values an edit has excluded cannot go on with others.
    below = [t for t in trials.get(rung - 1, []) if t.exact and t.outcome is Outcome.SCORED]
    best = sorted(below, key=lambda trial: trial.rank)[: rungs[rung].size]
    present = Counter(trial.point for trial in trials.get(rung, []) if trial.exact)
    room, lacking = rungs[rung].size - len(trials.get(rung, [])), []
    for trial in best:
        present[trial.point] -= 1
        if present[trial.point] < 0:
            lacking.append(trial)
    return lacking[: max(room, 0)]


def _by_bracket_and_rung(history: History, plan: list[list[_Rung]]) -> dict[int, _Trials]:
    started: dict[int, _Trials] = defaultdict(dict)
    unlabelled = []
    for trial in history.trials.values():
        bracket, rung = trial.int_label(HYPERBAND_BRACKET), trial.int_label(HYPERBAND_RUNG)
        rungs = plan[(bracket or 0) % len(plan)]
        if bracket is None or rung is None or rung >= len(rungs):
            unlabelled.append(trial)
        elif trial.resource != float(rungs[rung].resource):
            unlabelled.append(trial)  # Its labels are of a round with other rungs.
        else:
            started[bracket].setdefault(rung, []).append(trial)
    _place_by_resource(unlabelled, plan, started)
    return started


def _place_by_resource(
    trials: list[Trial], plan: list[list[_Rung]], started: dict[int, _Trials]
) -> None:
    """Add unlabelled trials to `started`, in the bracket that a point's least resource implies.

    Katib's controller sends no labels back.
    """
    levels = {float(rung.resource): level for level, rung in enumerate(plan[0])}
    placeable = [(levels[t.resource], t) for t in trials if t.resource in levels]
    # The nth bracket of a round starts at the nth level.
    filling = list(range(len(plan)))
    brackets: dict[Point, int] = {}
    for level, trial in sorted(placeable, key=lambda pair: pair[0]):
        bracket = brackets.get(trial.point)
        if bracket is None or bracket % len(plan) == level:
            while len(started.get(filling[level], {}).get(0, [])) >= plan[level][0].size:
                filling[level] += len(plan)
            bracket = brackets[trial.point] = filling[level]
        started[bracket].setdefault(level - bracket % len(plan), []).append(trial)
