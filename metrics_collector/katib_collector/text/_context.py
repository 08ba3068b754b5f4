"""Reads a value's label, and the epoch and batch counters, from the rest of its line."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from katib_api.metrics import qualifiers
from katib_api.metrics.qualifiers import Label, is_known, parts_of, split_of, word_set
from katib_api.rpc.results_pb2 import Series

Span = tuple[int, int]

# A label ends at any of these: what stands before them is a sentence, or a logger's prefix.
PROSE = word_set(
    "a an the and or but with without of on in at to from for by as is was are were be been has "
    "had have gives gave got get not no now so far then than after during over under up down out "
    "off again still yet here we our my its that which while when if until per vs done finished "
    "finish complete completed ended end ending start started starting begin stopped stopping "
    "early saved saving save loaded loading restored restoring resumed resuming reached achieved "
    "obtained found improved improving improvement better worse decreased increased converged "
    "reporting reported logged logging finally currently ok okay success status took using info "
    "debug warning warn error critical trace main py log stdout stderr"
)
_ENDED = word_set("done finished complete completed ended stopped took is has was")
_AROUND = frozenset({"before", "after", "during"})
_LEVELS = word_set("info debug warning")
_CHANGES = word_set("improvement change gain drop decrease increase difference")
# As in `training=False`.
_IS_TRAINING = {"true": "train", "false": "eval"}
_INDEXES = word_set("idx index id num no i")
_TOKEN = re.compile(
    r"(?P<clock>(?:\d{4}-\d\d-\d\d[T ])?\d+:\d\d(?!\d)(?:[:.,]\d+)*(?:Z|[ ]?[AP]M| UTC)?)"
    r"|(?P<number>[+-]?\.?\d[\w.%+-]*(?:[ ]?/[ ]*[\w?]+)?)"
    r"|(?P<word>[^\W\d][\w@]*(?:[./-]\w+)*(?:'s\b)?)"
    r"|(?P<separator>[:=])"
    r"|(?P<pause>[,;!?]|\.(?=[\s.]))"
)
_COUNTER = re.compile(r"\d{1,18} ?/ *\d{1,18}", re.ASCII)
_BAR = re.compile(r"\d%\||[━█]|\[=*>?\.*\]")
# `loss=0.5 (val)`, `loss=0.5 on the test set`, and `loss=0.5 | val` at the end of a line.
_BRACKETED = re.compile(r"[ ]*[(\[][ ]*(\w+)(?: set)?[ ]*[)\]]")
_ON_SPLIT = re.compile(r"[ ]+on (?:the )?(\w+)|[ |,-]+(\w+)\s*\Z")
# `loss=0.5 acc=0.9 [val]`
_CLOSING_TAG = re.compile(r"[^(\[]*[(\[](\w+)[)\]]\s*\Z")
_KEYED = re.compile(r"""\b(\w+)["']?[ ]*[:=][ ]*["']?([\w.-]+)""")
_LATER_COUNTER = re.compile(r"[ ]*\[[ ]*\d+/[ ]*\d+\]")
# The forms that the scan does not know: `1st fold`, `KFold 1`, `fold #1`, `1 of kfold 3`.
FOLD = re.compile(
    r"(?i)\b(\d+)(?:st|nd|rd|th)? (?:of )?k?fold\b"
    r"|\bk?fold[\W_]{0,3}(?:(?:n[or°]|number|idx|index|id)\W{0,2})?(\d+)"
)
_TWO_COUNTERS = re.compile(r"\[ *\d+, *\d+\]|(?i:\brunning) *\Z")
_VALUE = re.compile(r"[:=][ ]*[+-]?\.?\d")


class _Token(NamedTuple):
    kind: str
    text: str
    span: Span


@dataclass
class Context:
    label: Label = field(default_factory=Label)
    # The spans of `3/20`, unless that counts epochs, and of the epoch's and the step's number.
    counter: Span | None = None
    epoch: Span | None = None
    step: Span | None = None
    # The counter follows a split that is not the training's, as in `Test: [3/20]`.
    counts_a_test: bool = False
    # The split comes before the counters, so they may be its own and not the training's.
    counts_in_split: bool = False
    counts_batches: bool = False
    counts_steps: bool = False
    # It is written as torchvision writes its batches: `Test: [3/20]`.
    is_bracketed: bool = False
    has_bar: bool = False
    # The split word stands next to the name, and not just somewhere on the line.
    is_own_split: bool = False
    # The numbers that are part of the label.
    significant: list[Span] = field(default_factory=list)


def context_of(before: str, between: str = "", after: str = "", name: str = "") -> Context:
    """Parse the text before a name, up to its value, and after that. Spans are in `before`."""
    scan = _Scan(before)
    context = scan.context
    context.is_bracketed = bool(re.search(r"(?i)\b(?:test|val|valid|eval): +\[", before))
    context.has_bar = bool(_BAR.search(before))
    context.label.unknown = [*scan.subject, *(context.label.unknown or scan.earlier_words)]
    if between:
        inner = _Scan(between, is_prose=True)
        for word in (*inner.subject, *inner.context.label.words):
            context.label.add(word)
        context.label.fold = inner.context.label.fold or context.label.fold
        context.is_own_split |= bool(inner.context.label.split)
    _read_after(context, after)
    tag = name not in after and _CLOSING_TAG.match(after)
    if tag and split_of(tag[1]) and not context.label.split:
        context.label.add(tag[1])
    context.counts_steps |= bool(_TWO_COUNTERS.search(before))
    label = context.label
    if not (label.fold or label.statistic) and (fold := FOLD.search(f"{before} \n{after[:40]}")):
        label.fold = f"fold {fold[1] or fold[2]}"
        label.unknown = [word for word in label.unknown if not re.match("(?i)k?fold|n.?$", word)]
    return context


def _read_after(context: Context, after: str) -> None:
    label = context.label
    context.counts_batches |= bool(_LATER_COUNTER.match(after))
    if bracketed := _BRACKETED.match(after):
        # In `[train] loss=1 [val] loss=2`, the brackets belong to the next value.
        *_, last = (b for b in _BRACKETED.finditer(after) if b.start() == 0 or split_of(b[1]))
        if split_of(bracketed[1]) and not (label.split and _VALUE.search(after, last.end())):
            label.add(bracketed[1])
            context.is_own_split = True
        elif bracketed[1].lower() in ("mean", "avg", "std"):
            label.add(bracketed[1])
    elif (on := _ON_SPLIT.match(after)) and split_of(word := on[1] or on[2]):
        label.add(word)
    for key, value in _KEYED.findall(after):
        if key.lower() in qualifiers.SPLIT_KEYS and split_of(value) and not label.split:
            label.add(value)
        elif key.lower() == "fold" and not label.fold:
            label.fold = f"{key} {value}"
        elif key.lower() == "model" and not (label.unknown or "." in value):
            label.unknown.append(value)


class _Scan:
    """Reads words from the left. A split, a fold or a model holds to the end of the line."""

    def __init__(self, text: str, *, is_prose: bool = False) -> None:
        self.context = Context()
        # As in `model 2`.
        self.subject: list[str] = []
        # The unknown words before an earlier value of the line.
        self.earlier_words: list[str] = []
        self._label = self.context.label
        self._is_prose = is_prose
        self._tokens = [_Token(m.lastgroup or "", m[0], m.span()) for m in _TOKEN.finditer(text)]
        self._index = 0
        while self._index < len(self._tokens):
            self._index += 1
            self._read(self._tokens[self._index - 1])

    def _read(self, token: _Token) -> None:
        if token.kind == "word":
            self._read_word(token.text)
        elif token.kind == "number":
            self._note_counter(token)
        elif token.kind != "separator":
            self._end_phrase()
            if token.kind == "clock" and not self.context.counter:
                self.earlier_words = []

    def _read_word(self, word: str) -> None:
        separator = self._peek(0).text if self._peek(0).kind == "separator" else ""
        value, lowered = self._peek(bool(separator)), word.lower()
        is_named = value.kind == "word" and (bool(separator) or len(value.text) == 1)
        if value.kind == "number" and self._read_numbered(word, value):
            self._index += 1 + bool(separator)
        elif is_named and lowered in qualifiers.SUBJECTS and not split_of(value.text):
            if value.text.lower() not in PROSE or len(value.text) == 1:
                self.subject = [word, value.text]
                self._index += 1 + bool(separator)
        elif separator == "=" and value.kind == "word":
            self._index += 2
            self._end_phrase()
            is_switch = split_of(lowered.removeprefix("is_")) == Series.TRAINING
            self._add_split(_IS_TRAINING.get(value.text.lower(), "") if is_switch else value.text)
        elif lowered in _LEVELS:
            self._skip_logger()
        elif lowered in _CHANGES and self._peek(0).text in ("in", "of"):
            self._label.statistic = Series.SPREAD
        elif (
            lowered in PROSE
            or lowered in _CHANGES
            or word.startswith("_")
            or lowered.endswith(".py")
        ):
            if not self._is_prose:
                self._label.unknown, self.earlier_words = [], []
        elif not self._is_time_phrase(word):
            self._add_word(word)

    def _add_word(self, word: str) -> None:
        self.context.counts_batches |= word.lower() in qualifiers.BATCHES
        # In `Train evaluation`, the second word names no split.
        if not (self.context.is_own_split and split_of(word) == Series.EVALUATION):
            self._label.add(word)
            self._note_split(word)

    def _skip_logger(self) -> None:
        """Skip a logger's name, often `train`, before its level or in `INFO:name:`."""
        label, (colon, name, next_colon) = self._label, map(self._peek, range(3))
        label.unknown, self.earlier_words = [], []
        if label.split == Series.TRAINING:
            label.split, label.split_word = Series.NO_SPLIT, ""
            self.context.is_own_split = False
        is_named = colon.text == next_colon.text == ":" and colon.span[1] == name.span[0]
        if is_named and split_of(name.text) in (Series.NO_SPLIT, Series.TRAINING):
            self._index += 3

    def _read_numbered(self, word: str, number: _Token) -> bool:
        """Read a word with the number after it. Return whether the number belongs to the word."""
        # `batch_idx` counts as `batch` does.
        parts = [part for part in parts_of(word) if part not in _INDEXES]
        context, last = self.context, "".join(parts[-1:])
        is_whole = "." not in number.text
        if last in qualifiers.FOLDS and is_whole:
            self._label.fold = f"{word} {number.text.partition('/')[0]}"
            context.significant.append(number.span)
        elif last in qualifiers.SUBJECTS and is_whole:
            self.subject = [word, number.text]
            context.significant.append(number.span)
        elif last in qualifiers.EPOCHS:
            context.epoch = number.span
        elif last in qualifiers.BATCHES or last in qualifiers.STEPS:
            context.counts_batches |= last in qualifiers.BATCHES
            context.counts_steps |= last in qualifiers.STEPS
            context.step, context.counts_in_split = number.span, bool(self._label.split)
            if last in qualifiers.BATCHES or not context.is_own_split:
                self._note_counter(number)
            context.counter = number.span if _COUNTER.fullmatch(number.text) else context.counter
        elif is_whole and (is_known(word) or word.lower() in PROSE or "/" in number.text):
            return False
        else:  # Another metric's value.
            self.earlier_words = self._label.unknown or self.earlier_words
            self._end_phrase()
            return True
        self._add_split(word)
        self.earlier_words, self._label.unknown = self._label.unknown or self.earlier_words, []
        context.is_own_split = False
        return True

    def _note_counter(self, number: _Token) -> None:
        if _COUNTER.fullmatch(number.text):
            context = self.context
            context.counter, context.counts_in_split = number.span, bool(self._label.split)
            context.counts_a_test = context.is_own_split and self._label.split != Series.TRAINING
            context.is_own_split = False

    def _add_split(self, word: str) -> None:
        if split_of(word):
            self._label.add(word)
            self._note_split(word)

    def _note_split(self, word: str) -> None:
        if split_of(word):
            self.context.is_own_split = True
            # In `D loss=1 val loss=2`, the second is not D's.
            self.earlier_words = self.earlier_words if not self._label.unknown else []

    def _is_time_phrase(self, word: str) -> bool:
        """Return whether a word tells a time and no split, as in `after training`."""
        previous = self._tokens[self._index - 2].text.lower() if self._index > 1 else ""
        is_a_time = previous in _AROUND or self._peek(0).text.lower() in _ENDED
        return is_a_time and split_of(word) == Series.TRAINING

    def _end_phrase(self) -> None:
        if self._is_prose:
            return
        label = self._label
        label.unknown = []
        self.context.is_own_split = False
        if label.statistic != Series.INITIAL:
            label.statistic, label.statistic_word = Series.VALUE, ""

    def _peek(self, ahead: int) -> _Token:
        index = self._index + ahead
        return self._tokens[index] if index < len(self._tokens) else _Token("", "", (0, 0))
