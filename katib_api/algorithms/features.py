"""Checks that an algorithm honours the features that an Experiment uses."""

from collections.abc import Collection, Iterator

from katib_api.algorithms.search import ALGORITHMS, Feature
from katib_api.models.experiment import Parameter
from katib_api.models.problems import FieldPath, Problem, quote
from katib_api.models.tuning import Algorithm, Objective


def check_features(
    algorithm: Algorithm,
    parameters: list[Parameter],
    objective: Objective | None,
    warm_start: bool,
    plugins: Collection[str] = (),
) -> list[Problem]:
    """Return a problem for each feature in use that the algorithm cannot honour.

    Paths start at the Experiment's spec. A plugin honours none, and an unknown name is left to
    `Registry.check`.
    """
    name = algorithm.algorithm_name
    built_in = None if name in plugins else ALGORITHMS.find(name)
    if not (built_in or name in plugins):
        return []
    used = dict(_features_used(parameters, objective, warm_start))
    able = ALGORITHMS.names(lambda spec: all(feature in spec.features for feature in used))
    subject = built_in.name if built_in else f"the plugin {quote(name)}"
    fix = f"Remove it, or use one of: {', '.join(able)}."
    return [
        Problem(path, f"{subject} cannot honour {feature.value}", fix)
        for feature, path in used.items()
        if not built_in or feature not in built_in.features
    ]


def _features_used(
    parameters: list[Parameter], objective: Objective | None, warm_start: bool
) -> Iterator[tuple[Feature, FieldPath]]:
    if conditional := [index for index, parameter in enumerate(parameters) if parameter.when]:
        yield Feature.CONDITIONS, ("parameters", conditional[0], "when")
    if objective and objective.additional_objectives:
        yield Feature.SEVERAL_OBJECTIVES, ("objective", "additionalObjectives")
    if objective and objective.constraints:
        yield Feature.CONSTRAINTS, ("objective", "constraints")
    if warm_start:
        yield Feature.WARM_START, ("warmStart",)
