"""Finds a table's column for each parameter and metric, under the headings that tools write."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from katib_api.models.experiment import ExperimentSpec
from katib_api.models.problems import nearest, quote
from katib_api.models.values import fold

# Ours, Optuna's, Ray Tune's and MLflow's. They come before a bare name, which may be another thing.
_PARAMETER_PREFIXES = ("parameter.", "params_", "config/", "params.", "")
_METRIC_PREFIXES = ("metric.", "metrics.", "")
# Only for a table of Optuna's: in any other, value_loss is a metric of its own.
_OPTUNA_METRIC_PREFIXES = ("values_", "value_", "user_attrs_", *_METRIC_PREFIXES)
_OPTUNA_VALUE = "value"
_OPTUNA_VALUES = re.compile(r"values_\d+")
_MOST_LISTED = 12


class UnusableTable(Exception):
    """A table teaches nothing or cannot be read. The message continues the table's name."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause}. {fix}")
        self.cause, self.fix = cause, fix


@dataclass(frozen=True)
class Columns:
    """The index of each column that is used."""

    parameters: dict[str, int]
    metrics: dict[str, int]
    state: int | None
    partial: int | None
    # The objective's column is Optuna's `value`, which has neither a name nor a direction.
    is_objective_assumed: bool


def find_columns(headings: Sequence[str], spec: ExperimentSpec) -> Columns:
    """Return the columns of a table. Raises UnusableTable if it lacks parameters or objectives."""
    names = [parameter.name for parameter in spec.parameters]
    parameters = _find_all(headings, names, _PARAMETER_PREFIXES, taken=())
    if not parameters:
        cause = f"has no column for any parameter ({_listed(names)})"
        raise UnusableTable(cause, f"Rename its columns, which are: {_listed(headings)}.")
    deciding, objectives = spec.objective.deciding_metric_names, list(spec.objective.directions)
    metrics = _find_all(headings, deciding, _metric_prefixes(headings), taken=parameters.values())
    taken = [*parameters.values(), *metrics.values()]
    others = _find_all(headings, ["state", "status", "partial", _OPTUNA_VALUE], [""], taken)
    lacks_objective = metrics.keys().isdisjoint(objectives)
    if lacks_objective and (len(objectives) > 1 or _OPTUNA_VALUE not in others):
        raise _no_objective(objectives, [h for i, h in enumerate(headings) if i not in taken])
    if lacks_objective:
        metrics[objectives[0]] = others[_OPTUNA_VALUE]
    state = others.get("state", others.get("status"))
    return Columns(parameters, metrics, state, others.get("partial"), lacks_objective)


def count_known(headings: Sequence[str], spec: ExperimentSpec) -> int:
    """Return how many of these cells would head the column of a parameter or a metric."""
    known = {_loose(p + each.name) for p in _PARAMETER_PREFIXES for each in spec.parameters}
    metrics = spec.objective.deciding_metric_names
    known |= {_loose(p + name) for p in _metric_prefixes(headings) for name in metrics}
    return len(known.intersection(map(_loose, headings)))


def _metric_prefixes(headings: Sequence[str]) -> Sequence[str]:
    is_optunas = any(heading.strip().lower().startswith("params_") for heading in headings)
    return _OPTUNA_METRIC_PREFIXES if is_optunas else _METRIC_PREFIXES


def _find_all(
    headings: Sequence[str], names: Sequence[str], prefixes: Sequence[str], taken: Collection[int]
) -> dict[str, int]:
    """Match each name exactly, and then the rest whatever their case and separators."""
    found: dict[str, int] = {}
    for spell in (str, _loose):
        used = {*taken, *found.values()}
        free: dict[str, list[int]] = {}
        for index, heading in enumerate(headings):
            if index not in used:
                free.setdefault(spell(heading), []).append(index)
        for name in (name for name in names if name not in found):
            key = next((key for p in prefixes if (key := spell(p + name)) in free), None)
            if key is None:
                continue
            first, *more = free.pop(key)
            if more:
                cause = f"has {len(more) + 1} columns called {quote(headings[first])}"
                raise UnusableTable(cause, "Keep one of them.")
            found[name] = first
    return found


def _loose(heading: str) -> str:
    # Ray Tune joins nested names with a slash.
    return fold("".join(heading.split())).replace("/", ".")


def _no_objective(objectives: Sequence[str], unused: Sequence[str]) -> UnusableTable:
    cause = f"has no column for the objective {' or '.join(map(quote, objectives))}"
    if any(map(_OPTUNA_VALUES.fullmatch, unused)):
        fix = "Rename values_0 and the like after their metrics, or give the study itself."
    elif similar := nearest(objectives[0], unused):
        fix = f"If that is {quote(similar)}, rename the column."
    else:
        fix = f"Rename the column that holds it. The others are: {_listed(unused) or 'none'}."
    return UnusableTable(cause, fix)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(quote, names[:_MOST_LISTED])) + (", ..." if names[_MOST_LISTED:] else "")
