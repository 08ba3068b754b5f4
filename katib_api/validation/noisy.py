"""Checks that an Experiment with a noisy objective can have its leaders repeated."""

from collections.abc import Collection, Iterator
from typing import Any

from katib_api.algorithms import ALGORITHMS
from katib_api.models.option_names import option
from katib_api.models.problems import Problem, quote
from katib_api.models.tuning import Algorithm, Objective

_FEWEST_TRIALS = 10


def check_noisy(
    spec: dict[str, Any],
    objective: Objective,
    algorithm: Algorithm | None,
    plugins: Collection[str],
) -> Iterator[Problem]:
    """Yield the problems of `objective.noisy`. Paths start at the Experiment's spec."""
    if not objective.noisy:
        return
    path, budget = ("objective", "noisy"), spec.get("maxTrialCount")
    if objective.additional_objectives:
        message = "confirms one winner, and several objectives have a front instead"
        yield Problem(path, message, "Remove it, or make the other objectives constraints.")
    name = algorithm.algorithm_name if algorithm else ""
    fix = f"Remove it, or use one of: {', '.join(ALGORITHMS.names(lambda a: not a.is_scheduler))}."
    if name in plugins:
        yield Problem(path, f"the plugin {quote(name)} cannot be asked for repeats", fix)
    elif (built_in := ALGORITHMS.find(name)) and built_in.is_scheduler:
        message = f"{built_in.name} chooses how its trials train, so it cannot repeat one"
        yield Problem(path, message, fix)
    if not (budget or spec.get("activeDeadlineSeconds")):
        limits = option(
            "maxTrialCount or activeDeadlineSeconds", in_python="max_trials or max_seconds"
        )
        message = "spends the end of the budget on repeats, and there is no budget"
        yield Problem(path, message, f"Set {limits}.")
    elif type(budget) is int and 0 < budget < _FEWEST_TRIALS:
        message = f"is {budget}, which is too few both to search and to repeat the leaders"
        yield Problem(("maxTrialCount",), message, f"Allow {_FEWEST_TRIALS} or more.", "warning")
