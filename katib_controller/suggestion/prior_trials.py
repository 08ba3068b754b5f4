"""Selects the trials of an earlier Experiment for a warm start, and says why others are unused."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from katib_api.kube.conditions import SUCCEEDED
from katib_api.kube.objects import name_of, status_of, uid_of
from katib_api.models.experiment import ExperimentSpec
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.problems import Problem, quote
from katib_api.models.tuning import Objective
from katib_api.results import pareto
from katib_api.results.ranking import FULL, Ranking, best_partial_loss
from katib_api.results.trial_state import EARLY_STOPPED, TrialState
from katib_api.rpc import api_pb2 as pb
from katib_api.validation.parameters import is_within
from katib_controller.suggestion import wire

_MOST_TRIALS = 1000
_MOST_VALUES = 100_000


@dataclass(frozen=True)
class PriorTrials:
    """The trials that a warm start takes from one earlier Experiment, its source."""

    source: str
    trials: list[pb.Trial] = field(default_factory=list)
    # Why it helps less than the user may expect.
    warnings: list[Problem] = field(default_factory=list)
    completion: tuple[str, str] | None = None


class _Result(NamedTuple):
    trial: TrialState
    # Under the new Experiment's objectives and constraints.
    evaluation: pareto.Evaluation


def max_trials_per_source(spec: ExperimentSpec) -> int:
    """Return how many trials to take from each earlier Experiment."""
    assert spec.warm_start
    in_all = min(_MOST_TRIALS, _MOST_VALUES // len(spec.parameters))
    return in_all // len(spec.warm_start.experiments)


def completion_of(experiment: Object) -> tuple[str, str] | None:
    """Return an ended Experiment's UID and completion time.

    They change when it is resumed, or replaced by another of the same name, and ends again.
    """
    ended = status_of(experiment).get("completionTime")
    return (uid_of(experiment), ended) if ended else None


def select_prior_trials(
    source: Object, trials: Sequence[TrialState], spec: ExperimentSpec, most: int
) -> PriorTrials:
    """Return at most `most` of a source's trials, scored by the objective of `spec`."""
    names, objectives = {p.name for p in spec.parameters}, spec.objective.directions.keys()
    ended = [trial for trial in trials if trial.state in (SUCCEEDED, EARLY_STOPPED)]
    related = [
        _Result(trial, _evaluate(trial, spec.objective))
        for trial in ended
        if not names.isdisjoint(trial.assignments)
    ]
    usable = [result for result in related if objectives & result.evaluation.values.keys()]
    adjusted = _with_partial_penalized(usable, Ranking.of(source, has_tiers=True), spec.objective)
    selected = _subsample(adjusted, spec.objective, most)
    warnings = [
        *_explain_missing(source, len(ended), len(related)),
        *_explain_mismatch(source, related, usable, spec),
    ]
    messages = [
        wire.prior_trial_message(trial, evaluation.values) for trial, evaluation in selected
    ]
    return PriorTrials(name_of(source), messages, warnings, completion_of(source))


def _evaluate(trial: TrialState, objective: Objective) -> pareto.Evaluation:
    """Score a source's trial by this objective.

    A stored `value` is from the step of the source's own objective, so it yields to a strategy,
    and to another objective's best value.
    """
    its_objective = value_at(trial.object, "spec", "objective", "objectiveMetricName")
    own = {objective.objective_metric_name} - {its_objective}
    own |= {strategy.name for strategy in objective.metric_strategies}
    metrics = (m | {"value": None} if m.get("name") in own else m for m in trial.metrics)
    return pareto.evaluate(objective, metrics)


def _with_partial_penalized(
    results: list[_Result], ranking: Ranking, objective: Objective
) -> list[_Result]:
    """Worsen the values of the results below the source's top tier, so that none looks best."""
    tiers = [result.trial.tier(ranking) for result in results]
    top = min(tiers, default=FULL)
    complete = [r.evaluation for r, tier in zip(results, tiers, strict=True) if tier == top]
    complete = [evaluation for evaluation in complete if not evaluation.broken] or complete
    signs = {name: 1 if way == "minimize" else -1 for name, way in objective.directions.items()}
    limits = {
        name: best_partial_loss([sign * s.values[name] for s in complete if name in s.values])
        for name, sign in signs.items()
    }

    def penalize(result: _Result) -> _Result:
        values = dict(result.evaluation.values)
        for name in signs.keys() & values.keys():
            values[name] = signs[name] * max(signs[name] * values[name], limits[name])
        return _Result(result.trial, pareto.evaluate_values(objective, values))

    return [r if tier == top else penalize(r) for r, tier in zip(results, tiers, strict=True)]


def _subsample(results: list[_Result], objective: Objective, most: int) -> list[_Result]:
    """Return at most `most` results in order: half the best, half an even sample of the rest."""
    if len(results) <= most:
        return results
    front = set(pareto.front([result.evaluation.costs for result in results]))
    sign = 1 if objective.type == "minimize" else -1

    def rank(index: int) -> tuple[bool, bool, float]:
        evaluation = results[index].evaluation
        first = evaluation.values.get(objective.objective_metric_name, sign * math.inf)
        return index not in front, bool(evaluation.broken), sign * first

    ranked = sorted(range(len(results)), key=rank)
    best, others = ranked[: most // 2], ranked[most // 2 :]
    room = most - len(best)
    spread = [others[step * len(others) // room] for step in range(room)]
    return [results[index] for index in sorted(best + spread)]


def _explain_missing(source: Object, results: int, related: int) -> Iterator[Problem]:
    name = quote(name_of(source))
    if completion_of(source) is None:
        message = f"{name} has not ended, so only its results so far ({results}) are read"
        yield Problem((), message, "To learn from them all, start this Experiment after it.")
    elif not results:
        message = f"{name} has no trial with a result, so nothing is borrowed from it"
        yield Problem((), message, "Name an Experiment whose Trials succeeded and still exist.")
    if results and not related:
        message = f"{name} shares no parameter with this Experiment, so nothing is borrowed from it"
        yield Problem((), message, "Give like parameters the same name in both.")


def _explain_mismatch(
    source: Object, related: list[_Result], usable: list[_Result], spec: ExperimentSpec
) -> Iterator[Problem]:
    name = quote(name_of(source))
    if lacking := [result.evaluation.missing for result in related if result.evaluation.missing]:
        metrics = " or ".join(map(quote, sorted(set().union(*lacking))))
        lack = f"{len(lacking)} of the {len(related)} results of {name} have no value for {metrics}"
        left_out = len(related) - len(usable)
        effect = f"{left_out} cannot be borrowed" if left_out else "they teach only about the rest"
        yield Problem((), f"{lack}, so {effect}", "Give like metrics the same name in both.")
    if usable and not any(_is_inside(result.trial, spec) for result in usable):
        message = f"no result of {name} lies within this search space, so they may teach nothing"
        yield Problem((), message, "Check that like parameters have like ranges and units.")


def _is_inside(trial: TrialState, spec: ExperimentSpec) -> bool:
    values = trial.assignments
    return all(is_within(p, values[p.name]) for p in spec.parameters if p.name in values)
