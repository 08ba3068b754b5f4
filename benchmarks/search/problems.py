"""The benchmark's problems. `auto` is tuned on one half of them and reported on the other.

Each seed gets another instance of a synthetic function, with its optimum in another place.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import cocoex  # type: ignore[import-not-found]
import ioh  # type: ignore[import-not-found]

from benchmarks.search import tasks
from benchmarks.search.parameters import Float, Int, Space, Values


class Result(NamedTuple):
    # What the optimizer is told. Not finite if the trial failed.
    observed: float
    # Without noise, and less the optimum where that is known.
    regret: float


class Instance(NamedTuple):
    parameters: Space
    evaluate: Callable[[Values], Result]


def _coordinates(values: Values) -> list[float]:
    return [float(values[f"x{axis}"]) for axis in range(len(values))]


def _bbob(function: int, dimensions: int, seed: int) -> Instance:
    problem = ioh.get_problem(function, seed + 1, dimensions)

    def evaluate(values: Values) -> Result:
        value = problem(_coordinates(values))
        return Result(value, value - problem.optimum.y)

    return Instance({f"x{axis}": Float(-5, 5) for axis in range(dimensions)}, evaluate)


def _coco(suite: str, function: int, dimensions: int, seed: int) -> "cocoex.Problem":
    options = f"dimensions: {dimensions}"
    problems = cocoex.Suite(suite, f"instances: {seed + 1}", options)
    return problems.get_problem_by_function_dimension_instance(function, dimensions, seed + 1)


def _mixint(function: int, dimensions: int, seed: int) -> Instance:
    problem = _coco("bbob-mixint", function, dimensions, seed)
    bounds = zip(problem.lower_bounds.tolist(), problem.upper_bounds.tolist(), strict=True)
    parameters: Space = {
        f"x{axis}": (Int if axis < problem.number_of_integer_variables else Float)(low, high)
        for axis, (low, high) in enumerate(bounds)
    }

    def evaluate(values: Values) -> Result:
        value = float(problem(_coordinates(values)))
        return Result(value, value - problem._best_value)

    return Instance(parameters, evaluate)


def _noisy(function: int, dimensions: int, seed: int) -> Instance:
    problem = _coco("bbob-noisy", function, dimensions, seed)
    twin = _bbob(_NOISELESS_TWINS[function], dimensions, seed)
    # COCO starts the same stream of noise for every instance.
    for _ in range(seed * 1000):
        problem([0.0] * dimensions)

    def evaluate(values: Values) -> Result:
        return Result(float(problem(_coordinates(values))), twin.evaluate(values).regret)

    return Instance(twin.parameters, evaluate)


def _task(task: tasks.Task, seed: int) -> Instance:
    def evaluate(values: Values) -> Result:
        loss = task.loss(values)
        return Result(loss, loss)

    return Instance(task.parameters, evaluate)


_NOISELESS_TWINS = {101: 1, 104: 8, 107: 1, 109: 1, 110: 8, 119: 14, 122: 17, 128: 21}


def _half(
    bbob: Mapping[int, int], mixint: Mapping[int, int], noisy: Mapping[int, int], real: list[str]
) -> dict[str, Callable[[int], Instance]]:
    """Return the problems by name, given each suite's functions with their dimensions."""
    suites = {"bbob": (_bbob, bbob), "mixint": (_mixint, mixint), "noisy": (_noisy, noisy)}
    synthetic: dict[str, Callable[[int], Instance]] = {
        f"{suite}-f{function}-d{dimensions}": partial(make, function, dimensions)
        for suite, (make, functions) in suites.items()
        for function, dimensions in functions.items()
    }
    return synthetic | {f"sklearn-{name}": partial(_task, tasks.TASKS[name]) for name in real}


HALVES = {
    "tune": _half(
        bbob={1: 8, 3: 3, 5: 8, 7: 5, 9: 3, 11: 5, 13: 5, 15: 8, 17: 5, 19: 3, 21: 5, 23: 3},
        mixint={1: 10, 7: 5, 13: 5, 17: 10},
        noisy={101: 5, 107: 3, 109: 5, 128: 3},
        real=["svr", "sgd"],
    ),
    "report": _half(
        bbob={2: 3, 4: 5, 6: 8, 8: 5, 10: 3, 12: 5, 14: 8, 16: 3, 18: 5, 20: 5, 22: 3, 24: 8},
        mixint={2: 5, 8: 10, 14: 5, 18: 10},
        noisy={104: 3, 110: 5, 119: 5, 122: 3},
        real=["adam", "mlp", "boosting"],
    ),
}
PROBLEMS = HALVES["tune"] | HALVES["report"]
