"""Metrics caught by the user's own regular expressions: group 1 is the name, group 2 the value."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import re2

from katib_api.metrics.qualifiers import Form
from katib_api.rpc.results_pb2 import Series
from katib_collector.text._lines import OVERLAP
from katib_collector.text._numbers import FINITE, NOT_FINITE, is_part_of_a_number, skip_warning

# Shorter than the overlap between the pieces of a long line, so no value is ever kept cut.
_LONGEST_VALUE = OVERLAP // 2
_FINITE = re.compile(FINITE)
_NUMBER_ON_ITS_OWN = re.compile(rb"(?<![\w.+-])" + FINITE)
_NUMBER_AND_PUNCTUATION = re.compile(rb"""(?>%b)[\d.,;:%%)\]}|'"]+""" % FINITE)
_ANY_NUMBER = re.compile(rb"(?<![\w.+-])(?:%b|%b)" % (FINITE, NOT_FINITE))
# Nothing on either side of it could be more of the number.
_PLAIN_NUMBER = re.compile(rb"(?<=[ \t=:])(?>%b)(?![^ \t])(?<!\d{40})" % FINITE)
_NOT_FINITE = re.compile(NOT_FINITE)
_PLAIN_FRACTION = re.compile(rb"\d+\.\d+")
_PLACEHOLDER = b"0.5"
_MOST_PLACEHOLDERS = 8
_LONGEST_NUMBER = 40
_ADVICE = r"([+-]?\d*\.?\d+(?:[eE][+-]?\d+)?) would catch"


class RawMatch(NamedTuple):
    """A name and its value, with no label."""

    # Of the value, or under Rule1Notation of the name.
    position: int
    metric: str
    form: Form
    name: str
    # None when the name is there but its value cannot be trusted.
    value: str | None
    warning: str = ""
    name_start: int = 0
    # It could not be read, and yet was meant as a value.
    is_gap: bool = False


class _Spans(NamedTuple):
    """The spans of a match, copied out because RE2's match object is slow."""

    expression: bytes
    whole: tuple[int, int]
    name: tuple[int, int]
    value: tuple[int, int]


class Filters:
    def __init__(self, metrics: Sequence[str], filters: Sequence[str], rule: int) -> None:
        self._rule = rule
        self._metrics = {metric.encode(): metric for metric in metrics}
        self._patterns = [(expression.encode(), _compile(expression)) for expression in filters]

    def find(self, text: bytes) -> Iterator[RawMatch]:
        present = [name for name in self._metrics if name in text]
        if not present:
            return
        offset = 0
        for line in text.split(b"\n"):
            if any(name in line for name in present):
                for raw in self.find_in_line(line):
                    yield raw._replace(position=offset + raw.position)
            offset += len(line) + 1

    def find_in_line(self, line: bytes) -> list[RawMatch]:
        # Two filters may catch the same value, which is still one point.
        found: dict[tuple[int, str], RawMatch] = {}
        for match in self._matches(line):
            if metric := self._metrics.get(line[slice(*match.name)].strip()):
                raw = _to_match(metric, line, match, self._rule)
                found.setdefault((raw.position, metric), raw)
        if self._rule > 1 and sum(map(line.count, self._metrics)) > len(found):
            self._add_missed_numbers(line, found)
        return [found[key] for key in sorted(found)]

    def _add_missed_numbers(self, line: bytes, found: dict[tuple[int, str], RawMatch]) -> None:
        """Add each number, such as 8e-05, that a filter would catch if it looked like 0.5."""
        odd = [n for n in _ANY_NUMBER.finditer(line) if not _PLAIN_FRACTION.fullmatch(n[0])]
        for number in odd[-_MOST_PLACEHOLDERS:]:
            start, end = number.span()
            plain = line[:start] + _PLACEHOLDER + line[end:]
            for match in self._matches(plain):
                metric = self._metrics.get(plain[slice(*match.name)].strip())
                if metric and match.value == (start, start + len(_PLACEHOLDER)):
                    if is_part_of_a_number(line, start, end):
                        continue
                    value = number[0].decode()
                    warning = f'The filter cannot match "{value}". It is used; {_ADVICE} it.'
                    raw = RawMatch(start, metric, Series.EXACT, metric, value, warning)
                    found.setdefault((start, metric), raw._replace(name_start=match.name[0]))

    def names(self, text: bytes) -> Iterator[str]:
        for line in text.split(b"\n"):
            for match in self._matches(line):
                if name := line[slice(*match.name)].strip()[:64]:
                    yield name.decode(errors="replace")

    def _matches(self, line: bytes) -> Iterator[_Spans]:
        if not line.isascii():
            # RE2's `.` stops at a byte that is not UTF-8. This puts `?` for each, keeping offsets.
            line = line.decode(errors="surrogateescape").encode(errors="replace")
        for expression, pattern in self._patterns:
            for match in pattern.finditer(line):
                name, value = match.span(1), match.span(2)
                if name[0] >= 0 and value[0] >= 0:
                    yield _Spans(expression, match.span(), name, value)


