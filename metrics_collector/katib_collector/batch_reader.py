"""Reads an attempt's files, from their start or a bookmark, into numbered batches."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from katib_api.metrics.accumulator import PointTuple
from katib_api.metrics.milestones import passes_milestone
from katib_api.rpc.results_pb2 import Attempt, AttemptRef, ReportRequest, TrialRef
from katib_collector.attempts import AttemptWatcher, Termination
from katib_collector.bookmarks import Batch, LogCursor
from katib_collector.events import EventFolder
from katib_collector.json_lines import JsonLinesReader
from katib_collector.log_segments import Output
from katib_collector.metrics_file import LineReader, MetricsFile
from katib_collector.options import Options
from katib_collector.printed_metrics import PrintedMetrics
from katib_collector.prometheus import ScrapeReader
from katib_collector.scrape_file import ScrapeFile, scrape_file
from katib_collector.text import TextReader

_BATCH_SECONDS = 1.0
# Under early stopping, a young attempt is read more often: after this share of its time so far.
_READ_SHARE = 1 / 30
_SHORTEST_READ_SECONDS = 0.03
_BATCH_POINTS = 5000
_BATCH_VALUE_BYTES = 256 * 1024
# The DB manager's tail, and the byte before it, from which it tells where the first line starts.
_LOG_TAIL_BYTES = 2**20 + 1
# Above it are the codes of a trainer that a signal killed.
_HIGHEST_OWN_EXIT_CODE = 128


class BatchReader:
    """Reads an attempt once. The DB manager keeps the batches of the highest `reading_id`.

    It begins where the batch `after` ended. For `newest_cursor`, see PrintedMetrics.
    """

    def __init__(
        self,
        options: Options,
        number: int,
        watcher: AttemptWatcher,
        reading_id: int,
        *,
        after: Batch | None = None,
        echo: Callable[[bytes], None] = lambda _: None,
        newest_cursor: Callable[[], LogCursor] = LogCursor,
    ) -> None:
        self._watcher = watcher
        self._reading_id = reading_id
        self._echo = echo
        self._trial = TrialRef(
            namespace=options.namespace, name=options.trial, uid=options.trial_uid
        )
        self._ref = AttemptRef(
            run=options.run,
            pod=options.pod,
            pod_uid=options.pod_uid,
            replica=options.replica,
            number=number,
            start_micros=watcher.start_micros,
        )
        self._reader = _file_reader(options, number, watcher) or PrintedMetrics(
            options, after.cursor if after else LogCursor(), newest_cursor
        )
        self._is_primary = options.is_primary
        self._judged_metric = options.metrics[0] if options.early_stopping else None
        self._is_launched = options.run_folder is not None
        self._source = "the trainer's output" + (" (with the filter)" if options.filters else "")

        self._batches = (
            after.request.batch + 1 if after and after.request.reading == reading_id else 0
        )
        self._log_offset = after.log_offset if after else 0
        self._began = time.monotonic()
        self._due = self._read_due = 0.0
        self._points: list[PointTuple] = []
        self._value_bytes = 0
        self._log = bytearray()
        self._log_skipped = False
        # As of the last batch.
        self.attempt = Attempt()

    def read_batches(self, *, flush: bool) -> Iterator[Batch]:
        """Read what is new. A batch that is not full is held for up to a second.

        It is not held if `flush`, or if early stopping waits for one of its values.
        """
        if self.attempt.closed:
            return
        # Asked first: if the attempt has ended by now, what we read next is all there is.
        end = self._watcher.termination()
        # An empty first batch announces the attempt. A pod's first needs none if it is over.
        if not self._batches and end and self._ref.number == 1:
            self._due = time.monotonic() + _BATCH_SECONDS
        elif not self._batches:
            yield self._take_batch(self._describe())
        flush = flush or self._is_due()

        for points in self._read(end, flush):
            self._points += points if self._is_primary else []
            self._value_bytes += sum([len(value) for _, value, _, _ in points])
            full = len(self._points) >= _BATCH_POINTS or self._value_bytes >= _BATCH_VALUE_BYTES
            if full or self._is_due():
                yield self._take_batch(self._describe())

        if end or flush or self._has_milestone():
            attempt = self._describe(end)
            if self._points or self._log or attempt != self.attempt:
                yield self._take_batch(attempt)
            self._due = time.monotonic() + _BATCH_SECONDS

    def seconds_between_reads(self) -> float:
        """Return for how long new values may go unread."""
        if self._judged_metric is None:
            return _BATCH_SECONDS
        share = (time.monotonic() - self._began) * _READ_SHARE
        return min(max(share, _SHORTEST_READ_SECONDS), _BATCH_SECONDS)

    def _has_milestone(self) -> bool:
        """Return whether the points that are held may take the objective past a milestone."""
        if self._judged_metric is None or not self._points:
            return False
        known = {series.id: series for series in (*self.attempt.series, *self.attempt.unlisted)}
        held = Counter(series_id for series_id, *_ in self._points)
        return any(
            (sent := known.get(series_id)) is None
            or (
                sent.metric == self._judged_metric
                and passes_milestone(sent.count, sent.count + new)
            )
            for series_id, new in held.items()
        )

    def _read(self, end: Termination | None, flush: bool) -> Iterator[Sequence[PointTuple]]:
        reader = self._reader
        for output in self._watcher.read_output():
            self._keep_log(output)
            yield reader.feed(output) if isinstance(reader, PrintedMetrics) else []

        if isinstance(reader, PrintedMetrics):
            if end:
                yield reader.finish(last_line_is_whole=self._last_line_is_whole(end))
        elif end and isinstance(reader, MetricsFile):
            yield from reader.finish(last_line_is_whole=self._last_line_is_whole(end))
        elif end and isinstance(reader, EventFolder):
            yield from reader.finish()
        elif flush or (self._judged_metric and time.monotonic() >= self._read_due):
            # Walking the folder is too slow for every poll.
            self._read_due = time.monotonic() + self.seconds_between_reads()
            yield from reader.read()

    def _last_line_is_whole(self, end: Termination) -> bool:
        """Return False if the trainer was killed, or if we could not read to the end."""
        if not self._is_launched:
            return True  # The controller then uses the attempt only if its pod succeeded.
        exited = end.exit_code is not None and end.exit_code <= _HIGHEST_OWN_EXIT_CODE
        return exited and not self._watcher.warnings()

    def _keep_log(self, output: Output) -> None:
        if output.offset > self._log_offset:
            self._log_offset, self._log, self._log_skipped = output.offset, bytearray(), True
        data = output.data[self._log_offset - output.offset :]
        self._log_offset += len(data)
        self._echo(data)
        self._log += data
        if len(self._log) > _LOG_TAIL_BYTES:
            del self._log[:-_LOG_TAIL_BYTES]
            self._log_skipped = True

    def _is_due(self) -> bool:
        return time.monotonic() >= self._due

    def _describe(self, end: Termination | None = None) -> Attempt:
        attempt = self._reader.describe() if self._is_primary else Attempt()
        attempt.ref.CopyFrom(self._ref)
        attempt.source = attempt.source or self._source
        attempt.warnings.extend(self._watcher.warnings())
        if end:
            attempt.closed = True
            if end.exit_code is not None:
                attempt.exit_code = end.exit_code
        return attempt

    def _take_batch(self, attempt: Attempt) -> Batch:
        batch = ReportRequest(
            trial=self._trial,
            attempt=attempt,
            reading=self._reading_id,
            batch=self._batches,
            log=bytes(self._log),
            log_skipped=self._log_skipped,
        )
        add_point = batch.points.add
        for series_id, value, step, time_micros in self._points:
            point = add_point()  # Keyword arguments would take a third longer.
            point.series_id, point.value, point.time_micros = series_id, value, time_micros
            if step is not None:
                point.step = step

        self.attempt = attempt
        self._batches += 1
        self._due = time.monotonic() + _BATCH_SECONDS
        self._points, self._value_bytes = [], 0
        self._log, self._log_skipped = bytearray(), False
        cursor = self._reader.cursor() if isinstance(self._reader, PrintedMetrics) else LogCursor()
        return Batch(batch, self._log_offset, cursor)


def _file_reader(
    options: Options, number: int, watcher: AttemptWatcher
) -> EventFolder | MetricsFile | None:
    if options.events:
        return EventFolder(
            options.events,
            options.metrics,
            watcher.start_micros,
            watcher.next_start_micros,
            trial=options.trial,
            is_shared=options.shared_events,
            rule=options.scoring_rule,
        )
    if options.file:
        return MetricsFile(options.file, lambda: _line_reader(options), options.run_folder, number)
    if options.scrape_folder:
        return ScrapeFile(
            scrape_file(options.scrape_folder, number),
            lambda: ScrapeReader(
                options.metrics, options.scrape_port, options.scrape_path, options.scoring_rule
            ),
        )
    return None


def _line_reader(options: Options) -> LineReader:
    if options.format == "JSON":
        return JsonLinesReader(options.metrics, options.scoring_rule, keeps_unlisted=True)
    return TextReader(options.metrics, options.filters, options.scoring_rule)
