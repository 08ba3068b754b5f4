"""Log tails. A collector's is kept in chunks, so a batch writes only its own bytes."""

import sqlalchemy as sa

from katib_api.metrics.attempt_order import oldest_first
from katib_api.rpc.results_pb2 import GetLogsReply, ReportRequest, StoreLogRequest
from katib_db_manager import attempts
from katib_db_manager.attempts import BatchOffsets, StoredAttempt
from katib_db_manager.tables import log_chunks, pod_logs

_TAIL_BYTES = 2**20
# The byte before the tail tells whether the tail starts a line.
_KEPT_BYTES = _TAIL_BYTES + 1

_INSERT_CHUNK = log_chunks.insert()
_DELETE_CHUNKS = sa.delete(log_chunks).filter_by(attempt_id=sa.bindparam("attempt_id"))
_DELETE_OLD_CHUNKS = _DELETE_CHUNKS.where(log_chunks.c.end_offset <= sa.bindparam("kept_from"))


def append(connection: sa.Connection, offsets: BatchOffsets, batch: ReportRequest) -> None:
    owner, end = {"attempt_id": offsets.attempt_id}, offsets.log_end_offset
    if batch.log_skipped:
        connection.execute(_DELETE_CHUNKS, owner)
    elif batch.log and end > _KEPT_BYTES:
        connection.execute(_DELETE_OLD_CHUNKS, {**owner, "kept_from": end - _KEPT_BYTES})
    if batch.log:
        chunk = {**owner, "end_offset": end, "data": batch.log[-_KEPT_BYTES:]}
        connection.execute(_INSERT_CHUNK, chunk)


def store_pod_log(connection: sa.Connection, trial_id: int, request: StoreLogRequest) -> None:
    """Keep what the controller read from a pod, unless the pod's collector has delivered."""
    pod_uid = request.attempt.pod_uid
    collected = (each.attempt for each in attempts.of_trial(connection, trial_id))
    if any(attempt.closed and attempt.ref.pod_uid == pod_uid for attempt in collected):
        return
    log = GetLogsReply(
        attempt=request.attempt,
        tail=_tail(request.tail),
        truncated=request.truncated or len(request.tail) > _TAIL_BYTES,
    )
    key = {"trial_id": trial_id, "pod_uid": pod_uid}
    connection.execute(sa.delete(pod_logs).filter_by(**key))
    if log.tail:
        connection.execute(pod_logs.insert(), {**key, "message": log.SerializeToString()})


def of_trial(connection: sa.Connection, trial_id: int) -> list[GetLogsReply]:
    """Return a trial's logs, oldest first.

    A pod's stored log replaces its last attempt's, unless the collector has since sent that in
    full, with what the trainer printed as it was being stopped.
    """
    messages = connection.scalars(sa.select(pod_logs.c.message).filter_by(trial_id=trial_id))
    logs = [GetLogsReply.FromString(message) for message in messages]
    collected = attempts.of_trial(connection, trial_id)
    last_of_pod = {each.attempt.ref.pod_uid: each for each in collected}
    in_full = {uid for uid, last in last_of_pod.items() if last.attempt.closed and last.log_length}
    logs = [log for log in logs if log.attempt.pod_uid not in in_full]
    replaced = set()
    for log in logs:
        if last := last_of_pod.get(log.attempt.pod_uid):
            replaced.add(last.id)
            # Only the collector knows the attempt's number and start.
            log.attempt.CopyFrom(last.attempt.ref)
    logs += [
        _collected_log(connection, each)
        for each in collected
        if each.log_length and each.id not in replaced
    ]
    return oldest_first(logs, lambda log: log.attempt)


def _collected_log(connection: sa.Connection, stored: StoredAttempt) -> GetLogsReply:
    chunks = connection.scalars(
        sa.select(log_chunks.c.data)
        .filter_by(attempt_id=stored.id)
        .order_by(log_chunks.c.end_offset)
    )
    return GetLogsReply(
        attempt=stored.attempt.ref,
        tail=_tail(b"".join(chunks)),
        truncated=stored.log_skipped or stored.log_length > _TAIL_BYTES,
    )


def _tail(output: bytes) -> bytes:
    if len(output) <= _TAIL_BYTES:
        return output
    newline = output.find(b"\n", -_KEPT_BYTES, -1)
    return output[newline + 1 :] if newline >= 0 else output[-_TAIL_BYTES:]
