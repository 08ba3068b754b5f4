"""Finds metrics as trainers print them, with no filter: `loss=0.5`, `Val loss: 0.5`."""

import re
import string
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache

from katib_api.metrics.accumulator import Notation
from katib_api.metrics.qualifiers import SPLITS, Label, MetricQuery, is_known, split_of, word_set
from katib_api.rpc.results_pb2 import Series
from katib_collector.text import _numbers as numbers
from katib_collector.text._context import PROSE, Span
from katib_collector.text._headings import EVALUATED
from katib_collector.text._matches import REACH, LineContext, Parsed, TemplateCache, ValueMatch
from katib_collector.text._numbers import FINITE, NOT_FINITE, NOTHING, NUMBER, WRAPPER

NAME_BYTES = (string.ascii_letters + string.digits + "_-./").encode()
_LONGEST_PREFIX = 200
_PATH_PREFIX = re.compile(rb"(?:[A-Za-z][\w./-]*(?<=[\w-])[./])?[\w-]*\Z")
_NAME_TAIL = re.compile(rb"(?:[_/-]?[A-Za-z0-9@]+){0,8}")

_SPLIT = rb"(?i:%b)(?:_?\d+)?" % "|".join(sorted(SPLITS, key=len, reverse=True)).encode()
_SEPARATOR = rb"""(?P<separator>[ \t]*=|["')]?[ \t]*:)"""
_AFTER_NAME = re.compile(rb"%b(?:[ \t]*(?:\[(?=[^],\s]+\]))?%b|%b)" % (_SEPARATOR, NUMBER, NOTHING))
# `loss (val): 0.5`, `accuracy on the test set: 0.9`, `loss at epoch 3 is 0.5`
_AFTER_WORDS = re.compile(
    rb"(?P<between>[ ]?[(\[][\w %%]{1,24}[)\]]|(?: [\w'/-]{1,30}){1,8}?)"
    rb"(?P<separator>[ \t]*[:=]| (?:is|was)(?= ))[ \t]*%b" % NUMBER
)
_PREPOSITIONS = word_set("on of in for over across at after")
# `loss weight: 2` and `loss step=3` are not the loss.
_OF_ANOTHER = word_set("weight time step steps epoch epochs batch iter fold seed run")
# `loss 0.5`, and a row of a table of two columns.
_AFTER_SPACE = re.compile(
    rb"(?P<separator>)(?: (?:is|was)|[ ]*(?:\||\xe2\x94[\x82\x83])(?=[ ]+\S+[ ]+(?:\||\xe2)))?"
    rb"[ \t]+(?:%b)?(?P<value>(?>%b|%b))(?![A-Za-z_]{4})" % (WRAPPER, FINITE, NOT_FINITE)
)
# `loss: train=0.1, val=0.5` and `loss: 0.1 (train) 0.5 (val)`
_BY_SPLIT = re.compile(
    rb"""[ \t:=,|/>({'"-]{1,8}(?P<between>%b)(?P<separator>["']?[ ]*[:=]|[ ])[ ]*%b"""
    % (_SPLIT, NUMBER)
)
_NEXT_SPLIT = re.compile(
    rb"[ ]*\(%b\)(?P<separator>)[ \t,|/]+(?P<value>%b|%b)(?=%%?[ ]*\((?P<between>%b)\))"
    % (_SPLIT, FINITE, NOT_FINITE, _SPLIT)
)
# `train/val loss: 0.1/0.5`, `loss (train/val): 0.1 / 0.5`, and a row under a column for each split.
_SPLITS = re.compile(rb"%b(?:/%b)+" % (_SPLIT, _SPLIT))
_NEXT_CELL = re.compile(
    rb"(?: ?\([a-zA-Z/]+\))?(?P<separator>)(?:[ \t:=|/%%]|\xe2\x94\x82)+(?P<value>%b|%b)"
    % (FINITE, NOT_FINITE)
)
# The number is a progress bar's percentage, or part of a checkpoint's name.
_NO_VALUE = re.compile(rb"%\||[\w=.-]{0,80}\.(?:ckpt|pt|pth|h5|hdf5|keras|pkl|bin|safetensors)\b")
# On a line with more names than this, each is labelled only by the words next to it.
_MANY_NAMES, _SHORT_REACH = 32, 32
_RUNNING_MEAN = re.compile(
    rb"%%?[ ]*\([ ]*(?P<named>(?i:avg|mean)[:= ]*)?(?P<value>%b|%b)%%?[ ]*\)" % (FINITE, NOT_FINITE)
)
_ANY_NAME = re.compile(
    rb"(?<![\w/-])(?P<name>[A-Za-z][\w./@-]{0,63}+)(?:%b[ \t]*%b|[ \t]+-?\d+\.\d+(?![\w.]))"
    % (_SEPARATOR, NUMBER)
)


