"""The built-in search algorithms: their settings and checks, and at the end the table of specs.

To add one, add a `SearchSpec` to `ALGORITHMS`, and write a module of its name in
`katib_suggestion/_algorithms/`. Validation, the UI and the shared tests all read this registry.
Give a required setting `examples`: the tests run with the first.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from fractions import Fraction
from itertools import count
from typing import Any, Literal

from pydantic import Field

from katib_api.algorithms.registry import AlgorithmSpec, DeclaredSettings, Registry
from katib_api.models.experiment import Parameter
from katib_api.models.problems import Problem, choose_from, quote
from katib_api.models.tuning import Algorithm
from katib_api.models.values import as_number

_NATURAL = "a whole number, 0 or more"
_SHARE = "a number from 0 to 1"

# How many trials `auto` runs before its first fit under a warm start.
WARM_DESIGN_SIZE = 4


class Feature(Enum):
    """Something that an Experiment may ask of its algorithm, and that Katib's protocol lacks."""

    CONDITIONS = "conditional parameters"
    SEVERAL_OBJECTIVES = "several objectives"
    CONSTRAINTS = "constraints"
    WARM_START = "a warm start"


class Settings(DeclaredSettings):
    """The settings that every search algorithm takes."""

    random_state: int | None = Field(default=None, ge=0, description=_NATURAL)


@dataclass(frozen=True, kw_only=True)
class SearchSpec(AlgorithmSpec[Settings]):
    features: Collection[Feature] = ()
    # For one that learns from results: how many random or prior points it tries first, given its
    # settings, the number of dimensions and whether the start is warm. With None it needs none.
    initial_design: Callable[[Any, int, bool], int | None] = lambda *_: None
    # While trials fail in a row, it tries the points that are likeliest to give a result.
    escapes_failures: bool = False
    # Its initial design is not random: it covers each range evenly, and tries the middle of the
    # space, or else points near the user's initial trials.
    plans_design: bool = False
    # It takes close numbers as similar in a `categorical` list too, as in a `discrete` one.
    orders_numbers: bool = False
    # False for one that imports no heavy library and answers at once.
    needs_worker: bool = True
    # No result changes its points, so they can be asked for before they are needed.
    ignores_results: bool = False
    # Its points depend on their numbers alone, so a worker need not be sent the history.
    ignores_history: bool = False
    # It learns from trials' learning curves, which the controller reads only for such a one.
    reads_curves: bool = False
    # It ends with the space, even when duplicates are allowed.
    never_repeats: bool = False
    # It needs no maxTrialCount.
    ends_by_itself: bool = False
    # It also decides how long or from where a trial trains, so it takes no initial trials. Its
    # module has `schedule` in place of `propose`, and runs in no worker.
    is_scheduler: bool = False
    # It sets the parameter named by its setting `resource_name`, up to `r_l`. A trial that gets
    # less has a partial result.
    has_resource: bool = False
    # Its trials start from their parents' checkpoints, so they must be kept on a volume.
    needs_checkpoints: bool = False


def auto_design_size(dimensions: int, is_warm: bool = False) -> int:
    """Return how many trials `auto` runs before its first fit."""
    return WARM_DESIGN_SIZE if is_warm else min(dimensions + 3, 10)


def _check_grid_is_finite(_: Algorithm, parameters: Sequence[Parameter]) -> Iterator[Problem]:
    for index, parameter in enumerate(parameters):
        space = parameter.feasible_space
        if parameter.parameter_type == "double" and not space.step and space.min != space.max:
            yield Problem(
                ("parameters", index, "feasibleSpace"),
                f"grid cannot list the values of {quote(parameter.name)}, a double with no step",
                "Add a step, or make it a discrete parameter with a list.",
            )


class SobolSettings(Settings):
    unknown_setting = "warning"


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


