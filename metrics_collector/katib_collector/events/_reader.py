"""Reads one attempt's event files. Pure: bytes in, points out.

A folder may also hold the events of earlier attempts, earlier pods and, when it is read again,
later attempts. Their dates tell them apart, which takes no state that a restart would lose: in
each file, the attempt owns the records from the first one dated at or after its start, up to the
first one dated at or after the next attempt's.
"""

import posixpath
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import compress, repeat
from operator import is_
from pathlib import PurePosixPath
from typing import Any

from google.protobuf.message import DecodeError

from katib_api.metrics.accumulator import (
    LATEST_RULE,
    AttemptAccumulator,
    PointTuple,
    SeriesAccumulator,
    SeriesKey,
)
from katib_api.metrics.qualifiers import Form, Label, MetricQuery, parts_of, split_of
from katib_api.rpc.results_pb2 import Attempt, Series
from katib_api.rpc.tfevents_pb2 import Event, Summary, Value
from katib_collector.events._records import LARGEST_RECORD, RecordSplitter
from katib_collector.events._scalars import Scalar, format_scalars, read_scalar

_MAX_REMEMBERED_TAGS = 10_000
_MAX_NAMES = 500
_LAST_PLAUSIBLE_MICROS = 1e17
_EARLIER_EVENTS = "earlier events"


@dataclass
class _File:
    path: str
    folder: str
    start_micros: int
    records: RecordSplitter = field(default_factory=RecordSplitter)
    # The latest date so far, so that a file's own order holds when its writer's clock steps back.
    clock_micros: int = 0


@dataclass(slots=True)
class _PointColumns:
    """The values of one chunk, in columns, which are faster to work on than single points."""

    series: list[SeriesAccumulator] = field(default_factory=list)
    scalars: list[Scalar] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)
    dates_micros: list[int] = field(default_factory=list)

    def accumulate(self, path: str) -> list[PointTuple]:
        """Add the values to their series, and return them as points."""
        texts, numbers = format_scalars(self.scalars)
        distinct = dict.fromkeys(self.series)
        for series in distinct:
            columns: list[list[Any]] = [numbers, self.steps, texts, self.dates_micros]
            if len(distinct) > 1:
                is_own = list(map(is_, self.series, repeat(series)))
                columns = [list(compress(column, is_own)) for column in columns]
            own_numbers, steps, own_texts, dates = columns
            series.add_all(own_numbers, steps, own_texts[-1], dates[-1], path)
        ids = [series.id for series in self.series]
        return list(zip(ids, texts, self.steps, self.dates_micros, strict=True))


