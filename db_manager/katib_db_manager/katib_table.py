"""Reads Katib's table `observation_logs`, in MySQL or PostgreSQL. It never writes there."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from katib_api.rpc.results_pb2 import ImportObservationsRequest
from katib_db_manager.database import SERVERS, cause_of, location_of
from katib_db_manager.errors import DatabaseError

Row = ImportObservationsRequest.Row

_LOGS = sa.table(
    "observation_logs", *map(sa.column, ("trial_name", "id", "time", "metric_name", "value"))
)
# Katib stores UTC with no zone.
_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001
_NO_TIME = datetime.min  # noqa: DTZ901
# Counting reads the whole table, which has no index but its key.
_READ_SECONDS = 3600


class RowRange(NamedTuple):
    """The count and the id range of the rows under one trial name."""

    rows: int
    first_id: int
    last_id: int


class KatibTable:
    """A reader of the table. It uses one connection, because a forwarded port takes only one."""

    def __init__(self, url: sa.URL, via: tuple[str, int] | None = None) -> None:
        """Connect to the URL's server, through the address `via` if one is given."""
        self._url = url
        server = SERVERS.get(url.get_backend_name())
        if server is None:
            raise DatabaseError("Katib's database is MySQL or PostgreSQL. Give the URL of that.")
        arguments = server.connect_args(url)
        if "read_timeout" in arguments:
            arguments["read_timeout"] = _READ_SECONDS
            # It would limit the idle time, which passes while pykatib starts.
            arguments.pop("init_command", None)
        if via:
            # PostgreSQL's certificate is still checked against the host's name.
            is_postgresql = url.get_backend_name() == "postgresql"
            arguments |= {"hostaddr" if is_postgresql else "host": via[0], "port": via[1]}
        # For an option that it cannot use, a driver raises whatever it meets.
        with self._as_database_errors(Exception):
            self._connection = sa.create_engine(
                url, connect_args=arguments, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool
            ).connect()

    def row_ranges(self) -> dict[str, RowRange]:
        ids = _LOGS.c.id
        query = sa.select(_LOGS.c.trial_name, sa.func.count(), sa.func.min(ids), sa.func.max(ids))
        found = self._fetch(query.group_by(_LOGS.c.trial_name))
        return {name: RowRange(*extent) for name, *extent in found}

    def page(self, after_id: int, size: int) -> list[tuple[str, Row]]:
        """Return the next rows by rising id, each with its trial's name."""
        query = sa.select(_LOGS).where(_LOGS.c.id > after_id).order_by(_LOGS.c.id).limit(size)
        return [
            (name, Row(id=row_id, metric=metric, value=value, time_micros=_micros(time)))
            for name, row_id, time, metric, value in self._fetch(query)
        ]

    def close(self) -> None:
        self._connection.close()

    def _fetch(self, query: sa.Executable) -> list[Any]:
        with self._as_database_errors(sa.exc.DBAPIError):
            return list(self._connection.execute(query))

    @contextmanager
    def _as_database_errors(self, failure: type[Exception]) -> Iterator[None]:
        try:
            yield
        except failure as error:
            location, cause = location_of(self._url), cause_of(error, self._url)
            raise DatabaseError(f"cannot read Katib's metrics in {location}: {cause}.") from None


def _micros(time: object) -> int:
    """Convert a row's time, which may be null, or text for MySQL's zero date."""
    moment = time if isinstance(time, datetime) else _NO_TIME
    return (moment - _EPOCH) // timedelta(microseconds=1)
