"""Selects the trials of one source for a warm start, and says why others are unused."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from katib_api.models.experiment import ExperimentSpec
from katib_api.models.problems import Problem, quote
from katib_api.models.tuning import Objective
from katib_api.results import pareto
from katib_api.results.ranking import FULL, best_partial_loss
from katib_api.validation.parameters import is_within

_MOST_TRIALS = 1000
_MOST_VALUES = 100_000
# Of one source's trials as JSON. They are stored in one object, which holds a mebibyte.
_MOST_BYTES = 900_000


class EarlierTrial(NamedTuple):
    assignments: dict[str, str]
    # The finite values that it has of the new Experiment's objectives and constraints.
    values: dict[str, float]
    # Above FULL for a partial result.
    tier: float = FULL


@dataclass(frozen=True)
class PriorTrials:
    """The trials that a warm start takes from one source: an earlier Experiment, or an import."""

    source: str
    # Partial results have been worsened, so all can be compared.
    trials: list[EarlierTrial] = field(default_factory=list)
    # Why it helps less than the user may expect.
    warnings: list[Problem] = field(default_factory=list)


def max_trials_per_source(spec: ExperimentSpec) -> int:
    """Return how many trials to take from each source."""
    in_all = min(_MOST_TRIALS, _MOST_VALUES // max(len(spec.parameters), 1))
    return in_all // max(len(spec.warm_start.sources) if spec.warm_start else 0, 1)


def select(
    source: str, results: Sequence[EarlierTrial], spec: ExperimentSpec, most: int
) -> PriorTrials:
    """Return at most `most` of a source's results, and fewer if they would be too big to store."""
    names, objectives = {p.name for p in spec.parameters}, spec.objective.directions.keys()
    related = [trial for trial in results if not names.isdisjoint(trial.assignments)]
    usable = [trial for trial in related if objectives & trial.values.keys()]
    adjusted = _with_partial_penalized(usable, spec.objective)
    selected = _subsample(adjusted, spec.objective, most)
    while (size := len(json.dumps(selected))) > _MOST_BYTES:
        selected = _subsample(adjusted, spec.objective, len(selected) * _MOST_BYTES // size)
    warnings = list(_explain_mismatch(quote(source), related, usable, spec))
    if results and not related:
        message = f"{quote(source)} shares no parameter with this Experiment, so it teaches nothing"
        warnings.append(Problem((), message, "Give like parameters the same name in both."))
    if usable and not selected:
        message = f"the trials of {quote(source)} are too big to store"
        warnings.append(Problem((), message, "Use short names in place of long values."))
    return PriorTrials(source, selected, warnings)


def explain_directions(
    source: str, directions: Mapping[str, str], objective: Objective
) -> Iterator[Problem]:
    """Warn of each metric that the source optimised in the other direction."""
    for name, ours in objective.directions.items():
        if directions.get(name, ours) != ours:
            yield Problem(
                (),
                f"{quote(source)} was to {directions[name]} {quote(name)} and this Experiment is "
                f"to {ours} it, so its worst trials count as its best",
                "Check both directions.",
            )


def _with_partial_penalized(trials: list[EarlierTrial], objective: Objective) -> list[EarlierTrial]:
    """Worsen the values of the results below the source's top tier, so that none looks best."""
    top = min((trial.tier for trial in trials), default=FULL)
    complete = [trial.values for trial in trials if trial.tier == top]
    complete = [v for v in complete if not pareto.evaluate_values(objective, v).broken] or complete
    signs = {name: 1 if way == "minimize" else -1 for name, way in objective.directions.items()}
    limits = {
        name: best_partial_loss([sign * values[name] for values in complete if name in values])
        for name, sign in signs.items()
    }

    def penalized(trial: EarlierTrial) -> EarlierTrial:
        values = dict(trial.values)
        for name in signs.keys() & values.keys() if trial.tier != top else ():
            values[name] = signs[name] * max(signs[name] * values[name], limits[name])
        return EarlierTrial(trial.assignments, values)

    return list(map(penalized, trials))


def _subsample(trials: list[EarlierTrial], objective: Objective, most: int) -> list[EarlierTrial]:
    """Return at most `most` trials in order: half the best, half an even sample of the rest."""
    if len(trials) <= most:
        return trials
    evaluations = [pareto.evaluate_values(objective, trial.values) for trial in trials]
    front = set(pareto.front([evaluation.costs for evaluation in evaluations]))
    sign = 1 if objective.type == "minimize" else -1

    def rank(index: int) -> tuple[bool, bool, float]:
        first = trials[index].values.get(objective.objective_metric_name, sign * math.inf)
        return index not in front, bool(evaluations[index].broken), sign * first

    ranked = sorted(range(len(trials)), key=rank)
    best, others = ranked[: most // 2], ranked[most // 2 :]
    room = most - len(best)
    spread = [others[step * len(others) // room] for step in range(room)]
    return [trials[index] for index in sorted(best + spread)]


def _explain_mismatch(
    name: str, related: list[EarlierTrial], usable: list[EarlierTrial], spec: ExperimentSpec
) -> Iterator[Problem]:
    deciding = set(spec.objective.deciding_metric_names)
    if lacking := [missing for trial in related if (missing := deciding - trial.values.keys())]:
        metrics = " or ".join(map(quote, sorted(set().union(*lacking))))
        lack = f"{len(lacking)} of the {len(related)} results of {name} have no value for {metrics}"
        left_out = len(related) - len(usable)
        effect = f"{left_out} cannot be borrowed" if left_out else "they teach only about the rest"
        yield Problem((), f"{lack}, so {effect}", "Give like metrics the same name in both.")
    if usable and not any(_is_inside(trial.assignments, spec) for trial in usable):
        message = f"no result of {name} lies within this search space, so they may teach nothing"
        yield Problem((), message, "Check that like parameters have like ranges and units.")


def _is_inside(values: Mapping[str, str], spec: ExperimentSpec) -> bool:
    return all(is_within(p, values[p.name]) for p in spec.parameters if p.name in values)
