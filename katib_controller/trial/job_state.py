"""Tells what a trial's job is doing, and why, from its own status and from its pods."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from enum import Enum, auto

from katib_api.jobs.end_conditions import compile_condition
from katib_api.jobs.registry import FRAMEWORKS, job_kind, pod_templates
from katib_api.kube.conditions import STOPPING, SUSPENDED, WAITING, Cause
from katib_api.kube.objects import (
    has_labels,
    is_being_deleted,
    is_kind,
    labels_of,
    name_of,
    status_of,
    true_condition,
    uid_of,
)
from katib_api.kube.pod_state import (
    PodState,
    container_statuses,
    exit_code,
    holds_resources,
    is_disrupted,
    restart_count,
    termination,
    was_stopped,
)
from katib_api.models import labels
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import JOB, POD, Object
from katib_api.models.trial import Trial
from katib_api.validation.training import parse_training_job
from katib_controller.pods import diagnosis
from katib_controller.pods.removal import force_delete_time
from katib_controller.runtime.reconciler import earliest
from katib_controller.training.will_succeed import will_succeed
from katib_controller.trial.job import (
    DEFAULT_BACKOFF_LIMIT,
    backoff_limit,
    count_replicas,
    has_one_trainer,
)
from katib_controller.trial.pods import is_primary, state_of, trainer_of
from katib_controller.trial.workloads import Workload

JOB_NOT_ENDED = "JobNotEnded"
_NO_POD_RUNS = "NoPodRuns"

# An operator that is there reacts to a new job, or to a pod's end, within this time.
_OPERATOR_DELAY = timedelta(seconds=15)


class JobPhase(Enum):
    ACTIVE = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    # Before its end.
    DELETED = auto()


def phase_of(trial: Trial, job: Object, workload: Workload) -> JobPhase:
    # A bare Pod ends as it is deleted, which says nothing about its trainer.
    if is_being_deleted(job) and (is_kind(job, POD) or not _meets_end_condition(trial, job)):
        return JobPhase.DELETED
    if _has_failed(trial, job, workload):
        return JobPhase.FAILED
    return JobPhase.SUCCEEDED if _has_succeeded(trial, job, workload) else JobPhase.ACTIVE


def _meets_end_condition(trial: Trial, job: Object) -> bool:
    conditions = trial.spec.success_condition, trial.spec.failure_condition
    return any(_match(expression, job) is not None for expression in conditions)


def _has_succeeded(trial: Trial, job: Object, workload: Workload) -> bool:
    matched = _match(trial.spec.success_condition, job) is not None
    if matched or _trainers_have_succeeded(trial, job, workload):
        return True
    # A trial that has ended in time must not miss its deadline because our operator is behind.
    is_operator_behind = workload.is_live and workload.is_operated and not _has_ended_by_kind(job)
    return is_operator_behind and will_succeed(job, workload.pods)


def _trainers_have_succeeded(trial: Trial, job: Object, workload: Workload) -> bool:
    """Whether all primary trainers have exited 0, although their job may never say so.

    Other operators wait for every container of a pod, and a mesh proxy never exits.
    """
    done = [
        pod
        for pod in workload.pods
        if is_primary(trial, pod) and state_of(trial, pod) is PodState.SUCCEEDED
    ]
    if has_one_trainer(job):
        return bool(done)
    is_kept_running = any(holds_resources(pod) or was_stopped(pod) for pod in done)
    return (
        is_kept_running and not workload.is_operated and 0 < _primary_count(trial, job) <= len(done)
    )


def _primary_count(trial: Trial, job: Object) -> int:
    replicas = (pod for found in pod_templates(job) for pod in found.pod_labels())
    count = sum(has_labels(pod, trial.spec.primary_pod_labels) for pod in replicas)
    # A Job's pods may come in several waves.
    is_in_waves = is_kind(job, JOB) and job["spec"].get("completionMode") != "Indexed"
    return max(count, job["spec"].get("completions", 0)) if is_in_waves else count


def _has_failed(trial: Trial, job: Object, workload: Workload) -> bool:
    if _trainers_have_succeeded(trial, job, workload):
        return False
    if _has_too_many_pods(trial, job) and not _meets_end_condition(trial, job):
        return True
    if is_kind(job, POD):
        is_over = state_of(trial, job) in (PodState.FAILED, PodState.DISRUPTED)
        if is_over or restart_count(job) > DEFAULT_BACKOFF_LIMIT:
            return True
    return _match(trial.spec.failure_condition, job) is not None


def is_done(trial: Trial, job: Object, workload: Workload) -> bool:
    """Whether nothing more of the job will run. Only such a job may be retained."""
    if _meets_end_condition(trial, job):
        return True
    # A bare Pod is seen by two watches, and that of pods may not have shown it yet.
    if any(map(holds_resources, workload.pods or ([job] if is_kind(job, POD) else []))):
        return False
    # The operator is about to say so itself, unless a pod has failed and makes it try again.
    will_end = _has_succeeded(trial, job, workload) and any(map(_exited_cleanly, workload.pods))
    return will_end or is_kind(job, POD)


def _exited_cleanly(pod: Object) -> bool:
    codes = (exit_code(pod, container["name"]) for container in pod["spec"]["containers"])
    return not was_stopped(pod) and all(code == 0 for code in codes)


def _has_too_many_pods(trial: Trial, job: Object) -> bool:
    limit = value_at(job, "spec", "runPolicy", "backoffLimit")
    return isinstance(limit, int) and len(trial.status.pod_uids or ()) > count_replicas(job) + limit


def why_failed(trial: Trial, job: Object, pods: Sequence[Object]) -> str:
    matched = _match(trial.spec.failure_condition, job) or {}
    message = str(matched.get("message") or matched.get("reason") or "")
    if not message and _has_too_many_pods(trial, job):
        message = "Its operator has replaced more pods than the backoffLimit allows."
    if failed := failed_pods(trial, pods):
        explained = diagnosis.first_failure([(p, trainer_of(trial, p)["name"]) for p in failed])
    else:
        # A batch Job deletes a crashing pod as it gives up.
        waiting = trial.status.condition(WAITING)
        was_crashing = waiting and waiting.reason in (diagnosis.CRASH_LOOP, STOPPING)
        explained = diagnosis.crash_message(waiting.message) if waiting and was_crashing else ""
    # Our own operator has said it already.
    if not explained or explained in message:
        return message or f"The {job['kind']} has failed, and does not say why."
    return f"{message.rstrip('.')}: {explained}" if message and not is_kind(job, POD) else explained


def failed_pods(trial: Trial, pods: Sequence[Object]) -> list[Object]:
    over = (PodState.FAILED, PodState.DISRUPTED)
    return [pod for pod in pods if state_of(trial, pod) in over or restart_count(pod)]


def why_node_is_lost(job: Object, pods: Sequence[Object], now: datetime) -> str | None:
    """Say which pod on a lost node keeps a batch Job waiting for ever, if one does.

    Such a Job replaces a pod only after its end, and its finalizer outlasts a deletion by force.
    """
    if is_kind(job, JOB) and job["spec"].get("podReplacementPolicy") == "Failed":
        for pod in pods:
            if is_being_deleted(pod) and holds_resources(pod) and force_delete_time(pod) <= now:
                return f"The node of {diagnosis.who_is(pod)} has not confirmed its deletion."
    return None


def why_peers_are_stranded(job: Object, workload: Workload) -> str | None:
    """Say which replica is being evicted from a training that it could not join again, if one is.

    The operator replaces any deleted pod, and the new one and its peers may then wait for each
    other for ever. restartPolicy Never says that the job does not survive losing a replica.
    """
    leaving = [*filter(is_being_deleted, workload.pods), *workload.deleted_pods]
    evicted = {name_of(pod): pod for pod in leaving if is_disrupted(pod)}
    parsed = parse_training_job(job).value if evicted and job["kind"] in FRAMEWORKS else None
    if parsed is None or len(parsed.replicas) == 1:
        return None
    for replica in parsed.replicas:
        pod, others = evicted.get(replica.name), dict.fromkeys(parsed.replicas, PodState.ACTIVE)
        if (
            pod
            and status_of(pod).get("phase", "Pending") != "Pending"
            and replica.restart_policy == "Never"
            and replica.type != "Evaluator"
            and replica.name not in (status_of(job).get("succeededReplicas") or ())
            and not parsed.tolerates_failure(replica, {**others, replica: PodState.FAILED})
        ):
            return diagnosis.why_failed(pod, replica.main_container)
    return None


def failed_but_running(trial: Trial, job: Object, workload: Workload) -> list[Object]:
    """Return the pods whose failed trainer is hidden from their operator by a running container."""
    pods = workload.pods if pod_templates(job) and not workload.is_operated else ()
    return [pod for pod in pods if state_of(trial, pod) is PodState.FAILED and holds_resources(pod)]


def why_waiting(trial: Trial, job: Object, workload: Workload, now: datetime) -> Cause | None:
    if waiting := true_condition(job, WAITING) or true_condition(job, SUSPENDED):
        return Cause(waiting.get("reason") or WAITING, waiting.get("message") or "It is suspended.")
    pods = workload.pods
    causes = [diagnosis.why_waiting(pod, workload.warnings[uid_of(pod)], now) for pod in pods]
    if _has_ended_by_kind(job) and now >= _overdue_time(job, pods):
        return _not_ended(trial, job)
    if refusal := _why_pods_are_missing(trial, job, workload, now):
        causes.append(refusal)
    elif not any(map(holds_resources, pods)):
        causes.append(_why_no_pod_runs(trial, job, workload, now))
    cause = diagnosis.most_telling(causes)
    if cause and cause.reason == diagnosis.CRASH_LOOP and not _will_restart(trial, job, workload):
        if now >= _overdue_time(job, pods) and not any(map(holds_resources, pods)):
            return _not_ended(trial, job)
        return Cause(STOPPING, diagnosis.crash_message(cause.message))
    return cause


def _will_restart(trial: Trial, job: Object, workload: Workload) -> bool:
    """Whether the job's policy gives its failed pods another try. Our operator says so itself."""
    if workload.is_operated:
        return False
    failed = failed_pods(trial, workload.pods)
    if value_at(job, "spec", "podFailurePolicy"):  # Its usual purpose is not to count these.
        failed = [pod for pod in failed if not is_disrupted(pod)]
    limit = backoff_limit(job)
    if isinstance(limit, int) and sum(max(restart_count(pod), 1) for pod in failed) > limit:
        return False
    never_restarted = {
        found.replica_type.lower()
        for found in pod_templates(job)
        if found.path and value_at(job, *found.path[:-1], "restartPolicy") == "Never"
    }
    return not any(labels_of(pod).get(labels.REPLICA_TYPE) in never_restarted for pod in failed)


