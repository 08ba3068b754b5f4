"""The built-in early-stopping algorithms' specs, and the value that they compare.

To add one, add a spec to `STOPPERS`, and write a module of its name in
`katib_suggestion/_early_stopping/`.
"""

import math
from collections.abc import Iterator, Sequence

from pydantic import Field

from katib_api.algorithms.registry import AlgorithmSpec, DeclaredSettings, Registry
from katib_api.models.experiment import Parameter
from katib_api.models.problems import Problem
from katib_api.models.tuning import Algorithm, Direction, Strategy

# The gRPC metadata that carries the objective's strategy, for which Katib's request has no field.
STRATEGY_KEY = "pykatib-strategy"

# A rule's step travels as an int32.
_LAST_STEP = 1_000_000_000
_STEP = f"a whole number from 1 to {_LAST_STEP}"


class Settings(DeclaredSettings):
    """The settings that every early-stopping algorithm takes."""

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


def _check_one_first_rung(algorithm: Algorithm, _: Sequence[Parameter]) -> Iterator[Problem]:
    if algorithm.settings.keys() >= {"min_resource", "start_step"}:
        message = "start_step is another name for min_resource, which is set too"
        yield Problem(STOPPERS.value_path(algorithm, "start_step"), message, "Remove one of them.")


STOPPERS = Registry[AlgorithmSpec[Settings]](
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


def best_strategy(direction: Direction) -> Strategy:
    """Return the strategy that takes the best value so far."""
    return "min" if direction == "minimize" else "max"


def value_after(curve: Sequence[float], steps: int, strategy: Strategy) -> float:
    """Return what a trial would have scored had it ended after so many steps, or nan."""
    counted = curve[steps - 1 : steps] if strategy == "latest" else curve[:steps]
    return (max if strategy == "max" else min)(filter(math.isfinite, counted), default=math.nan)
