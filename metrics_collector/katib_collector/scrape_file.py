"""The JSON lines in which an attempt's scrapes are kept, with a limit on their size.

A line holds what has changed since the last scrape. Once the file is full, a second one is written
anew each time, with only the samples that min, max and latest rest on.
"""

import json
import math
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from katib_api.metrics.accumulator import Point
from katib_api.metrics.values import is_number
from katib_api.rpc.results_pb2 import Attempt
from katib_collector.metrics_file import MetricsFile

FULL_BYTES = 64 * 2**20
_THINNED = (
    "Scraping went on for so long that the curve may lack later points. Min, max and latest are "
    "those of all values."
)


class _Sample(NamedTuple):
    name: str
    value: str
    seconds: float


def scrape_file(folder: Path, attempt: int) -> Path:
    return folder / f"attempt-{attempt}.scraped"


class ScrapeWriter:
    def __init__(self, path: Path, metrics: Collection[str]) -> None:
        self.path = path
        self._metrics = metrics
        self._last: Mapping[str, str] | None = None

    def add(self, scrape: Mapping[str, str]) -> None:
        if scrape == self._last:
            return
        is_first = self._last is None
        last, self._last = self._last or {}, scrape
        changed = {name: value for name, value in scrape.items() if value != last.get(name)}
        with self.path.open("a") as file:
            if is_first and file.tell():
                file.write("\n")  # A crash may have cut the last line, and ours is not repeated.
            if file.tell() < FULL_BYTES:
                file.write(_line(changed, time.time()))
                return
        self._add_to_overflow(changed)

    def _add_to_overflow(self, changed: Mapping[str, str]) -> None:
        samples = [_parse(line) for line in _overflow_lines(self.path)]
        samples += [
            _Sample(name, value, time.time())
            for name, value in changed.items()
            if is_number(value) and name != "timestamp"
        ]
        kept = {
            sample
            for metric in self._metrics
            for sample in _needed_for_result([each for each in samples if each.name == metric])
        }
        draft = self.path.with_name(f".{self.path.name}")
        draft.write_text("".join(_line({s.name: s.value}, s.seconds) for s in samples if s in kept))
        draft.replace(_overflow(self.path))


class ScrapeFile(MetricsFile):
    # The lines of the overflow file that have been read.
    _overflow: Sequence[bytes] = ()

    def read(self) -> Iterator[list[Point]]:
        # Asked first: if there are any, the first file is complete, and is read to its end.
        lines = _overflow_lines(self._path)
        yield from super().read()
        new_lines, self._overflow = [line for line in lines if line not in self._overflow], lines
        if new_lines:
            yield self._renumbered(self._reader.feed(b"".join(new_lines)))

    def describe(self) -> Attempt:
        attempt = super().describe()
        if self._overflow:
            attempt.warnings.append(_THINNED)
        return attempt


def _needed_for_result(samples: list[_Sample]) -> list[_Sample]:
    """Return the samples that give the same min, max and latest as all of them.

    Zeros count only after some other value, so the first of those is kept, and the last zero.
    """
    zeros = [sample for sample in samples if float(sample.value) == 0]
    others = [sample for sample in samples if float(sample.value) != 0]
    finite = [sample for sample in others if math.isfinite(float(sample.value))]
    finite.sort(key=lambda sample: float(sample.value))
    return [*others[:1], *zeros[-1:], *finite[:1], *finite[-1:], *samples[-1:]]


def _line(values: Mapping[str, str], seconds: float) -> str:
    return json.dumps({**values, "timestamp": seconds}) + "\n"


def _parse(line: bytes) -> _Sample:
    (name, value), (_, seconds) = json.loads(line).items()
    return _Sample(name, value, seconds)


def _overflow(path: Path) -> Path:
    return path.with_name(f"{path.name}-overflow")


def _overflow_lines(path: Path) -> list[bytes]:
    try:
        return _overflow(path).read_bytes().splitlines(keepends=True)
    except FileNotFoundError:
        return []
