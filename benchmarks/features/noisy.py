"""The true regret of the winner of 40 noisy trials, with `noisy` and without.

The controller's own code names the winner. A published task gives one of a point's recorded
trainings at random, and its truth is their mean. A function gets normal noise, as a share of a
random point's median regret. Even seeds run one trial at a time, and odd ones three.
"""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from random import Random
from typing import Any, NamedTuple

import grpc

from benchmarks.features import runs
from benchmarks.search.optimizers import Service, experiment, suggestion_service
from benchmarks.search.parameters import Float, OrderedSpace, Values
from benchmarks.search.published import tabular
from benchmarks.search.published.catalog import Catalog
from benchmarks.search.schedule import completions
from katib_api.models import labels
from katib_api.models.experiment import ExperimentSpec, ExperimentStatus, OptimalTrial
from katib_api.results.totals import Totals
from katib_api.results.trial_index import TrialIndex
from katib_api.rpc import api_pb2

TRIALS = 40
SEEDS = range(16)
TARGET = 0.6
_NOISES = (0.05, 0.25)

Function = Callable[[Sequence[float]], float]


class Problem(NamedTuple):
    name: str
    parameters: OrderedSpace
    regret: Callable[[Values], float]
    # The regret that one trial shows.
    measure: Callable[[Random, Values], float]


