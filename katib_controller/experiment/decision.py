"""What an Experiment does next, as a function of its Trials and its Suggestion."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from katib_api.kube import conditions
from katib_api.kube.conditions import (
    FAILED,
    LAST_WAITS,
    MAX_TRIALS_REACHED,
    ORDINARY_WAITS,
    RUNNING,
    STOPPING,
    SUCCEEDED,
    SUGGESTING,
    SUSPENDED,
    WAITING,
    Cause,
)
from katib_api.metrics.accumulator import LATEST_RULE
from katib_api.metrics.scoring import AMBIGUOUS
from katib_api.models.experiment import ExperimentSpec, ExperimentStatus
from katib_api.models.suggestion import SuggestionStatus, TrialAssignment
from katib_api.results.totals import Totals, commonest_causes
from katib_api.results.trial_index import TrialIndex
from katib_api.results.trial_state import KILLED, METRICS_UNAVAILABLE, TrialState
from katib_controller.suggestion.reconciler import is_exhausted

DEADLINE_REACHED = "ExperimentDeadlineReached"
_AMBIGUITY = "The search was stopped, as it is not clear which values to score."


@dataclass
class Decision:
    status: ExperimentStatus
    waiting: Cause | None = None
    to_create: list[TrialAssignment] = field(default_factory=list)
    # The running total of values to have asked for. None leaves it as it is.
    requests: int | None = None
    # Each with the cause that it is to show.
    to_kill: list[tuple[TrialState, Cause]] = field(default_factory=list)
    look_again: datetime | None = None


def decide(
    spec: ExperimentSpec,
    previous: ExperimentStatus,
    trials: TrialIndex,
    suggestion: SuggestionStatus,
    now: datetime,
    generation: int | None = None,
) -> Decision:
    # Only the conditions are changed in place.
    status = previous.model_copy(update={"conditions": list(map(copy, previous.conditions))})
    conditions.begin(status, Cause("ExperimentCreated", "The Experiment is created."), now)
    status.scoring_rule = _scoring_rule(previous, trials)
    totals = Totals(spec, trials, previous)
    totals.write_to(status)
    status.observed_generation = generation
    _reopen(spec, status, previous, totals.finished)
    deadline = _deadline(spec, status)
    stop = _why_stop(spec, deadline, now)
    if not (stop or status.completion_time):
        stop = _why_ambiguous(totals)
    decision = Decision(status, look_again=None if stop else deadline)
    if stop:
        # A trial whose job has succeeded is about to have its result, and holds no GPU for long.
        killable = (t for t in totals.unfinished if not t.cause or t.cause.reason not in LAST_WAITS)
        why = _AMBIGUITY if stop.reason == AMBIGUOUS else stop.message
        decision.to_kill = [(trial, Cause("TrialKilled", why)) for trial in killable]
    records = [record for record in suggestion.suggestions if record.name not in trials]
    if status.completion_time:
        _keep_result(status, previous, trials)
    elif ending := _ending(spec, totals, suggestion, records, stop):
        conditions.remove_condition(status, SUSPENDED)
        conditions.finish(status, *ending, now)
    elif stop:
        decision.waiting = Cause(STOPPING, f"{stop.message} Its last trials are ending.")
    else:
        _set_running_or_suspended(spec, status, totals, now)
        _plan_trials(decision, spec, totals, suggestion, records)
    return decision


def _scoring_rule(previous: ExperimentStatus, trials: TrialIndex) -> int | None:
    """Return the Experiment's rule: the latest if it has no trial yet, and None for the first."""
    if previous.scoring_rule:
        return previous.scoring_rule
    # Its first trials may have been created before its first status was stored.
    if trials:
        rule: int | None = trials.in_order[0].object["spec"].get("scoringRule")
        return rule
    return None if previous.trials or previous.completion_time else LATEST_RULE


def _why_ambiguous(totals: Totals) -> Cause | None:
    """Return a trial's ambiguous metrics as a cause to stop: every other would end the same way."""
    trials = totals.trials
    if trials.with_state(SUCCEEDED) or totals.best:
        return None
    causes = (trial.cause for trial in trials.with_state(METRICS_UNAVAILABLE))
    return next((cause for cause in causes if cause and cause.reason == AMBIGUOUS), None)


