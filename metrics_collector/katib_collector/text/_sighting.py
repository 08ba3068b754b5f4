"""A value's place in a line, with its label. It holds for every line of the same template."""

import re
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from katib_api.metrics.accumulator import Notation, SeriesKey
from katib_api.metrics.qualifiers import Form, Label
from katib_api.rpc.results_pb2 import Series
from katib_collector.text._context import Context, Span, context_of
from katib_collector.text._headings import EVALUATED

# How much of a line, on either side, may label a value.
_REACH = 300
_ALL_DIGITS_ALIKE = bytes.maketrans(b"023456789", b"1" * 9)
# As in `valid_1`, `Acc@5` and `fold 2`, but not `1e-05` or `2024-01-01T12`.
_DIGITS_IN_WORDS = re.compile(
    rb"(?<!\d)[A-Za-z_@]-?(\d[\d.:-]*)|(?i:fold|model)[^\d,]{1,6}(\d+)|(\d+)[a-z ]{1,5}[kK]?[fF]old"
)
_LONGEST_KEPT_LINE = 1024
_MOST_TEMPLATES = 1500
_HELD_OUT = (Series.VALIDATION, Series.EVALUATION, Series.TEST)


class Sighting(NamedTuple):
    key: SeriesKey
    qualifier: str
    # Of the name, and of the value.
    name_start: int
    start: int
    end: int
    # Gives the value where it is not just the text. It gives None for one that cannot be read.
    spell: Callable[[bytes], str | None] | None = None
    warning: str = ""
    # It could not be read, and yet was meant as a value.
    is_gap: bool = False
    fold: str = ""
    counter: Span | None = None
    epoch: Span | None = None
    # The number of its epoch or step, and what it has in common with those of other subjects.
    step: Span | None = None
    family: str = ""
    # Only the last of each pass counts: it is a running mean, or one batch's.
    is_provisional: bool = False
    # A validation's result, which a progress bar may go on showing.
    is_validated: bool = False
    # On a bar that names its epoch, which surely does.
    is_standing: bool = False


class Surroundings:
    """The context of a name in a line, with its spans as offsets into that line."""

    def __init__(
        self,
        line: bytes,
        name: Span,
        value: Span,
        between: bytes,
        heading: str,
        reach: int = _REACH,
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

    def sighting(
        self,
        metric: str,
        name: str,
        fit: tuple[Form, Label],
        notation: Notation,
        *,
        unit: str = "",
        is_running_mean: bool = False,
    ) -> Sighting:
        context, (form, label) = self.context, fit
        is_held_out = label.split in _HELD_OUT
        is_own = context.is_own_split or label.split != context.label.split
        # `Val [2/9]` may as well count epochs, so it takes more to make it a pass.
        is_pass = context.counts_a_test and (context.epoch or context.is_bracketed)
        is_pass = is_pass or ((context.counts_batches or context.has_bar) and not is_own)
        is_provisional = bool(context.counter) and bool(
            is_running_mean or (is_pass and context.label.split in _HELD_OUT)
        )
        is_validated = is_held_out and not is_provisional
        # In `epoch 1 batch 20 val loss=0.5` the batches are the training's.
        has_own_steps = not is_validated or (context.counts_in_split and not is_own)
        if is_validated:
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
        key = SeriesKey.labelled(metric, form, _printable(name), label)._replace(
            subject=_printable(label.subject),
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
        return Sighting(
            key,
            _printable(" ".join(words))[:100],
            self._name[0],
            *self._value,
            fold=_printable(label.fold),
            counter=context.counter and self._in_line(context.counter),
            epoch=context.epoch and self._in_line(context.epoch),
            step=step and self._in_line(step),
            family=repr(key._replace(subject="")),
            is_provisional=is_provisional,
            is_validated=is_validated,
            is_standing=is_validated and context.has_bar and bool(context.epoch),
        )

    def _in_line(self, span: Span) -> Span:
        start, end = (len(self._before[:at].encode(errors="surrogateescape")) for at in span)
        return self._offset + start, self._offset + end


class Parsed(NamedTuple):
    sightings: list[Sighting]
    # The numbers that the sightings depend on. None if they may depend on any.
    significant: list[Span] | None


class Templates:
    """Labels each kind of line once. Lines that differ only in their digits are of one kind."""

    def __init__(self, names: Sequence[str]) -> None:
        # A number that stands alone in a sought name cannot be told from a value.
        is_numbered = any(re.search(r"(?<![A-Za-z_@\d.:-])\d", name) for name in names)
        self._digits = None if is_numbered else _ALL_DIGITS_ALIKE
        self._known: dict[Hashable, Parsed] = {}

    def sightings(
        self, line: bytes, variant: Hashable, parse: Callable[[bytes, Hashable], Parsed]
    ) -> list[Sighting]:
        """Those of `parse(line, variant)`."""
        if len(line) > _LONGEST_KEPT_LINE:
            return parse(line, variant).sightings
        key: Hashable = line.translate(self._digits), variant
        if known := self._known.get(key):
            if not known.significant:
                return known.sightings
            key = key, *[line[start:end] for start, end in known.significant]
            if known := self._known.get(key):
                return known.sightings
        parsed = parse(line, variant)
        if parsed.significant is not None:
            self._keep(line, variant, parsed.sightings, parsed.significant)
        return parsed.sightings

    def _keep(
        self, line: bytes, variant: Hashable, sightings: list[Sighting], significant: list[Span]
    ) -> None:
        if len(self._known) >= _MOST_TEMPLATES:
            self._known.clear()
        spans = [*significant, *(m.span(m.lastindex or 0) for m in _DIGITS_IN_WORDS.finditer(line))]
        key = line.translate(self._digits), variant
        spans = self._known.setdefault(key, Parsed(sightings, spans)).significant or []
        if spans:
            self._known[key, *[line[start:end] for start, end in spans]] = Parsed(sightings, None)


def sample_of(line: bytes, name_start: int) -> str:
    """The part of a line around a name, short and fit to be shown."""
    before, after = line[max(name_start - 400, 0) : name_start], line[name_start:][:400]
    head, tail = (re.sub(r"\s+", " ", _shown(part)) for part in (before, after))
    head = "..." + head[-77:] if len(head) > 80 else head
    room = 140 - len(head)
    return (head + (tail[: room - 3] + "..." if len(tail) > room else tail)).strip()


def _shown(text: bytes) -> str:
    decoded = re.sub(r"([━█─=#])\1{3,}", r"\1\1\1", text.decode(errors="replace"))
    return "".join(character if character.isprintable() else " " for character in decoded)


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()
