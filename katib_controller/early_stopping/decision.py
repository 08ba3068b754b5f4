"""Decides whether a running trial is to be stopped, from its metrics so far and the rules."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

from katib_api.algorithms.early_stopping import best_strategy, value_after
from katib_api.metrics.values import number_or_nan
from katib_api.models.tuning import Objective, StoppingRule, Strategy
from katib_api.rpc.results_pb2 import Series

_COMPARISONS = {
    "equal": (operator.eq, "equal to"),
    "less": (operator.lt, "below"),
    "greater": (operator.gt, "above"),
}


@dataclass(frozen=True)
class Progress:
    """How far one metric has come. A step is one report of it."""

    steps: int
    # The objective under its strategy, and the latest of any other. NaN meets no rule.
    value: float


def why_stop(
    rules: Sequence[StoppingRule], series: Sequence[Series], objective: Objective
) -> str | None:
    """Return why the trial is to be stopped, or None.

    Every metric that has rules must meet one: the last of them that it has reached.
    """
    findings = []
    for name in dict.fromkeys(rule.name for rule in rules):
        is_objective = name == objective.objective_metric_name
        strategy = objective.strategy(name) if is_objective else "latest"
        progress = _progress([s for s in series if s.metric == name], strategy)
        rule = _last_reached([rule for rule in rules if rule.name == name], progress.steps)
        if rule is None:
            return None
        holds, relation = _COMPARISONS[rule.comparison]
        if not holds(progress.value, float(rule.value)):
            return None
        which = "best" if strategy == best_strategy(objective.type) else strategy
        reports = "1 report" if progress.steps == 1 else f"{progress.steps} reports"
        findings.append(
            f"after {reports} the {which} {name} is {progress.value!r}, which is "
            f"{relation} {rule.value}, the limit from report {max(rule.start_step, 1)} on"
        )
    return f"Stopped early: {'; '.join(findings)}." if findings else None


def was_behind(rules: Sequence[StoppingRule], curve: Sequence[float], objective: Objective) -> bool:
    """Return whether the objective also met its last rule at that rule's own step.

    A built-in rule is made of the other trials' values at that step. Unlike a best value, a latest
    one can get worse afterwards in every trial, as a running mean over folds does.
    """
    rule = _last_reached(rules, len(curve))
    if rule is None:
        return False
    strategy = objective.strategy(objective.objective_metric_name)
    then = value_after(curve, max(rule.start_step, 1), strategy)
    return math.isnan(then) or bool(_COMPARISONS[rule.comparison][0](then, float(rule.value)))


def _last_reached(rules: Sequence[StoppingRule], steps: int) -> StoppingRule | None:
    reached = (rule for rule in rules if max(rule.start_step, 1) <= steps)
    return max(reached, key=lambda rule: rule.start_step, default=None)


def _progress(series: Sequence[Series], strategy: Strategy) -> Progress:
    steps = sum(one.count for one in series)
    if not series:
        return Progress(steps, math.nan)
    if strategy == "latest":
        return Progress(steps, number_or_nan(max(series, key=lambda s: s.latest_micros).latest))
    if strategy == "min":
        return Progress(steps, min((s.min for s in series if s.HasField("min")), default=math.nan))
    return Progress(steps, max((s.max for s in series if s.HasField("max")), default=math.nan))
