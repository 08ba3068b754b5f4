"""Which trials of an earlier Experiment are lent to a warm start, and why others are not."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from katib_api.kube.conditions import SUCCEEDED
from katib_api.kube.objects import name_of, status_of, uid_of
from katib_api.models.experiment import ExperimentSpec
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
class Loan:
    source: str
    trials: list[pb.Trial] = field(default_factory=list)
    # Why it teaches less than the user may expect.
    shortfalls: list[Problem] = field(default_factory=list)
    ending: tuple[str, str] | None = None


class _Result(NamedTuple):
    trial: TrialState
    # Under the borrower's objectives and constraints.
    standing: pareto.Standing


def share(spec: ExperimentSpec) -> int:
    """How many trials each source may lend."""
    assert spec.warm_start
    in_all = min(_MOST_TRIALS, _MOST_VALUES // len(spec.parameters))
    return in_all // len(spec.warm_start.experiments)


def ending_of(experiment: Object) -> tuple[str, str] | None:
    """Its UID and completion time: a namesake, or a resumed one, ends anew."""
    ended = status_of(experiment).get("completionTime")
    return (uid_of(experiment), ended) if ended else None


def lend(source: Object, trials: Sequence[TrialState], spec: ExperimentSpec, most: int) -> Loan:
    names, objectives = {p.name for p in spec.parameters}, spec.objective.directions.keys()
    ended = [trial for trial in trials if trial.state in (SUCCEEDED, EARLY_STOPPED)]
    related = [
        _Result(trial, _standing(trial, spec.objective))
        for trial in ended
        if not names.isdisjoint(trial.assignments)
    ]
    usable = [result for result in related if objectives & result.standing.values.keys()]
    told = _with_partial_behind(usable, Ranking.of(source, has_tiers=True), spec.objective)
    lent = _most_telling(told, spec.objective, most)
    shortfalls = [
        *_why_few(source, len(ended), len(related)),
        *_why_weak(source, related, usable, spec),
    ]
    messages = [wire.borrowed_trial_message(trial, standing.values) for trial, standing in lent]
    return Loan(name_of(source), messages, shortfalls, ending_of(source))


def _standing(trial: TrialState, objective: Objective) -> pareto.Standing:
    """A stored `value` is from the step of the lender's objective, so a strategy overrides it."""
    own = {objective.objective_metric_name, *(s.name for s in objective.metric_strategies)}
    metrics = (m | {"value": None} if m.get("name") in own else m for m in trial.metrics)
    return pareto.standing(objective, metrics)


def _with_partial_behind(
    results: list[_Result], ranking: Ranking, objective: Objective
) -> list[_Result]:
    """Hold back the values of the results that could not be the lender's best for their tier."""
    tiers = [result.trial.tier(ranking) for result in results]
    top = min(tiers, default=FULL)
    leaders = [result.standing for result, tier in zip(results, tiers, strict=True) if tier == top]
    leaders = [standing for standing in leaders if not standing.broken] or leaders
    signs = {name: 1 if way == "minimize" else -1 for name, way in objective.directions.items()}
    limits = {
        name: best_partial_loss([sign * s.values[name] for s in leaders if name in s.values])
        for name, sign in signs.items()
    }

    def held_back(result: _Result) -> _Result:
        values = dict(result.standing.values)
        for name in signs.keys() & values.keys():
            values[name] = signs[name] * max(signs[name] * values[name], limits[name])
        return _Result(result.trial, pareto.standing_by(objective, values))

    return [r if tier == top else held_back(r) for r, tier in zip(results, tiers, strict=True)]


def _most_telling(results: list[_Result], objective: Objective, most: int) -> list[_Result]:
    """In order. Of too many, half are the best and half an even spread of the others."""
    if len(results) <= most:
        return results
    front = set(pareto.front([result.standing.costs for result in results]))
    sign = 1 if objective.type == "minimize" else -1

    def rank(index: int) -> tuple[bool, bool, float]:
        standing = results[index].standing
        first = standing.values.get(objective.objective_metric_name, sign * math.inf)
        return index not in front, bool(standing.broken), sign * first

    ranked = sorted(range(len(results)), key=rank)
    best, others = ranked[: most // 2], ranked[most // 2 :]
    room = most - len(best)
    spread = [others[step * len(others) // room] for step in range(room)]
    return [results[index] for index in sorted(best + spread)]


def _why_few(source: Object, results: int, related: int) -> Iterator[Problem]:
    name = quote(name_of(source))
    if ending_of(source) is None:
        message = f"{name} has not ended, so only its results so far ({results}) are read"
        yield Problem((), message, "To learn from them all, start this Experiment after it.")
    elif not results:
        message = f"{name} has no trial with a result, so nothing is borrowed from it"
        yield Problem((), message, "Name an Experiment whose Trials succeeded and still exist.")
    if results and not related:
        message = f"{name} shares no parameter with this Experiment, so nothing is borrowed from it"
        yield Problem((), message, "Give like parameters the same name in both.")


def _why_weak(
    source: Object, related: list[_Result], usable: list[_Result], spec: ExperimentSpec
) -> Iterator[Problem]:
    name = quote(name_of(source))
    if lacking := [result.standing.missing for result in related if result.standing.missing]:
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
