"""A Trial's next status, as a function of its job, its pods, its metrics and the time.

Those that decide change `trial.status` in place. A time that one returns is when to look again.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from katib_api.kube import conditions
from katib_api.kube.conditions import COLLECTING, FAILED, RUNNING, SUCCEEDED, Cause
from katib_api.kube.objects import uid_of
from katib_api.kube.pod_state import PodState, is_disrupted
from katib_api.metrics.scoring import Score, score_in_full
from katib_api.models.kinds import Object
from katib_api.models.trial import Disruption, Trial, TrialStatus
from katib_api.models.tuning import CountedSeries, Metric, Objective, Observation
from katib_api.results import pareto
from katib_api.results.trial_state import EARLY_STOPPED, METRICS_UNAVAILABLE
from katib_api.rpc.results_pb2 import Attempt
from katib_controller.pods import diagnosis
from katib_controller.runtime.reconciler import earliest
from katib_controller.trial import job_state
from katib_controller.trial.delivery import LONG_WAIT, Delivery, Gap, assess_delivery
from katib_controller.trial.pods import state_of, trainer_of
from katib_controller.trial.reports import assess_reports

DB_MANAGER_UNAVAILABLE = "DBManagerUnavailable"

_WARNING_LIMIT = 10
_MAY_NOT_HAVE_RUN = (PodState.PENDING, PodState.DISRUPTED, PodState.LEAVING)
# Peers notice a lost pod at the latest when a collective times out, by default in half an hour.
_DISRUPTION_REACH = timedelta(minutes=45)


def has_ended_unproven(status: TrialStatus) -> bool:
    """A value that every trainer has closed is true, however stale the caches are."""
    is_proven = status.holds(SUCCEEDED) and not status.warnings
    return status.completion_time is not None and not is_proven


def on_job_seen(trial: Trial, job: Object, pods: Sequence[Object], now: datetime) -> None:
    status = trial.status
    status.job_uid = uid_of(job)
    conditions.set_condition(status, RUNNING, Cause("TrialRunning", "The Trial's job exists."), now)
    # An evicted pod may be gone by the time its peers have failed for want of it.
    for pod in sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"], reverse=True):
        if is_disrupted(pod) and state_of(trial, pod) is not PodState.SUCCEEDED:
            message = diagnosis.why_failed(pod, trainer_of(trial, pod)["name"])
            if status.disruption is None or status.disruption.pod_uid != uid_of(pod):
                status.disruption = Disruption(message=message, pod_uid=uid_of(pod), time=now)
            break


def count_pods(trial: Trial, pods: Sequence[Object]) -> None:
    """Kubeflow's operator holds no pod that it makes again against the job's backoffLimit."""
    seen = [*(trial.status.pod_uids or ()), *map(uid_of, pods)]
    trial.status.pod_uids = list(dict.fromkeys(seen)) or None


def on_job_failed(trial: Trial, job: Object, pods: Sequence[Object], now: datetime) -> None:
    disruption = trial.status.disruption
    if disruption and now - disruption.time <= _DISRUPTION_REACH:
        run_again(trial, disruption.message, now)
    else:
        cause = Cause("TrialFailed", job_state.why_failed(trial, job, pods))
        conditions.finish(trial.status, FAILED, cause, now)


def run_again(trial: Trial, why: str, now: datetime) -> None:
    """For a run that was lost through no fault of the trial's."""
    status = trial.status
    if status.reruns >= trial.spec.retry_limit:
        message = f"{why} The retryLimit of {trial.spec.retry_limit} reruns is used up."
        conditions.finish(status, FAILED, Cause("RetryLimitReached", message), now)
        return
    status.reruns += 1
    status.job_uid = status.run_start_time = status.disruption = status.pod_uids = None
    conditions.set_waiting(status, Cause("Rerunning", f"{why} The trial will run again."), now)


def on_job_running(
    trial: Trial, pods: Sequence[Object], cause: Cause | None, now: datetime
) -> datetime | None:
    """`cause` is why the job waits, if it does."""
    status = trial.status
    # One replica that runs holds its GPU, though another may never start.
    has_begun = any(state_of(trial, pod) not in _MAY_NOT_HAVE_RUN for pod in pods)
    if (has_begun or cause is None) and status.run_start_time is None:
        status.run_start_time = now
    deadline = None
    seconds = trial.spec.active_deadline_seconds
    if seconds is not None and status.run_start_time:
        deadline = status.run_start_time + timedelta(seconds=seconds)
        if now >= deadline:
            message = f"The trial ran past its activeDeadlineSeconds of {seconds}."
            conditions.finish(status, FAILED, Cause("DeadlineExceeded", message), now)
            return None
    return earliest([deadline, wait(trial, cause, now)])


