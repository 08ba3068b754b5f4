"""Metrics as trainers print them, with no filter: `loss=0.5`, `Val loss: 0.5` and their kin."""

import re
import string
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache

from katib_api.metrics.accumulator import Notation
from katib_api.metrics.qualifiers import SPLITS, Label, Sought, is_known, split_of, vocabulary
from katib_api.rpc.results_pb2 import Series
from katib_collector.text import _numbers as numbers
from katib_collector.text._context import PROSE, Span
from katib_collector.text._headings import EVALUATED
from katib_collector.text._numbers import FINITE, NOT_FINITE, NOTHING, NUMBER, WRAPPER
from katib_collector.text._sighting import Parsed, Sighting, Surroundings, Templates

_WORD_BYTES = (string.ascii_letters + string.digits + "_-").encode()
_NAME_BYTES = _WORD_BYTES + b"./"
_LONGEST_PREFIX = 200
_PATH_PREFIX = re.compile(rb"(?:[A-Za-z][\w./-]*(?<=[\w-])[./])?[\w-]*\Z")
_NAME_TAIL = re.compile(rb"(?:[_/-]?[A-Za-z0-9@]+){0,8}")

_SPLIT = rb"(?i:%b)(?:_?\d+)?" % "|".join(sorted(SPLITS, key=len, reverse=True)).encode()
_TIE = rb"""(?P<tie>[ \t]*=|["')]?[ \t]*:)"""
_AFTER_NAME = re.compile(rb"%b(?:[ \t]*(?:\[(?=[^],\s]+\]))?%b|%b)" % (_TIE, NUMBER, NOTHING))
# `loss (val): 0.5`, `accuracy on the test set: 0.9`, `loss at epoch 3 is 0.5`
_AFTER_WORDS = re.compile(
    rb"(?P<between>[ ]?[(\[][\w %%]{1,24}[)\]]|(?: [\w'/-]{1,30}){1,8}?)"
    rb"(?P<tie>[ \t]*[:=]| (?:is|was)(?= ))[ \t]*%b" % NUMBER
)
_PREPOSITIONS = vocabulary("on of in for over across at after")
# `loss weight: 2` and `loss step=3` are not the loss.
_OF_ANOTHER = vocabulary("weight time step steps epoch epochs batch iter fold seed run")
# `loss 0.5`, and a row of a table of two columns.
_AFTER_SPACE = re.compile(
    rb"(?P<tie>)(?: (?:is|was)|[ ]*(?:\||\xe2\x94[\x82\x83])(?=[ ]+\S+[ ]+(?:\||\xe2)))?[ \t]+"
    rb"(?:%b)?(?P<value>(?>%b|%b))(?![A-Za-z_]{4})" % (WRAPPER, FINITE, NOT_FINITE)
)
# `loss: train=0.1, val=0.5` and `loss: 0.1 (train) 0.5 (val)`
_BY_SPLIT = re.compile(
    rb"""[ \t:=,|/>({'"-]{1,8}(?P<between>%b)(?P<tie>["']?[ ]*[:=]|[ ])[ ]*%b""" % (_SPLIT, NUMBER)
)
_NEXT_SPLIT = re.compile(
    rb"[ ]*\(%b\)(?P<tie>)[ \t,|/]+(?P<value>%b|%b)(?=%%?[ ]*\((?P<between>%b)\))"
    % (_SPLIT, FINITE, NOT_FINITE, _SPLIT)
)
# `train/val loss: 0.1/0.5`, `loss (train/val): 0.1 / 0.5`, and a row under a column for each split.
_SPLITS = re.compile(rb"%b(?:/%b)+" % (_SPLIT, _SPLIT))
_NEXT_CELL = re.compile(
    rb"(?: ?\([a-zA-Z/]+\))?(?P<tie>)(?:[ \t:=|/%%]|\xe2\x94\x82)+(?P<value>%b|%b)"
    % (FINITE, NOT_FINITE)
)
# The number is a progress bar's percentage, or part of a checkpoint's name.
_NO_VALUE = re.compile(rb"%\||[\w=.-]{0,80}\.(?:ckpt|pt|pth|h5|hdf5|keras|pkl|bin|safetensors)\b")
# On a line with more names than this, each is labelled only by the words next to it.
_CROWDED, _SHORT_REACH = 32, 32
_RUNNING_MEAN = re.compile(
    rb"%%?[ ]*\([ ]*(?P<named>(?i:avg|mean)[:= ]*)?(?P<value>%b|%b)%%?[ ]*\)" % (FINITE, NOT_FINITE)
)
_ANY_NAME = re.compile(
    rb"(?<![\w/-])(?P<name>[A-Za-z][\w./@-]{0,63}+)(?:%b[ \t]*%b|[ \t]+-?\d+\.\d+(?![\w.]))"
    % (_TIE, NUMBER),
)


