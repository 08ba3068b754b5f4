"""Divides the budget of a noisy objective between the search and repeats.

A repeat teaches a model no more than a new point nearby would. So `auto` searches almost to the
end, and the last few trials confirm its predicted optimum. The other algorithms' points are all
that they offer, so a quarter of the budget goes to comparing the best of those.
"""

import math
from statistics import fmean
from typing import Any, NamedTuple

from katib_api.models import labels
from katib_api.models.repeats import CONFIRMING
from katib_suggestion._batch import Batch, TimeBudget
from katib_suggestion._history import History, Outcome, Trial
from katib_suggestion._space import Space

_SEARCH_SHARE = 0.75
_FEWEST_CONFIRMING = 3
# Times the root of the budget: 3 of 40 trials, and 16 of 1,000.
_CONFIRMING = 0.5
# `auto` refines after this share of the budget, once it has so many trials for each parameter.
_REFINING_SHARE = 0.4
_TRIALS_PER_PARAMETER = 5
# It needs a parameter with this many values. Among short lists there is no optimum to pin down.
_FINE = 20
# Repeats wait for all but this share of the search's results. A later one is never repeated, and so
# can hardly win, but one straggler must not hold up the rest.
_MOST_UNFINISHED = 0.05

_NO_LIMIT = 10**9
_TRIALS_FOR_PACE = 30
# What a trial may take besides its run time. More than that is time in which nothing ran.
_MOST_OVERHEAD_SECONDS = 30
# The last repeat is to start this many run times before the deadline, and this share of the time.
_SPARE_RUNS = 1.5
_SPARE_SHARE = 0.02


class Noisy(NamedTuple):
    """What a request says of a noisy objective."""

    # As a loss.
    goal: float | None = None
    # Whether a slot may stay idle for the results that decide what to repeat.
    may_wait: bool = True
    # Whether the search may run points that the model of `refining` and `repeats` predicts.
    trusts_model: bool = False


class Plan(NamedTuple):
    """The numbers, from 0, of the trials with which each stage begins, and the budget's end."""

    refining: int
    comparing: int
    confirming: int
    end: int
    may_wait: bool
    # Whether the confirming trials begin with the predicted optimum.
    tries_optimum: bool


def plan_for(batch: Batch[Any], noisy: Noisy) -> Plan:
    trials, first = list(batch.history.trials.values()), batch.first_number
    by_count = max(batch.max_trials - first, 0) if batch.max_trials else _NO_LIMIT
    by_time = _trials_in_time(batch)
    left = min(by_count, by_time)
    end = first + left
    size = min(max(round(_CONFIRMING * math.sqrt(end)), _FEWEST_CONFIRMING), end // 3)
    # The estimate of the time left wavers, and must not start the stage twice.
    has_begun = bool(trials) and purpose_of(trials[-1]) == CONFIRMING and left < 2 * size
    confirming = first if has_begun else end - size
    comparing, refining = confirming, _NO_LIMIT
    if noisy.trusts_model:
        refining = _refining_start(batch.space, end)
    elif by_count <= by_time or _is_late(batch.time_budget):
        searched = sum(not purpose_of(trial) for trial in trials)
        comparing = min(first + math.ceil(_SEARCH_SHARE * end) - searched, confirming)
    tries_optimum = noisy.trusts_model and not has_begun and by_count >= _FEWEST_CONFIRMING
    may_wait = noisy.may_wait and left == by_count
    return Plan(refining, comparing, confirming, end, may_wait, tries_optimum)


def purpose_of(trial: Trial) -> str | None:
    """Return what a repeat is for, or None for a trial of the search."""
    return (trial.labels or {}).get(labels.REPEAT)


def awaits_search(batch: Batch[Any]) -> bool:
    """Return whether trials of the search that have yet to end could well change the leaders."""
    history = batch.history
    searched = [trial for trial in history.trials.values() if not purpose_of(trial)]
    new = sum(not own for own, _ in batch.extras)
    unfinished = sum(trial.outcome is Outcome.PENDING for trial in searched) + new
    return unfinished > _MOST_UNFINISHED * (len(searched) + new) or _has_paused(history)


def _is_late(time: TimeBudget | None) -> bool:
    """Return whether the search has had its share of the time.

    Its share of the trials may come far sooner, as they can be stopped early and repeats cannot.
    """
    return time is not None and time.left <= (1 - _SEARCH_SHARE) * time.seconds


def _refining_start(space: Space, end: int) -> int:
    if all(space.dimensions[axis].size < _FINE for axis in space.ordered_axes):
        return _NO_LIMIT
    return max(round(_REFINING_SHARE * end), _TRIALS_PER_PARAMETER * (space.most_active + 1))


def _has_paused(history: History) -> bool:
    """Return whether a trial is paused, or is running on from a pause."""
    paused = (name for name, curve in history.curves.items() if curve.paused_at or curve.is_paused)
    return any(name in history.trials and history.is_unfinished(name) for name in paused)


def _trials_in_time(batch: Batch[Any]) -> int:
    """Estimate how many more trials can train in full before the deadline."""
    scored = batch.history.with_outcome(Outcome.SCORED)
    timed = [trial for trial in scored if trial.is_complete] or scored
    if batch.time_budget is None or not timed:
        return _NO_LIMIT
    seconds, left = batch.time_budget
    run = fmean(trial.seconds or 0 for trial in timed[-_TRIALS_FOR_PACE:])
    ended = len(batch.history.trials) - len(batch.history.with_outcome(Outcome.PENDING))
    pace = (seconds - left) * batch.parallel / ended
    usual = max(run, min(pace, run + _MOST_OVERHEAD_SECONDS), 1e-3)
    usable = left - _SPARE_RUNS * usual - _SPARE_SHARE * seconds
    return min(max(math.ceil(usable / usual * batch.parallel), 0), _NO_LIMIT)
