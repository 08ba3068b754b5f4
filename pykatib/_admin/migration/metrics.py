"""Copies each Trial's rows from Katib's table to our DB manager."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import grpc

from katib_api.kube.interface import Key
from katib_api.kube.objects import is_being_deleted, name_of, status_of, uid_of
from katib_api.models.kinds import Object
from katib_api.rpc.results_pb2 import ImportObservationsRequest, TrialRef
from katib_db_manager.katib_table import KatibTable, Row, RowRange
from katib_db_manager.tables import ROW_BYTES
from pykatib._admin.migration.checks import duplicate_names
from pykatib._admin.migration.executor import Executor
from pykatib._admin.migration.katibs_database import TableReader
from pykatib._errors import BadInput

if TYPE_CHECKING:
    from katib_api.rpc.results_pb2_grpc import ResultsAsyncStub

PAGE_ROWS = 5000

_CALL_SECONDS = 120
_PAGES_PER_PROGRESS_LINE = 100


@dataclass(frozen=True)
class Plan:
    """Assigns the rows of Katib's table to Trials. A row has only a trial's name to go by."""

    owners: dict[str, Object]
    row_ranges: Mapping[str, RowRange]
    shared_names: set[str]

    @classmethod
    def of(cls, trials: Sequence[Object], row_ranges: Mapping[str, RowRange]) -> "Plan":
        shared = duplicate_names(list(trials))
        owners = {
            name_of(trial): trial
            for trial in trials
            # The rows of a trial that has been run again are those of the run that was lost.
            if not (name_of(trial) in shared or is_being_deleted(trial))
            and not status_of(trial).get("reruns")
        }
        return cls(owners, row_ranges, shared & row_ranges.keys())

    def describe(self, executor: Executor) -> None:
        owned = self._rows(self.owners.keys() & self.row_ranges.keys())
        ambiguous = self._rows(self.shared_names)
        executor.say(f"rows in Katib's table that belong to a Trial: {owned:,}")
        if rest := self._rows(set(self.row_ranges)) - owned - ambiguous:
            executor.say(
                f"rows of Trials that are gone, or of lost runs, which stay behind: {rest:,}"
            )
        for name in sorted(self.shared_names):
            executor.say(
                f"warning: the rows of {name} stay behind, because several namespaces have a "
                "Trial of that name. Those Trials keep their results, and have no curves."
            )

    def _rows(self, names: set[str]) -> int:
        return sum(self.row_ranges[name].rows for name in names)


async def copy_rows(
    executor: Executor, plan: Plan, source: TableReader, results: "ResultsAsyncStub"
) -> None:
    """Copy the rows that our DB manager lacks. An interrupted copy goes on where it stopped."""
    # Also for a trial with no rows: being known, it gets what is reported under its name.
    last_copied = {name: await _send(results, trial, []) for name, trial in plan.owners.items()}
    pending = {
        name: extent
        for name, extent in plan.row_ranges.items()
        if name in last_copied and extent.last_id > last_copied[name]
    }
    if not pending:
        return
    executor.begin(f"copy the rows that pykatib lacks, for Trials: {len(pending):,}")
    position = min(max(last_copied[name], extent.first_id - 1) for name, extent in pending.items())
    end = max(extent.last_id for extent in pending.values())
    copied = pages = 0
    while position < end and (
        page := await source.read(partial(KatibTable.page, after_id=position, size=PAGE_ROWS))
    ):
        by_trial = defaultdict(list)
        for name, row in page:
            if name in pending and row.id > last_copied[name] and _fits(executor, name, row):
                by_trial[name].append(row)
        for name, rows in by_trial.items():
            await _send(results, plan.owners[name], rows)
            copied += len(rows)
        position, pages = page[-1][1].id, pages + 1
        if pages % _PAGES_PER_PROGRESS_LINE == 0:
            executor.say(f"at row {position:,} of {end:,}")
    executor.say(f"rows copied: {copied:,}")


def _fits(executor: Executor, name: str, row: Row) -> bool:
    if len(f"{row.metric}{row.value}".encode()) <= ROW_BYTES:
        return True
    executor.say(f"warning: row {row.id} of {name} stays behind, because it is over 1 MiB.")
    return False


async def _send(results: "ResultsAsyncStub", trial: Object, rows: list[Row]) -> int:
    """Send a trial's rows, and return the id of the last one that the DB manager has."""
    key = Key.of(trial)
    ref = TrialRef(namespace=key.namespace, name=key.name, uid=uid_of(trial))
    request = ImportObservationsRequest(trial=ref, rows=rows)
    try:
        reply = await results.ImportObservations(request, timeout=_CALL_SECONDS)
    except grpc.aio.AioRpcError as error:
        if error.code() == grpc.StatusCode.UNIMPLEMENTED:
            raise BadInput("the DB manager is older than this command. Upgrade it.") from error
        raise BadInput(
            f"the DB manager did not take the rows of {key} ({error.code().name}): "
            f"{error.details()} Check its pod, and run this again to go on from there."
        ) from error
    return int(reply.last_id)
