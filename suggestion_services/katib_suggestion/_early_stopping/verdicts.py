"""The early stopping `auto`: a trial trains on while it has a fair chance to beat the leader.

The leader is the trial with the best predicted result, finished or not, and it always goes on.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from katib_suggestion._algorithms.auto.encoding import Array, Encoding
from katib_suggestion._algorithms.auto.finals import Finals
from katib_suggestion._early_stopping.auto import Forecast, Question, Verdict
from katib_suggestion._early_stopping.slow_starts import is_spared
from katib_suggestion._history import Outcome

# The next two pairs hold when so many trials are still to come. With many, a later one is likely to
# beat today's leader anyway, so a mistake loses little.
_TRIALS_LEFT = (0, 120)
_CHANCE = (0.12, 0.45)
# The leader is chosen by its mean plus this many deviations, so that a wild guess does not lead.
_CAUTION = (2, 0.5)
# The stretch to the next rung costs more the later it comes, so the chance that a trial needs is
# multiplied by its progress to this power.
_POWER = 0.3
# Factors on that chance. A pause can be undone, and going on again has its own cost.
_IF_PAUSING = 1.3
_IF_PAUSED = 1.2
# A win by less than this does not matter. On the draws' scale, it is about 2% of the median gap
# between a reported value and the best.
_MARGIN = 0.08
# Below this chance a trial is not worth keeping paused.
_HOPELESS = 0.002
# Under `noisy`, the best result may be luck, so it is enough to end among so many.
_NOISY_LEADERS = 3

# A trial is judged from the first share of a full training to the second, and from this step on.
_SHARES = (0.08, 0.7)
_FIRST_STEP = 2
# Until a trial is complete, so many must have reached this step.
_LEAST_PEERS = 3
_FIRST_STEP_IF_UNKNOWN = 4
# A resumed trial trains to this many times its steps at the pause.
_STRETCH = 1.4


def in_worker(question: Question) -> Iterator[list[Forecast]]:
    """Yield the forecasts as one item, so that a deadline cannot cut off a part of them."""
    yield forecasts(question)


def forecasts(question: Question) -> list[Forecast]:
    """Return a verdict on each unfinished trial that has a curve, the most promising first."""
    history = question.history
    unfinished = list(filter(history.is_unfinished, history.usable_curves))
    unjudged = [Forecast(name, "CONTINUE", 1, name, math.inf) for name in unfinished]
    if not (unfinished and history.has_partial_curves):
        return unjudged
    finals = Finals(history, Encoding(question.space))
    results = {n for n, trial in finals.trials.items() if trial.is_complete and trial.is_feasible}
    # An unfinished trial may yet break a constraint, and then must not have stopped another.
    rivals = sorted(results) + ([] if question.has_constraints else unfinished)
    if not rivals:
        return unjudged

    draws, caution = finals.draws, np.interp(question.trials_left, _TRIALS_LEFT, _CAUTION)
    rivals.sort(key=lambda name: draws[name].mean() + caution * draws[name].std())
    leaders = rivals[: _NOISY_LEADERS if question.is_noisy else 1]
    contenders = [draws[name] for name in rivals if name in leaders or name in results]
    to_beat = np.sort(contenders, axis=0)[len(leaders) - 1]
    found = []
    for name in unfinished:
        chance = 1.0 if name in leaders else _chance_below_zero(draws[name] + _MARGIN - to_beat)
        verdict = _verdict(name, chance, finals, question)
        found.append(Forecast(name, verdict, chance, leaders[-1], finals.loss(name)))
    found.sort(key=lambda one: -one.chance)

    goes_on = any(one.verdict == "CONTINUE" for one in found)
    if question.is_closing and not (goes_on or history.with_outcome(Outcome.PENDING)):
        return [one._replace(verdict="STOP") for one in found]
    return found


def _verdict(name: str, chance: float, finals: Finals, question: Question) -> Verdict:
    curve = finals.curves[name]
    progress = min(curve.steps / finals.horizon, 1)
    needed = np.interp(question.trials_left, _TRIALS_LEFT, _CHANCE) * progress**_POWER
    needed *= (_IF_PAUSING if question.can_pause else 1) * (_IF_PAUSED if curve.is_paused else 1)
    if chance >= needed or not (curve.is_paused or _may_interrupt(name, finals, question)):
        return "CONTINUE"
    is_hopeless = chance < _HOPELESS and finals.length
    return "PAUSE" if question.can_pause and not is_hopeless else "STOP"


def _may_interrupt(name: str, finals: Finals, question: Question) -> bool:
    curve = finals.curves[name]
    if finals.length:
        first, last = (share * finals.length for share in _SHARES)
    else:
        peers = sum(other.steps >= _FIRST_STEP_IF_UNKNOWN for other in finals.curves.values())
        if peers < _LEAST_PEERS:
            return False
        # Training may take thousands of steps, and the budget must not go on glimpses of the first.
        started = len(question.history.trials)
        share = 2 * started / (started + question.trials_left)
        first, last = max(_FIRST_STEP_IF_UNKNOWN, min(share, 0.9) * finals.farthest), math.inf
    first = int(max(first, _FIRST_STEP, _STRETCH * curve.paused_at))
    return first <= curve.steps < last and not is_spared(name, finals)


def _chance_below_zero(draws: Array) -> float:
    """Return it under a logistic distribution, whose tails allow for surprises."""
    return float(expit(-1.7 * draws.mean() / (draws.std() + 1e-12)))