class DefaultNotation:
    def __init__(self, metrics: Sequence[str]) -> None:
        self.queries = [MetricQuery.of(metric) for metric in metrics]
        self._templates = TemplateCache(metrics)

    def find(self, line: bytes, heading: str) -> list[ValueMatch]:
        """Return a line's values in order. `heading` is the words of the heading above it."""
        return self._templates.find(line, heading, self._parse)

    def _parse(self, line: bytes, given: Hashable) -> Parsed:
        matches: list[ValueMatch] = []
        significant: list[Span] = []
        is_typical = True
        for query in self.queries:
            # Another metric is taken at the objective's step, whichever pass that is.
            is_at_step = query is not self.queries[0] and not query.required_words
            heading = "" if str(given).startswith(EVALUATED) and is_at_step else str(given)
            names = [
                name for name in names_in(line, query) if _may_match(query, line[slice(*name)])
            ]
            reach = _SHORT_REACH if len(names) > _MANY_NAMES else REACH
            for name in names:
                for match, between in _labelled_values(line, name, heading):
                    start, end = match.span("value")
                    is_typical &= not numbers.digits_continue(line, max(end, 0))
                    value = (start, end) if start >= 0 else (match.end(), match.end())
                    nearby = LineContext(line, name, value, between, heading, reach)
                    significant += nearby.significant if match.re is not _NEXT_CELL else []
                    if value_match := _to_match(query, line, name, match, nearby):
                        matches.append(value_match)
        matches.sort(key=lambda value_match: value_match.start)
        return Parsed(matches, significant if is_typical else None)


def names_with_values(text: bytes) -> Iterator[str]:
    names = ((match["name"].decode(), match["separator"]) for match in _ANY_NAME.finditer(text))
    return (name for name, separator in names if separator or name.lower() not in PROSE)


def names_in(line: bytes, query: MetricQuery) -> Iterator[Span]:
    """Yield the span of each whole name that contains the query's quantity or exact name."""
    lowered, base = line.lower(), query.base.encode().lower()
    literal = query.metric.encode().lower()
    within = literal.rfind(base)
    position = lowered.find(base)
    while position >= 0:
        start, end = position, position + len(base)
        if position >= within and lowered.startswith(literal, position - within):
            start, end = position - within, position - within + len(literal)
        tail = _NAME_TAIL.match(line, end)
        lead = _PATH_PREFIX.search(word_before(line, start))
        yield start - len(lead[0] if lead else b""), tail.end() if tail else end
        position = lowered.find(base, end)


def word_before(text: bytes, position: int) -> bytes:
    """Return what is joined to the name at `position`, such as `val/` or `train_`."""
    before = text[max(0, position - _LONGEST_PREFIX) : position]
    # `done...loss` and `acc=0.9/loss` hold the name `loss` itself.
    return before[len(before.rstrip(NAME_BYTES)) :].rpartition(b"..")[2]


@lru_cache(maxsize=1024)
def _may_match(query: MetricQuery, name: bytes) -> bool:
    """Return whether a name would match with the right label, which is much slower to find."""
    return bool(query.match(name.decode(errors="replace"), Label(unknown=query.metric.split("/"))))


