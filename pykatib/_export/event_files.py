"""Writes an Experiment's trials to a folder as event files, a run for each trial.

The name of each file ends with its trial's UID. That is how a later export finds it, and it never
touches a file with another name.
"""

import io
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.plugins.hparams import metadata
from tensorboard.summary.writer.record_writer import RecordWriter

from katib_api.results.curves import Point
from katib_api.results.view import ExperimentView
from pykatib._export.records import RESULT_PREFIX, Curves, TrialRecord
from pykatib._export.tensorboard_runs import HParamsTable, Run, columns_run, merged_columns

_COLUMNS = "hparams"


class EventFiles:
    def __init__(self, folder: Path, view: ExperimentView, records: Sequence[TrialRecord]) -> None:
        self._folder = folder
        self._table = HParamsTable(view, records)
        columns = merged_columns([*_stored_columns(folder), self._table.columns])
        _write(folder, _COLUMNS, columns_run(columns))

    def write(self, record: TrialRecord, curves: Curves) -> bool:
        """Write a trial's run, and return whether it has changed."""
        folder = self._folder_of(record)
        # If the database has lost its points, the earlier export may be their only copy.
        curves = curves or _stored_curves(folder, record.uid)
        return _write(folder, record.uid, self._table.run_of(record, curves))

    def _folder_of(self, record: TrialRecord) -> Path:
        """Return a folder with no other events, which TensorBoard would mix with the trial's."""
        usual = self._folder / record.row.name
        spare = usual.with_name(f"{usual.name}-{record.uid[:8]}")
        if _own_files(usual, record.uid):
            return usual
        is_taken = usual.is_file() or any(usual.glob("*tfevents*"))
        return spare if is_taken or _own_files(spare, record.uid) else usual


def _own_files(folder: Path, owner: str) -> list[Path]:
    return list(folder.glob(f"events.out.tfevents.*.katib-{owner}"))


def _write(folder: Path, owner: str, run: Run) -> bool:
    content = io.BytesIO()
    writer = RecordWriter(content)
    for event in _events(run):
        writer.write(event.SerializeToString())
    earlier = _own_files(folder, owner)
    if [path.read_bytes() for path in earlier] == [content.getvalue()]:
        return False
    folder.mkdir(parents=True, exist_ok=True)
    # TensorBoard reads no file of this name, so it never sees half of one.
    partial = folder / f".katib-{owner}"
    partial.write_bytes(content.getvalue())
    for path in earlier[1:]:
        path.unlink()
    # In two steps, so that there is one file at every moment. A TensorBoard that is running sees
    # only a file with a new and later name.
    whole = partial.replace(earlier[0]) if earlier else partial
    whole.replace(folder / f"events.out.tfevents.{time.time():.6f}.katib-{owner}")
    return True


def _events(run: Run) -> Iterator[Any]:
    yield Event(wall_time=run.started, file_version="brain.Event:2")
    if run.curves:
        # It has a running TensorBoard drop the points of the file that this one replaces.
        yield Event(wall_time=run.started, session_log=SessionLog(status=SessionLog.START))
    for tag, content in run.hparams.items():
        event = Event(wall_time=run.started)
        plugin = {"plugin_data": {"plugin_name": metadata.PLUGIN_NAME, "content": content}}
        event.summary.value.add(tag=tag, metadata=plugin, tensor=metadata.NULL_TENSOR)
        yield event
    for tag, points in run.curves.items():
        for step, value, when in points:
            event = Event(wall_time=when.timestamp() if when else run.started, step=step)
            event.summary.value.add(tag=tag, simple_value=value)
            yield event


def _stored_columns(folder: Path) -> Iterator[Any]:
    for _, value in _stored_values(folder, _COLUMNS):
        yield metadata.parse_experiment_plugin_data(value.metadata.plugin_data.content)


def _stored_curves(folder: Path, owner: str) -> Curves:
    curves: Curves = {}
    for event, value in _stored_values(folder, owner):
        if value.HasField("simple_value") and not value.tag.startswith(RESULT_PREFIX):
            when = datetime.fromtimestamp(event.wall_time, UTC)
            curves.setdefault(value.tag, []).append(Point(event.step, value.simple_value, when))
    return curves


def _stored_values(folder: Path, owner: str) -> Iterator[tuple[Any, Any]]:
    for path in _own_files(folder, owner)[:1]:
        for event in LegacyEventFileLoader(str(path)).Load():
            yield from ((event, value) for value in event.summary.value)
