"""`katib export`."""

import asyncio
import shlex
from collections.abc import Callable, Sequence
from contextlib import aclosing, nullcontext
from pathlib import Path

from katib_api.results import export
from katib_api.results.db_client import DbClient
from pykatib._client.client import Client
from pykatib._display.terminal import print_data, stderr, text
from pykatib._errors import BadInput
from pykatib._export.libraries import prepare_mlflow, prepare_tensorboard
from pykatib._export.records import Curves, TrialRecord, read_curves, records_of


async def print_curves(client: Client, name: str, *, as_json: bool) -> None:
    records = records_of(await client.find_view(name))
    async with aclosing(DbClient(client.open_db_manager)) as db:
        trials = ((record.row.name, curves) async for record, curves in read_curves(db, records))
        async for piece in (export.curves_as_json if as_json else export.curves_as_csv)(trials):
            print_data(piece)


async def to_tensorboard(client: Client, name: str, folder: Path) -> None:
    prepare_tensorboard()
    from pykatib._export.event_files import EventFiles

    view = await client.find_view(name)
    records = records_of(view)
    try:
        summary = await _write_all(client, records, EventFiles(folder, view, records).write)
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise BadInput(f"cannot write to {error.filename or folder}: {cause}.") from error
    stderr.print(
        text(f"{summary} See them with `tensorboard --logdir {shlex.quote(str(folder))}`.")
    )


async def to_mlflow(client: Client, name: str, uri: str) -> None:
    prepare_mlflow()
    view = await client.find_view(name)
    from pykatib._export.mlflow_runs import MlflowRuns, explaining_errors, without_passwords

    with explaining_errors(uri):
        runs = MlflowRuns(uri, view)
        summary = await _write_all(client, records_of(view), runs.write)
    where = f"the experiment {runs.experiment_name} at {without_passwords(uri)}"
    stderr.print(text(f"{summary} They are in {where}."))


async def _write_all(
    client: Client, records: Sequence[TrialRecord], write: Callable[[TrialRecord, Curves], bool]
) -> str:
    """Write each trial, and return a sentence on how many have changed."""
    changed = done = 0
    async with aclosing(DbClient(client.open_db_manager)) as db:
        with stderr.status("") if stderr.is_terminal else nullcontext() as status:
            async for record, curves in read_curves(db, records):
                changed += await asyncio.to_thread(write, record, curves)
                done += 1
                if status:
                    status.update(f"{done} of {len(records)} trials")
    return f"Runs: {changed} written, {done - changed} unchanged."
