"""`katib metrics`: the series in a log or a trial, and which of them counts."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import aclosing
from functools import partial
from pathlib import Path

from katib_api.kube.objects import uid_of
from katib_api.metrics.scoring import score, select, selecting_name
from katib_api.models.kinds import TRIAL
from katib_api.models.trial import TrialSpec
from katib_api.results.db_client import DbClient
from katib_api.results.errors import Unavailable
from katib_api.rpc.results_pb2 import Attempt, Series
from katib_collector.events import EventFolder, EventReader
from katib_collector.every_metric import NO_NAME, Read, other_names
from katib_collector.json_lines import JsonLinesReader
from katib_collector.text import TextReader
from pykatib._client.client import Client
from pykatib._client.logs import read_logs
from pykatib._display.terminal import new_table, print_block, stderr, stdout, text, warn
from pykatib._errors import BadInput

_CHUNK_BYTES = 1 << 20


def print_file_metrics(path: Path, objective: str | None) -> bool:
    """Print a file's series, and return whether one counts. `-` is the standard input."""
    try:
        return _print(_reader_of(path), objective)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}.") from error


async def print_trial_metrics(client: Client, name: str, objective: str | None) -> bool:
    obj = await client.find(name, [TRIAL])
    spec = TrialSpec.model_validate(obj["spec"])
    sought, collector = spec.objective.metric_names, spec.metrics_collector
    if objective is None or objective in sought:
        try:
            async with aclosing(DbClient(client.open_db_manager)) as db:
                attempts = await db.attempts(uid_of(obj))
        except Unavailable as error:
            raise BadInput(f"cannot read the stored metrics of {name}: {error}") from error
        if any(attempt.series for attempt in attempts):
            _print_series(attempts)
            return _print_verdict(attempts, objective or sought[0])
    if collector.collector.kind != "StdOut":
        warn(f"{name} has a {collector.collector.kind} collector. These are in its output:")
    logs = await read_logs(client, obj)
    if logs and logs[-1].tail.truncated:
        warn(f"only the end of the output of {name} is kept.")
    output = [log.tail.output for log in logs[-1:]]
    filters = collector.filters if collector.collector.kind == "StdOut" else []
    read = partial(_read_lines, partial(TextReader, filters=filters), lambda: output, "its output")
    return _print(read, objective or sought[0])


def _reader_of(path: Path) -> Read:
    if path.is_dir():
        return partial(_read_event_folder, path)
    if "tfevents" in path.name:
        return partial(_read_event_file, path)
    if str(path) == "-":
        content = [sys.stdin.buffer.read()]
        return partial(_read_lines, TextReader, lambda: content, "the input")
    new_reader = JsonLinesReader if path.suffix in (".jsonl", ".ndjson") else TextReader
    return partial(_read_lines, new_reader, lambda: _chunks(path), str(path))


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(_CHUNK_BYTES), b"")


def _read_lines(
    new_reader: Callable[[Sequence[str]], TextReader | JsonLinesReader],
    chunks: Callable[[], Iterable[bytes]],
    source: str,
    metrics: Sequence[str],
) -> Attempt:
    reader = new_reader(metrics)
    for chunk in chunks():
        reader.feed(chunk)
    reader.finish()
    return _closed(reader.describe(), source)


def _read_event_folder(path: Path, metrics: Sequence[str]) -> Attempt:
    folder = EventFolder(path, metrics)
    for _ in folder.finish():
        pass
    attempt = folder.describe()
    return _closed(attempt, attempt.source)


def _read_event_file(path: Path, metrics: Sequence[str]) -> Attempt:
    reader = EventReader(metrics)
    for chunk in _chunks(path):
        reader.feed("", chunk)
    reader.finish("")
    return _closed(reader.describe(), "that event file")


def _closed(attempt: Attempt, source: str) -> Attempt:
    attempt.closed, attempt.source = True, source.encode(errors="replace").decode()
    return attempt


def _print(read: Read, objective: str | None) -> bool:
    attempt = read([objective]) if objective else None
    if attempt and attempt.series:
        _print_series([attempt])
    elif (everything := read([NO_NAME, *other_names(read)])).series:
        _print_series([everything])
    elif attempt is None:
        stderr.print(text(f"No metric was found in {everything.source}."))
        return False
    return _print_verdict([attempt], objective) if attempt and objective else True


def _print_series(attempts: Sequence[Attempt]) -> None:
    selection = select(attempts)
    counted = [series for _, series in selection.counted]
    table = new_table("SERIES", "COUNTS FOR", "VALUES", "MIN", "MAX", "LATEST", "LINE")
    found = [series for attempt in selection.attempts for series in attempt.series]
    for series in sorted(found, key=lambda one: one.metric.lower()):
        counts = any(series is one or series == one for one in counted)
        cells = (selecting_name(series), series.metric if counts else "", *_figures(series))
        table.add_row(*(text(cell, "bold" if counts else "") for cell in cells))
    print_block(stdout, table)


def _figures(series: Series) -> tuple[str, ...]:
    ends = (series.min, series.max) if series.HasField("min") else ()
    lowest, highest = [f"{number!r}{series.unit}" for number in ends] or ["", ""]
    latest = series.latest[:40] + series.unit if series.count else ""
    return str(series.count), lowest, highest, latest, series.line


def _print_verdict(attempts: Sequence[Attempt], objective: str) -> bool:
    result = score(attempts, [objective], "latest")
    for warning in result.warnings:
        warn(warning)
    if result.objective_value is None:
        stderr.print(text(result.message))
    for origin in result.origins:
        stdout.print(text(f'\nFor "{objective}", the series "{origin.name}" counts.'))
    return result.objective_value is not None
