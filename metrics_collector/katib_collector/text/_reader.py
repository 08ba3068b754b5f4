"""Reads one attempt's output."""

import json
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from operator import attrgetter

from katib_api.metrics.accumulator import LATEST_RULE, AttemptAccumulator, Point, SeriesKey
from katib_api.metrics.values import normalize_value
from katib_api.rpc.results_pb2 import Attempt
from katib_collector.text._filters import Filters
from katib_collector.text._labelled import LabelledLines
from katib_collector.text._lines import Block, LineSplitter, line_time
from katib_collector.text._notation import names_with_values
from katib_collector.text._rule1 import Rule1Notation
from katib_collector.text._tables import column_names

# Finding every name is slow and serves only a message, so it is done on the start and the end.
_SAMPLE_BYTES = 32 * 1024
_MAX_NAMES_PER_SAMPLE = 500


class TextReader:
    """Parses output into points, however it is cut into chunks.

    With `after`, it goes on from a reader's `snapshot` at the end of a line. Raises ValueError for
    a filter that is not RE2 with two groups.
    """

    def __init__(
        self,
        metrics: Sequence[str],
        filters: Sequence[str] = (),
        rule: int = LATEST_RULE,
        after: tuple[bytes, str] = (b"", ""),
    ) -> None:
        self._accumulator = AttemptAccumulator(metrics, rule)
        earlier = Attempt.FromString(after[0])
        self._accumulator.restore(earlier)
        self._earlier_names = list(earlier.names_seen)
        names = self._accumulator.metrics
        self._filters = Filters(names, filters, rule) if filters else None
        self._reader: LabelledLines | Filters | Rule1Notation
        if rule > 1:
            self._reader = LabelledLines(
                self._accumulator, self._filters, json.loads(after[1] or "{}")
            )
        else:
            self._reader = self._filters or Rule1Notation(names)
        self._lines = LineSplitter(frames=rule > 1)
        self.end_of_lines = self._lines.end_of_lines
        self._head = b""
        # The last blocks, which hold at least a sample's length if there was as much.
        self._tail: deque[bytes] = deque()
        self._tail_bytes = 0
        self._written_micros = 0

    def feed(self, chunk: bytes, written_micros: int = 0) -> list[Point]:
        """Read the lines that `chunk` completes. Those with no timestamp get `written_micros`."""
        self._written_micros = max(self._written_micros, written_micros)
        return self._read(self._lines.feed(chunk))

    def finish(self) -> list[Point]:
        """Read a last line with no newline, and what was held back. Not for output that was cut."""
        points = self._read(self._lines.finish())
        return points + (self._reader.finish() if isinstance(self._reader, LabelledLines) else [])

    def describe(self) -> Attempt:
        """Return the series, names and warnings so far."""
        attempt = self._accumulator.describe(self._names_seen())
        if isinstance(self._reader, LabelledLines):
            read = {series.metric for series in attempt.series}
            unread = self._reader.unread_lines().items()
            attempt.unread_lines.update({name: line for name, line in unread if name not in read})
        return attempt

    def snapshot(self) -> tuple[bytes, str]:
        """Return the serialized Attempt and the parser's state, from which `after` resumes."""
        state = self._reader.state() if isinstance(self._reader, LabelledLines) else {}
        return self._accumulator.describe(self._names_seen()).SerializeToString(), json.dumps(state)

    def _read(self, blocks: Iterable[Block]) -> list[Point]:
        points = []
        for block in blocks:
            self._sample(block.text[block.start : block.end])
            if isinstance(self._reader, LabelledLines):
                points += self._reader.read(block, self._written_micros)
            else:
                points += self._read_unlabelled(self._reader, block)
        return points

    def _read_unlabelled(self, notation: Filters | Rule1Notation, block: Block) -> Iterator[Point]:
        text, start, end = block
        raw_matches = [raw for raw in notation.find(text) if start <= raw.position < end]
        for raw in sorted(raw_matches, key=attrgetter("position")):
            series = self._accumulator.series(SeriesKey(raw.metric, raw.form, raw.name))
            if series and raw.warning:
                series.warn_once("skipped" if raw.value is None else "amended", raw.warning)
            if series and raw.value is not None:
                value, number = normalize_value(raw.value)
                line_start = text.rfind(b"\n", 0, raw.position) + 1
                time_micros = line_time(text, line_start) or self._written_micros
                series.add(value, number, max(time_micros, series.latest_order[0]))
                yield Point(series.id, value, None, time_micros)

    def _sample(self, text: bytes) -> None:
        if len(self._head) < _SAMPLE_BYTES:
            self._head += text[: _SAMPLE_BYTES - len(self._head)]
        self._tail.append(text)
        self._tail_bytes += len(text)
        while self._tail_bytes - len(self._tail[0]) >= _SAMPLE_BYTES:
            self._tail_bytes -= len(self._tail.popleft())

    def _names_seen(self) -> Iterator[str]:
        yield from self._earlier_names
        samples = [self._head]
        tail = b"".join(self._tail)[-_SAMPLE_BYTES:]
        if tail != self._head:
            # Its first word may be the end of a longer name.
            samples += tail.split(maxsplit=1)[1:]
        for sample in samples:
            names = chain(names_with_values(sample), column_names(sample))
            found = self._filters.names(sample) if self._filters else names
            yield from islice(dict.fromkeys(found), _MAX_NAMES_PER_SAMPLE)
