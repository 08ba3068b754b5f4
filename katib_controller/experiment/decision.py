"""What an Experiment does next, as a function of its Trials and its Suggestion."""

from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime

from katib_api.kube import conditions
from katib_api.kube.conditions import (
    DEADLINE_REACHED,
    END_REACHED,
    FAILED,
    FORECASTING,
    LAST_WAITS,
    MAX_TRIALS_REACHED,
    ORDINARY_WAITS,
    PAUSED,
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
from katib_api.results import limits
from katib_api.results.limits import Limit
from katib_api.results.totals import Totals, commonest_causes
from katib_api.results.trial_index import TrialIndex
from katib_api.results.trial_state import EARLY_STOPPED, KILLED, METRICS_UNAVAILABLE, TrialState
from katib_controller.experiment import paused_trials, reopening
from katib_controller.experiment.asking_ahead import values_ahead
from katib_controller.experiment.kept_result import keep_result
from katib_controller.runtime.reconciler import earliest
from katib_controller.suggestion.reconciler import is_exhausted

_AMBIGUITY = "The search was stopped, as it is not clear which values to score."
_AFTER_AMBIGUITY = "Then use `katib resume`, or a new name if its objective has changed."


@dataclass
class Decision:
    status: ExperimentStatus
    waiting: Cause | None = None
    to_create: list[TrialAssignment] = field(default_factory=list)
    to_promote: list[TrialState] = field(default_factory=list)
    to_resume: list[TrialState] = field(default_factory=list)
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
    resume_request: str | None = None,
    *,
    may_ask_ahead: bool = False,
    unconfirmed: Collection[str] = (),
) -> Decision:
    """`unconfirmed` names the Trials whose creation or resumption may yet be seen to land."""
    # Only the conditions are changed in place.
    status = previous.model_copy(update={"conditions": list(map(copy, previous.conditions))})
    conditions.begin(status, Cause("ExperimentCreated", "The Experiment is created."), now)
    status.scoring_rule = _scoring_rule(previous, trials)
    is_changed = reopening.observe(status, trials, generation, resume_request)
    fitted = suggestion.fitted_noise  # A Study that is opened again has lost it.
    status.fitted_noise = previous.fitted_noise if fitted is None else fitted
    totals = Totals(spec, trials, status)
    totals.write_to(status)
    _clear_katibs_restart(status)
    if status.completion_time:
        keep_result(spec.objective, status, previous, trials)
    if status.completion_time and is_changed:
        reopening.reopen(spec, status, _limits_reached(spec, status, totals, suggestion, now), now)
        if not status.completion_time:
            totals.write_to(status)  # Only an ended one keeps a best trial that was deleted.
            # Stored before anything starts, or a restart could find new trials and no reopening.
            return Decision(status)
    stop = _why_stop(spec, status, now)
    if not (stop or status.completion_time):
        stop = _why_ambiguous(totals)
    decision = Decision(status, look_again=None if stop else limits.deadline(spec, status))
    if stop:
        # A trial whose job has succeeded is about to have its result, and holds no GPU for long.
        killable = (t for t in totals.unfinished if not t.cause or t.cause.reason not in LAST_WAITS)
        why = _AMBIGUITY if stop.reason == AMBIGUOUS else stop.message
        decision.to_kill = [(trial, Cause("TrialKilled", why)) for trial in killable]
    records = [record for record in suggestion.suggestions if record.name not in trials]
    if status.completion_time:
        decision.to_kill = decision.to_kill or paused_trials.to_stop(trials)
        return decision
    ending = _ending(spec, status, totals, suggestion, records, stop)
    if ending and trials.with_state(PAUSED):
        # They are stopped first, as their results count in how it ends.
        decision.to_kill = decision.to_kill or paused_trials.to_stop(trials)
        decision.waiting = Cause(STOPPING, "Its paused trials are being stopped.")
    elif ending:
        conditions.remove_condition(status, SUSPENDED)
        conditions.finish(status, *ending, now)
    elif stop:
        decision.waiting = Cause(STOPPING, f"{stop.message} Its last trials are ending.")
    else:
        _set_running_or_suspended(spec, status, totals, now)
        decision.to_promote = paused_trials.to_promote(spec, status, trials, now)
        _plan_trials(decision, spec, trials, suggestion, records, unconfirmed)
        if decision.waiting and decision.waiting.reason == FORECASTING:
            deadline = paused_trials.verdict_deadline(status, now)
            decision.look_again = earliest([decision.look_again, deadline])
        if may_ask_ahead and (missing := (decision.requests or 0) - suggestion.suggestion_count):
            ahead = values_ahead(spec, trials, len(records) + missing, now)
            decision.requests = suggestion.suggestion_count + missing + ahead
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
    causes = (t.cause for t in trials.with_state(METRICS_UNAVAILABLE) if totals.is_since_resume(t))
    return next((cause for cause in causes if cause and cause.reason == AMBIGUOUS), None)