def wait(trial: Trial, cause: Cause | None, now: datetime) -> datetime | None:
    """Say why the trial waits, and fail it if only a person could end the wait and none has."""
    status = trial.status
    if cause and cause.reason == diagnosis.INVALID_SPEC:
        conditions.finish(status, FAILED, cause, now)
        return None
    conditions.set_waiting(status, cause, now)
    if cause and cause.reason == job_state.JOB_NOT_ENDED:
        patience, failure = LONG_WAIT, cause
    elif cause and cause.reason in (*diagnosis.BLOCKED, DB_MANAGER_UNAVAILABLE):
        seconds = trial.spec.start_deadline_seconds
        message = f"{cause.message} The trial gave up after its startDeadlineSeconds of {seconds}."
        patience, failure = timedelta(seconds=seconds), Cause("StartDeadlineExceeded", message)
    else:
        return None
    if (left := patience - conditions.waited(status, cause.reason, now)) > timedelta():
        return now + left
    conditions.finish(status, FAILED, failure, now)
    return None


def on_job_succeeded(
    trial: Trial,
    pods: Sequence[Object],
    stored: Sequence[Attempt],
    outage: str | None,
    now: datetime,
) -> datetime | None:
    """`stored` is what the DB manager has, or `outage` says why it could not be asked."""
    assess = assess_reports if trial.spec.metrics_collector.is_reported else assess_delivery
    return on_delivery(trial, assess(trial, pods, stored), outage, now)


def on_delivery(
    trial: Trial, delivery: Delivery, outage: str | None, now: datetime
) -> datetime | None:
    result = score_in_full(delivery.attempts, trial.spec.objective)
    gaps = delivery.gaps
    # Values from before a disruption count, and the pod whose summary had them may be gone.
    may_have_resumed = (trial.spec.scoring_rule or 1) > 1 and bool(
        trial.status.reruns or trial.status.disruption
    )
    if outage and (gaps or result.objective_value is None or may_have_resumed):
        gaps = [*gaps, Gap(outage, LONG_WAIT)]

    waited = conditions.waited(trial.status, COLLECTING, now)
    message = " ".join(gap.message for gap in gaps)
    remaining = (gap.patience - min(waited, now - (gap.since or now - waited)) for gap in gaps)
    if (left := max(remaining, default=timedelta())) > timedelta():
        conditions.set_waiting(trial.status, Cause(COLLECTING, message), now)
        # Nothing announces a closing record, so ask again: soon at first, then less often.
        return now + min(left, timedelta(seconds=1) + waited / 4, timedelta(seconds=15))
    if any(gap.is_disruption for gap in gaps):
        run_again(trial, message, now)
    elif any(gap.blocks_result for gap in gaps):
        conditions.finish(trial.status, METRICS_UNAVAILABLE, Cause("MetricsLost", message), now)
    else:
        partial = [f"{gap.message} Its metrics count as far as they had come." for gap in gaps]
        left_out = [f"{gap.message} Its metrics do not count." for gap in delivery.left_out]
        record_result(trial.status, result, partial + left_out + delivery.warnings)
        conditions.finish(trial.status, *_ending(trial, result, delivery), now)
    return None


def record_result(status: TrialStatus, result: Score, warnings: Sequence[str] = ()) -> None:
    status.observation = Observation(metrics=[Metric(**vars(metric)) for metric in result.metrics])
    status.series = [CountedSeries(**origin._asdict()) for origin in result.origins] or None
    status.objective_value = result.objective_value
    status.warnings = [*warnings, *result.warnings][:_WARNING_LIMIT] or None


def _ending(trial: Trial, result: Score, delivery: Delivery) -> tuple[str, Cause]:
    value = f"{trial.spec.objective.objective_metric_name} = {result.objective_value}"
    if delivery.is_stopped_early:
        outcome = result.message if result.objective_value is None else value
        return EARLY_STOPPED, Cause("TrialEarlyStopped", f"Katib stopped it early. {outcome}")
    if result.objective_value is None:
        return METRICS_UNAVAILABLE, Cause(result.reason, result.message)
    remark = why_not_best(trial.spec.objective, result)
    return SUCCEEDED, Cause("TrialSucceeded", f"{value}. {remark}" if remark else value)


def why_not_best(objective: Objective, result: Score) -> str:
    """Empty unless the result breaks a constraint, or lacks a metric that is needed to tell."""
    if not objective.is_compound:
        return ""
    shortfalls = pareto.standing(objective, map(vars, result.metrics)).shortfalls
    return " ".join([*shortfalls, "So it cannot be the best."]) if shortfalls else ""
