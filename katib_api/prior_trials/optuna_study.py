"""Reads an Optuna study for a warm start. It takes the study as given, and imports no Optuna."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from katib_api.models.experiment import ExperimentSpec
from katib_api.models.problems import Problem, quote
from katib_api.models.tuning import Objective
from katib_api.prior_trials.columns import UnusableTable
from katib_api.prior_trials.selection import PriorTrials, explain_directions
from katib_api.prior_trials.tables import MAX_ROWS, Table, from_table, too_many_rows


class _Value(NamedTuple):
    """One of a study's objectives."""

    position: int
    name: str | None
    direction: str


def from_study(source: str, study: Any, spec: ExperimentSpec, most: int) -> PriorTrials:
    """Return at most `most` of a study's completed and pruned trials. Raises UnusableTable."""
    trials = [t for t in study.get_trials(deepcopy=False) if t.state.name in ("COMPLETE", "PRUNED")]
    if len(trials) > MAX_ROWS:
        raise too_many_rows()
    if not trials:
        raise UnusableTable("has no completed trial", "Give a study that has some.")
    names = study.metric_names or [None] * len(study.directions)
    theirs = [_Value(i, names[i], way.name.lower()) for i, way in enumerate(study.directions)]
    parameters = sorted({name for trial in trials for name in trial.params})
    deciding, ours = spec.objective.deciding_metric_names, spec.objective.directions
    values = {value.name: value for value in theirs if value.name and value.name in deciding}
    attributes = [n for n in deciding if n not in values and any(n in t.user_attrs for t in trials)]
    directions = {name: value.direction for name, value in values.items()}
    warnings = list(explain_directions(source, directions, spec.objective))
    signs = dict.fromkeys(values, 1)
    if ours.keys().isdisjoint([*values, *attributes]):
        paired = _pair([value for value in theirs if value.name not in values], spec.objective)
        warnings += _explain_pairs(quote(source), paired, spec.objective)
        signs |= {
            name: 1 if value.direction == ours[name] else -1 for name, value in paired.items()
        }
        values |= paired

    def cells(trial: Any) -> list[str]:
        found = trial.values
        return [
            trial.state.name,
            *(str(trial.params.get(name, "")) for name in parameters),
            *(str(signs[n] * found[v.position]) if found else "" for n, v in values.items()),
            *(str(trial.user_attrs.get(name, "")) for name in attributes),
        ]

    metrics = (f"metric.{name}" for name in (*values, *attributes))
    headings = ["state", *(f"params_{name}" for name in parameters), *metrics]
    table = Table(headings, ((f"trial {trial.number}", cells(trial)) for trial in trials))
    prior = from_table(source, table, spec, most)
    return replace(prior, warnings=[*warnings, *prior.warnings])


def _pair(theirs: Sequence[_Value], objective: Objective) -> dict[str, _Value]:
    """Pair objectives that share no name: one with one, or those of each direction in order."""
    ours = sorted(objective.directions, key=lambda name: objective.directions[name])
    in_order = sorted(theirs, key=lambda value: value.direction)
    is_alike = [value.direction for value in in_order] == sorted(objective.directions.values())
    if not (is_alike or len(theirs) == len(ours) == 1):
        listed = ", ".join(f"{value.direction} {_describe(value)}" for value in theirs)
        wanted = " and ".join(map(quote, objective.directions))
        raise UnusableTable(
            f"has objectives that cannot be matched with {wanted}: {listed}",
            "Give like ones the same name, with study.set_metric_names([...]).",
        )
    return dict(zip(ours, in_order, strict=True))


def _explain_pairs(name: str, paired: Mapping[str, _Value], objective: Objective) -> list[Problem]:
    """Warn of every guess, unless it is one unnamed objective in the same direction."""
    fix = "If that is wrong, name the study's objectives with study.set_metric_names([...])."
    (metric, value), *more = paired.items()
    if (direction := objective.directions[metric]) != value.direction:
        message = (
            f"{name} was to {value.direction} its {_describe(value)} and this Experiment is to "
            f"{direction} {quote(metric)}, so its values are negated, and its best stay the best"
        )
        return [Problem((), message, fix)]
    pairs = ", ".join(f"{_describe(value)} as {quote(ours)}" for ours, value in paired.items())
    return [Problem((), f"of {name}, this takes {pairs}", fix)] if more or value.name else []


def _describe(value: _Value) -> str:
    return quote(value.name) if value.name else f"values[{value.position}]"
