"""The changes to a Trial's status while its job starts, runs or fails.

Each function changes the draft status that `decision` gives it. A time that one returns is when to
look again.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from katib_api.kube import conditions
from katib_api.kube.conditions import FAILED, RUNNING, Cause
from katib_api.kube.objects import uid_of
from katib_api.kube.pod_state import PodState, is_disrupted
from katib_api.models.kinds import Object
from katib_api.models.trial import Disruption, Trial, TrialStatus
from katib_controller.pods import diagnosis
from katib_controller.runtime.reconciler import earliest
from katib_controller.trial import job_state
from katib_controller.trial.actions import Decision
from katib_controller.trial.delivery import LONG_WAIT, NO_WAIT
from katib_controller.trial.pods import state_of, trainer_of
from katib_controller.trial.saving import STORE_UNAVAILABLE

DB_MANAGER_UNAVAILABLE = "DBManagerUnavailable"

# The waits that startDeadlineSeconds limits.
START_WAITS = (*diagnosis.BLOCKED, DB_MANAGER_UNAVAILABLE, STORE_UNAVAILABLE)
_MAY_NOT_HAVE_RUN = (PodState.PENDING, PodState.DISRUPTED, PodState.TERMINATING)
# Peers notice a lost pod at the latest when a collective times out, by default in half an hour.
_DISRUPTION_WINDOW = timedelta(minutes=45)


def on_job_seen(trial: Trial, job: Object, pods: Sequence[Object], now: datetime) -> None:
    """Record the job's UID, and the latest disruption of one of its pods."""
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
    """Record the pods' UIDs: Kubeflow's operator counts no replaced pod against backoffLimit."""
    seen = [*(trial.status.pod_uids or ()), *map(uid_of, pods)]
    trial.status.pod_uids = list(dict.fromkeys(seen)) or None


def on_job_failed(trial: Trial, job: Object, pods: Sequence[Object], now: datetime) -> Decision:
    disruption = trial.status.disruption
    if disruption and now - disruption.time <= _DISRUPTION_WINDOW:
        return run_again(trial, disruption.message, now)
    return fail(trial.status, Cause("TrialFailed", job_state.why_failed(trial, job, pods)), now)


def fail(status: TrialStatus, cause: Cause, now: datetime) -> Decision:
    conditions.finish(status, FAILED, cause, now)
    return Decision(status)


def run_again(trial: Trial, why: str, now: datetime) -> Decision:
    """Schedule a rerun, within retryLimit, of a run that was lost through no fault of its own."""
    status = trial.status
    if status.reruns - len(status.resume_times or ()) >= trial.spec.retry_limit:
        message = f"{why} The retryLimit of {trial.spec.retry_limit} reruns is used up."
        return fail(status, Cause("RetryLimitReached", message), now)
    status.reruns += 1
    count_run_time(status, now)
    forget_job(status)
    conditions.set_waiting(status, Cause("Rerunning", f"{why} The trial will run again."), now)
    return Decision(status)


def forget_job(status: TrialStatus) -> None:
    status.job_uid = status.disruption = status.pod_uids = status.files = None


def count_run_time(status: TrialStatus, now: datetime) -> None:
    """Add the time of a run that is being ended to that of the earlier ones."""
    seconds = max((now - (status.run_start_time or now)).total_seconds(), 0)
    status.earlier_run_seconds = (status.earlier_run_seconds or 0) + round(seconds)
    status.run_start_time = None


def on_job_running(
    trial: Trial, pods: Sequence[Object], cause: Cause | None, now: datetime
) -> datetime | None:
    """Enforce activeDeadlineSeconds, and show `cause`, which is why the job waits if it does."""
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
    conditions.set_waiting(status, cause, now)
    if cause is None:
        return None
    if cause.reason == diagnosis.INVALID_SPEC:
        timeout, failure = NO_WAIT, cause
    elif cause.reason == job_state.JOB_NOT_ENDED:
        timeout, failure = LONG_WAIT, cause
    elif cause.reason in START_WAITS:
        seconds = trial.spec.start_deadline_seconds
        message = f"{cause.message} The trial gave up after its startDeadlineSeconds of {seconds}."
        timeout, failure = timedelta(seconds=seconds), Cause("StartDeadlineExceeded", message)
    else:
        return None
    if (left := timeout - conditions.waited(status, cause.reason, now)) > timedelta():
        return now + left
    conditions.finish(status, FAILED, failure, now)
    return None