def _reopen(
    spec: ExperimentSpec, status: ExperimentStatus, previous: ExperimentStatus, finished: int
) -> None:
    if is_edited(previous, status.observed_generation) and can_resume(spec, status, finished):
        conditions.remove_condition(status, SUCCEEDED)
    # Katib leaves this condition, and the completion time, on an Experiment that it has resumed.
    conditions.remove_condition(status, "Restarting")
    if not (status.holds(SUCCEEDED) or status.holds(FAILED)):
        status.completion_time = None


def _keep_result(status: ExperimentStatus, previous: ExperimentStatus, trials: TrialIndex) -> None:
    """Keep an ended Experiment's best trials in its status when their Trials are deleted."""
    best, front = previous.current_optimal_trial, previous.pareto_optimal_trials or []
    if any(result and result.best_trial_name not in trials for result in (best, *front)):
        status.current_optimal_trial = best
        status.pareto_optimal_trials = previous.pareto_optimal_trials
        status.trials_pareto_optimal = previous.trials_pareto_optimal


def _deadline(spec: ExperimentSpec, status: ExperimentStatus) -> datetime | None:
    if spec.active_deadline_seconds is None or status.start_time is None:
        return None
    return status.start_time + timedelta(seconds=spec.active_deadline_seconds)


def _why_stop(spec: ExperimentSpec, deadline: datetime | None, now: datetime) -> Cause | None:
    if spec.stop:
        return Cause("ExperimentStopped", "The Experiment was stopped.")
    if deadline and now >= deadline:
        message = f"The Experiment's activeDeadlineSeconds of {spec.active_deadline_seconds} is up."
        return Cause(DEADLINE_REACHED, message)
    return None


def _set_running_or_suspended(
    spec: ExperimentSpec, status: ExperimentStatus, totals: Totals, now: datetime
) -> None:
    if totals.trials:
        running = Cause("ExperimentRunning", "The Experiment is running.")
        conditions.set_condition(status, RUNNING, running, now)
    if spec.suspend:
        cause = Cause("ExperimentSuspended", "No new trial starts until the Experiment is resumed.")
        conditions.set_condition(status, SUSPENDED, cause, now)
        status.conditions.sort(key=lambda condition: condition.type == SUSPENDED)
    else:
        conditions.remove_condition(status, SUSPENDED)


def _plan_trials(
    decision: Decision,
    spec: ExperimentSpec,
    totals: Totals,
    suggestion: SuggestionStatus,
    records: list[TrialAssignment],
) -> None:
    room = 0 if spec.suspend else spec.parallel_trial_count - len(totals.unfinished)
    if spec.max_trial_count is not None:
        room = min(room, spec.max_trial_count - len(totals.trials))
    decision.to_create = records[: max(room, 0)]
    is_space_exhausted = is_exhausted(suggestion, len(totals.trials) + len(records))
    missing = 0 if is_space_exhausted else max(room - len(records), 0)
    decision.requests = suggestion.suggestion_count + missing
    is_idle = not (totals.unfinished or decision.to_create or spec.suspend)
    decision.waiting = _why_waiting(totals, suggestion, is_idle=is_idle)


def is_edited(status: ExperimentStatus, generation: int | None) -> bool:
    """Whether the spec has changed since the status. Only an edit may resume an Experiment."""
    return status.observed_generation not in (None, generation)


def can_resume(spec: ExperimentSpec, status: ExperimentStatus, finished: int) -> bool:
    """Whether the Experiment had used up its trials or its time, and has been given more."""
    ended, deadline = status.condition(SUCCEEDED), _deadline(spec, status)
    # By its end and not by a clock, so that a client that waits comes to the same answer.
    is_late = deadline and status.completion_time and deadline <= status.completion_time
    reasons = [MAX_TRIALS_REACHED] if is_late else [MAX_TRIALS_REACHED, DEADLINE_REACHED]
    return (
        ended is not None
        and ended.reason in reasons
        and spec.resume_policy != "Never"
        and not spec.stop
        and (spec.max_trial_count is None or spec.max_trial_count > finished)
    )