def next_diagnosis(job: Object, pods: Sequence[Object], now: datetime) -> datetime | None:
    """Return when the mere passing of time changes what `why_waiting` says."""
    pending = (pod for pod in pods if status_of(pod).get("phase", "Pending") == "Pending")
    moments = [*map(diagnosis.slow_start_time, pending), _overdue_time(job, pods)]
    return earliest(moment for moment in moments if moment > now)


def _why_pods_are_missing(
    trial: Trial, job: Object, workload: Workload, now: datetime
) -> Cause | None:
    """Return what its operator has warned of since the last pod was made, if more are due."""
    over = (PodState.FAILED, PodState.DISRUPTED, PodState.TERMINATING)
    present = sum(state_of(trial, pod) not in over for pod in workload.pods)
    if _has_ended_by_kind(job) or present >= max(count_replicas(job), 1):
        return None
    newest = max((pod["metadata"]["creationTimestamp"] for pod in workload.pods), default="")
    # Any other warning may be harmless, so it explains a wait only once the pods are overdue.
    is_overdue = not workload.pods and now >= _overdue_time(job, ())
    warnings = [
        event
        for event in workload.warnings.get(uid_of(job), ())
        if (event.get("lastTimestamp") or event["metadata"]["creationTimestamp"]) >= newest
        and (is_overdue or event.get("reason", "").startswith("FailedCreate"))
    ]
    return diagnosis.why_no_pods(warnings)


