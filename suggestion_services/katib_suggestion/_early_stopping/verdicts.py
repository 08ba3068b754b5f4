"""The early stopping `auto`: a trial trains on while it has a fair chance to beat the leader.

The leader is the trial with the best predicted result, finished or not, and it always goes on. The
next stretch of training costs more the later it comes, so the chance must rise with the step.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import expit

from katib_suggestion._algorithms.auto.encoding import Array, Encoding
from katib_suggestion._algorithms.auto.finals import Finals
from katib_suggestion._early_stopping.auto import Forecast, Verdict
from katib_suggestion._early_stopping.slow_starts import spared
from katib_suggestion._history import Curve, History, Outcome
from katib_suggestion._space import Space

# The chance that a trial needs is the first of these times its progress to the power of the second.
_CHANCE = 0.25
_POWER = 0.3
# Factors on that. A pause can be undone; so it takes less, and going on again a little more.
_IF_PAUSING = 1.3
_IF_PAUSED = 1.2
# No new trial could make better use of the time.
_IF_CLOSING = 0.6
# Below this chance a trial is not worth keeping paused.
_HOPELESS = 0.002
# The leader is chosen by its mean plus this many deviations, so that a wild guess does not lead.
_CAUTION = 1.5

# A trial is judged from this step and this share of a full training on, and up to the last share.
_SPARE = 1
_GOOD = 12
_AS_FAR = 0
_FIRST_STEP = 3
_FIRST_SHARE = 0.08
_LAST_SHARE = 0.7
# Before any trial is complete, this many must have come as far.
_LEAST_PEERS = 3
# A resumed trial trains to this many times its steps at the pause, as a start has its own cost.
_STRETCH = 1.4


def in_worker(*arguments: Any) -> Iterator[list[Forecast]]:
    """Yield the forecasts as one item, so that a deadline cannot cut off a part of them."""
    yield forecasts(*arguments)


def forecasts(
    space: Space, history: History, is_constrained: bool, can_pause: bool, is_closing: bool
) -> list[Forecast]:
    """Return a verdict on each unfinished trial that has a curve, the most promising first."""
    unfinished = list(filter(history.is_unfinished, history.usable_curves))
    if not (unfinished and history.has_partial_curves):
        return [Forecast(name, "CONTINUE", 1, name, np.inf) for name in unfinished]
    finals = Finals(history, Encoding(space))
    draws = finals.draws
    results = [
        name
        for name, trial in finals.trials.items()
        if trial.is_complete and max(trial.constraint_values, default=0) <= 0
    ]
    # An unfinished trial may yet break a constraint, and then must not have stopped another.
    rivals = results if is_constrained else results + unfinished
    if not rivals:
        return [Forecast(name, "CONTINUE", 1, name, np.inf) for name in unfinished]
    leader = min(rivals, key=lambda name: draws[name].mean() + _CAUTION * draws[name].std())
    cautious = {n: draws[n].mean() + _CAUTION * draws[n].std() for n in rivals}
    to_beat = np.min([draws[name] for name in (leader, *results)], axis=0)
    means = {name: draws[name].mean() for name in draws}
    good = sorted(means, key=means.__getitem__)[: 1 + len(means) // _GOOD]
    curves = {n: history.curves[n] for n in draws}
    ended = {n for n in draws if finals.trials[n].outcome is not Outcome.PENDING}
    slow = spared(curves, ended, good, finals.length if results else 10**9, float(finals.losses(means[leader]))) if _SPARE else ()
    all_steps = np.array([history.curves[name].steps for name in draws])

    def judged(name: str) -> Forecast:
        curve = history.curves[name]
        verdict: Verdict = "CONTINUE"
        far = [n for n in rivals if n in results or curves[n].steps >= _AS_FAR * curve.steps]
        leader = min(far, key=cautious.__getitem__)
        to_beat = np.min([draws[n] for n in (leader, *results)], axis=0)
        chance = 1.0 if name == leader else _chance_below_zero(draws[name] - to_beat)
        has_peers = bool(results) or (all_steps >= curve.steps).sum() >= _LEAST_PEERS
        is_due = curve.is_paused or (has_peers and name not in slow and _may_interrupt(curve, finals.length if results else 50 * max(1, finals.length / 100)))
        if is_due and chance < _needed_chance(curve, finals.length, can_pause, is_closing):
            verdict = "PAUSE" if can_pause and (chance > _HOPELESS or not results) else "STOP"
        return Forecast(name, verdict, chance, leader, float(finals.losses(draws[name].mean())))

    found = sorted(map(judged, unfinished), key=lambda one: -one.chance)
    will_learn_more = history.with_outcome(Outcome.PENDING) or any(
        one.verdict == "CONTINUE" for one in found
    )
    if is_closing and not will_learn_more:
        return [one._replace(verdict="STOP") for one in found]
    return found


def _may_interrupt(curve: Curve, length: int) -> bool:
    first = max(_FIRST_STEP, _FIRST_SHARE * length, _STRETCH * curve.paused_at)
    return int(first) <= curve.steps < _LAST_SHARE * length


def _needed_chance(curve: Curve, length: int, can_pause: bool, is_closing: bool) -> float:
    chance: float = _CHANCE * min(curve.steps / length, 1) ** _POWER
    factors = (can_pause, _IF_PAUSING), (curve.is_paused, _IF_PAUSED), (is_closing, _IF_CLOSING)
    for holds, factor in factors:
        chance *= factor if holds else 1
    return chance


def _chance_below_zero(draws: Array) -> float:
    """Return it under a logistic distribution, whose tails allow for surprises."""
    return float(expit(-1.7 * draws.mean() / (draws.std() + 1e-12)))
