"""Whether a warm start reaches a cold run's result in at most half the trials.

The earlier Experiment is a cold run of `auto` on a related task, with other ranges, and with one
parameter fewer. A third run borrows the same trials with their results negated, to mislead it.
"""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from random import Random

import grpc

from benchmarks.features import runs
from benchmarks.features.runs import Tuning
from benchmarks.search.optimizers import Service, experiment, suggestion_service
from benchmarks.search.parameters import Float, Int, Space, Values
from benchmarks.search.schedule import PARALLEL
from benchmarks.search.tasks import TASKS
from katib_api.rpc import api_pb2

TRIALS = 40

_HARTMANN_WELLS = (
    (1.0, (10, 3, 17, 3.5, 1.7, 8), (0.1312, 0.1696, 0.5569, 0.0124, 0.8283, 0.5886)),
    (1.2, (0.05, 10, 17, 0.1, 8, 14), (0.2329, 0.4135, 0.8307, 0.3736, 0.1004, 0.9991)),
    (3.0, (3, 3.5, 1.7, 10, 17, 8), (0.2348, 0.1451, 0.3522, 0.2883, 0.3047, 0.6650)),
    (3.2, (17, 8, 0.05, 10, 0.1, 14), (0.4047, 0.8828, 0.8732, 0.5743, 0.1091, 0.0381)),
)
_HARTMANN_DEPTH = 3.32237


def _hartmann(x: Sequence[float]) -> float:
    """Return the six-dimensional Hartmann function, shifted so that its least value is 0."""
    return _HARTMANN_DEPTH - sum(
        depth * math.exp(-sum(s * (v - c) ** 2 for s, v, c in zip(slopes, x, centre, strict=True)))
        for depth, slopes, centre in _HARTMANN_WELLS
    )


def synthetic(
    function: Callable[[Sequence[float]], float], dimensions: int, seed: int
) -> tuple[Tuning, Tuning]:
    """Return the earlier and the present tuning of a function on the unit cube.

    In the earlier one, the function is shifted by up to 0.05 on each axis and is on another scale,
    each range is moved by up to 0.2, and the third parameter is held at 0.5.
    """
    rng = Random(seed)
    parameters: Space = {f"x{axis}": Float(0, 1) for axis in range(dimensions)}
    shifts = {name: rng.uniform(-0.05, 0.05) for name in parameters}
    lows = {name: rng.uniform(-0.2, 0.2) for name in parameters if name != "x2"}
    moved: Space = {name: Float(low, low + 1) for name, low in lows.items()}

    def earlier_loss(values: Values) -> float:
        return 7 + 30 * function([values.get(name, 0.5) + shift for name, shift in shifts.items()])

    return (
        Tuning(moved, earlier_loss),
        Tuning(parameters, lambda values: function([values[name] for name in shifts])),
    )


def real(name: str, fixed: Values, moved: Space, seed: int) -> tuple[Tuning, Tuning]:
    """Return the earlier and the present tuning of a task, on different samples of its data."""
    task = TASKS[name]
    earlier = replace(task, model=partial(task.model, **fixed), split=seed + 1)
    parameters = {key: kept for key, kept in task.parameters.items() if key not in fixed} | moved
    return Tuning(parameters, earlier.loss), Tuning(task.parameters, task.loss)


PROBLEMS = {
    "hartmann-d6": partial(synthetic, _hartmann, 6),
    "sklearn-mlp": partial(
        real,
        "mlp",
        {"momentum": 0.9},
        {"learning_rate_init": Float(1e-5, 1, log=True), "width": Int(8, 128, log=True)},
    ),
    "sklearn-adam": partial(
        real,
        "adam",
        {"forget_1": 0.1},
        {"learning_rate_init": Float(1e-4, 10, log=True), "alpha": Float(1e-8, 1, log=True)},
    ),
}


def main() -> None:
    half, misses = TRIALS // 2, []
    spans = [f"{kind}, {half} / {TRIALS} trials" for kind in ("Cold", "Warm", "Misled")]
    runs.print_heading("Problem", *spans, f"Warm trials to reach cold's {TRIALS}")
    with suggestion_service() as channel:
        for title, problem in PROBLEMS.items():
            by_seed = [three_runs(channel, *problem(seed), seed) for seed in runs.SEEDS]
            cold, warm, misled = map(median_curve, zip(*by_seed, strict=True))
            needed = next((count for count, loss in enumerate(warm, 1) if loss <= cold[-1]), None)
            cells = [f"{curve[half - 1]:.3g} / {curve[-1]:.3g}" for curve in (cold, warm, misled)]
            runs.print_row(title, *cells, str(needed or f"over {TRIALS}"))
            if not needed or needed > half:
                misses.append(title)
    runs.exit_if_missed(misses)


def median_curve(curves: Sequence[Sequence[float]]) -> list[float]:
    return [statistics.median(losses) for losses in zip(*curves, strict=True)]


def three_runs(
    channel: grpc.Channel, earlier: Tuning, present: Tuning, seed: int
) -> list[list[float]]:
    """Return the best loss after each trial of a cold run, a warm one and a misled one."""
    # With the same seed, the two Experiments would begin at the same points.
    source = Service(channel, experiment("auto", earlier.parameters, seed + 1000, PARALLEL, TRIALS))
    runs.best_losses(source, earlier.loss, TRIALS, seed)
    spec = experiment("auto", present.parameters, seed, PARALLEL, TRIALS)
    searches = [
        Service(channel, spec),
        Service(channel, spec, borrowed=[{"trials": source.trials}]),
        Service(channel, spec, borrowed=[{"trials": map(_negated, source.trials)}]),
    ]
    return [runs.best_losses(search, present.loss, TRIALS, seed) for search in searches]


def _negated(trial: api_pb2.Trial) -> api_pb2.Trial:
    copy = api_pb2.Trial(spec=trial.spec, status=trial.status)
    for metric in copy.status.observation.metrics:
        metric.value = repr(-float(metric.value))
    return copy
