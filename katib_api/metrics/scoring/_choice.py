"""Chooses which of a metric's series counts: the one that a person would pick, or none."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from itertools import filterfalse

from katib_api.metrics.accumulator import SeriesKey
from katib_api.rpc.results_pb2 import Attempt, Series

# The most trusted first. Training never counts beside another split, nor test beside validation.
KINDS = {
    Series.VALIDATION: "validation",
    Series.EVALUATION: "evaluation",
    Series.TEST: "test",
    Series.NO_SPLIT: "unlabelled",
    Series.TRAINING: "training",
}
_SPLITS_BY_TRUST = tuple(KINDS)
_FORMS_BY_TRUST = (
    Series.EXACT,
    Series.FOLDER_AND_TAG,
    Series.OTHER_CASE,
    Series.TAG_VARIANT,
    Series.RELATED,
)
_OTHER_NAMES = (Series.TAG_VARIANT, Series.RELATED)
_EQUALS = (Series.EQUALS, Series.PADDED_EQUALS)
_OTHER_STATISTICS = (Series.BEST, Series.INITIAL, Series.SPREAD)


@dataclass(eq=False)
class Candidate:
    """One series across a trial's attempts, whose folders may differ by a timestamp."""

    key: SeriesKey
    # By the attempt's index. Only event folders can give one attempt several.
    parts: dict[int, list[Series]] = field(default_factory=lambda: defaultdict(list))

    @property
    def series(self) -> list[Series]:
        return [series for part in self.parts.values() for series in part]

    @property
    def is_in_several_folders(self) -> bool:
        return any(len(part) > 1 for part in self.parts.values())

    @property
    def count(self) -> int:
        return sum(series.count for series in self.series)

    @property
    def by_epoch(self) -> bool:
        return any(series.by_epoch for series in self.series)

    def pairs_with(self, other: "Candidate") -> list[tuple[Series, Series]]:
        """Return the series of both candidates in each attempt that has both."""
        return [(self.parts[n][-1], other.parts[n][-1]) for n in self.parts if n in other.parts]

    def follows(self, other: "Candidate") -> bool:
        pairs = self.pairs_with(other)
        if not pairs:
            return min(self.parts) > max(other.parts) and self.key.notation in _EQUALS
        return all(own.first_position > its.last_position for own, its in pairs)

    def precedes(self, other: "Candidate") -> bool:
        """Return whether it ends before a longer series begins, as a value before training does."""
        pairs = self.pairs_with(other)
        return bool(pairs) and all(
            own.last_position < its.first_position and own.count < its.count for own, its in pairs
        )

    def repeats(self, other: "Candidate") -> bool:
        """Return whether it ends on a value of the other, perhaps rounded or as a percentage."""
        return any(
            _is_rounded(own.latest, value)
            for own, its in self.pairs_with(other)
            for value in (its.latest, repr(its.min), repr(its.max))
            if its.HasField("min")
        )


@dataclass
class Choice:
    """The candidates that count for a metric, or those that make it ambiguous."""

    # The result is taken from these.
    result: list[Candidate] = field(default_factory=list)
    # The curve, which also has the earlier series where the result is a final value.
    curve: list[Candidate] = field(default_factory=list)
    # With no result: the series that fit equally well, or that are of single folds.
    tied: list[Candidate] = field(default_factory=list)
    folds: list[Candidate] = field(default_factory=list)
    # Validation values under another name, such as `val_loss` beside the `loss` that was asked for.
    unused_validation: list[Candidate] = field(default_factory=list)


def candidates_of(attempts: Sequence[Attempt]) -> dict[str, list[Candidate]]:
    """Group the series into candidates, by metric. `attempts` are oldest first."""
    found: dict[SeriesKey, Candidate] = {}
    for index, attempt in enumerate(attempts):
        for series in filterfalse(is_withheld, attempt.series):
            key = candidate_key(series)
            found.setdefault(key, Candidate(key)).parts[index].append(series)
    by_metric = defaultdict(list)
    for key, candidate in found.items():
        by_metric[key.metric].append(candidate)
    return by_metric


def is_withheld(series: Series) -> bool:
    """Return whether it marks output that was lost unread, which may have held any series."""
    return series.has_gap and not series.id


def candidate_key(series: Series) -> SeriesKey:
    return SeriesKey.of(series)._replace(folder="")