def _ending(
    spec: ExperimentSpec,
    totals: Totals,
    suggestion: SuggestionStatus,
    records: Sequence[TrialAssignment],
    stop: Cause | None,
) -> tuple[str, Cause] | None:
    objective = spec.objective
    if stop and stop.reason == AMBIGUOUS:
        message = f"{_AMBIGUITY} {stop.message} Then delete this Experiment, or rename it."
        return None if totals.unfinished else (FAILED, Cause(AMBIGUOUS, message))
    if totals.has_reached_goal:
        message = f"{objective.objective_metric_name} has reached the goal of {objective.goal}."
        return SUCCEEDED, Cause("ExperimentGoalReached", message)
    if limit := _failure_limit_reached(spec, totals):
        return _failed(f"{limit} is reached.", totals)
    # Trials that were killed for a stop have not used up the budget.
    if stop and (totals.unfinished or totals.trials.with_state(KILLED)):
        ended = None if totals.unfinished else stop
    elif spec.max_trial_count is not None and totals.finished >= spec.max_trial_count:
        message = f"The maxTrialCount of {spec.max_trial_count} is reached."
        ended = Cause(MAX_TRIALS_REACHED, message)
    elif failure := suggestion.condition(FAILED):
        return FAILED, Cause("ExperimentFailed", failure.message)
    elif is_exhausted(suggestion, len(totals.trials)) and not records and not totals.unfinished:
        ended = Cause("ExperimentSuggestionEndReached", "The algorithm has no more points to try.")
    else:
        ended = stop
    return _outcome(totals, ended, is_stopped=ended is stop) if ended else None


def _outcome(totals: Totals, ended: Cause, *, is_stopped: bool) -> tuple[str, Cause]:
    if not is_stopped and (killed := len(totals.trials.with_state(KILLED))):
        # Else a grid that was given more time would read as complete.
        remark = f"Of its {totals.finished} trials, {killed} had been killed and did not run again."
        ended = Cause(ended.reason, f"{ended.message} {remark}")
    if totals.best:
        message = f"{ended.message} {totals.why_best_is_partial}".rstrip()
        return SUCCEEDED, Cause(ended.reason, message)
    why, reason = "No trial gave a result.", "ExperimentFailed"
    if broken := totals.constraints_broken():
        why = "\n".join(["No trial is within the constraints.", *broken])
        reason = "ExperimentConstraintsNotMet"
    if is_stopped:
        return _failed(f"{ended.message} {why}", totals, ended.reason)
    return _failed(why, totals, reason)


def _failure_limit_reached(spec: ExperimentSpec, totals: Totals) -> str | None:
    if spec.max_failed_trial_count is not None:
        if totals.failures >= max(spec.max_failed_trial_count, 1):
            return f"The maxFailedTrialCount of {spec.max_failed_trial_count}"
    elif totals.failures_in_a_row >= spec.max_consecutive_failed_trial_count:
        return f"The maxConsecutiveFailedTrialCount of {spec.max_consecutive_failed_trial_count}"
    return None


def _failed(why: str, totals: Totals, reason: str = "ExperimentFailed") -> tuple[str, Cause]:
    causes = commonest_causes(totals.trials.without_result, totals.finished)
    return FAILED, Cause(reason, "\n".join([why, *(cause.message for cause in causes)]))


def _why_waiting(totals: Totals, suggestion: SuggestionStatus, *, is_idle: bool) -> Cause | None:
    waiting = suggestion.condition(WAITING)
    if waiting and (is_idle or waiting.reason not in ORDINARY_WAITS):
        return Cause(waiting.reason, waiting.message)
    blocked = [t for t in totals.unfinished if t.cause and t.cause.reason not in ORDINARY_WAITS]
    if causes := commonest_causes(blocked, len(totals.unfinished)):
        return Cause(causes[0].reason, "\n".join(cause.message for cause in causes))
    return Cause(SUGGESTING, "The algorithm is choosing the next values.") if is_idle else None
