"""Each attempt's latest state, and how far its numbered batches have come."""

from typing import NamedTuple

import sqlalchemy as sa

from katib_api.metrics.attempt_order import oldest_first
from katib_api.rpc.results_pb2 import Attempt, ReportRequest
from katib_db_manager.errors import MissingBatches
from katib_db_manager.tables import attempts, new_id

# Built once: building a statement takes several times as long as running it.
_OF_TRIAL = sa.select(attempts).filter_by(trial_id=sa.bindparam("trial_id"))
_LOOK_UP = _OF_TRIAL.filter_by(
    **{name: sa.bindparam(name) for name in ("run", "pod_uid", "number")}
)
_INSERT = attempts.insert()
_UPDATE = attempts.update().filter_by(id=sa.bindparam("attempt_id"))


class StoredAttempt(NamedTuple):
    id: int
    attempt: Attempt
    point_count: int
    log_length: int
    log_skipped: bool


class BatchOffsets(NamedTuple):
    """Where a batch's points and output go."""

    attempt_id: int
    first_position: int
    log_end_offset: int


def accept_batch(
    connection: sa.Connection, trial_id: int, batch: ReportRequest
) -> BatchOffsets | None:
    """Record a batch in its attempt's row. Return None for a repeat or an outdated reading."""
    ref = batch.attempt.ref
    key = {"trial_id": trial_id, "run": ref.run, "pod_uid": ref.pod_uid, "number": ref.number}
    row = connection.execute(_LOOK_UP, key).first()
    if row and (batch.reading, batch.batch) < (row.reading, row.batch_count):
        return None

    expected = row.batch_count if row and row.reading == batch.reading else 0
    if batch.batch != expected:
        raise MissingBatches(
            f"Batch {batch.batch} came where batch {expected} was due. "
            "Send the attempt again as a new reading."
        )
    state = {
        "batch_count": batch.batch + 1,
        "point_count": len(batch.points),
        "log_length": len(batch.log),
        "log_skipped": batch.log_skipped,
        "message": batch.attempt.SerializeToString(),
    }
    if row is None or batch.batch == 0:
        if row:  # The earlier reading's points and log go with its row.
            connection.execute(sa.delete(attempts).filter_by(id=row.id))
        added = connection.execute(_INSERT, {**key, **state, "reading": batch.reading})
        return BatchOffsets(new_id(added), 0, len(batch.log))

    log_length = (0 if batch.log_skipped else row.log_length) + len(batch.log)
    state |= {
        "point_count": row.point_count + len(batch.points),
        "log_length": log_length,
        "log_skipped": row.log_skipped or batch.log_skipped,
    }
    connection.execute(_UPDATE, {**state, "attempt_id": row.id})
    return BatchOffsets(row.id, row.point_count, log_length)


def of_trial(connection: sa.Connection, trial_id: int) -> list[StoredAttempt]:
    """Return a trial's attempts, oldest first."""
    stored = [
        StoredAttempt(
            row.id,
            Attempt.FromString(row.message),
            row.point_count,
            row.log_length,
            row.log_skipped,
        )
        for row in connection.execute(_OF_TRIAL, {"trial_id": trial_id})
    ]
    return oldest_first(stored, lambda each: each.attempt.ref)
