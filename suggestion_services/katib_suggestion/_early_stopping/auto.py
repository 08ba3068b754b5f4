"""Answers a `Forecast` request. The model and the verdicts are worked out in a worker."""

from typing import Literal, NamedTuple

from katib_api.rpc.search_pb2 import ForecastReply, ForecastRequest, TrialForecast
from katib_suggestion._history import History
from katib_suggestion._messages import (
    read_curves,
    read_direction,
    read_objectives,
    read_search,
    read_trials,
)
from katib_suggestion._search import NotInTime, Search
from katib_suggestion._space import Space
from katib_suggestion._workers import Deadline, WorkerPool

Verdict = Literal["CONTINUE", "PAUSE", "STOP"]

# A search with no limit, or a higher one, is judged as if it ended after so many trials.
_LONGEST_SEARCH = 300


class Question(NamedTuple):
    space: Space
    history: History
    has_constraints: bool
    is_noisy: bool
    can_pause: bool
    is_closing: bool
    # How many more are likely to start.
    trials_left: float


class Forecast(NamedTuple):
    trial: str
    verdict: Verdict
    # Of ending ahead of the leader, which is the trial with the best predicted result.
    chance: float
    leader: str
    # The predicted final loss.
    loss: float


def forecast(request: ForecastRequest, workers: WorkerPool, deadline: Deadline) -> ForecastReply:
    """Return the verdicts. Raises InvalidExperiment, FitFailed or NotInTime."""
    sent, objective = request.search, request.search.experiment.spec.objective
    search, direction = read_search(sent), read_direction(objective)
    history = History().updated(read_trials(sent.trials, search.space, read_objectives(sent)))
    history = history.with_curves(read_curves(sent.curves, direction))
    left = 0 if request.is_closing else _trials_left(search, len(history.trials))
    question = Question(
        search.space,
        history,
        has_constraints=bool(sent.constraints),
        is_noisy=bool(search.noisy),
        can_pause=request.can_pause,
        is_closing=request.is_closing,
        trials_left=left,
    )
    found = list(workers.run("curve", "_early_stopping.verdicts:in_worker", (question,), deadline))
    if not found:
        raise NotInTime("The forecast was not ready in time. Give the suggestion service more CPU.")
    reply = ForecastReply()
    for one in found[0]:
        reason = ""
        if one.verdict != "CONTINUE":
            steps, score = history.curves[one.trial].steps, one.loss
            reason = (
                f"{'Paused' if one.verdict == 'PAUSE' else 'Stopped early'}: after {steps} "
                f"report{'s' * (steps != 1)} its {objective.objective_metric_name} is predicted to "
                f"end near {score if direction == 'minimize' else -score:.4g}, and its chance to "
                f"beat {one.leader} is {_percent(one.chance)}."
            )
        verdict = TrialForecast.Verdict.Value(one.verdict)
        reply.trials.add(trial=one.trial, verdict=verdict, reason=reason)
    return reply


def _trials_left(search: Search, trials: int) -> float:
    left: float = min(search.max_trials or _LONGEST_SEARCH, _LONGEST_SEARCH) - trials
    if (time := search.time_budget) and time.left < time.seconds:
        left = min(left, trials * time.left / (time.seconds - time.left))
    return max(left, 0)


def _percent(chance: float) -> str:
    return "under 1%" if chance < 0.01 else f"about {chance:.0%}"
