"""Finds a trial's row, by UID for our calls and by name alone for Katib's.

A `namespace` is the one to which the caller is confined. If it is empty, all are searched.
"""

import time

import sqlalchemy as sa

from katib_api.rpc.results_pb2 import TrialRef
from katib_db_manager.errors import AmbiguousName
from katib_db_manager.tables import new_id, observations, trials

# Built once: building a statement takes several times as long as running it.
_FIND = sa.select(trials.c.id).filter_by(uid=sa.bindparam("uid"))
_FIND_WITHIN = _FIND.filter_by(namespace=sa.bindparam("namespace"))
_LOCK = _FIND.with_for_update()
_INSERT = trials.insert()
_CLAIM_OBSERVATIONS = observations.update().where(
    observations.c.trial_name == sa.bindparam("name"),
    observations.c.trial_id.is_(None),
    (observations.c.namespace == "") | (observations.c.namespace == sa.bindparam("own_namespace")),
)


def find(connection: sa.Connection, uid: str, namespace: str) -> int | None:
    query = _FIND_WITHIN if namespace else _FIND
    trial_id: int | None = connection.scalar(query, {"uid": uid, "namespace": namespace})
    return trial_id


def get_or_create(connection: sa.Connection, trial: TrialRef, start_micros: int) -> int:
    """Find or add the trial, and hold off its other writers until the transaction ends.

    The transaction must hold the lock of the trial's name, as must one that stores by name:
    otherwise each could miss the other's new rows, and a reported value would belong to no trial.
    """
    trial_id: int | None = connection.scalar(_LOCK, {"uid": trial.uid})
    if trial_id is not None:
        return trial_id
    row = {
        "uid": trial.uid,
        "namespace": trial.namespace,
        "name": trial.name,
        "start_micros": start_micros or time.time_ns() // 1000,
    }
    trial_id = new_id(connection.execute(_INSERT, row))
    # A trainer can report through Katib's API before its collector sends anything.
    claimant = {"name": trial.name, "own_namespace": trial.namespace, "trial_id": trial_id}
    connection.execute(_CLAIM_OBSERVATIONS, claimant)
    return trial_id


def unclaimed(name: str, namespace: str) -> sa.ColumnElement[bool]:
    """Return the condition for observations under a name that no known trial has."""
    return sa.and_(
        observations.c.trial_name == name,
        observations.c.trial_id.is_(None),
        _within(observations, namespace),
    )


def newest_named(connection: sa.Connection, name: str, namespace: str) -> int | None:
    """Return the newest trial of a name, which is the one that a caller of Katib's API means."""
    same_name = connection.execute(
        sa.select(trials.c.id, trials.c.namespace)
        .where(trials.c.name == name, _within(trials, namespace))
        .order_by(trials.c.start_micros.desc(), trials.c.id.desc())
    ).all()
    if len({trial.namespace for trial in same_name}) > 1:
        raise AmbiguousName(
            f"Several namespaces have a trial named {name}, and this call does not say which is "
            "meant. Give their Experiments different names."
        )
    return same_name[0].id if same_name else None


def stored(connection: sa.Connection, namespace: str) -> list[TrialRef]:
    """Return all trials, and a ref with no UID for each name with only unclaimed observations."""
    known = sa.select(trials.c.namespace, trials.c.name, trials.c.uid)
    named = sa.select(observations.c.namespace, observations.c.trial_name, sa.literal("")).where(
        observations.c.trial_id.is_(None), _within(observations, namespace)
    )
    queries = (known.where(_within(trials, namespace)), named.distinct())
    rows = (row for query in queries for row in connection.execute(query))
    return [TrialRef(namespace=space, name=name, uid=uid) for space, name, uid in rows]


def delete(connection: sa.Connection, uid: str, namespace: str) -> None:
    connection.execute(trials.delete().where(trials.c.uid == uid, _within(trials, namespace)))


def delete_unclaimed(connection: sa.Connection, ref: TrialRef, namespace: str) -> None:
    exactly = unclaimed(ref.name, namespace) & (observations.c.namespace == ref.namespace)
    connection.execute(observations.delete().where(exactly))


def delete_named(connection: sa.Connection, name: str, namespace: str) -> None:
    """Delete all trials of a name, or the next read by name would return an older one's values."""
    if newest_named(connection, name, namespace) is not None:
        connection.execute(trials.delete().where(trials.c.name == name, _within(trials, namespace)))
    connection.execute(observations.delete().where(unclaimed(name, namespace)))


def _within(table: sa.Table, namespace: str) -> sa.ColumnElement[bool]:
    return table.c.namespace == namespace if namespace else sa.true()