def choose(candidates: Sequence[Candidate]) -> Choice:
    """Choose among one metric's candidates: by fold, by name, by a final value, then by label."""
    usable = _without_preliminaries(_without_rounded_copies(candidates))
    if folds := _of_single_folds([c for c in usable if c.key.split != Series.TRAINING]):
        usable = [c for c in usable if c not in folds and _aggregates(c, folds)]
        usable = _prefer(usable, lambda c: c.key.statistic == Series.MEAN)
        if not usable:
            return Choice(folds=folds)

    # A name that matches exactly means itself, unless its label says that it is not meant.
    own = [
        c
        for c in usable
        if c.key.form not in _OTHER_NAMES and c.key.statistic not in _OTHER_STATISTICS
    ]
    others = [c for c in usable if c.key.form in _OTHER_NAMES]
    if any(c.key.split == Series.TRAINING and not c.key.in_pass for c in others):
        own = [c for c in own if not c.key.in_pass]  # They are the batches of `train_loss`.
    unused_validation = []
    if own and min(map(_split_rank, own)) == _SPLITS_BY_TRUST.index(Series.NO_SPLIT):
        unused_validation = [
            c for c in others if c.key.split in (Series.VALIDATION, Series.EVALUATION)
        ]
        usable = [c for c in usable if c not in others]

    for final in sorted(usable, key=_notation_rank):
        rest = [c for c in usable if c is not final]
        if rest and _is_final_value(final, rest, curve := _choose_by_label(rest)):
            return _with_final_value(final, curve.result, is_joined=not unused_validation)
    choice = _choose_by_label(usable)
    choice.unused_validation = unused_validation
    return choice


