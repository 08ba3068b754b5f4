"""What a series is called, and which series of different trials are the same one."""

from collections.abc import Iterable
from typing import NamedTuple

from katib_api.metrics.scoring._choice import KINDS
from katib_api.rpc.results_pb2 import Series

_LISTED = 10
_ONE_FOLD = "fold"
_KINDS_BY_TRUST = (*KINDS.values(), _ONE_FOLD)


class Identity(NamedTuple):
    """What makes two trials' series the same. Their labels may hold a time or a parameter."""

    metric: str
    kind: str
    unit: str
    in_pass: bool
    is_summary: bool
    # True for `loss=0.5`, which may yet displace `loss: 0.5`.
    is_plain: bool


def selecting_name(series: Series) -> str:
    """Return the name by which a user would ask for this series."""
    if series.folder not in ("", "."):
        return f"{series.folder}/{series.name}"
    return f"{series.qualifier} {series.name}".lstrip()


def kind_of(series: Series) -> str:
    return _ONE_FOLD if series.in_fold else KINDS[series.split]


def kind_rank(kind: str | None) -> int:
    """Return a kind's rank. An Experiment is scored on the lowest that any of its trials has."""
    return _KINDS_BY_TRUST.index(kind) if kind in _KINDS_BY_TRUST else 0


def identity(series: Series, rule: int) -> Identity:
    if rule == 1:
        kind = f"{series.form} {series.name} {is_in_validation_folder(series)}"
        return Identity(series.metric, kind, "", False, False, False)
    is_summary = series.statistic == Series.MEAN
    return Identity(
        series.metric, kind_of(series), series.unit, series.in_pass, is_summary, _is_plain(series)
    )


def is_certain(series: Series, rule: int) -> bool:
    """Return whether a series is safe to stop a trial by before any trial has ended."""
    if series.form == Series.FOLDER_AND_TAG:
        return True
    if rule == 1:
        return series.form == Series.EXACT and (
            not series.folder or is_in_validation_folder(series)
        )
    may_be_tied = series.in_fold or (series.subject and not series.split)
    if series.in_pass or may_be_tied or series.statistic == Series.INITIAL:
        return False
    if series.split in (Series.VALIDATION, Series.EVALUATION):
        return True
    return _is_plain(series) and series.form == Series.EXACT and not (series.split or series.folder)


def _is_plain(series: Series) -> bool:
    return series.notation <= Series.PADDED_EQUALS


def is_in_validation_folder(series: Series) -> bool:
    return not {"validation", "eval"}.isdisjoint(series.folder.split("/"))


def quote_list(names: Iterable[str]) -> str:
    quoted = [f'"{name}"' for name in names]
    more = f" and {len(quoted) - _LISTED} more" if len(quoted) > _LISTED else ""
    return ", ".join(quoted[:_LISTED]) + more
