"""When `auto` is asked for its verdicts, and which of them are carried out."""

import math
from collections.abc import Iterable
from enum import IntEnum, auto
from typing import NamedTuple

from katib_api.algorithms.learning_curve import rungs
from katib_api.kube.conditions import PAUSED, RUNNING
from katib_api.models.repeats import is_repeat
from katib_api.models.tuning import Direction
from katib_api.results.trial_state import TrialState
from katib_api.rpc.search_pb2 import TrialForecast
from katib_controller.curves.curve import TrialCurve
from katib_controller.curves.store import History


class Change(IntEnum):
    """In the order in which they are made, so that a freed slot goes to the right trial."""

    WITHDRAW = auto()
    PROMOTE = auto()
    PAUSE = auto()
    STOP = auto()
    STOP_PAUSED = auto()


class Action(NamedTuple):
    change: Change
    trial: TrialState
    reason: str = ""
    # Of a promotion.
    rank: int = 0


def is_judged(trial: TrialState, history: History) -> bool:
    """Return whether a verdict could change anything for a trial."""
    if trial.state == PAUSED:
        return True
    curve = history.curves.get(trial.name)
    if trial.state != RUNNING or trial.cause or not curve:
        return False
    if is_repeat(trial.object) or trial.name == history.baseline:
        return False  # It is run for its full result.
    # It has yet to redo what it lost at its pause, or it is about to end by itself.
    is_at_end = history.final is not None and curve.steps == history.final.steps
    return curve.steps > trial.paused_at and not is_at_end


def progress(history: History) -> object:
    """Return what verdicts depend on. It changes as a trial reaches a rung, ends or is paused."""
    return [
        (
            trial.name,
            trial.is_finished,
            trial.state == PAUSED,
            is_judged(trial, history),
            _rung(history.curves.get(trial.name)),
        )
        for trial in history.trials
        # One that has only begun tells nothing.
        if trial.is_finished or trial.state == PAUSED or trial.name in history.curves
    ]


def plan(forecasts: Iterable[TrialForecast], history: History, *, can_pause: bool) -> list[Action]:
    """Return the changes that the forecasts call for. They come the most promising first."""
    judged = {trial.name: trial for trial in history.trials if is_judged(trial, history)}
    verdicts = [(judged.pop(one.trial), one) for one in forecasts if one.trial in judged]
    # A paused trial whose curve has ceased to count was paused on wrong evidence.
    verdicts += [(t, TrialForecast(verdict=TrialForecast.CONTINUE)) for t in judged.values()]
    actions, rank = [], 0
    for trial, forecast in verdicts:
        match trial.state == PAUSED, forecast.verdict:
            case True, TrialForecast.CONTINUE:
                if trial.promotion != rank:
                    actions.append(Action(Change.PROMOTE, trial, rank=rank))
                rank += 1
            case True, TrialForecast.PAUSE if trial.promotion is not None:
                actions.append(Action(Change.WITHDRAW, trial))
            case False, TrialForecast.PAUSE if can_pause:
                actions.append(Action(Change.PAUSE, trial, forecast.reason))
            case is_paused, TrialForecast.STOP:
                change = Change.STOP_PAUSED if is_paused else Change.STOP
                actions.append(Action(change, trial, forecast.reason))
    return sorted(actions, key=lambda action: action.change)


def is_outdated(
    judged: TrialCurve, now: TrialCurve, direction: Direction, *, is_confirmed: bool
) -> bool:
    """Return whether a running trial has done enough since its verdict to deserve another.

    With short epochs, it has nearly always improved a little. So a verdict that `is_confirmed`, by
    being given twice in a row, stands unless the trial has also reached another rung.
    """
    if now.steps < judged.steps:
        return True  # It has started over.
    sign = 1 if direction == "minimize" else -1
    before, after = (sign * curve.scores[curve.steps] for curve in (judged, now))
    has_improved = after < before or (math.isnan(before) and not math.isnan(after))
    return has_improved and (not is_confirmed or _rung(now) != _rung(judged))


def _rung(curve: TrialCurve | None) -> int:
    return max(rungs(curve.steps), default=0) if curve else 0
