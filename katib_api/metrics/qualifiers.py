"""The words that tell apart series of one name, as `val` and `fold 2` do for `loss`.

Every reader labels its values with these, and none chooses among them: `scoring` does.
"""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self, TypeAlias

from katib_api.rpc.results_pb2 import Series

Split: TypeAlias = Series.Split.ValueType
Statistic: TypeAlias = Series.Statistic.ValueType
Form: TypeAlias = Series.Form.ValueType


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


SPLITS: dict[str, Split] = {
    **dict.fromkeys(word_set("train training trainset trn tr learn"), Series.TRAINING),
    **dict.fromkeys(
        word_set("val vali valid validation validating validate valset vld va dev devset"),
        Series.VALIDATION,
    ),
    **dict.fromkeys(word_set("eval evaluation evaluating evaluate"), Series.EVALUATION),
    **dict.fromkeys(word_set("test testing testset tst te holdout heldout"), Series.TEST),
}
STATISTICS: dict[str, Statistic] = {
    **dict.fromkeys(
        word_set("mean avg average averaged overall all oof cv agg cross"), Series.MEAN
    ),
    "best": Series.BEST,
    **dict.fromkeys(word_set("initial before untrained sanity"), Series.INITIAL),
    **dict.fromkeys(
        word_set("std stdev stddev stdv sd variance delta target threshold"), Series.SPREAD
    ),
}
# What may have a split as its value, the most telling first.
SPLIT_KEYS = (
    *("split", "partition", "subset", "set", "dataset", "loader"),
    *("phase", "mode", "stage", "type", "kind", "event", "tag"),
)
_CROSS_VALIDATED = word_set("cv oof")
# With a number, each of these names one repeat of the same experiment.
FOLDS = word_set("fold cv split seed repeat run")
# With a number or a letter, each of these names what was measured.
SUBJECTS = word_set("model class task head dataset agent client net top")
EPOCHS = word_set("epoch epochs ep e round generation gen episode")
BATCHES = word_set("batch batches minibatch")
STEPS = word_set("step steps iter iters iteration iterations it update updates")
_FILLERS = word_set(
    "final last current total running new this global local set data subset images samples "
    "examples folds inner result results metric metrics score value summary stats progress "
    "checkpoint rank worker gpu process trial phase stage time elapsed eta learning grad weight "
    "s ms sec secs seconds dataloader loader logs ckpt cycle tree trees full "
    "mon tue wed thu fri sat sun jan feb mar apr may jun jul aug sep oct nov dec"
)
_NEUTRAL_WORDS = _FILLERS | EPOCHS | BATCHES | STEPS | FOLDS | SUBJECTS
# What may be joined to a name, as in `val_loss_epoch`, and leave it the same quantity.
_AFFIXES = SPLITS.keys() | STATISTICS.keys() | {"fold", "epoch", "step", "score"}
_MEANINGS = {word: f"split {split}" for word, split in SPLITS.items()}
_MEANINGS |= {word: f"statistic {statistic}" for word, statistic in STATISTICS.items()}

_PART = re.compile(r"[^\W\d_]+|\d+")
_AFFIX = re.compile(r"[^\W\d_]+(?:[_-]?\d+)?(?:'s)?|\d+")
_SPLIT = "|".join(sorted(SPLITS, key=len, reverse=True))
_LEADING_SPLIT = re.compile(rf"(?:{_SPLIT})(?:[_-]?\d+)?[_.-](?=.)", re.IGNORECASE)
_CAMEL_CASE = re.compile(rf"\A(?i:{_SPLIT})(?<=[a-z])(?=[A-Z])")
_TRAILING_SPLIT = re.compile(rf"(?<=.)[_/ -](?:{_SPLIT})\Z", re.IGNORECASE)


@lru_cache(maxsize=4096)
def parts_of(word: str) -> tuple[str, ...]:
    """Return the runs of letters and of digits in a word, in lower case."""
    return tuple(_PART.findall(word.lower().removesuffix("'s")))


def split_of(word: str) -> Split:
    """Return the split that a word names: `valid_1's` does, and `train.py` or `val_loss` do not."""
    parts = parts_of(word)
    named = {SPLITS[part] for part in parts if part in SPLITS}
    # `train_eval` is an evaluation on the training data.
    named = named - {Series.EVALUATION} or named
    return named.pop() if len(named) == 1 and is_known(word) else Series.NO_SPLIT