def _labelled_values(line: bytes, name: Span, heading: str) -> list[tuple[re.Match[bytes], bytes]]:
    """Return the values after a name, each with the words between the two."""
    listed = _SPLITS.search(line, max(name[0] - 30, 0), name[1] + 30)
    splits = listed[0].split(b"/") if listed else heading.encode().split(b"|")
    cells: list[re.Match[bytes]] = []
    while len(splits) > 1 and (
        cell := _NEXT_CELL.match(line, cells[-1].end() if cells else name[1])
    ):
        cells.append(cell)
    if len(cells) == len(splits):
        return list(zip(cells, splits, strict=True))
    return [
        (match, match.groupdict().get("between") or b"")
        for match in _values_after(line, name[1])
        if not _NO_VALUE.match(line, match.end())
    ]


def _values_after(line: bytes, position: int) -> Iterator[re.Match[bytes]]:
    if match := _AFTER_NAME.match(line, position):
        if not numbers.TENSOR_INDEX.match(line, match.end("separator") - 1):
            yield match
            while match := _NEXT_SPLIT.match(
                line, match.end() + line.startswith(b"%", match.end())
            ):
                yield match
    elif match := _BY_SPLIT.match(line, position):
        while match:
            yield match
            match = _BY_SPLIT.match(line, match.end() + line.startswith(b"%", match.end()))
    elif (
        (match := _AFTER_WORDS.match(line, position)) and _is_a_label(match["between"].decode())
    ) or (match := _AFTER_SPACE.match(line, position)):
        yield match


def _is_a_label(between: str) -> bool:
    first, *_ = words = between.strip(" ()[]").lower().split() or [""]
    if first in _PREPOSITIONS:
        return is_known(words[-1]) and (len(words) > 1 or bool(split_of(first)))
    return not first[:1].isdigit() and all(map(is_known, words)) and words[-1] not in _OF_ANOTHER


def _to_match(
    query: MetricQuery, line: bytes, name: Span, match: re.Match[bytes], nearby: LineContext
) -> ValueMatch | None:
    written = line[name[0] : name[1]].decode(errors="replace")
    name_match = query.match(written, nearby.context.label)
    if name_match is None:
        return None
    notation = _notation(match)
    start, end = match.span("value")
    if start < 0:
        return nearby.to_match(query.metric, written, name_match, notation)._replace(
            convert=numbers.constant("nan")
        )

    context, mean = nearby.context, _RUNNING_MEAN.match(line, end)
    # Outside a pass, the brackets hold a deviation or the best so far.
    if mean and context.counter and (mean["named"] or context.epoch or context.label.split):
        start, end = mean.span("value")
    else:
        mean = None
    quantity = numbers.quantity_at(line, start, end)
    value_match = nearby.to_match(
        query.metric, written, name_match, notation, unit=quantity.unit, is_running_mean=bool(mean)
    )._replace(start=start, end=quantity.end, convert=quantity.convert)
    if quantity.convert:
        return value_match
    is_gap = numbers.is_part_of_a_number(line, start, end)
    is_count = (
        notation >= Series.WITH_COLON
        and match.re is not _NEXT_CELL
        and numbers.SECOND_NUMBER.match(line, end)
    )
    if not (is_gap or is_count):
        return value_match
    if notation == Series.SPACE and not is_gap:
        return None
    warning = numbers.skip_warning(line, name[0], start)
    return value_match._replace(convert=numbers.constant(None), warning=warning, is_gap=is_gap)


def _notation(match: re.Match[bytes]) -> Notation:
    separator = match["separator"]
    if match.re in (_NEXT_SPLIT, _NEXT_CELL) or separator.endswith(b":"):
        return Series.WITH_COLON
    if separator.endswith(b"="):
        return Series.EQUALS if separator == b"=" else Series.PADDED_EQUALS
    return Series.SPACE
