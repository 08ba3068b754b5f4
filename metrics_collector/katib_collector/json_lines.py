"""Metrics as one JSON object a line. Pure: bytes in, points out."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from katib_api.metrics.accumulator import LATEST_RULE, Point
from katib_api.metrics.named_values import Interval, LabelWords, NamedValues
from katib_api.metrics.qualifiers import SPLIT_KEYS, split_of
from katib_api.metrics.unlisted import UnlistedValues
from katib_api.metrics.values import valid_utf8
from katib_api.rpc.results_pb2 import Attempt

# A parsed line can take thirty times its size.
_LONGEST_LINE = 256 * 1024
_LINE_END = re.compile(rb"\r\n?|\n")
_LAST_PLAUSIBLE_SECONDS = 1e11
_STEP_KEYS = ("step", "global_step")
_LABEL_KEYS = frozenset({*SPLIT_KEYS, "fold", "model"})
# The first that a record has says how often such records come.
_COUNTER_KEYS: dict[str, Interval] = {
    **dict.fromkeys(("batch", "batch_idx"), "batch"),
    **dict.fromkeys((*_STEP_KEYS, "iter", "iteration"), "step"),
    "epoch": "epoch",
}
_MAX_STEP_DIGITS = 18
# The object in which `pykatib.report` puts text and nested values, where they label nothing.
_UNSCORED_KEY = "_unscored"
# A callback that keeps the model gives this key the value "latest".
_STRATEGY_KEY = "_strategy"
_CONTAINERS: dict[type, str] = {list: "[...]", dict: "{...}"}
# Numbers stay as they were written.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)


class JsonLinesReader:
    """Parses JSON lines into points, however the file is cut into chunks."""

    def __init__(
        self, metrics: Sequence[str], rule: int = LATEST_RULE, *, keeps_unlisted: bool = False
    ) -> None:
        self._values = NamedValues(metrics, rule)
        self._metrics = frozenset(metrics)
        self._unlisted = UnlistedValues() if keeps_unlisted else None
        self._rule = rule
        # The first two that the objective was reported with, and that label nothing.
        self._unused_labels: list[str] = []
        self._objective = metrics[0] if metrics else None
        self._unfinished = b""
        self._ends_in_cr = False
        self._written_micros = 0
        self._lines = self._skipped = self._first_skipped = 0

    def feed(self, chunk: bytes, written_micros: int = 0) -> list[Point]:
        """Read the lines that `chunk` completes. Those with no timestamp get `written_micros`."""
        self._written_micros = max(self._written_micros, written_micros)
        is_rest_of_crlf = self._ends_in_cr and chunk.startswith(b"\n")
        self._ends_in_cr = chunk.endswith(b"\r") if chunk else self._ends_in_cr
        *lines, rest = _LINE_END.split(self._unfinished + chunk[is_rest_of_crlf:])
        self._unfinished = rest[: _LONGEST_LINE + 1]
        return [point for line in lines for point in self._read(line)]

    def finish(self) -> list[Point]:
        """Read a last line that has no newline. One that was cut is not JSON."""
        line, self._unfinished = self._unfinished, b""
        return self._read(line)

    def describe(self) -> Attempt:
        attempt = self._values.describe()
        if self._unlisted:
            self._unlisted.describe_in(attempt)
        if len(self._unused_labels) > 1:
            one, other = map(valid_utf8, self._unused_labels)
            attempt.warnings.append(
                f'"{self._objective}" is reported for both "{one}" and "{other}", and these count '
                "as one curve. Give each a name of its own, as in val_loss and train_loss."
            )
        if self._skipped:
            attempt.warnings.append(
                f"Lines that are not one JSON object of at most {_LONGEST_LINE >> 10} KiB in UTF-8 "
                f"were skipped: {self._skipped} in all, the first being line {self._first_skipped}."
            )
        return attempt

    def _read(self, line: bytes) -> list[Point]:
        self._lines += 1
        record = _parse(line) if len(line) <= _LONGEST_LINE else None
        if not isinstance(record, dict):
            self._skipped += 1
            self._first_skipped = self._first_skipped or self._lines
            return []
        time_micros = _time_micros(record.pop("timestamp", None)) or self._written_micros
        unscored = record.pop(_UNSCORED_KEY, None)
        interval = _interval_of(record)
        step = _step(record, ("epoch",) if interval == "epoch" else _STEP_KEYS)
        self._values.next_step(interval, keeps_latest=record.pop(_STRATEGY_KEY, "") == "latest")
        points = []
        labelled = self._split_by_label(record)
        for label, values in labelled:
            for name, value in values.items():
                if (name, label) not in self._values.ignored:
                    points += self._add(name, value, time_micros, step, label)
        if isinstance(unscored, dict) and self._objective in record:
            self._note_unused_label(" ".join(_label_of(unscored)))
        if self._unlisted:
            for name, value, takes_text in _named_values(labelled, unscored):
                is_step = step is not None and name in _STEP_KEYS
                if isinstance(value, str) and name not in self._metrics and not is_step:
                    added = self._unlisted.add(name, value, time_micros, step, text=takes_text)
                    # Its curve would show the step against itself.
                    points += [] if name == interval == "epoch" else added
        return points

    def _note_unused_label(self, label: str) -> None:
        if label and label not in self._unused_labels and len(self._unused_labels) < 2:
            self._unused_labels.append(label)

    def _split_by_label(self, record: dict[str, Any]) -> list[tuple[LabelWords, dict[str, Any]]]:
        """Return the record, and each object in it that a split names, with their labels."""
        words = () if _LABEL_KEYS.isdisjoint(record) else _label_of(record)
        labelled: list[tuple[LabelWords, dict[str, Any]]] = [(words, record)]
        if dict in map(type, record.values()) and self._rule > 1:
            inner = (key for key, value in record.items() if isinstance(value, dict))
            labelled += [((*words, key), record[key]) for key in inner if split_of(key[:60])]
        return labelled

    def _add(
        self, name: str, value: Any, time_micros: int, step: int | None, label: LabelWords
    ) -> list[Point]:
        is_text = isinstance(value, str)
        shown = value if is_text else _CONTAINERS.get(type(value)) or json.dumps(value)
        return self._values.add(name, shown, time_micros, step, text=is_text, label=label)


def _named_values(
    labelled: list[tuple[LabelWords, dict[str, Any]]], unscored: Any
) -> Iterator[tuple[str, Any, bool]]:
    """Yield each value with its name in full, such as `val loss`, and whether it may be text."""
    for label, values in labelled:
        for key, value in values.items():
            words = () if key in _COUNTER_KEYS or key in _LABEL_KEYS else label or ()
            yield " ".join([*words, key]), value, False
    for key, value in unscored.items() if isinstance(unscored, dict) else ():
        yield key, value, True


def _label_of(record: dict[str, Any]) -> tuple[str, ...]:
    texts = {key: value[:60] for key, value in record.items() if isinstance(value, str)}
    given = (texts[key] for key in SPLIT_KEYS if key in texts)
    # As in "val" and "cifar_val".
    splits = [word for text in given for word in (text, text.rpartition("_")[2]) if split_of(word)]
    words = splits[:1]
    words += [f"fold {texts['fold']}"] if texts.get("fold", "").isdecimal() else []
    # With a dot it is a number, or a checkpoint's file.
    words += [texts["model"]] if "model" in texts and "." not in texts["model"] else []
    return tuple(words)


def _interval_of(record: dict[str, Any]) -> Interval:
    for key in _COUNTER_KEYS:
        if key in record:
            return _COUNTER_KEYS[key]
    return ""


def _parse(line: bytes) -> Any:
    text = line.removeprefix(codecs.BOM_UTF8).strip().decode(errors="replace")
    try:
        return _DECODER.decode(text or "{}")
    except (ValueError, RecursionError):
        return None


def _step(record: dict[str, Any], keys: Sequence[str]) -> int | None:
    steps = (value for key in keys if isinstance(value := record.get(key), str))
    return next((int(s) for s in steps if s.isdecimal() and len(s) <= _MAX_STEP_DIGITS), None)


def _time_micros(stamp: Any) -> int | None:
    """Parse a timestamp given in seconds since the epoch or in RFC 3339."""
    if not isinstance(stamp, str):
        return None
    try:
        seconds = float(stamp)
    except ValueError:
        try:
            time = datetime.fromisoformat(stamp)
        except ValueError:
            return None
        seconds = time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    return round(seconds * 1e6) if 0 < seconds < _LAST_PLAUSIBLE_SECONDS else None