def _why_no_pod_runs(trial: Trial, job: Object, workload: Workload, now: datetime) -> Cause | None:
    is_overdue = now >= _overdue_time(job, workload.pods)
    newest = max(workload.pods, key=lambda pod: pod["metadata"]["creationTimestamp"], default=None)
    if newest and state_of(trial, newest) is not PodState.SUCCEEDED and not _has_ended_by_kind(job):
        return diagnosis.crash_loop(newest, trainer_of(trial, newest)["name"])
    if newest:
        return _not_ended(trial, job) if is_overdue else None
    if status_of(job) and not pod_templates(job):
        # It may be queued, or work without pods: its operator is there, at least.
        message = f"The {job['kind']} has no pods. See its status, and its namespace's Events."
        return Cause(_NO_POD_RUNS, message) if is_overdue else None
    if not is_overdue:
        return diagnosis.PODS_STARTING
    return Cause(
        "NotPickedUp",
        f"The {job['kind']} has no pods: nothing seems to have picked it up. Check that its "
        "operator is running, and that it watches this namespace.",
    )


def _not_ended(trial: Trial, job: Object) -> Cause:
    message = (
        f"Training has ended, but the {job['kind']} meets neither its failureCondition nor its "
        f"successCondition, {trial.spec.success_condition}. Check both against the job's status, "
        "and that its operator is running."
    )
    # A workflow may rightly pause between its steps, so only a known kind is given up on.
    return Cause(JOB_NOT_ENDED if pod_templates(job) else _NO_POD_RUNS, message)


def _has_ended_by_kind(job: Object) -> bool:
    """Whether the job meets its kind's default conditions, which the trial's need not repeat."""
    kind = job_kind(job)
    own = (kind.success_condition, kind.failure_condition) if kind else ()
    return any(_match(expression, job) is not None for expression in own)


def _overdue_time(job: Object, pods: Sequence[Object]) -> datetime:
    """Return when an operator should have reacted to the job, and to its last container's end."""
    ends = (
        termination(status).get("finishedAt") for pod in pods for status in container_statuses(pod)
    )
    latest = max([job["metadata"]["creationTimestamp"], *filter(None, ends)])
    return datetime.fromisoformat(latest) + _OPERATOR_DELAY


def _match(expression: str | None, job: Object) -> Object | None:
    return compile_condition(expression).match(job) if expression else None