def is_known(word: str) -> bool:
    """Return whether a word has no part that could name a model, or another quantity."""
    return all(
        part.isdigit() or part in SPLITS or part in STATISTICS or part in _NEUTRAL_WORDS
        for part in parts_of(word)
    )


def is_counter(word: str) -> bool:
    """Return whether a word counts the progress of a training, and so names no metric."""
    return word.lower() in EPOCHS | BATCHES | STEPS | FOLDS


@dataclass
class Label:
    """What the words around a value say of it. The texts are as the trainer wrote them."""

    split: Split = Series.NO_SPLIT
    split_word: str = ""
    statistic: Statistic = Series.VALUE
    statistic_word: str = ""
    fold: str = ""
    unknown: list[str] = field(default_factory=list)

    def add(self, word: str) -> None:
        """Take in one more word. A later split or statistic replaces an earlier one."""
        parts = parts_of(word)
        is_numbered = len(parts) > 1 and parts[-1].isdigit()
        if is_numbered and parts[-2] in FOLDS:
            self.fold = word
        elif not is_known(word) or (is_numbered and parts[-2] in SUBJECTS):
            self.unknown.append(word.removesuffix("'s"))
        elif named := [part for part in parts if part in STATISTICS]:
            self.statistic, self.statistic_word = STATISTICS[named[-1]], word.removesuffix("'s")
            if named[-1] in _CROSS_VALIDATED and not self.split:
                self.split = Series.VALIDATION
        if split := split_of(word):
            self.split, self.split_word = split, word.removesuffix("'s")

    @property
    def subject(self) -> str:
        """The unknown words, and the number of a split such as `valid_1`."""
        parts = parts_of(self.split_word)
        number = parts[-1:] if len(parts) > 1 and parts[-2] in SPLITS else ()
        return " ".join([*self.unknown, *filter(str.isdigit, number)]).lower()[:100]

    @property
    def words(self) -> list[str]:
        """The words that select the series."""
        words = (self.fold, *self.unknown, self.split_word, self.statistic_word)
        return list(dict.fromkeys(filter(None, words)))

    def copy(self) -> "Label":
        return Label(**{**vars(self), "unknown": list(self.unknown)})


@dataclass(frozen=True)
class MetricQuery:
    """A metric name that the user asks for: the quantity, and the words it must come with."""

    metric: str
    base: str
    required_words: frozenset[str]

    @classmethod
    def of(cls, metric: str) -> Self:
        rest = _TRAILING_SPLIT.sub("", metric)
        base = re.split(r"[ /]", rest)[-1] or rest
        if lead := _LEADING_SPLIT.match(base):
            base = base[lead.end() :]
        around = rest[: len(rest) - len(base)] + " " + metric[len(rest) :]
        return cls(metric, base, _canonical(around.split()))

    def match(self, name: str, label: Label) -> tuple[Form, Label] | None:
        """Return the form in which a name matches, and its label. None if it is another metric.

        `name` is all that the trainer wrote, with `base` in it. What it adds goes into the label.
        """
        # As in `ValLoss`.
        spaced = _CAMEL_CASE.sub(r"\g<0>_", name) if name.lower() != self.metric.lower() else name
        lead, base, tail = spaced.lower().rpartition(self.base.lower())
        if not base or lead[-1:].isalnum() or tail[:1].isalnum():
            return None
        path, _, joined = lead.replace(".", "/").rpartition("/")
        affixes = _AFFIX.findall(f"{joined} {tail}")
        is_literal = name.lower() == self.metric.lower()
        # `--loss` is a flag, and `kl_loss` another quantity.
        is_joined = affixes and all(map(self._may_join, affixes)) and joined[:1] not in ("-", "_")
        if (joined or tail) and not (is_literal or is_joined):
            return None
        label = label.copy()
        for word in (*filter(None, path.split("/")), *affixes):
            if is_known(word) or not is_literal:
                label.add(word)
        if not (is_literal or self.required_words <= _canonical([*label.words, lead, tail])):
            return None
        if not self.required_words.isdisjoint(_canonical([label.statistic_word])):
            label.statistic = Series.VALUE  # It is what was asked for, so it counts as the value.
        if name == self.metric:
            return Series.EXACT, label
        return (Series.OTHER_CASE if is_literal else Series.RELATED), label

    def _may_join(self, affix: str) -> bool:
        first = parts_of(affix)[0]
        return first in _AFFIXES or first in self.required_words


def _canonical(words: list[str]) -> frozenset[str]:
    """Return the parts of the words, with one word for each split and statistic."""
    return frozenset(_MEANINGS.get(part, part) for word in words for part in parts_of(word))