def _compile(expression: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        pattern = re2.compile(expression.encode(), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise ValueError(f"the filter {expression} is not valid RE2: {reason}") from None
    if pattern.groups < 2:
        raise ValueError(f"the filter {expression} needs two groups: the name, then the value")
    return pattern


def _to_match(metric: str, line: bytes, match: _Spans, rule: int) -> RawMatch:
    start, end = match.value
    if (plain := _PLAIN_NUMBER.match(line, start)) and plain.end() == end:
        return RawMatch(start, metric, Series.EXACT, metric, plain[0].decode(), "", match.name[0])
    group = line[start:end]
    caught, start = group.strip(), match.value[1] - len(group.lstrip())
    end = start + len(caught)
    # Empty is what Katib's own pattern, used as a filter, catches of `loss=nan`.
    value: str | None = caught.decode(errors="replace") or "nan"
    warning, is_gap = "", False

    if not caught and rule > 1 and not _NOT_FINITE.match(line, start):
        quoted = line[match.whole[0] : start + _LONGEST_NUMBER].decode(errors="replace").strip()
        value = None
        warning = f'The filter caught an empty value in "{quoted}"; {_ADVICE} a number.'
    elif len(caught) > _LONGEST_VALUE:
        value = None
        warning = f'A value of "{metric}" is longer than {_LONGEST_VALUE} bytes and was skipped.'
    elif _FINITE.fullmatch(caught) and (whole := _whole_number(line, start)):
        if match.whole[1] == end and is_part_of_a_number(line, *whole.span()):
            value, warning, is_gap = None, skip_warning(line, match.whole[0], start), True
        elif float(whole[0]) != float(caught):
            # A filter that matches the sign outside its group means to drop it.
            drops_sign = rule == 1 or bool(re.search(rb"-\??\(", match.expression))
            value, warning = _amend(caught.decode(), whole[0].decode(), drops_sign)
    elif _NUMBER_AND_PUNCTUATION.fullmatch(caught):
        warning = f'The filter catches "{value}", which counts as text; {_ADVICE} only a number.'
    return RawMatch(start, metric, Series.EXACT, metric, value, warning, match.name[0], is_gap)


def _whole_number(line: bytes, position: int) -> re.Match[bytes] | None:
    """Return the number at `position`, whose start a greedy `.*` may have passed over."""
    if position and line[position - 1] in b"0123456789.+-eE":
        for number in _NUMBER_ON_ITS_OWN.finditer(line, max(0, position - _LONGEST_NUMBER)):
            if number.start() > position:
                break
            if number.end() > position:
                return number
    return _FINITE.match(line, position)


def _amend(caught: str, whole: str, drops_sign: bool) -> tuple[str, str]:
    """Return the value to use where a filter has caught a part of a number, and a warning."""
    fact = f'The filter catches only "{caught}" of "{whole}".'
    if drops_sign and float(whole) == -float(caught):
        return caught, f"{fact} It is used without its sign; {_ADVICE} that too."
    return whole, f"{fact} The whole number is used; {_ADVICE} it."
