"""The built-in early-stopping algorithms' names and settings, and what they compare."""

import math
from collections.abc import Collection, Sequence

from pydantic import Field

from katib_api.algorithms.catalog import Catalog, DeclaredSettings, setting_values
from katib_api.models.problems import Problem
from katib_api.models.tuning import Algorithm, Direction, Strategy

# The gRPC metadata that carries the objective's strategy, for which Katib's request has no field.
STRATEGY_KEY = "pykatib-strategy"

# A rule's step travels as an int32.
_LAST_STEP = 1_000_000_000
_STEP = f"a whole number from 1 to {_LAST_STEP}"


class Settings(DeclaredSettings):
    """What every early-stopping algorithm takes."""

    # The service weighs at most this many trials, so a higher number could never be met.
    min_trials_required: int = Field(
        default=3, ge=1, le=1000, description="a whole number from 1 to 1000"
    )


class MedianSettings(Settings):
    start_step: int = Field(default=4, ge=1, le=_LAST_STEP, description=_STEP)


class AshaSettings(Settings):
    min_resource: int | None = Field(default=None, ge=1, le=_LAST_STEP, description=_STEP)
    # The same under medianstop's name for it, so that a file can switch by the name alone.
    start_step: int | None = Field(default=None, ge=1, le=_LAST_STEP, description=_STEP)
    reduction_factor: int = Field(default=4, ge=2, description="a whole number, 2 or more")

    @property
    def first_rung(self) -> int:
        return self.min_resource or self.start_step or 1


BUILT_IN: dict[str, type[Settings]] = {"medianstop": MedianSettings, "asha": AshaSettings}

_ALIASES = {"median": "medianstop", "medianstopping": "medianstop", "successivehalving": "asha"}
_CATALOG = Catalog("earlyStopping", "early-stopping algorithm", BUILT_IN, _ALIASES)


def best_strategy(direction: Direction) -> Strategy:
    """Return the strategy that takes the best value so far."""
    return "min" if direction == "minimize" else "max"


def value_after(curve: Sequence[float], steps: int, strategy: Strategy) -> float:
    """Return what a trial would have scored had it ended after so many steps, or nan."""
    counted = curve[steps - 1 : steps] if strategy == "latest" else curve[:steps]
    return (max if strategy == "max" else min)(filter(math.isfinite, counted), default=math.nan)


def canonical_name(name: str) -> str | None:
    """The built-in early-stopping algorithm that `name` plainly means, if any."""
    return _CATALOG.canonical_name(name)


def read_settings(algorithm: Algorithm) -> Settings:
    """The typed settings of a built-in in which `check_early_stopping` found no error."""
    return _CATALOG.read_settings(algorithm)


def check_early_stopping(algorithm: Algorithm, plugins: Collection[str] = ()) -> list[Problem]:
    """Everything wrong with it, with paths that start at the Experiment's spec.

    A name in `plugins` is a plugin's, even if a built-in has it too, and is not checked.
    """
    if algorithm.algorithm_name in plugins:
        return []
    problems = _CATALOG.check(algorithm, plugins)
    has_both = setting_values(algorithm).keys() >= {"min_resource", "start_step"}
    if has_both and canonical_name(algorithm.algorithm_name) == "asha":
        path = _CATALOG.value_path(algorithm, "start_step")
        message = "start_step is another name for min_resource, which is set too"
        problems.append(Problem(path, message, "Remove one of them."))
    return problems
