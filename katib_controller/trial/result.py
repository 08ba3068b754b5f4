"""Turns the metrics of a job that has succeeded into the Trial's result, once they are complete."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from katib_api.kube import conditions
from katib_api.kube.conditions import COLLECTING, SUCCEEDED, Cause
from katib_api.metrics.scoring import Score, score_in_full
from katib_api.models.trial import Trial, TrialStatus
from katib_api.models.tuning import CountedSeries, Metric, Objective, Observation
from katib_api.results import pareto
from katib_api.results.trial_state import METRICS_UNAVAILABLE
from katib_controller.trial.actions import Decision
from katib_controller.trial.delivery import LONG_WAIT, Delivery, Gap
from katib_controller.trial.promotion import with_parent
from katib_controller.trial.transitions import run_again

_WARNING_LIMIT = 10


def final_condition(objective: Objective, result: Score) -> tuple[str, Cause]:
    if result.objective_value is None:
        return METRICS_UNAVAILABLE, Cause(result.reason, result.message)
    value = f"{objective.objective_metric_name} = {result.objective_value}"
    remark = why_not_best(objective, result)
    return SUCCEEDED, Cause("TrialSucceeded", f"{value}. {remark}" if remark else value)


def on_delivery(
    trial: Trial,
    delivery: Delivery,
    outage: str | None,
    now: datetime,
    ending: Callable[[Objective, Score], tuple[str, Cause]] = final_condition,
) -> Decision:
    """End the draft status with its result, or say when to ask again for what is missing.

    `outage` says why the DB manager could not be asked.
    """
    result = with_parent(trial.spec, score_in_full(delivery.attempts, trial.spec.objective))
    gaps = delivery.gaps
    # Values from before a disruption count, and the pod whose summary had them may be gone.
    may_have_resumed = (trial.spec.scoring_rule or 1) > 1 and bool(
        trial.status.reruns or trial.status.disruption
    )
    if outage and (gaps or result.objective_value is None or may_have_resumed):
        gaps = [*gaps, Gap(outage, LONG_WAIT)]

    waited = conditions.waited(trial.status, COLLECTING, now)
    message = " ".join(gap.message for gap in gaps)
    remaining = (gap.timeout - min(waited, now - (gap.since or now - waited)) for gap in gaps)
    if (left := max(remaining, default=timedelta())) > timedelta():
        conditions.set_waiting(trial.status, Cause(COLLECTING, message), now)
        # Nothing announces a closing record, so ask again: soon at first, then less often.
        pause = min(left, timedelta(seconds=1) + waited / 4, timedelta(seconds=15))
        return Decision(trial.status, look_again=now + pause)
    if any(gap.is_disruption for gap in gaps):
        return run_again(trial, message, now)
    if any(gap.blocks_result for gap in gaps):
        conditions.finish(trial.status, METRICS_UNAVAILABLE, Cause("MetricsLost", message), now)
    else:
        partial = [f"{gap.message} Its metrics count as far as they had come." for gap in gaps]
        left_out = [f"{gap.message} Its metrics do not count." for gap in delivery.left_out]
        files = trial.status.files
        unsafe = [files.message] if files and files.message else []
        record_result(trial.status, result, unsafe + partial + left_out + delivery.warnings)
        state, cause = ending(trial.spec.objective, result)
        message = ". ".join([cause.message.removesuffix("."), *unsafe]) if unsafe else cause.message
        conditions.finish(trial.status, state, Cause(cause.reason, message), now)
    return Decision(trial.status)


def record_result(status: TrialStatus, result: Score, warnings: Sequence[str] = ()) -> None:
    status.observation = Observation(metrics=[Metric(**vars(metric)) for metric in result.metrics])
    status.series = [CountedSeries(**origin._asdict()) for origin in result.origins] or None
    status.objective_value = result.objective_value
    status.steps = result.steps or None
    fault = [status.resume_fault] if status.resume_fault else []
    status.warnings = [*fault, *warnings, *result.warnings][:_WARNING_LIMIT] or None


def why_not_best(objective: Objective, result: Score) -> str:
    """Say which constraints the result breaks, or lacks a metric for. Empty if there are none."""
    if not objective.is_compound:
        return ""
    violations = pareto.evaluate(objective, map(vars, result.metrics)).violations
    return " ".join([*violations, "So it cannot be the best."]) if violations else ""
