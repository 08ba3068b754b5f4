"""A value's span in a line and its label, cached for all lines of the same template."""

import re
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from katib_api.metrics.accumulator import Notation, SeriesKey
from katib_api.metrics.qualifiers import Form, Label
from katib_api.metrics.values import valid_utf8
from katib_api.rpc.results_pb2 import Series
from katib_collector.text._context import Context, Span, context_of
from katib_collector.text._headings import EVALUATED

# How much of a line, on either side, may label a value.
REACH = 300
_ALL_DIGITS_ALIKE = bytes.maketrans(b"023456789", b"1" * 9)
# As in `valid_1`, `Acc@5` and `fold 2`, but not `1e-05` or `2024-01-01T12`.
_DIGITS_IN_WORDS = re.compile(
    rb"(?<!\d)[A-Za-z_@]-?(\d[\d.:-]*)|(?i:fold|model)[^\d,]{1,6}(\d+)|(\d+)[a-z ]{1,5}[kK]?[fF]old"
)
_LONGEST_KEPT_LINE = 1024
_MOST_TEMPLATES = 1500
_HELD_OUT = (Series.VALIDATION, Series.EVALUATION, Series.TEST)


class ValueMatch(NamedTuple):
    """One value in a line, with the series that it belongs to."""

    key: SeriesKey
    qualifier: str
    # Where the name starts, and the span of the value.
    name_start: int
    start: int
    end: int
    # Converts the text, if it is not the value itself. Returns None for one that cannot be read.
    convert: Callable[[bytes], str | None] | None = None
    warning: str = ""
    # It could not be read, and yet was meant as a value.
    is_gap: bool = False
    fold: str = ""
    counter: Span | None = None
    epoch: Span | None = None
    # The span of its epoch's or step's number, and its key without the subject.
    step: Span | None = None
    family: str = ""
    # Only the last of each pass counts: it is a running mean, or one batch's.
    is_provisional: bool = False
    # A validation's result, which a progress bar may go on showing.
    is_validation: bool = False
    # The same, on a bar that names its epoch and so is sure to go on showing it.
    is_sticky: bool = False
    # From a callback that keeps the model of its latest value.
    keeps_latest: bool = False


class LineContext:
    """The context of a name in a line, with its spans as offsets into that line."""

    def __init__(
        self,
        line: bytes,
        name: Span,
        value: Span,
        between: bytes,
        heading: str,
        reach: int = REACH,
    ) -> None:
        self._offset = max(name[0] - reach, 0)
        self._before = line[self._offset : name[0]].decode(errors="surrogateescape")
        after = line[value[1] : value[1] + reach].decode(errors="replace")
        words, written = (text.decode(errors="replace") for text in (between, line[slice(*name)]))
        self.context: Context = context_of(self._before, words, after, written)
        if heading.startswith(EVALUATED):
            self.context.label.add(f"test_{heading.removeprefix(EVALUATED)}")
            self.context.counts_batches = True
        elif heading and "|" not in heading:
            self._take_heading(heading, is_indented=line[0] in b" \t*-|")
        self._name, self._value = name, value
        self.significant = list(map(self._in_line, self.context.significant))
        if between:
            self.significant.append((name[1], value[0]))

    def _take_heading(self, heading: str, *, is_indented: bool) -> None:
        context, above = self.context, context_of(heading).label
        label = context.label
        # A line that counts is part of a loop, which the heading only precedes.
        if not is_indented and (context.epoch or context.step or context.counter):
            return
        # Likewise `Training...` may precede all the output.
        if not label.split and (is_indented or above.split != Series.TRAINING):
            label.split, label.split_word = above.split, above.split_word
        if not label.statistic and above.statistic == Series.MEAN:
            label.statistic, label.statistic_word = above.statistic, above.statistic_word
        label.unknown = label.unknown or above.unknown

    def to_match(
        self,
        metric: str,
        name: str,
        name_match: tuple[Form, Label],
        notation: Notation,
        *,
        unit: str = "",
        is_running_mean: bool = False,
    ) -> ValueMatch:
        context, (form, label) = self.context, name_match
        is_held_out = label.split in _HELD_OUT
        is_own = context.is_own_split or label.split != context.label.split
        # `Val [2/9]` may as well count epochs, so it takes more to make it a pass.
        is_pass = context.counts_a_test and (context.epoch or context.is_bracketed)
        is_pass = is_pass or ((context.counts_batches or context.has_bar) and not is_own)
        is_provisional = bool(context.counter) and bool(
            is_running_mean or (is_pass and context.label.split in _HELD_OUT)
        )
        is_validation = is_held_out and not is_provisional
        # In `epoch 1 batch 20 val loss=0.5` the batches are the training's.
        has_own_steps = not is_validation or (context.counts_in_split and not is_own)
        if is_validation:
            in_pass = bool(
                context.counts_a_test
                or (context.counts_batches and (has_own_steps or not context.epoch))
                or (context.counter and has_own_steps)
            )
        else:
            in_pass = bool(
                is_provisional
                or context.counts_batches
                or context.has_bar
                or (context.epoch and (context.counter or context.counts_steps))
                or (context.counter and notation != Series.EQUALS and not context.counts_steps)
            )
        # On a bar of tqdm's that names no epoch, a validation value may be each batch's.
        is_drawn = context.has_bar and not context.epoch and notation == Series.EQUALS
        key = SeriesKey.labelled(metric, form, valid_utf8(name), label)._replace(
            subject=valid_utf8(label.subject),
            notation=notation,
            unit=unit,
            in_pass=in_pass,
            by_step=(is_drawn or (context.counts_steps and has_own_steps)) and not in_pass,
        )
        if is_provisional:
            key = key._replace(statistic=Series.MEAN if is_running_mean else Series.LAST_BATCH)
        step = context.epoch or context.step
        own_words = set(re.split(r"[\W_]+", name.lower()))
        words = [w for w in label.words if not set(re.split(r"[\W_]+", w.lower())) <= own_words]
        return ValueMatch(
            key,
            valid_utf8(" ".join(words))[:100],
            self._name[0],
            *self._value,
            fold=valid_utf8(label.fold),
            counter=context.counter and self._in_line(context.counter),
            epoch=context.epoch and self._in_line(context.epoch),
            step=step and self._in_line(step),
            family=repr(key._replace(subject="")),
            is_provisional=is_provisional,
            is_validation=is_validation,
            is_sticky=is_validation and context.has_bar and bool(context.epoch),
        )

    def _in_line(self, span: Span) -> Span:
        start, end = (len(self._before[:at].encode(errors="surrogateescape")) for at in span)
        return self._offset + start, self._offset + end


