"""Thins a trial's reports of the objective to the learning curve that the algorithms read."""

from collections.abc import Iterator, Sequence

from katib_api.algorithms.early_stopping import value_after
from katib_api.models.tuning import Strategy


def rungs(last: int) -> Iterator[int]:
    """Yield the steps up to `last` at which curves are compared: 1, 2, 3, 4, 6, 8, 12, 16, ..."""
    step = 1
    while step <= last:
        yield step
        is_power_of_two = step.bit_count() == 1
        step += max(step // (2 if is_power_of_two else 3), 1)


def thinned(values: Sequence[float], strategy: Strategy) -> dict[int, float]:
    """Return the score so far at each rung that the reports have reached, and at the last."""
    steps = [*rungs(len(values) - 1), len(values)] if values else []
    return {step: value_after(values, step, strategy) for step in steps}