class EventReader:
    """Parses event files, each named by its path below `root` and fed in order in any chunks."""

    def __init__(
        self,
        metrics: Sequence[str],
        root: str = "/",
        start_micros: int = 0,
        folder_of: Callable[[str], str] = posixpath.dirname,
        rule: int = LATEST_RULE,
    ) -> None:
        self._folder_of = folder_of
        self._accumulator = AttemptAccumulator(metrics, rule)
        self._root = PurePosixPath(root)
        self._start_micros = start_micros
        self._files: dict[str, _File] = {}
        # For each folder.
        self._series_by_tag: dict[str, dict[bytes, list[SeriesAccumulator]]] = {}
        self._remembered_tags = 0
        self._names: set[str] = set()
        # The next attempt's start, once it is known.
        self.end_micros = sys.maxsize

    def feed(self, path: str, chunk: bytes) -> list[PointTuple]:
        file = self._files.get(path) or self._begin(path, self._start_micros)
        return self._read(file, file.records.feed(chunk))

    def finish(self, path: str) -> list[PointTuple]:
        """Read the rest of a file that has ended. If it is fed again, that is from its start."""
        file = self._files.get(path)
        if file is None:
            return []
        points = self._read(file, file.records.finish())
        file.records = RecordSplitter()
        return points

    def last_date_micros(self, path: str) -> int:
        return self._files[path].clock_micros if path in self._files else 0

    def has_found_nothing(self) -> bool:
        return self._accumulator.is_empty()

    def ignore_dates(self, path: str) -> None:
        """Count a file whatever its dates. Feed it again from its first byte."""
        self._begin(path, start_micros=0)
        self._accumulator.remove_warning(_EARLIER_EVENTS)
        self._accumulator.warn_once(
            "adopted",
            f"The events in {self._root / path} are dated before the trainer started. They count "
            "because the file was written while it ran, and it reported nothing else.",
        )

    def warn_of_earlier_events(self, path: str) -> None:
        self._accumulator.warn_once(
            _EARLIER_EVENTS,
            f"Events from before this attempt started were left out, as in {self._root / path}. "
            "If they are another trial's, give each trial a folder of its own.",
        )

    def warn_unreadable(self, path: str, error: OSError) -> None:
        warning = f"Could not read {self._root / path}: {error.strerror}."
        self._accumulator.warn_once(f"unreadable {path}", warning)

    def clear_unreadable(self, path: str) -> None:
        self._accumulator.remove_warning(f"unreadable {path}")

    def describe(self) -> Attempt:
        """Return the series, names and warnings so far."""
        return self._accumulator.describe(self._names)

    def _begin(self, path: str, start_micros: int) -> _File:
        file = self._files[path] = _File(path, self._folder_of(path), start_micros)
        return file

    def _read(self, file: _File, records: list[bytes]) -> list[PointTuple]:
        found = self._find(file, records)
        self._warn_of_skipped_records(file)
        return found.accumulate(file.path)

    def _find(self, file: _File, records: list[bytes]) -> _PointColumns:
        found = _PointColumns()
        # This loop is much of the sidecar's work, and protobuf is slow to make a Python object. So
        # all records are merged into one message, in which their values follow each other.
        event = Event(summary=Summary())
        merge, values, end = event.MergeFromString, event.summary.values, 0
        series_by_tag = self._series_by_tag.setdefault(file.folder, {})
        clock_micros = file.clock_micros
        # The same as a float, since comparing a float with a large integer is slow.
        latest_date = float(clock_micros)
        records.reverse()
        while records:
            event.step = 0
            try:
                merge(records.pop())  # So a large one is freed before its values are read.
            except DecodeError:
                file.records.damaged = True
                event.wall_time, end = 0, len(values)
                continue
            index, end = end, len(values)
            date_micros = event.wall_time * 1e6
            if latest_date < date_micros < _LAST_PLAUSIBLE_MICROS:
                latest_date, clock_micros = date_micros, date_micros.__round__()
            if clock_micros >= self.end_micros:
                break
            if clock_micros < file.start_micros:
                if index < end:
                    self.warn_of_earlier_events(file.path)
                continue
            while index < end:  # A slice would take longer.
                value = values[index]
                index += 1
                matching = series_by_tag.get(value.tag)
                if matching is None:
                    matching = self._learn_tag(file.folder, value)
                # Asking whether a field is there takes longer than reading it.
                if matching and (scalar := value.simple_value or read_scalar(value)) is not None:
                    for series in matching:
                        found.series.append(series)
                        found.scalars.append(scalar)
                        found.steps.append(event.step)
                        found.dates_micros.append(clock_micros)
        file.clock_micros = clock_micros
        return found

    def _learn_tag(self, folder: str, value: Value) -> list[SeriesAccumulator]:
        if read_scalar(value) is None:
            return []
        tag = value.tag.decode(errors="replace")
        if len(self._names) < _MAX_NAMES and not tag.startswith("_hparams_"):
            self._names.add((f"{folder}/{tag}" if folder else tag)[:200])
        found = (self._series_for(metric, folder, tag) for metric in self._accumulator.metrics)
        matching = list(filter(None, found))
        if matching or self._remembered_tags < _MAX_REMEMBERED_TAGS:
            self._series_by_tag[folder][value.tag] = matching
            self._remembered_tags += 1
        return matching

    def _series_for(self, metric: str, folder: str, tag: str) -> SeriesAccumulator | None:
        form = _match_tag(metric, f"{self._root / folder}", tag)
        label = Label()
        if self._accumulator.rule > 1:
            for word in filter(None, folder.split("/")):
                label.add(word)
                # As in `Loss_val`, the folder that `add_scalars` makes.
                for part in () if split_of(word) else filter(split_of, parts_of(word)):
                    label.add(part)
            if match := MetricQuery.of(metric).match(tag, label):
                form, label = match[0] if form is None else form, match[1]
        if form is None:
            return None
        # Only text has no folder. A tag at the top may yet be outranked by one in `eval`.
        key = SeriesKey.labelled(metric, form, tag, label)._replace(folder=folder or ".")
        if label.subject and folder:
            # Folders tell series apart by themselves, and their names may change with the attempt.
            key = key._replace(subject="folder")
        series = self._accumulator.series(key)
        if series and self._accumulator.rule > 1:
            series.line, series.fold = f"tag {tag} in the folder {key.folder}"[:160], label.fold
        return series

    def _warn_of_skipped_records(self, file: _File) -> None:
        if not file.start_micros <= file.clock_micros < self.end_micros:
            return
        path = self._root / file.path
        if file.records.damaged:
            self._accumulator.warn_once(
                f"damaged {path}", f"Damaged or half-written records were skipped in {path}."
            )
        if file.records.skipped_large_summary:
            self._accumulator.warn_once(
                "large",
                f"Summaries over {LARGEST_RECORD >> 20} MiB were skipped in {path}, with any "
                "scalars that were merged into them.",
            )


def _match_tag(metric: str, folder: str, tag: str) -> Form | None:
    """Return how `tag` matches `metric`, whose leading parts may name the end of `folder`."""
    if tag == metric:
        return Series.EXACT
    parts = metric.split("/")
    names_within_folder = [
        "/".join(parts[depth:])
        for depth in range(1, len(parts))
        if folder.endswith("/" + "/".join(parts[:depth]))
    ]
    if tag in names_within_folder:
        return Series.FOLDER_AND_TAG
    originals = {tag.removeprefix("epoch_"), re.sub(r"_\d+\Z", "", tag)}
    return Series.TAG_VARIANT if originals & {metric, *names_within_folder} else None
