"""Limits what one trial may store, counting what the current transaction has added too."""

import sqlalchemy as sa

from katib_db_manager.errors import OverLimit
from katib_db_manager.tables import attempts, observations, pod_logs

# Far above what real trainers report.
POINTS = 5_000_000
# Each has a log tail of its own.
ATTEMPTS = 2_000

_TRIAL = sa.bindparam("trial_id", type_=sa.BigInteger)
_POINT_COUNT = sa.select(sa.func.sum(attempts.c.point_count)).filter_by(trial_id=_TRIAL)
_ATTEMPT_COUNTS = sa.select(
    *(
        sa.select(sa.func.count()).select_from(table).filter_by(trial_id=_TRIAL).scalar_subquery()
        for table in (attempts, pod_logs)
    )
)


def check_points(connection: sa.Connection, trial_id: int) -> None:
    total = connection.scalar(_POINT_COUNT, {"trial_id": trial_id})
    _check(total or 0, POINTS, "values", "Report less often.")


def check_observations(connection: sa.Connection, owner: sa.ColumnElement[bool]) -> None:
    # Counting at every report would be quadratic, and the range of the ids comes from an index.
    first, last = (
        connection.scalar(sa.select(end(observations.c.id)).where(owner))
        for end in (sa.func.min, sa.func.max)
    )
    if last - first < POINTS:
        return
    total = sa.select(sa.func.count()).select_from(observations).where(owner)
    _check(connection.scalar(total) or 0, POINTS, "values", "Report less often.")


def check_attempts(connection: sa.Connection, trial_id: int) -> None:
    total = sum(connection.execute(_ATTEMPT_COUNTS, {"trial_id": trial_id}).one())
    _check(total, ATTEMPTS, "attempts and pods' logs", "Lower the job's backoffLimit.")


def _check(count: int, limit: int, what: str, fix: str) -> None:
    if count > limit:
        raise OverLimit(f"A trial may store at most {limit:,} {what}. {fix}")
