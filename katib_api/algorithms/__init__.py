"""The built-in algorithms' names and settings, and which features each honours.

They are declared apart from the algorithms so that a file can be checked without importing NumPy.
"""

from collections.abc import Collection, Iterator
from fractions import Fraction
from typing import Literal, NamedTuple

from pydantic import Field

from katib_api.algorithms.catalog import Catalog, DeclaredSettings, setting_values
from katib_api.models.experiment import Parameter
from katib_api.models.problems import FieldPath, Problem, choose_from, quote
from katib_api.models.tuning import Algorithm, Objective
from katib_api.models.values import as_number

_NATURAL = "a whole number, 0 or more"
_SHARE = "a number from 0 to 1"


class Settings(DeclaredSettings):
    """What every algorithm takes."""

    random_state: int | None = Field(default=None, ge=0, description=_NATURAL)


class TpeSettings(Settings):
    gamma: float = Field(default=0.25, gt=0, lt=1, description="a number above 0 and below 1")
    prior_weight: float = Field(default=1.0, gt=0, description="a number above 0")
    n_EI_candidates: int = Field(
        default=24, gt=0, le=10_000, description="a whole number from 1 to 10000"
    )
    n_startup_trials: int = Field(default=10, ge=0, description=_NATURAL)


class MultivariateTpeSettings(Settings):
    n_startup_trials: int = Field(default=10, ge=0, description=_NATURAL)
    n_ei_candidates: int = Field(
        default=24, ge=0, le=10_000, description="a whole number from 0 to 10000"
    )


class BayesianSettings(Settings):
    base_estimator: Literal["GP", "RF", "ET", "GBRT"] = Field(
        default="GP", description="GP, RF, ET or GBRT"
    )
    n_initial_points: int = Field(default=10, ge=0, description=_NATURAL)
    acq_func: Literal["gp_hedge", "LCB", "EI", "PI", "EIps", "PIps"] = Field(
        default="gp_hedge", description="gp_hedge, LCB, EI, PI, EIps or PIps"
    )
    acq_optimizer: Literal["auto", "sampling", "lbfgs"] = Field(
        default="auto", description="auto, sampling or lbfgs"
    )


class CmaesSettings(Settings):
    unknown_setting = "warning"

    sigma: float | None = Field(default=None, gt=0, description="a number above 0")
    restart_strategy: Literal["none", "ipop", "bipop"] = Field(
        default="none", description="none, ipop or bipop"
    )


class Nsga2Settings(Settings):
    population_size: int = Field(
        default=20, ge=4, le=1000, description="a whole number from 4 to 1000"
    )


class SobolSettings(Settings):
    unknown_setting = "warning"


class HyperbandSettings(Settings):
    unknown_setting = "warning"

    resource_name: str = Field(description="the name of the parameter that sets how long to train")
    r_l: float = Field(gt=0, le=1e9, description="a number above 0, up to 1000000000")
    eta: float = Field(default=3, ge=2, description="a number, 2 or more")


class PbtSettings(Settings):
    unknown_setting = "warning"

    suggestion_trial_dir: str = Field(
        pattern=r"^/+[^/:\x00][^:\x00]*$",
        description="the absolute path, with no colon, of the trainer's folder of checkpoints",
    )
    n_population: int = Field(ge=5, le=1000, description="a whole number from 5 to 1000")
    truncation_threshold: float = Field(ge=0, le=1, description=_SHARE)
    resample_probability: float = Field(default=0, ge=0, le=1, description=_SHARE)


BUILT_IN: dict[str, type[Settings]] = {
    "auto": Settings,
    "random": Settings,
    "grid": Settings,
    "sobol": SobolSettings,
    "tpe": TpeSettings,
    "multivariate-tpe": MultivariateTpeSettings,
    "bayesianoptimization": BayesianSettings,
    "cmaes": CmaesSettings,
    "nsga2": Nsga2Settings,
    "hyperband": HyperbandSettings,
    "pbt": PbtSettings,
}


class Feature(NamedTuple):
    """Something that an Experiment may ask of its algorithm, and that Katib's protocol lacks."""

    name: str
    honoured_by: tuple[str, ...]


CONDITIONS = Feature(
    "conditional parameters", ("auto", "random", "grid", "tpe", "multivariate-tpe", "nsga2")
)
# The last three never look at a result, so no kind of result can lead them astray.
SEVERAL_OBJECTIVES = Feature("several objectives", ("auto", "nsga2", "random", "grid", "sobol"))
CONSTRAINTS = Feature("constraints", SEVERAL_OBJECTIVES.honoured_by)
WARM_START = Feature(
    "a warm start", ("auto", "tpe", "multivariate-tpe", "bayesianoptimization", "nsga2")
)

_ALIASES = {
    "randomsearch": "random",
    "gridsearch": "grid",
    "bayes": "bayesianoptimization",
    "bayesian": "bayesianoptimization",
    "bayesianoptimisation": "bayesianoptimization",
    "nsgaii": "nsga2",
    "populationbasedtraining": "pbt",
}

_CATALOG = Catalog("algorithm", "algorithm", BUILT_IN, _ALIASES, only_in_katib=("enas", "darts"))


