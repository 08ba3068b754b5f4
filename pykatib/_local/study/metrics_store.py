"""Writes and reads a Study's curves and tracebacks in metrics.db, with no server between."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from katib_api.metrics.values import number_or_nan
from katib_controller.local.integrity import METRICS
from katib_db_manager.errors import BadRequest, DatabaseError
from pykatib._errors import Error
from pykatib._local.state_folder import StateFolder
from pykatib._local.study.reports import Reports

if TYPE_CHECKING:
    from katib_db_manager.database import Database


class MetricsStore:
    """Opens the database at its first use, as SQLAlchemy takes long to import."""

    def __init__(self, state: StateFolder) -> None:
        self._state = state
        self._database: Database | None = None

    def create(self) -> None:
        """Make the database if it is missing. A folder with Trials and without it is damaged."""
        if not (self._state.path / METRICS).exists():
            with self._opened():
                pass

    def store(self, reports: Reports, exit_code: int | None = None, log: str = "") -> None:
        from katib_db_manager.results_service import store_report

        with self._opened() as database:
            store_report(database, reports.next_batch(exit_code, log))
        reports.mark_stored()

    def curve(self, trial_uid: str, metric: str) -> list[float]:
        from katib_db_manager import points, trials

        with self._opened() as database, database.reading() as connection:
            if (trial_id := trials.find(connection, trial_uid, namespace="")) is None:
                return []
            found = points.counted(connection, trial_id, metric)
            return [number_or_nan(point.value) for *_, listed in found for point in listed]

    def close(self) -> None:
        if self._database:
            self._database.close()

    @contextmanager
    def _opened(self) -> Iterator["Database"]:
        from katib_db_manager.database import Database

        try:
            self._database = self._database or Database(self._state.metrics_url)
            yield self._database
        except (BadRequest, DatabaseError) as error:
            raise Error(str(error)) from error
