"""Decides what an unfinished training job does next, as a function of its pods and the time."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from katib_api.jobs.training.base import Replica, ReplicaStates, TrainingJob
from katib_api.kube import conditions
from katib_api.kube.conditions import FAILED, RUNNING, SUCCEEDED, SUSPENDED, Cause
from katib_api.kube.objects import is_being_deleted, name_of, uid_of
from katib_api.kube.pod_state import PodState, pod_state, restart_count
from katib_api.models import labels
from katib_api.models.kinds import Object
from katib_api.models.training import JobStatus, ReplicaStatus
from katib_controller.pods import diagnosis
from katib_controller.runtime.reconciler import earliest
from katib_controller.training import restarts

RESTARTING = "Restarting"


@dataclass
class Decision:
    status: JobStatus
    waiting: Cause | None = None
    # The replicas that should have a Service, and those of them that need a pod.
    wanted: list[Replica] = field(default_factory=list)
    to_start: list[Replica] = field(default_factory=list)
    # Deleted only once the status is written, which holds the count of their failures.
    to_delete: list[Object] = field(default_factory=list)
    requeue_at: datetime | None = None


def decide(
    job: TrainingJob,
    previous: JobStatus,
    children: Sequence[Object],
    warnings: Mapping[str, Sequence[Object]],
    now: datetime,
) -> Decision:
    """Return the job's next status, and the pods to create and delete.

    `children` are the job's pods, and `warnings` their Warning Events by pod UID.
    """
    status = previous.model_copy(deep=True)
    conditions.begin(status, _cause(job, "Created", "is created"), now)
    if job.run_policy.suspend:
        return _suspend(job, status, children, now)
    if status.holds(SUSPENDED):
        resumed = _cause(job, "Resumed", "is resumed")
        conditions.set_condition(status, SUSPENDED, resumed, now, holds=False)
        status.start_time = now

    by_name = {name_of(pod): pod for pod in children}
    pods = {
        replica: by_name.pop(replica.name) for replica in job.replicas if replica.name in by_name
    }
    states: dict[Replica, PodState | None] = dict.fromkeys(job.replicas)
    states |= {replica: pod_state(pod, replica.main_container) for replica, pod in pods.items()}
    done = set(status.succeeded_replicas or ())
    states |= {replica: PodState.SUCCEEDED for replica in job.replicas if replica.name in done}
    succeeded = [replica.name for replica, state in states.items() if state is PodState.SUCCEEDED]
    status.succeeded_replicas = succeeded or None
    status.replica_statuses = _count(job, states)
    replaceable = _schedule_retries(status, pods, states, now)

    if final := _final_condition(job, status, pods, states, now):
        _finish(status, *final, now)
        return Decision(status, wanted=job.replicas)

    _mark_progress(job, status, pods, states, replaceable, now)
    causes = [
        diagnosis.why_waiting(pod, warnings.get(uid_of(pod), ()), now) for pod in pods.values()
    ]
    causes += [diagnosis.crash_loop(pods[r], r.main_container) for r in replaceable]
    to_start = [replica for replica in job.replicas if states[replica] is None]
    if to_start:
        causes.append(diagnosis.PODS_STARTING)
    pending = [pod for replica, pod in pods.items() if states[replica] is PodState.PENDING]
    timers = [
        deadline_of(job, status),
        *replaceable.values(),
        *map(diagnosis.slow_start_time, pending),
    ]
    leaving = [pod for pod in pods.values() if is_being_deleted(pod)]
    due = [pods[replica] for replica, time in replaceable.items() if time <= now]
    return Decision(
        status,
        waiting=diagnosis.most_telling(causes),
        wanted=job.replicas,
        to_start=to_start,
        to_delete=[*by_name.values(), *due, *leaving],
        requeue_at=earliest(moment for moment in timers if moment and moment > now),
    )


def _cause(job: TrainingJob, event: str, what: str) -> Cause:
    return Cause(f"{job.kind.name}{event}", f"{job.kind.name} {job.name} {what}.")


def _suspend(
    job: TrainingJob, status: JobStatus, children: Sequence[Object], now: datetime
) -> Decision:
    cause = _cause(job, "Suspended", "is suspended. Set runPolicy.suspend to false to run it")
    if status.holds(RUNNING):
        conditions.set_condition(status, RUNNING, cause, now, holds=False)
    conditions.remove_condition(status, RESTARTING)
    conditions.set_condition(status, SUSPENDED, cause, now)
    status.start_time = status.succeeded_replicas = None
    for counts in status.replica_statuses.values():
        counts.active = None
    return Decision(status, to_delete=list(children))


def _count(job: TrainingJob, states: ReplicaStates) -> dict[str, ReplicaStatus]:
    seen = Counter((replica.type, state) for replica, state in states.items())
    of_job = f"{labels.JOB_NAME}={job.name}"
    return {
        name: ReplicaStatus(
            selector=f"{of_job},{labels.REPLICA_TYPE}={name.lower()}" if job.is_scalable else None,
            active=seen[name, PodState.ACTIVE] or None,
            succeeded=seen[name, PodState.SUCCEEDED] or None,
            failed=seen[name, PodState.FAILED] + seen[name, PodState.DISRUPTED] or None,
        )
        for name in job.replica_specs
    }


def _schedule_retries(
    status: JobStatus,
    pods: Mapping[Replica, Object],
    states: dict[Replica, PodState | None],
    now: datetime,
) -> dict[Replica, datetime]:
    """Return when each pod that is retried may be replaced. FAILED is then final in `states`."""
    replaceable = {}
    for replica, pod in pods.items():
        state = states[replica]
        if state is PodState.FAILED or state is PodState.DISRUPTED:
            if restarts.is_retried(replica, pod, state):
                replaceable[replica] = restarts.record_failure(status, replica, pod, state, now)
            states[replica] = PodState.TERMINATING if replica in replaceable else PodState.FAILED
    return replaceable


def deadline_of(job: TrainingJob, status: JobStatus) -> datetime | None:
    seconds = job.run_policy.active_deadline_seconds
    if seconds is None or status.start_time is None:
        return None
    return status.start_time + timedelta(seconds=seconds)


def _final_condition(
    job: TrainingJob,
    status: JobStatus,
    pods: Mapping[Replica, Object],
    states: ReplicaStates,
    now: datetime,
) -> tuple[str, Cause] | None:
    if job.has_succeeded(states):
        return SUCCEEDED, _cause(job, "Succeeded", "has succeeded")
    reason = f"{job.kind.name}Failed"
    lost = [
        replica
        for replica, state in states.items()
        if state is PodState.FAILED and not job.tolerates_failure(replica, states)
    ]
    if lost:
        return FAILED, Cause(reason, _first_failure(lost, pods))
    limit = job.run_policy.backoff_limit
    if limit is not None and restarts.failure_count(status, pods) > limit:
        crashed = [
            r for r, pod in pods.items() if restart_count(pod) or r.name in (status.restarts or {})
        ]
        detail = f": {_first_failure(crashed, pods)}" if crashed else "."
        return FAILED, Cause(reason, f"The backoffLimit of {limit} restarts is used up{detail}")
    if (deadline := deadline_of(job, status)) and now >= deadline:
        seconds = job.run_policy.active_deadline_seconds
        return FAILED, Cause(reason, f"The job ran past its activeDeadlineSeconds of {seconds}.")
    return None


def _first_failure(replicas: Iterable[Replica], pods: Mapping[Replica, Object]) -> str:
    return diagnosis.first_failure([(pods[r], r.main_container) for r in replicas])


def _finish(status: JobStatus, condition_type: str, cause: Cause, now: datetime) -> None:
    conditions.remove_condition(status, RESTARTING)
    conditions.finish(status, condition_type, cause, now)
    status.succeeded_replicas = None
    for counts in status.replica_statuses.values():
        if condition_type == SUCCEEDED:
            counts.succeeded = (counts.succeeded or 0) + (counts.active or 0) or None
        counts.active = None


def _mark_progress(
    job: TrainingJob,
    status: JobStatus,
    pods: Mapping[Replica, Object],
    states: ReplicaStates,
    replaceable: Mapping[Replica, datetime],
    now: datetime,
) -> None:
    if replaceable:
        cause = Cause(f"{job.kind.name}Restarting", _first_failure(replaceable, pods))
        conditions.remove_condition(status, RUNNING)
        conditions.set_condition(status, RESTARTING, cause, now)
    elif any(states[replica] is PodState.ACTIVE for replica in job.deciding_replicas()):
        conditions.remove_condition(status, RESTARTING)
        conditions.set_condition(status, RUNNING, _cause(job, "Running", "is running"), now)
