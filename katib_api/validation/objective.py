"""Checks objectives and constraints."""

from collections.abc import Iterator
from typing import Any

from katib_api.models.lenient import parse_lenient
from katib_api.models.problems import Problem, choose_from, quote
from katib_api.models.tuning import Constraint, Objective


def check_objective(raw: Any) -> Iterator[Problem]:
    objective = parse_lenient(Objective, raw, type="minimize")
    if objective is None:
        return
    yield from _check_recorded_metrics(objective)
    optimised = {objective.objective_metric_name}
    for index, other in enumerate(objective.additional_objectives):
        if other.objective_metric_name in optimised:
            yield Problem(
                ("additionalObjectives", index, "objectiveMetricName"),
                f"{quote(other.objective_metric_name)} is an objective already",
                "Remove this entry, or name another metric.",
            )
        optimised.add(other.objective_metric_name)
    bounded = set()
    for index, constraint in enumerate(objective.constraints):
        yield from (problem.under("constraints", index) for problem in _check_bounds(constraint))
        if constraint.metric_name in bounded:
            yield Problem(
                ("constraints", index, "metricName"),
                f"{quote(constraint.metric_name)} has an earlier constraint",
                "Give its min and its max in one entry.",
            )
        bounded.add(constraint.metric_name)
    if objective.goal is not None and objective.additional_objectives:
        yield Problem(
            ("goal",),
            f"ends the search once {quote(objective.objective_metric_name)} reaches it, whatever "
            "the other objectives are",
            "To search on among the trials that reach it, make it a constraint instead.",
            "warning",
        )


def check_stopping_suits(objective: Objective) -> Iterator[Problem]:
    """Refuse early stopping with several objectives. Paths start at the Experiment's spec."""
    name = quote(objective.objective_metric_name)
    if objective.additional_objectives:
        yield Problem(
            ("earlyStopping",),
            f"judges by {name} alone, so it would end the trials that are best by the others",
            "Remove it or additionalObjectives.",
        )


def _check_recorded_metrics(objective: Objective) -> Iterator[Problem]:
    for index, name in enumerate(objective.additional_metric_names):
        if name == objective.objective_metric_name:
            message = f"{quote(name)} is the objective, which is recorded anyway"
            yield Problem(("additionalMetricNames", index), message, "Remove it.", "warning")
    names = objective.metric_names
    for index, strategy in enumerate(objective.metric_strategies):
        if strategy.name not in names:
            yield Problem(
                ("metricStrategies", index, "name"),
                f"no metric {quote(strategy.name)} is collected, so this has no effect",
                choose_from(strategy.name, names),
                "warning",
            )


def _check_bounds(constraint: Constraint) -> Iterator[Problem]:
    low, high = constraint.min, constraint.max
    if low is None and high is None:
        yield Problem((), "has no bound", "Give it a min, a max or both.")
    elif low is not None and high is not None and low > high:
        yield Problem(("min",), f"{low} is above max, {high}", "Swap the two.")
