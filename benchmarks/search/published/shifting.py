"""A synthetic task in which a category moves the optimum of the other four parameters.

It imitates the choice of an optimizer. The forgiving one is good nearly anywhere, and never best.
The best one needs its own learning rate and momentum, and at a random point it is the poorest.
Each seed moves the optima and shuffles the categories.
"""

import math
from random import Random

from benchmarks.search.parameters import Choice, Float, Space, Values
from benchmarks.search.published.task import Task

NAME = "shifting-optimum"

# Each category's least loss, and how steeply the loss rises around that.
_BOWLS = ((0.0, 3.0), (0.1, 0.5), (0.2, 1.0), (0.3, 1.0))
_WEIGHTS = (1.0, 0.6, 0.3, 0.1)
_OPTIMIZERS = ("sgd", "adam", "rmsprop", "adagrad")
_NUMBERS = {
    "rate": Float(1e-5, 1, log=True),
    "momentum": Float(0, 1),
    "decay": Float(1e-6, 0.1, log=True),
    "dropout": Float(0, 0.8),
}
LEAST_LOSS = 0.2


def task(seed: int) -> Task:
    rng = Random(seed)
    bowls = dict(zip(_OPTIMIZERS, rng.sample(_BOWLS, len(_BOWLS)), strict=True))
    optima = {name: [rng.uniform(0.1, 0.9) for _ in _NUMBERS] for name in _OPTIMIZERS}

    def loss(point: Values) -> float:
        floor, steepness = bowls[point["optimizer"]]
        units = [_unit(values, point[name]) for name, values in _NUMBERS.items()]
        axes = zip(_WEIGHTS, units, optima[point["optimizer"]], strict=True)
        return LEAST_LOSS + floor + steepness * sum(w * (x - best) ** 2 for w, x, best in axes)

    parameters: Space = {"optimizer": Choice(_OPTIMIZERS), **_NUMBERS}
    return Task(NAME, parameters, loss, lambda: LEAST_LOSS)


def _unit(values: Float, value: float) -> float:
    scale = math.log if values.log else float
    return (scale(value) - scale(values.low)) / (scale(values.high) - scale(values.low))