def canonical_name(name: str) -> str | None:
    """The built-in algorithm that `name` plainly means, if any."""
    return _CATALOG.canonical_name(name)


def read_settings(algorithm: Algorithm) -> Settings:
    """The typed settings of a built-in in which `check_algorithm` found no error."""
    return _CATALOG.read_settings(algorithm)


def least_resource(resource: Parameter) -> Fraction:
    """Return the least that hyperband may give a trial: the `min`, or the lowest in the list."""
    space = resource.feasible_space
    numbers = map(as_number, space.values) if space.values else [as_number(space.min)]
    return Fraction(repr(min((number for number in numbers if number is not None), default=0)))


def check_algorithm(
    algorithm: Algorithm, parameters: list[Parameter], plugins: Collection[str] = ()
) -> list[Problem]:
    """Everything wrong with the algorithm, with paths that start at the Experiment's spec.

    A name in `plugins` is a plugin's, even if a built-in has it too, and is not checked.
    """
    if algorithm.algorithm_name in plugins:
        return []
    problems = _CATALOG.check(algorithm, plugins)
    match canonical_name(algorithm.algorithm_name):
        case "grid":
            problems.extend(_check_grid_is_finite(parameters))
        case "bayesianoptimization":
            problems.extend(_check_gradients_exist(algorithm))
        case "hyperband":
            problems.extend(_check_resource_exists(algorithm, parameters))
            problems.extend(_check_resource_suffices(algorithm, parameters))
    return problems


def check_features(
    algorithm: Algorithm,
    parameters: list[Parameter],
    objective: Objective | None,
    warm_start: bool,
    plugins: Collection[str] = (),
) -> list[Problem]:
    """The features in use that the algorithm cannot honour, with paths from the Experiment's spec.

    A plugin honours none. An unknown name is left to `check_algorithm`.
    """
    name = algorithm.algorithm_name
    built_in = None if name in plugins else canonical_name(name)
    if not (built_in or name in plugins):
        return []
    used = dict(_features_used(parameters, objective, warm_start))
    able = [other for other in BUILT_IN if all(other in feature.honoured_by for feature in used)]
    subject = built_in or f"the plugin {quote(name)}"
    fix = f"Remove it, or use one of: {', '.join(able)}."
    return [
        Problem(path, f"{subject} cannot honour {feature.name}", fix)
        for feature, path in used.items()
        if built_in not in feature.honoured_by
    ]


def _features_used(
    parameters: list[Parameter], objective: Objective | None, warm_start: bool
) -> Iterator[tuple[Feature, FieldPath]]:
    if conditional := [index for index, parameter in enumerate(parameters) if parameter.when]:
        yield CONDITIONS, ("parameters", conditional[0], "when")
    if objective and objective.additional_objectives:
        yield SEVERAL_OBJECTIVES, ("objective", "additionalObjectives")
    if objective and objective.constraints:
        yield CONSTRAINTS, ("objective", "constraints")
    if warm_start:
        yield WARM_START, ("warmStart",)


def _check_grid_is_finite(parameters: list[Parameter]) -> Iterator[Problem]:
    for index, parameter in enumerate(parameters):
        space = parameter.feasible_space
        if parameter.parameter_type == "double" and not space.step and space.min != space.max:
            yield Problem(
                ("parameters", index, "feasibleSpace"),
                f"grid cannot list the values of {quote(parameter.name)}, a double with no step",
                "Add a step, or make it a discrete parameter with a list.",
            )


def _check_gradients_exist(algorithm: Algorithm) -> Iterator[Problem]:
    values = setting_values(algorithm)
    estimator = values.get("base_estimator")
    if values.get("acq_optimizer") == "lbfgs" and estimator in ("RF", "ET", "GBRT"):
        yield Problem(
            _CATALOG.value_path(algorithm, "acq_optimizer"),
            f"lbfgs follows gradients, and the trees of base_estimator {estimator} have none",
            "Set acq_optimizer to sampling, or base_estimator to GP.",
        )


def _check_resource_exists(algorithm: Algorithm, parameters: list[Parameter]) -> Iterator[Problem]:
    resource = setting_values(algorithm).get("resource_name")
    names = [parameter.name for parameter in parameters]
    if resource is not None and names and resource not in names:
        yield Problem(
            _CATALOG.value_path(algorithm, "resource_name"),
            f"resource_name is {quote(resource)}, and no parameter has that name",
            choose_from(resource, names),
        )


def _check_resource_suffices(
    algorithm: Algorithm, parameters: list[Parameter]
) -> Iterator[Problem]:
    values = setting_values(algorithm)
    resource = next((p for p in parameters if p.name == values.get("resource_name")), None)
    most = as_number(values.get("r_l"))
    eta = as_number(values.get("eta")) or HyperbandSettings.model_fields["eta"].default
    least = float(least_resource(resource)) if resource else 0
    if resource and most and most > 0 and (least > most or (least > 1 and least * eta > most)):
        yield Problem(
            _CATALOG.value_path(algorithm, "r_l"),
            f"no trial gets less than {least:.10g}, the least value of {quote(resource.name)}, "
            f"which leaves one rung: every trial gets {max(least, most):.10g}",
            f"Lower that value, or raise r_l to at least {eta:.10g} times it.",
            "warning",
        )