class DefaultNotation:
    def __init__(self, metrics: Sequence[str]) -> None:
        self.sought = [Sought.of(metric) for metric in metrics]
        self._templates = Templates(metrics)

    def find(self, line: bytes, heading: str) -> list[Sighting]:
        """In the order of the line. `heading` is the split word that it is indented under."""
        return self._templates.sightings(line, heading, self._parse)

    def _parse(self, line: bytes, given: Hashable) -> Parsed:
        sightings: list[Sighting] = []
        significant: list[Span] = []
        is_typical = True
        for sought in self.sought:
            # Another metric is taken at the objective's step, whichever pass that is.
            is_at_step = sought is not self.sought[0] and not sought.wanted
            heading = "" if str(given).startswith(EVALUATED) and is_at_step else str(given)
            names = [
                name for name in names_in(line, sought) if _may_fit(sought, line[slice(*name)])
            ]
            reach = {"reach": _SHORT_REACH} if len(names) > _CROWDED else {}
            for name in names:
                for match, between in _labelled_values(line, name, heading):
                    start, end = match.span("value")
                    is_typical &= not numbers.digits_go_on(line, max(end, 0))
                    value = (start, end) if start >= 0 else (match.end(), match.end())
                    around = Surroundings(line, name, value, between, heading, **reach)
                    significant += around.significant if match.re is not _NEXT_CELL else []
                    if sighting := _examine(sought, line, name, match, around):
                        sightings.append(sighting)
        sightings.sort(key=lambda sighting: sighting.start)
        return Parsed(sightings, significant if is_typical else None)


def names_with_values(text: bytes) -> Iterator[str]:
    names = ((match["name"].decode(), match["tie"]) for match in _ANY_NAME.finditer(text))
    return (name for name, tie in names if tie or name.lower() not in PROSE)


def names_in(line: bytes, sought: Sought) -> Iterator[Span]:
    """Each whole name that has the sought quantity in it, or the sought name to the letter."""
    lowered, base = line.lower(), sought.base.encode().lower()
    literal = sought.metric.encode().lower()
    within = literal.rfind(base)
    position = lowered.find(base)
    while position >= 0:
        start, end = position, position + len(base)
        if position >= within and lowered.startswith(literal, position - within):
            start, end = position - within, position - within + len(literal)
        tail = _NAME_TAIL.match(line, end)
        yield _start_of_name(line, start), tail.end() if tail else end
        position = lowered.find(base, end)


def _start_of_name(line: bytes, position: int) -> int:
    before = line[max(0, position - _LONGEST_PREFIX) : position]
    # `done...loss` and `acc=0.9/loss` hold the name `loss` itself.
    word = before[len(before.rstrip(_NAME_BYTES)) :].rpartition(b"..")[2]
    lead = _PATH_PREFIX.search(word)
    return position - len(lead[0] if lead else b"")


@lru_cache(maxsize=1024)
def _may_fit(sought: Sought, name: bytes) -> bool:
    """Whether it would with the right label, which takes much longer to find."""
    return bool(sought.fit(name.decode(errors="replace"), Label(unknown=sought.metric.split("/"))))


def _labelled_values(line: bytes, name: Span, heading: str) -> list[tuple[re.Match[bytes], bytes]]:
    """The values after a name, each with the words between the two."""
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
        if not numbers.TENSOR_INDEX.match(line, match.end("tie") - 1):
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


def _examine(
    sought: Sought, line: bytes, name: Span, match: re.Match[bytes], around: Surroundings
) -> Sighting | None:
    written = line[name[0] : name[1]].decode(errors="replace")
    fit = sought.fit(written, around.context.label)
    if fit is None:
        return None
    notation = _notation(match)
    start, end = match.span("value")
    if start < 0:
        return around.sighting(sought.metric, written, fit, notation)._replace(spell=_not_a_number)

    context, mean = around.context, _RUNNING_MEAN.match(line, end)
    # Outside a pass, the brackets hold a deviation or the best so far.
    if mean and context.counter and (mean["named"] or context.epoch or context.label.split):
        start, end = mean.span("value")
    else:
        mean = None
    quantity = numbers.quantity_at(line, start, end)
    sighting = around.sighting(
        sought.metric, written, fit, notation, unit=quantity.unit, is_running_mean=bool(mean)
    )._replace(start=start, end=quantity.end, spell=quantity.spell)
    if quantity.spell:
        return sighting
    is_gap = numbers.is_part_of_a_number(line, start, end)
    is_count = (
        notation >= Series.WITH_COLON
        and match.re is not _NEXT_CELL
        and numbers.SECOND_NUMBER.match(line, end)
    )
    if not (is_gap or is_count):
        return sighting
    if notation == Series.SPACE and not is_gap:
        return None
    warning = numbers.skipped(line, name[0], start)
    return sighting._replace(spell=numbers.unreadable, warning=warning, is_gap=is_gap)


def _notation(match: re.Match[bytes]) -> Notation:
    tie = match["tie"]
    if match.re in (_NEXT_SPLIT, _NEXT_CELL) or tie.endswith(b":"):
        return Series.WITH_COLON
    if tie.endswith(b"="):
        return Series.EQUALS if tie == b"=" else Series.PADDED_EQUALS
    return Series.SPACE


def _not_a_number(_: bytes) -> str:
    return "nan"