def _limits_reached(
    spec: ExperimentSpec,
    status: ExperimentStatus,
    totals: Totals,
    suggestion: SuggestionStatus,
    now: datetime,
) -> list[Limit]:
    reached = list(limits.reached(spec, status, totals, now))
    if is_exhausted(suggestion, totals.finished):
        reached.append(limits.EXHAUSTED)
    if _why_ambiguous(totals):
        reached.append(Limit("objective", _AMBIGUITY, f"Mend the trainer. {_AFTER_AMBIGUITY}"))
    return reached


def _clear_katibs_restart(status: ExperimentStatus) -> None:
    """Remove the condition and the completion time that Katib leaves on one that it has resumed."""
    conditions.remove_condition(status, "Restarting")
    if not (status.holds(SUCCEEDED) or status.holds(FAILED)):
        status.completion_time = None


def _why_stop(spec: ExperimentSpec, status: ExperimentStatus, now: datetime) -> Cause | None:
    if spec.stop:
        return Cause("ExperimentStopped", limits.STOP.message)
    limit = limits.time(spec, status, now)
    return Cause(DEADLINE_REACHED, limit.message) if limit else None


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
    trials: TrialIndex,
    suggestion: SuggestionStatus,
    records: list[TrialAssignment],
    unconfirmed: Collection[str],
) -> None:
    active = trials.active
    slots = 0 if spec.suspend else spec.parallel_trial_count - len(active)
    budget = slots if spec.max_trial_count is None else spec.max_trial_count - len(trials)
    # A promoted trial comes before a new one, but what may have been started keeps its slot.
    ready = sorted(paused_trials.next_to_resume(trials), key=lambda t: t.name not in unconfirmed)
    reserved = bool(budget > 0 and records and records[0].name in unconfirmed)
    decision.to_resume = ready[: max(slots - reserved, 0)]
    room = min(slots - len(decision.to_resume) - len(decision.to_promote), budget)
    decision.to_create = records[: max(room, 0)]
    is_space_exhausted = is_exhausted(suggestion, len(trials) + len(records))
    missing = 0 if is_space_exhausted else max(room - len(records), 0)
    decision.requests = suggestion.suggestion_count + missing
    is_idle = not (active or decision.to_create or decision.to_resume or spec.suspend)
    for_paused = paused_trials.why_idle(spec, trials, suggestion) if is_idle else None
    decision.waiting = for_paused or _why_waiting(active, suggestion, is_idle=is_idle)


def _ending(
    spec: ExperimentSpec,
    status: ExperimentStatus,
    totals: Totals,
    suggestion: SuggestionStatus,
    records: Sequence[TrialAssignment],
    stop: Cause | None,
) -> tuple[str, Cause] | None:
    if stop and stop.reason == AMBIGUOUS:
        message = f"{_AMBIGUITY} {stop.message} {_AFTER_AMBIGUITY}"
        return None if totals.unfinished else (FAILED, Cause(AMBIGUOUS, message))
    if limit := limits.goal(spec, status):
        return SUCCEEDED, Cause("ExperimentGoalReached", limit.message)
    if limit := limits.failures(spec, totals):
        return _failed(limit.message, totals)
    # A failure from before the last reopening is about to be cleared.
    failure = suggestion.reopen_count == status.reopen_count and suggestion.condition(FAILED)
    # Trials that were killed for a stop have not used up the budget.
    if stop and (totals.unfinished or _has_cut_short(totals.trials)):
        ended = None if totals.unfinished else stop
    elif (limit := limits.trials(spec, totals)) and not totals.trials.with_state(PAUSED):
        ended = Cause(MAX_TRIALS_REACHED, limit.message)
    elif failure:
        return FAILED, Cause("ExperimentFailed", failure.message)
    elif is_exhausted(suggestion, len(totals.trials)) and not records and not totals.unfinished:
        ended = Cause(END_REACHED, limits.EXHAUSTED.message)
    else:
        ended = stop
    return _outcome(totals, ended, is_stopped=ended is stop) if ended else None


def _has_cut_short(trials: TrialIndex) -> bool:
    causes = (trial.cause for trial in trials.with_state(EARLY_STOPPED))
    return bool(trials.with_state(KILLED)) or any(
        cause and cause.reason == paused_trials.EXPERIMENT_ENDED for cause in causes
    )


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


def _failed(why: str, totals: Totals, reason: str = "ExperimentFailed") -> tuple[str, Cause]:
    causes = commonest_causes(totals.trials.without_result, totals.finished)
    return FAILED, Cause(reason, "\n".join([why, *(cause.message for cause in causes)]))


def _why_waiting(
    active: Sequence[TrialState], suggestion: SuggestionStatus, *, is_idle: bool
) -> Cause | None:
    waiting = suggestion.condition(WAITING)
    if waiting and (is_idle or waiting.reason not in ORDINARY_WAITS):
        return Cause(waiting.reason, waiting.message)
    blocked = [t for t in active if t.cause and t.cause.reason not in ORDINARY_WAITS]
    if causes := commonest_causes(blocked, len(active)):
        return Cause(causes[0].reason, "\n".join(cause.message for cause in causes))
    return Cause(SUGGESTING, "The algorithm is choosing the next values.") if is_idle else None
