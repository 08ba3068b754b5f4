"""The points that collectors send. All are stored; which of them count is decided on reading."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from katib_api.metrics.scoring import counted_series, recorded_series
from katib_api.rpc.results_pb2 import AttemptRef, Point
from katib_db_manager import attempts
from katib_db_manager.attempts import BatchOffsets, StoredAttempt
from katib_db_manager.tables import points, storable

_ROWS_PER_FETCH = 5000
_SQLITE_INSERT = str(points.insert().compile(dialect=sqlite.dialect()))


def append(connection: sa.Connection, offsets: BatchOffsets, new_points: Iterable[Point]) -> None:
    # In the order of the table's columns.
    rows = [
        (
            offsets.attempt_id,
            position,
            point.series_id,
            storable(point.value),
            # Asking whether a field is there takes longer than reading it.
            point.step or (0 if point.HasField("step") else None),
            point.time_micros,
        )
        for position, point in enumerate(new_points, offsets.first_position)
    ]
    if not rows:
        return
    if connection.dialect.name == "sqlite":
        # Straight to the driver: SQLAlchemy's work on each row costs more than SQLite's.
        connection.exec_driver_sql(_SQLITE_INSERT, rows)
    else:
        names = points.c.keys()
        connection.execute(points.insert(), [dict(zip(names, row, strict=True)) for row in rows])


def counted(
    connection: sa.Connection, trial_id: int, only_metric: str, *, with_unlisted: bool = True
) -> Iterator[tuple[AttemptRef, str, Iterator[Point]]]:
    """Yield the points that count for each attempt and metric, in the order they were read."""
    stored = attempts.of_trial(connection, trial_id)
    choose = recorded_series if with_unlisted else counted_series
    chosen = choose([each.attempt for each in stored])
    for each in stored:
        series_ids: dict[str, list[int]] = defaultdict(list)
        for attempt, series in chosen:
            if attempt.ref == each.attempt.ref and only_metric in ("", series.metric):
                series_ids[series.metric].append(series.id)
        for metric, ids in series_ids.items():
            yield each.attempt.ref, metric, _read(connection, each, ids)


def _read(
    connection: sa.Connection, attempt: StoredAttempt, series_ids: list[int]
) -> Iterator[Point]:
    query = (
        sa.select(points.c.series_id, points.c.value, points.c.step, points.c.time_micros)
        .where(points.c.attempt_id == attempt.id, points.c.series_id.in_(series_ids))
        .order_by(points.c.position)
    )
    # In pages: a server's cursor would stay open on a pooled connection if the reader left early.
    for first in range(0, attempt.point_count, _ROWS_PER_FETCH):
        page = query.where(points.c.position.between(first, first + _ROWS_PER_FETCH - 1))
        for series_id, value, step, time_micros in connection.execute(page).all():
            yield Point(series_id=series_id, value=value, step=step, time_micros=time_micros)
