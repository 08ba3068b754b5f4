"""Values reported through Katib's API, which gives a trial's name and nothing else about it."""

import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from katib_api.rpc.results_pb2 import ImportObservationsRequest
from katib_db_manager import limits, trials
from katib_db_manager.tables import check_size, observations, storable

# An imported row has its id in Katib's table in place of a digest, padded so that it sorts.
_IMPORTED = "katib/"
_IMPORT_KEY = _IMPORTED + "{:019}"
_IS_IMPORTED = observations.c.report_digest.between(
    _IMPORT_KEY.format(0), _IMPORT_KEY.format(2**63 - 1)
)


class Observation(NamedTuple):
    metric: str
    value: str
    time_micros: int


def check_observation_size(metric: str, value: str) -> None:
    check_size("A metric's name with its value", len(f"{metric}{value}".encode()))


def store(
    connection: sa.Connection, trial_name: str, namespace: str, report: list[Observation]
) -> None:
    """Add a report to the newest trial of this name, unless it repeats the one before it.

    Only that can be taken for a retry: where times are coarse, 0.5, 0.7, 0.5 is three values.
    """
    trial_id = trials.newest_named(connection, trial_name, namespace)
    key = {
        "trial_id": trial_id,
        "trial_name": trial_name,
        "report_digest": hashlib.sha256(json.dumps(report).encode()).hexdigest(),
    }
    owner = (
        observations.c.trial_id == trial_id if trial_id else trials.unclaimed(trial_name, namespace)
    )
    last = sa.select(observations.c.report_digest).where(owner).order_by(observations.c.id.desc())
    if report and connection.scalar(last.limit(1)) != key["report_digest"]:
        rows = [{**key, "namespace": namespace, **entry._asdict()} for entry in report]
        connection.execute(observations.insert(), rows)
        limits.check_observations(connection, owner)


def import_rows(
    connection: sa.Connection,
    trial_id: int,
    trial_name: str,
    rows: Sequence[ImportObservationsRequest.Row],
) -> int:
    """Add those of Katib's rows that come after the last one imported. Returns the last id."""
    owner = {"trial_id": trial_id, "trial_name": trial_name}
    newest = sa.select(observations.c.report_digest).filter_by(**owner).where(_IS_IMPORTED)
    key = connection.scalar(newest.order_by(observations.c.report_digest.desc()).limit(1))
    last_id = int(key.removeprefix(_IMPORTED)) if key else 0
    new = [
        {
            **owner,
            "namespace": "",
            "report_digest": _IMPORT_KEY.format(row.id),
            **Observation(row.metric, row.value, row.time_micros)._asdict(),
        }
        for row in rows
        if row.id > last_id
    ]
    if not new:
        return last_id
    connection.execute(observations.insert(), new)
    return rows[-1].id


def of_trial(connection: sa.Connection, trial_id: int, only_metric: str) -> list[Observation]:
    return _read(connection, observations.c.trial_id == trial_id, only_metric)


def of_unknown_trial(
    connection: sa.Connection, name: str, namespace: str, only_metric: str
) -> list[Observation]:
    return _read(connection, trials.unclaimed(name, namespace), only_metric)


def _read(
    connection: sa.Connection, owner: sa.ColumnElement[bool], only_metric: str
) -> list[Observation]:
    # What Katib was told came before anything that we were, though it may be stored later.
    imported_first = sa.case((_IS_IMPORTED, 0), else_=1)
    query = (
        sa.select(observations.c.metric, observations.c.value, observations.c.time_micros)
        .where(owner)
        .order_by(observations.c.time_micros, imported_first, observations.c.id)
    )
    if not only_metric:
        return [Observation(*row) for row in connection.execute(query)]
    rows = connection.execute(query.where(observations.c.metric == only_metric))
    # MySQL's comparison ignores trailing spaces.
    return [Observation(*row) for row in rows if row.metric == storable(only_metric)]
