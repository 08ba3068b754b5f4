"""Decides whether a running trial is to be stopped, from its metrics so far and the rules."""

import math
import operator
from collections.abc import Sequence

from katib_api.algorithms.early_stopping import best_strategy, value_after
from katib_api.metrics.values import number_or_nan
from katib_api.models.tuning import Objective, StoppingRule, Strategy
from katib_api.rpc.results_pb2 import Series

_COMPARISONS = {
    "equal": (operator.eq, "equal to"),
    "less": (operator.lt, "below"),
    "greater": (operator.gt, "above"),
}


def why_stop(
    rules: Sequence[StoppingRule], series: Sequence[Series], objective: Objective
) -> str | None:
    """Return why the trial is to be stopped, or None.

    Every metric that has rules must meet one: the last of them that it has reached. A step is one
    report of the metric.
    """
    findings = []
    for name in dict.fromkeys(rule.name for rule in rules):
        is_objective = name == objective.objective_metric_name
        strategy = objective.strategy(name) if is_objective else "latest"
        own = [one for one in series if one.metric == name]
        steps = sum(one.count for one in own)
        rule = _last_reached([rule for rule in rules if rule.name == name], steps)
        if rule is None:
            return None
        holds, relation = _COMPARISONS[rule.comparison]
        value = _value(own, strategy)
        if not holds(value, float(rule.value)):
            return None
        which = "best" if strategy == best_strategy(objective.type) else strategy
        reports = "1 report" if steps == 1 else f"{steps} reports"
        findings.append(
            f"after {reports} the {which} {name} is {value!r}, which is "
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


def _value(series: Sequence[Series], strategy: Strategy) -> float:
    """Return a metric's value so far, or NaN, which meets no rule."""
    if strategy == "latest":
        return number_or_nan(max(series, key=lambda s: s.latest_micros).latest)
    if strategy == "min":
        return min((s.min for s in series if s.HasField("min")), default=math.nan)
    return max((s.max for s in series if s.HasField("max")), default=math.nan)
