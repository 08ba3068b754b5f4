"""Finds a surrogate's optimum with a thousand times an optimizer's trials, and keeps it."""

import csv
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.search.parameters import Choice, Float, Int, Space

Array = NDArray[np.float64]
Losses = Callable[[Mapping[str, Any]], Array]

_KEPT = Path(__file__).with_name("optima.csv")
_RANDOM_POINTS = 20_000
_STARTS = 32
_NEIGHBOURS = 16
_STEP_SIZES = np.geomspace(0.5, 0.005, 60)


def least_loss(name: str, parameters: Space, losses: Losses) -> float:
    kept = dict(csv.reader(_KEPT.read_text().splitlines()))
    if name not in kept:
        kept[name] = f"{search(parameters, losses):.7g}"
        with _KEPT.open("a") as file:
            print(name, kept[name], sep=",", file=file)
    return float(kept[name])


def search(parameters: Space, losses: Losses, seed: int = 0) -> float:
    """Return the least loss of a random search, and of local searches from its best points."""

    def evaluate(units: Array) -> Array:
        columns = zip(parameters.items(), units.reshape(-1, len(parameters)).T, strict=True)
        flat = losses({name: _scaled(values, column) for (name, values), column in columns})
        return flat.reshape(units.shape[:-1])

    rng = np.random.default_rng(seed)
    # Optima are often on a bound, so some coordinates are put there.
    points = rng.uniform(-0.1, 1.1, (_RANDOM_POINTS, len(parameters))).clip(0, 1)
    points = points[evaluate(points).argsort()[:_STARTS]]
    for size in _STEP_SIZES:
        shape = _STARTS, _NEIGHBOURS, len(parameters)
        steps = rng.normal(0, size, shape) * (rng.random(shape) < 0.4)
        steps[:, 0] = 0
        neighbours = (points[:, None] + steps).clip(0, 1)
        points = neighbours[np.arange(_STARTS), evaluate(neighbours).argmin(axis=1)]
    return float(evaluate(points).min())


def _scaled(values: Choice | Float | Int, units: Array) -> NDArray[Any]:
    if isinstance(values, Choice):
        count = len(values.choices)
        return np.asarray(np.array(values.choices)[(units * count).astype(int).clip(max=count - 1)])
    low, high = values.low, values.high
    numbers = low * (high / low) ** units if values.log else low + (high - low) * units
    return np.asarray(numbers.round() if isinstance(values, Int) else numbers)
