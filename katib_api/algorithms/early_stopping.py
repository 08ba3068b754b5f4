"""The built-in early-stopping algorithms' specs, and the value that they compare.

To add one that gives rules, add a spec to `STOPPERS`, and write a module of its name in
`katib_suggestion/_early_stopping/`.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import Field

from katib_api.algorithms.registry import AlgorithmSpec, DeclaredSettings, Registry
from katib_api.algorithms.search import ALGORITHMS
from katib_api.models.experiment import Parameter
from katib_api.models.problems import Problem
from katib_api.models.tuning import Algorithm, Direction, Strategy

# The one that judges by forecasts. The others give rules.
AUTO = "auto"

# The gRPC metadata that carries the objective's strategy, for which Katib's request has no field.
STRATEGY_KEY = "pykatib-strategy"

# A rule's step travels as an int32.
_LAST_STEP = 1_000_000_000
_STEP = f"a whole number from 1 to {_LAST_STEP}"


class Settings(DeclaredSettings):
    """The settings that every algorithm with rules takes."""

    # The service weighs at most this many trials, so a higher number could never be met.
    min_trials_required: int = Field(
        default=3, ge=1, le=1000, description="a whole number from 1 to 1000"
    )

    def reaches_rung(self, before: int, after: int) -> bool:
        """Return whether a running trial changes the rules by going from one step to another."""
        return False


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

    def reaches_rung(self, before: int, after: int) -> bool:
        rung = self.first_rung
        while rung <= before:
            rung *= self.reduction_factor
        return rung <= after


def _check_one_first_rung(algorithm: Algorithm, _: Sequence[Parameter]) -> Iterator[Problem]:
    if algorithm.settings.keys() >= {"min_resource", "start_step"}:
        message = "start_step is another name for min_resource, which is set too"
        yield Problem(STOPPERS.value_path(algorithm, "start_step"), message, "Remove one of them.")


STOPPERS = Registry[AlgorithmSpec[Any]](
    AlgorithmSpec(name=AUTO, settings=DeclaredSettings),
    AlgorithmSpec(name="medianstop", settings=MedianSettings, aliases=("median", "medianstopping")),
    AlgorithmSpec(
        name="asha",
        settings=AshaSettings,
        aliases=("successivehalving",),
        checks=(_check_one_first_rung,),
    ),
    field="earlyStopping",
    noun="early-stopping algorithm",
)


def is_auto(stopping: Algorithm | None) -> bool:
    """Return whether an early stopping is the one that judges by forecasts, and may pause."""
    return stopping is not None and STOPPERS.canonical_name(stopping.algorithm_name) == AUTO


def check_stopping_suits_search(stopping: Algorithm, search: Algorithm) -> Iterator[Problem]:
    """Refuse `auto` beside a search that schedules the training. Neither may be a plugin."""
    spec = ALGORITHMS.find(search.algorithm_name)
    if spec and spec.is_scheduler and is_auto(stopping):
        yield Problem(
            (STOPPERS.field, "algorithmName"),
            f"{AUTO} decides how long each trial trains, and so does {spec.name}",
            "Remove earlyStopping, or search with another algorithm, such as auto.",
        )


def best_strategy(direction: Direction) -> Strategy:
    """Return the strategy that takes the best value so far."""
    return "min" if direction == "minimize" else "max"


def value_after(curve: Sequence[float], steps: int, strategy: Strategy) -> float:
    """Return what a trial would have scored had it ended after so many steps, or nan."""
    counted = curve[steps - 1 : steps] if strategy == "latest" else curve[:steps]
    return (max if strategy == "max" else min)(filter(math.isfinite, counted), default=math.nan)