def _camel(x: Sequence[float]) -> float:
    a, b = 4 * x[0] - 2, 2 * x[1] - 1
    return (4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + (4 * b**2 - 4) * b**2 + 1.0316285


def _valley(x: Sequence[float]) -> float:
    """Return a loss that falls gently along a diagonal, and rises steeply to one side of it."""
    across = 3 * (x[0] - 0.35 - 0.4 * x[1])
    return math.expm1(across) - across + (x[1] - 0.6) ** 2 + 0.5 * (x[2] - 0.25) ** 2


def _plateau(x: Sequence[float]) -> float:
    """Return a basin in a plateau, in which each parameter matters half as much as the last."""
    return math.tanh(sum(4 * (value - 0.65) ** 2 / 2**axis for axis, value in enumerate(x)))


def _styblinski_tang(x: Sequence[float]) -> float:
    return sum((v**4 - 16 * v**2 + 5 * v) / 2 + 39.16617 for v in (10 * each - 5 for each in x))


def _griewank(x: Sequence[float]) -> float:
    z = [60 * (value - 0.43) for value in x]
    ripples = math.prod(math.cos(v / math.sqrt(axis)) for axis, v in enumerate(z, 1))
    return 1 + sum(v**2 for v in z) / 400 - ripples


def _rastrigin(x: Sequence[float]) -> float:
    return sum(v**2 - 10 * math.cos(math.tau * v) + 10 for v in (10 * (e - 0.43) for e in x))


_SMOOTH = {_camel: 2, _valley: 3, _styblinski_tang: 3, _plateau: 5}
_RUGGED = {_griewank: 2, _rastrigin: 3}


def _function(function: Function, dimensions: int, noise: float) -> Problem:
    parameters = {f"x{axis}": Float(0, 1) for axis in range(dimensions)}
    draws = Random(0)
    typical = statistics.median(function([draws.random() for _ in parameters]) for _ in range(999))

    def regret(values: Values) -> float:
        return function([float(values[name]) for name in parameters])

    def measure(rng: Random, values: Values) -> float:
        return regret(values) + rng.gauss(0, noise * typical)

    name = f"{function.__name__.strip('_').replace('_', '-')}-d{dimensions}"
    return Problem(f"{name}, noise {noise:g}", parameters, regret, measure)


def _published(name: str) -> Problem:
    table = tabular.Table(*name.split("-"))
    task = table.task()
    return Problem(
        name,
        task.parameters,
        lambda values: task.loss(values) - task.least_loss(),
        lambda rng, values: rng.choice(table.losses(values)) - task.least_loss(),
    )


def main() -> None:
    groups: dict[str, Iterator[Problem]] = {
        "functions": (_function(*each, noise) for each in _SMOOTH.items() for noise in _NOISES),
        "published tasks": map(_published, Catalog(None).select(["report"], ())),
    }
    ratios: dict[str, list[float]] = {group: [] for group in groups}
    errors: list[float] = []
    with suggestion_service() as channel:
        runs.print_heading("Problem", "Without", "With `noisy`", "Ratio", "Warned of luck")
        for group, problems in groups.items():
            for problem in problems:
                ratios[group].append(_compare(channel, problem, errors))
        print()
        runs.print_heading("Without noise", "Warned of luck")
        for function, dimensions in (_SMOOTH | _RUGGED).items():
            problem = _function(function, dimensions, 0)
            warned = sum(bool(_run(channel, problem, seed, False)[0].luck) for seed in runs.SEEDS)
            runs.print_row(problem.name.partition(",")[0], f"{warned} of {len(runs.SEEDS)}")
    ratios["all"] = [ratio for each in ratios.values() for ratio in each]
    means = {group: statistics.geometric_mean(each) for group, each in ratios.items()}
    print("\nThe ratio's geometric mean:", ", ".join(f"{g} {m:.2f}" for g, m in means.items()))
    print(
        f"The winner's mean is off by a median of {statistics.median(errors):+.2f} standard errors,"
        f" and is within two in {statistics.fmean(abs(error) <= 2 for error in errors):.0%}."
    )
    runs.exit_if_missed([group for group, mean in means.items() if mean > TARGET])


def _compare(channel: grpc.Channel, problem: Problem, errors: list[float]) -> float:
    """Print and return the ratio of regrets, and add each estimate's error in standard errors."""
    plain, noisy = ([_run(channel, problem, seed, on) for seed in SEEDS] for on in (False, True))
    for best, regret in noisy:
        if best.estimate and best.estimate.standard_error:
            errors.append((best.estimate.mean - regret) / best.estimate.standard_error)
    before, after = (statistics.fmean(regret for _, regret in each) for each in (plain, noisy))
    warned = f"{sum(bool(best.luck) for best, _ in plain)} of {len(SEEDS)}"
    runs.print_row(problem.name, f"{before:.3g}", f"{after:.3g}", f"{after / before:.2f}", warned)
    return after / before


def _run(
    channel: grpc.Channel, problem: Problem, seed: int, is_noisy: bool
) -> tuple[OptimalTrial, float]:
    """Return the best trial as the status has it, and its true regret."""
    parallel = 1 + 2 * (seed % 2)
    spec = experiment("auto", problem.parameters, seed, parallel, TRIALS)
    fields: dict[str, Any] = {"noisy": {"may_wait": True}} if is_noisy else {"wants_noise": True}
    search, points = Service(channel, spec, **fields), list[Values]()

    def ask(count: int) -> list[Values]:
        points.extend(asked := search.ask(count))
        return asked

    measure = partial(problem.measure, Random(f"{problem.name}/{seed}"))
    for number, loss in completions(ask, measure, TRIALS, seed, parallel):
        search.tell(number, loss)
    objective = {"type": "minimize", "objectiveMetricName": "loss", "noisy": is_noisy}
    written = {"objective": objective, "algorithm": {"algorithmName": "auto"}, "trialTemplate": {}}
    index = TrialIndex(_stored(*numbered) for numbered in enumerate(search.trials, 1))
    status = ExperimentStatus(fitted_noise=search.noise)
    Totals(ExperimentSpec.model_validate(written), index).write_to(status)
    best = status.current_optimal_trial
    assert best
    return best, problem.regret(points[int(best.best_trial_name) - 1])


def _stored(number: int, trial: api_pb2.Trial) -> dict[str, Any]:
    """Return a finished trial as the controller would read it, named by its number."""
    given = trial.spec.parameter_assignments.assignments
    notes = {labels.TRIAL_NUMBER: str(number)}
    return {
        "metadata": {"name": str(number), "labels": dict(trial.spec.labels), "annotations": notes},
        "spec": {"parameterAssignments": [{"name": a.name, "value": a.value} for a in given]},
        "status": {
            "conditions": [{"type": "Succeeded", "status": "True"}],
            "objectiveValue": trial.status.observation.metrics[0].value,
        },
    }
