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
from katib_suggestion._search import NotInTime
from katib_suggestion._workers import Deadline, WorkerPool

Verdict = Literal["CONTINUE", "PAUSE", "STOP"]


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
    search, objective = request.search, request.search.experiment.spec.objective
    space, direction = read_search(search).space, read_direction(objective)
    history = History().updated(read_trials(search.trials, space, read_objectives(search)))
    history = history.with_curves(read_curves(search.curves, direction))
    arguments = space, history, bool(search.constraints), request.can_pause, request.is_closing
    found = list(workers.run("curve", "_early_stopping.verdicts:in_worker", arguments, deadline))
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


def _percent(chance: float) -> str:
    return "under 1%" if chance < 0.01 else f"about {chance:.0%}"