class Parsed(NamedTuple):
    matches: list[ValueMatch]
    # The numbers that the matches depend on. None if they may depend on any.
    significant: list[Span] | None


class TemplateCache:
    """Parses each template once. Lines that differ only in their digits share a template."""

    def __init__(self, names: Sequence[str]) -> None:
        # A number that stands alone in a metric's name cannot be told from a value.
        is_numbered = any(re.search(r"(?<![A-Za-z_@\d.:-])\d", name) for name in names)
        self._digits = None if is_numbered else _ALL_DIGITS_ALIKE
        self._cache: dict[Hashable, Parsed] = {}

    def find(
        self, line: bytes, variant: Hashable, parse: Callable[[bytes, Hashable], Parsed]
    ) -> list[ValueMatch]:
        """Return the matches of `parse(line, variant)`, from the cache if it has them."""
        if len(line) > _LONGEST_KEPT_LINE:
            return parse(line, variant).matches
        key: Hashable = line.translate(self._digits), variant
        if cached := self._cache.get(key):
            if not cached.significant:
                return cached.matches
            key = key, *[line[start:end] for start, end in cached.significant]
            if cached := self._cache.get(key):
                return cached.matches
        parsed = parse(line, variant)
        if parsed.significant is not None:
            self._store(line, variant, parsed.matches, parsed.significant)
        return parsed.matches

    def _store(
        self, line: bytes, variant: Hashable, matches: list[ValueMatch], significant: list[Span]
    ) -> None:
        if len(self._cache) >= _MOST_TEMPLATES:
            self._cache.clear()
        spans = [*significant, *(m.span(m.lastindex or 0) for m in _DIGITS_IN_WORDS.finditer(line))]
        key = line.translate(self._digits), variant
        spans = self._cache.setdefault(key, Parsed(matches, spans)).significant or []
        if spans:
            self._cache[key, *[line[start:end] for start, end in spans]] = Parsed(matches, None)


def excerpt(line: bytes, name_start: int) -> str:
    """Return the part of a line around a name, short and fit to be shown."""
    before, after = line[max(name_start - 400, 0) : name_start], line[name_start:][:400]
    head, tail = (re.sub(r"\s+", " ", _visible(part)) for part in (before, after))
    head = "..." + head[-77:] if len(head) > 80 else head
    width = 140 - len(head)
    return (head + (tail[: width - 3] + "..." if len(tail) > width else tail)).strip()


def _visible(text: bytes) -> str:
    decoded = re.sub(r"([━█─=#])\1{3,}", r"\1\1\1", text.decode(errors="replace"))
    return "".join(character if character.isprintable() else " " for character in decoded)
