"""Metrics that the trainer serves in Prometheus's text format.

A scrape cannot be repeated, and an attempt must be readable again from its start. So the scraper
only writes to a file, which is then followed like any metrics file.
"""

import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from http import HTTPStatus
from pathlib import Path
from typing import Any

from katib_api.metrics.accumulator import LATEST_RULE, Point
from katib_api.metrics.named_values import LabelWords
from katib_api.rpc.results_pb2 import Attempt
from katib_collector.json_lines import JsonLinesReader
from katib_collector.options import Options
from katib_collector.scrape_file import ScrapeWriter

_HOST = "127.0.0.1"
_PAUSE_SECONDS = 1.0
_SHORTEST_PAUSE_SECONDS = 0.1
_PAUSE_PER_SCRAPE_TIME = 50
_TIMEOUT_SECONDS = 5.0
_LONGEST_LINE = 64 * 1024
_MAX_OTHER_NAMES = 200
_LONGEST_OTHER_NAME = 200
# No metric can have this name.
_ERROR_KEY = "# trouble"
_SAMPLE = re.compile(
    rb'[ \t]*(?P<name>[A-Za-z_:][\w:]*+)(?P<labels>\{(?:[^"}]|"(?:[^"\\]|\\.)*+")*+\})?'
    rb"[ \t]+(?P<value>\S+)"
)
_ZERO = re.compile(r"[+-]?0(?:\.0*)?(?:[eE][+-]?\d+)?")
_NOTICE = (
    "Metrics were scraped at least once a second. A value that was published for less than that, "
    "as just before the trainer's exit, may be missing."
)


def samples(lines: Iterable[bytes]) -> Iterator[tuple[str, str]]:
    """Yield each sample's name, with its labels as they were written, and its value."""
    starts_a_line = True
    for line in lines:
        is_whole = line.endswith(b"\n")
        if starts_a_line and is_whole and (sample := _SAMPLE.match(line)):
            name = sample["name"] + (sample["labels"] or b"").removesuffix(b"{}")
            yield name.decode(errors="replace"), sample["value"].decode(errors="replace")
        starts_a_line = is_whole


def pause_after(has_changed: bool, scrape_seconds: float) -> float:
    """Return how long to wait before the next scrape.

    The next value may be the last, and is gone when the trainer exits, so it is watched for
    closely. But a curve gets one point a second, and scrapes take little of the trainer's time.
    """
    affordable = max(_SHORTEST_PAUSE_SECONDS, scrape_seconds * _PAUSE_PER_SCRAPE_TIME)
    return _PAUSE_SECONDS if has_changed else min(affordable, _PAUSE_SECONDS)


class Scraper:
    """Scrapes an endpoint in a thread, into the file that `current_file` names for the attempt."""

    def __init__(self, options: Options, current_file: Callable[[], Path]) -> None:
        self._port = options.scrape_port
        self._path = options.scrape_path
        headers = (header.partition(":") for header in options.scrape_headers)
        self._headers = {name: value.strip() for name, _, value in headers}
        self._metrics = set(options.metrics)
        self._current_file = current_file
        self._other_names: set[str] = set()
        self._stopped = threading.Event()
        self._crash: Exception | None = None

    def start(self) -> None:
        # A daemon that nobody joins, as a server that hangs must not hold up the last report.
        threading.Thread(target=self._run, name="katib-scraper", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def raise_if_crashed(self) -> None:
        if self._crash:
            raise self._crash

    def _run(self) -> None:
        writer = None
        scrape: dict[str, str] | None = None
        try:
            while not self._stopped.is_set():
                # Asked first, so that no attempt is given the values of the one before it.
                file = self._current_file()
                if writer is None or writer.path != file:
                    writer = ScrapeWriter(file, self._metrics)
                started = time.monotonic()
                last, scrape = scrape, self._scrape()
                writer.add(scrape)
                self._stopped.wait(pause_after(scrape != last, time.monotonic() - started))
        except Exception as error:
            self._crash = error

    def _scrape(self) -> dict[str, str]:
        from http.client import HTTPConnection, HTTPException  # Slow, and few sidecars scrape.

        connection = HTTPConnection(_HOST, self._port, timeout=_TIMEOUT_SECONDS)
        try:
            connection.request("GET", self._path, headers=self._headers)
            with connection.getresponse() as response:
                if response.status != HTTPStatus.OK:
                    return {_ERROR_KEY: f"HTTP status {response.status}"}
                lines = iter(lambda: response.readline(_LONGEST_LINE), b"")
                return {name: value for name, value in samples(lines) if self._is_kept(name)}
        except (OSError, HTTPException, ValueError) as error:
            return {_ERROR_KEY: getattr(error, "strerror", None) or str(error)[:100]}
        finally:
            connection.close()

    def _is_kept(self, name: str) -> bool:
        """Keep the metrics, and each other name once, for the message when a metric is missing."""
        if name in self._metrics:
            return True
        # However many others there are, a metric's name with labels is the likely mistake.
        limit = _MAX_OTHER_NAMES * (2 if name.partition("{")[0] in self._metrics else 1)
        is_new = name not in self._other_names and len(name) <= _LONGEST_OTHER_NAME
        if not is_new or len(self._other_names) >= limit:
            return False
        self._other_names.add(name)
        return True


class ScrapeReader(JsonLinesReader):
    """Reads the scraper's file. A value is one point for as long as it stays the same."""

    def __init__(
        self, metrics: Sequence[str], port: int, path: str, rule: int = LATEST_RULE
    ) -> None:
        super().__init__(metrics, rule)
        self._source = f"http://{_HOST}:{port}{path}"
        self._error: str | None = "never scraped"
        self._last: dict[str, str | None] = dict.fromkeys(metrics)
        self._still_zero: set[str] = set()

    def describe(self) -> Attempt:
        attempt = super().describe()
        attempt.source = f"{self._source} ({self._error})" if self._error else self._source
        attempt.warnings.append(_NOTICE)
        attempt.warnings.extend(
            f'"{name}" was never anything but 0, which is taken for a gauge that was not set.'
            for name in sorted(self._still_zero)
        )
        return attempt

    def _add(
        self, name: str, value: Any, time_micros: int, step: int | None, label: LabelWords
    ) -> list[Point]:
        if name == _ERROR_KEY:
            # Once it has answered, refusals only mean that the trainer has ended.
            self._error = self._error and value
            return []
        self._error = None
        if name in self._last:
            # A gauge reads 0 until it is first set, and that would be the best loss of all.
            if self._last[name] is None and _ZERO.fullmatch(value):
                self._still_zero.add(name)
                return []
            self._still_zero.discard(name)
            if value == self._last[name]:
                return []
            self._last[name] = value
        return super()._add(name, value, time_micros, step, label)

    def _split_by_label(self, record: dict[str, Any]) -> list[tuple[LabelWords, dict[str, Any]]]:
        """Give no label: a sample is named in full, so only that name counts."""
        return [(None, record)]
