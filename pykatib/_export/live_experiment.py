"""Keeps TensorBoard's runs up to date with an Experiment."""

import time
from contextlib import aclosing
from dataclasses import dataclass

from katib_api.kube.conditions import PAUSED
from katib_api.models.kinds import Object
from katib_api.results.db_client import DbClient
from katib_api.results.trial_state import FINAL_STATES
from pykatib._client.client import Client
from pykatib._export.live_data import LiveData, thinned
from pykatib._export.records import Curves, TrialRecord, read_curves, records_of
from pykatib._export.tensorboard_runs import HParamsTable, columns_run

_LONGEST_REST_SECONDS = 600
# So that the running trials are not kept waiting while thousands of finished ones are read.
_READING_SECONDS = 3
_AT_REST = (*FINAL_STATES, PAUSED)


@dataclass(frozen=True)
class _Reading:
    curves: Curves
    # With its steps, as it may have gone on and been paused again.
    state: tuple[str, int | None]
    # By the monotonic clock: since when the trial has had this state, and when it was last read.
    since: float
    read: float


def _state_of(record: TrialRecord) -> tuple[str, int | None]:
    return record.row.state, record.row.steps


class LiveExperiment:
    def __init__(self, data: LiveData, db: DbClient) -> None:
        self._data = data
        self._db = db
        # By trial UID.
        self._readings: dict[str, _Reading] = {}

    async def refresh(self, client: Client, experiment: Object) -> str:
        """Read what is new. Return what the user should know of it, if anything."""
        view = await client.view(experiment)
        records = records_of(view)
        table = HParamsTable(view, records)
        try:
            await self._read(records)
        finally:  # The table is worth showing also while the DB manager is down.
            curves = {uid: reading.curves for uid, reading in self._readings.items()}
            runs = {r.row.name: table.run_of(r, curves.get(r.uid, {})) for r in records}
            self._data.runs = {".": columns_run(table.columns), **runs}
        return "" if records else "It has no trials so far."

    async def _read(self, records: list[TrialRecord]) -> None:
        began, known = time.monotonic(), self._readings
        self._readings = {r.uid: known[r.uid] for r in records if r.uid in known}
        due = [record for record in records if self._is_due(record, began)]
        due.sort(key=lambda r: (r.row.state in _AT_REST, r.uid in known))
        async with aclosing(read_curves(self._db, due)) as readings:
            async for record, curves in readings:
                now, last, state = time.monotonic(), known.get(record.uid), _state_of(record)
                since = last.since if last and last.state == state else now
                short = {metric: thinned(points) for metric, points in curves.items()}
                self._readings[record.uid] = _Reading(short, state, since, now)
                if record.row.state in _AT_REST and now > began + _READING_SECONDS:
                    break

    def _is_due(self, record: TrialRecord, now: float) -> bool:
        """Tell whether to read a trial. One at rest is read again, as points may come late."""
        last = self._readings.get(record.uid)
        if last is None or last.state != _state_of(record) or record.row.state not in _AT_REST:
            return True
        return now - last.read > min(5 + 3 * (last.read - last.since), _LONGEST_REST_SECONDS)
