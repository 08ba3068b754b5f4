"""Standard problems of several objectives, all minimised, over the unit cube."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from benchmarks.search.parameters import Float, Space, Values

Numbers = Sequence[float]


@dataclass(frozen=True)
class Problem:
    dimensions: int
    objectives: Callable[[Numbers], Numbers]
    # The corner from which hypervolume is measured. No optimizer is told of it.
    reference: Numbers
    # Each is met where it is 0 or less.
    constraints: Sequence[Callable[[Numbers], float]] = ()

    @property
    def parameters(self) -> Space:
        return {f"x{axis}": Float(0, 1) for axis in range(self.dimensions)}

    def evaluate(self, values: Values) -> tuple[Numbers, Numbers]:
        x = [values[name] for name in self.parameters]
        return self.objectives(x), [constraint(x) for constraint in self.constraints]


def _branin_currin(x: Numbers) -> Numbers:
    u, v = 15 * x[0] - 5, 15 * x[1]
    valley = v - 5.1 / (4 * math.pi**2) * u**2 + 5 / math.pi * u - 6
    branin = valley**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(u) + 10
    a, damping = x[0], 1 - math.exp(-1 / (2 * x[1])) if x[1] else 1
    ratio = (2300 * a**3 + 1900 * a**2 + 2092 * a + 60) / (100 * a**3 + 500 * a**2 + 4 * a + 20)
    return branin, damping * ratio


def _outside_disk(x: Numbers) -> float:
    return (15 * x[0] - 7.5) ** 2 + (15 * x[1] - 7.5) ** 2 - 50


def _zdt1(x: Numbers) -> Numbers:
    distance = 1 + 9 * sum(x[1:]) / (len(x) - 1)
    return x[0], distance - math.sqrt(x[0] * distance)


def _dtlz2(count: int, x: Numbers) -> Numbers:
    radius = 1 + sum((value - 0.5) ** 2 for value in x[count - 1 :])
    objectives = []
    for angle in (value * math.pi / 2 for value in x[: count - 1]):
        objectives.append(radius * math.sin(angle))
        radius *= math.cos(angle)
    return [radius, *reversed(objectives)]


PROBLEMS = {
    "branin-currin": Problem(2, _branin_currin, (18, 6)),
    "zdt1-d5": Problem(5, _zdt1, (1.1, 1.1)),
    "dtlz2-d5, 3 objectives": Problem(5, partial(_dtlz2, 3), (1.1, 1.1, 1.1)),
    "branin-currin, constrained": Problem(2, _branin_currin, (80, 12), [_outside_disk]),
}