def _check_gradients_exist(algorithm: Algorithm, _: Sequence[Parameter]) -> Iterator[Problem]:
    values = algorithm.settings
    estimator = values.get("base_estimator")
    if values.get("acq_optimizer") == "lbfgs" and estimator in ("RF", "ET", "GBRT"):
        yield Problem(
            ALGORITHMS.value_path(algorithm, "acq_optimizer"),
            f"lbfgs follows gradients, and the trees of base_estimator {estimator} have none",
            "Set acq_optimizer to sampling, or base_estimator to GP.",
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


class HyperbandSettings(Settings):
    unknown_setting = "warning"

    resource_name: str = Field(
        description="the name of the parameter that sets how long to train", examples=["epochs"]
    )
    r_l: float = Field(gt=0, le=1e9, description="a number above 0, up to 1000000000", examples=[9])
    eta: float = Field(default=3, ge=2, description="a number, 2 or more")


def least_resource(resource: Parameter) -> Fraction:
    """Return the least that hyperband may give a trial: the `min`, or the lowest in the list."""
    space = resource.feasible_space
    numbers = map(as_number, space.values) if space.values else [as_number(space.min)]
    return Fraction(repr(min((number for number in numbers if number is not None), default=0)))


def hyperband_round(
    settings: HyperbandSettings, least: Fraction
) -> list[list[tuple[int, Fraction]]]:
    """Return the size and the resource of each rung of each bracket.

    The arithmetic is exact, as log(243) / log(3) is just below 5.
    """
    eta, most = Fraction(str(settings.eta)), max(Fraction(str(settings.r_l)), least)
    depth = next(n for n in count() if max(least, Fraction(1)) * eta ** (n + 1) > most)
    plan = []
    for halvings in range(depth, -1, -1):
        first = math.ceil(eta**halvings * (depth + 1) / (halvings + 1))
        plan.append([(first // eta**n, most / eta ** (halvings - n)) for n in range(halvings + 1)])
    return plan


def _check_resource_exists(
    algorithm: Algorithm, parameters: Sequence[Parameter]
) -> Iterator[Problem]:
    resource = algorithm.settings.get("resource_name")
    names = [parameter.name for parameter in parameters]
    if resource is not None and names and resource not in names:
        yield Problem(
            ALGORITHMS.value_path(algorithm, "resource_name"),
            f"resource_name is {quote(resource)}, and no parameter has that name",
            choose_from(resource, names),
        )


def _check_resource_suffices(
    algorithm: Algorithm, parameters: Sequence[Parameter]
) -> Iterator[Problem]:
    values = algorithm.settings
    resource = next((p for p in parameters if p.name == values.get("resource_name")), None)
    most = as_number(values.get("r_l"))
    eta = as_number(values.get("eta")) or HyperbandSettings.model_fields["eta"].default
    least = float(least_resource(resource)) if resource else 0
    if resource and most and most > 0 and (least > most or (least > 1 and least * eta > most)):
        yield Problem(
            ALGORITHMS.value_path(algorithm, "r_l"),
            f"no trial gets less than {least:.10g}, the least value of {quote(resource.name)}, "
            f"which leaves one rung: every trial gets {max(least, most):.10g}",
            f"Lower that value, or raise r_l to at least {eta:.10g} times it.",
            "warning",
        )


class PbtSettings(Settings):
    unknown_setting = "warning"

    suggestion_trial_dir: str = Field(
        pattern=r"^/+[^/:\x00][^:\x00]*$",
        description="the absolute path, with no colon, of the trainer's folder of checkpoints, "
        "unless that is KATIB_TRIAL_DIR and trialTemplate.resumable is true",
        examples=["/checkpoints"],
    )
    n_population: int = Field(
        ge=5, le=1000, description="a whole number from 5 to 1000", examples=[12]
    )
    truncation_threshold: float = Field(ge=0, le=1, description=_SHARE, examples=[0.25])
    resample_probability: float = Field(default=0, ge=0, le=1, description=_SHARE)


# An algorithm that never looks at a result cannot be led astray by any kind of result.
_ANY_RESULT = (Feature.SEVERAL_OBJECTIVES, Feature.CONSTRAINTS)

ALGORITHMS = Registry(
    SearchSpec(
        name="auto",
        settings=Settings,
        features=tuple(Feature),
        initial_design=lambda _, dimensions, is_warm: auto_design_size(dimensions, is_warm),
        escapes_failures=True,
        plans_design=True,
        orders_numbers=True,
        reads_curves=True,
    ),
    SearchSpec(
        name="random",
        settings=Settings,
        aliases=("randomsearch",),
        features=(Feature.CONDITIONS, *_ANY_RESULT),
        needs_worker=False,
        ignores_results=True,
    ),
    SearchSpec(
        name="grid",
        settings=Settings,
        aliases=("gridsearch",),
        checks=(_check_grid_is_finite,),
        features=(Feature.CONDITIONS, *_ANY_RESULT),
        needs_worker=False,
        ignores_results=True,
        never_repeats=True,
        ends_by_itself=True,
    ),
    SearchSpec(
        name="sobol",
        settings=SobolSettings,
        features=_ANY_RESULT,
        ignores_results=True,
        ignores_history=True,
    ),
    SearchSpec(
        name="tpe",
        settings=TpeSettings,
        features=(Feature.CONDITIONS, Feature.WARM_START),
        initial_design=lambda settings, *_: settings.n_startup_trials,
    ),
    SearchSpec(
        name="multivariate-tpe",
        module_name="multivariate_tpe",
        settings=MultivariateTpeSettings,
        features=(Feature.CONDITIONS, Feature.WARM_START),
        initial_design=lambda settings, *_: settings.n_startup_trials,
    ),
    SearchSpec(
        name="bayesianoptimization",
        module_name="bayesian",
        settings=BayesianSettings,
        aliases=("bayes", "bayesian", "bayesianoptimisation"),
        checks=(_check_gradients_exist,),
        features=(Feature.WARM_START,),
        initial_design=lambda settings, *_: settings.n_initial_points,
    ),
    SearchSpec(
        name="cmaes",
        settings=CmaesSettings,
        initial_design=lambda settings, *_: 0 if settings.sigma is None else None,
    ),
    SearchSpec(
        name="nsga2",
        settings=Nsga2Settings,
        aliases=("nsgaii",),
        features=tuple(Feature),
        initial_design=lambda settings, *_: settings.population_size,
    ),
    SearchSpec(
        name="hyperband",
        settings=HyperbandSettings,
        checks=(_check_resource_exists, _check_resource_suffices),
        ends_by_itself=True,
        is_scheduler=True,
        has_resource=True,
    ),
    SearchSpec(
        name="pbt",
        settings=PbtSettings,
        aliases=("populationbasedtraining",),
        is_scheduler=True,
        needs_checkpoints=True,
    ),
    field="algorithm",
    noun="algorithm",
    only_in_katib=("enas", "darts"),
)