def _without_rounded_copies(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Leave out what a library prints of the values that `pykatib.callbacks` has reported.

    Only a callback's lines put named series beside printed ones. A printed series stays if it is of
    more trusted data, or is a result that the trainer gives after the training.
    """
    exact = [c for c in candidates if c.key.notation == Series.NAMED]
    if not exact:
        return list(candidates)
    trust = min(map(_split_rank, exact))

    def is_the_trainers_own(printed: Candidate) -> bool:
        key, is_more_trusted = printed.key, _split_rank(printed) < trust
        if is_more_trusted and key.split:
            return True
        is_result = is_more_trusted or key.notation == Series.EQUALS or key.statistic == Series.MEAN
        is_progress = key.in_pass or key.by_step or printed.by_epoch
        return is_result and not is_progress and all(map(printed.follows, exact))

    return [c for c in candidates if c in exact or is_the_trainers_own(c)]


def _without_preliminaries(candidates: list[Candidate]) -> list[Candidate]:
    def is_preliminary(one: Candidate) -> bool:
        key = one.key
        return any(
            one.precedes(other)
            for other in candidates
            if key.subject in ("", other.key.subject)
            and other.key.statistic not in _OTHER_STATISTICS
            and not other.key.in_fold
            and (not other.key.in_pass or _may_be_results(other))
            and other.key._replace(by_step=key.by_step, statistic=key.statistic) != key
            and (
                other.key.split == key.split
                or other.key.notation < key.notation == Series.SPACE
                or (not other.key.split and other.by_epoch)
            )
        )

    def is_unreadable(one: Candidate) -> bool:
        return not any(series.count or series.has_gap for series in one.series)

    kept = _prefer(candidates, lambda c: c.key.statistic not in _OTHER_STATISTICS[1:])
    if any(c.key.notation in _EQUALS and c.key.split != Series.TRAINING for c in kept):
        kept = _prefer(kept, lambda c: not is_unreadable(c))
    return _prefer(kept, lambda c: not is_preliminary(c))


def _of_single_folds(candidates: list[Candidate]) -> list[Candidate]:
    """Return the candidates with values of several folds, in one series or in one each."""

    def spans_folds(group: list[Candidate]) -> bool:
        found = [series for candidate in group for series in candidate.series]
        return len({s.fold for s in found if s.fold}) > 1 or any(s.spans_folds for s in found)

    named = [c for c in candidates if c.key.in_fold]
    return [c for c in candidates if spans_folds(named if c.key.in_fold else [c])]


def _aggregates(candidate: Candidate, folds: list[Candidate]) -> bool:
    key = candidate.key
    if key.in_fold or key.split == Series.TRAINING:
        return False
    is_last = key.notation == Series.NAMED or all(map(candidate.follows, folds))
    return key.statistic == Series.MEAN or (key.statistic == Series.VALUE and is_last)


def _is_final_value(final: Candidate, rest: list[Candidate], curve: Choice) -> bool:
    """Return whether the trainer printed it as its result: `loss=0.5` or a mean, after a log."""
    key = final.key
    if key.in_pass or key.in_fold or final.is_in_several_folders:
        return False
    for other in (c.key for c in curve.result or curve.tied):
        if key.split not in (Series.NO_SPLIT, other.split):
            return False
        if key.subject and other.subject not in ("", key.subject):
            return False
    is_last = all(map(final.follows, rest))
    if key.statistic == Series.MEAN and key.notation != Series.NAMED:
        is_one_value = all(series.count == 1 for series in final.series)
        return is_last and is_one_value and all(c.key.statistic != Series.MEAN for c in rest)
    # Katib reads no other notation, so this is what its users print for the tuner.
    is_alone = not any(
        c.key.notation in _EQUALS
        and (not c.key.in_pass or (_may_be_results(c) and final.repeats(c)))
        for c in rest
    )
    is_copy = key.notation == Series.EQUALS and any(map(final.repeats, curve.result))
    return key.notation in _EQUALS and is_alone and (is_last or is_copy)


def _with_final_value(final: Candidate, curve: list[Candidate], *, is_joined: bool) -> Choice:
    key = final.key
    is_one_curve = is_joined and all(
        c.key.unit == key.unit
        and c.key.split != Series.TRAINING
        and not (c.key.in_pass and c.key.split)
        and final.follows(c)
        for c in curve
    )
    if not is_one_curve or key.statistic == Series.MEAN:
        return Choice([final], [final])
    # A table or a message that says again what the curve has said, as Transformers prints one.
    is_repeat = key.notation == Series.PADDED_EQUALS or final.series[0].by_epoch
    if is_repeat and any(map(final.repeats, curve)):
        return Choice([*curve, final], [*curve, final])
    return Choice([final], [*curve, final])


def _choose_by_label(candidates: list[Candidate]) -> Choice:
    if any(not c.key.in_pass and c.key.split != Series.TRAINING for c in candidates):
        candidates = [c for c in candidates if c.key.statistic != Series.LAST_BATCH]
    best = _best_ranked(candidates, _split_rank)
    best = _best_ranked(best, lambda c: c.key.in_fold)
    best = [c for c in best if not any(_is_superseded_by(c, other) for other in best)]
    best = _best_ranked(best, lambda c: bool(c.key.subject))
    if len({c.key.subject for c in best}) == 1:
        best = _choose_notation(best)
    is_one = len({(c.key.subject, c.key.name.lower(), c.key.unit) for c in best}) == 1
    if is_one and not any(c.is_in_several_folders for c in best):
        return Choice(best, best)
    return Choice(tied=best)


def _is_superseded_by(fine: Candidate, coarse: Candidate) -> bool:
    """Return whether `fine` has the values of batches or steps that `coarse` aggregates."""
    if (fine.key.in_pass, fine.key.by_step) <= (coarse.key.in_pass, coarse.key.by_step):
        return False
    if coarse.key.in_pass:
        return False
    if fine.key.in_pass and not _may_be_results(fine):
        return True
    later = coarse.count - sum(
        a.first_position < b.first_position for a, b in coarse.pairs_with(fine)
    )
    if later == 1:  # It may be a remark at the end.
        return (fine.key.in_pass or coarse.by_epoch) and not coarse.repeats(fine)
    return later > 1 and bool(fine.key.in_pass or coarse.by_epoch or coarse.key.split)


def _may_be_results(candidate: Candidate) -> bool:
    """Return whether its batch counter may only be the training's progress, or a batch size."""
    key = candidate.key
    is_held_out = key.split not in (Series.NO_SPLIT, Series.TRAINING)
    return key.statistic == Series.VALUE and (is_held_out or key.notation == Series.NAMED)


def _choose_notation(candidates: list[Candidate]) -> list[Candidate]:
    """Return the series of one label that have the most trusted form and notation, to pool."""
    # `best loss` is a value of the curve, unless it stands on a line beside the present one.
    lines = {s.last_position for c in candidates if not c.key.statistic for s in c.series}
    best = [
        c
        for c in candidates
        if c.key.statistic != Series.BEST or c.series[-1].last_position not in lines
    ]
    best = _best_ranked(best, lambda c: c.key.statistic != Series.MEAN)

    def rank(candidate: Candidate) -> tuple[int, int]:
        return _FORMS_BY_TRUST.index(candidate.key.form), _notation_rank(candidate)

    # A remark at the end, such as `Final Loss: 0.7`, does not displace a curve by its notation.
    curves = [c for c in best if c.count > 1 or c.key.notation <= Series.PADDED_EQUALS]
    first = min(map(rank, curves or best))
    return [c for c in best if rank(c) == first]


def _split_rank(candidate: Candidate) -> int:
    return _SPLITS_BY_TRUST.index(candidate.key.split)


def _notation_rank(candidate: Candidate) -> int:
    return Series.EQUALS if candidate.key.notation in _EQUALS else candidate.key.notation


def _best_ranked(candidates: list[Candidate], rank: Callable[[Candidate], int]) -> list[Candidate]:
    first = min(map(rank, candidates))
    return [candidate for candidate in candidates if rank(candidate) == first]


def _prefer(candidates: Iterable[Candidate], keep: Callable[[Candidate], bool]) -> list[Candidate]:
    """Return the candidates that `keep` accepts, or all of them if it accepts none."""
    return list(filter(keep, candidates)) or list(candidates)


def _is_rounded(one: str, other: str) -> bool:
    """Return whether two texts are one number, rounded or as a percentage."""
    try:
        first, second = Decimal(one), Decimal(other)
        return any(
            abs(a - b) * 2 <= max(Decimal(1).scaleb(int(n.as_tuple().exponent)) for n in (a, b))
            and min(len(n.as_tuple().digits) for n in (a, b)) > (a != b)
            for a, b in ((first, second), (first.scaleb(2), second))
        )
    except (InvalidOperation, ArithmeticError, ValueError):
        return False
