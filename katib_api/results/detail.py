"""One trial in full: its row, conditions, Events, replicas, attempts and logs."""

from collections.abc import Awaitable, Sequence
from typing import TypeVar

from katib_api.kube.interface import Cluster, ClusterError
from katib_api.kube.objects import name_of, owner_key, status_of, timestamp, uid_of
from katib_api.kube.pod_state import container_statuses
from katib_api.models.conditional import Defaults
from katib_api.models.declared import parameters_of
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.results.curves import time_of
from katib_api.results.db_client import DbClient
from katib_api.results.errors import Unavailable
from katib_api.results.fields import objective_of
from katib_api.results.pods import events_of, live_logs, merged_logs, pods_of, with_attempts
from katib_api.results.ranking import Ranking
from katib_api.results.rows import as_interrupted, row_of
from katib_api.results.schemas import Attempt, Log, Note, Replica, TrialDetail
from katib_api.results.trial_state import TrialState
from katib_api.rpc import results_pb2 as pb

T = TypeVar("T")

_MOST_EVENTS = 20


async def detail_of(
    trial: Object, experiment: Object | None, reader: Cluster, db: DbClient, *, is_idle: bool
) -> TrialDetail:
    """Return all about a trial. A part that cannot be read becomes a warning."""
    warnings = list(status_of(trial).get("warnings") or [])

    async def part(what: str, reading: Awaitable[Sequence[T]]) -> Sequence[T]:
        try:
            return await reading
        except (ClusterError, Unavailable) as error:
            warnings.append(f"Its {what} cannot be read. {error}")
            return []

    state = TrialState.of(trial, Defaults.of(parameters_of(experiment or {})))
    row = row_of(state, Ranking.of(experiment) if experiment else Ranking())
    owner = owner_key(trial, EXPERIMENT.name)
    pods = await part("pods", pods_of(reader, trial))
    return TrialDetail(
        **dict(as_interrupted(row) if is_idle else row),
        namespace=trial["metadata"]["namespace"],
        experiment=owner.name if owner else None,
        reason=state.cause.reason if state.cause else "",
        objective=objective_of(trial).objective_metric_name,
        observation=value_at(trial, "status", "observation", "metrics") or [],
        conditions=conditions_of(trial),
        events=event_notes(await part("Events", events_of(reader, trial))),
        replicas=[replica_of(pod, is_idle=is_idle) for pod in pods],
        attempts=[*map(_attempt, await part("attempts", db.attempts(uid_of(trial))))],
        warnings=warnings,
    )


async def logs_of(trial: Object, reader: Cluster, db: DbClient) -> list[Log]:
    live = await live_logs(reader, trial)
    try:
        stored = await db.logs(uid_of(trial))
    except Unavailable:
        if not live:
            raise
        stored = []
    return [
        Log(
            pod=log.pod,
            attempt=attempt,
            text=log.tail.output.decode(errors="replace"),
            truncated=log.tail.truncated,
        )
        for log, attempt in with_attempts(merged_logs(stored, live))
    ]


def conditions_of(obj: Object) -> list[Note]:
    return [
        Note(
            time=condition.get("lastTransitionTime"),
            kind=condition["type"] if condition["status"] == "True" else f"Not {condition['type']}",
            reason=condition.get("reason", ""),
            message=condition.get("message", ""),
        )
        for condition in status_of(obj).get("conditions") or []
    ]


def event_notes(events: Sequence[Object]) -> list[Note]:
    return [
        Note(
            time=event.get("lastTimestamp") or event["metadata"]["creationTimestamp"],
            kind=event.get("type", ""),
            reason=event.get("reason", ""),
            message=event.get("message", ""),
        )
        for event in events[-_MOST_EVENTS:]
    ]


def replica_of(pod: Object, *, is_idle: bool) -> Replica:
    phase = status_of(pod).get("phase", "Pending")
    return Replica(
        name=name_of(pod),
        phase="Stopped" if is_idle and phase not in ("Succeeded", "Failed") else phase,
        node=pod["spec"].get("nodeName", ""),
        restarts=sum(status.get("restartCount", 0) for status in container_statuses(pod)),
    )


def _attempt(attempt: pb.Attempt) -> Attempt:
    ref = attempt.ref
    started = time_of(ref.start_micros)
    return Attempt(
        pod=ref.pod,
        run=ref.run + 1,
        number=ref.number,
        started=timestamp(started) if started else None,
        exit_code=attempt.exit_code if attempt.HasField("exit_code") else None,
    )
