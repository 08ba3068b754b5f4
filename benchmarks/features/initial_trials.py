"""What `auto` gains from taking the user's first trial as a prior, and loses when it misleads.

A good guess is the best of 30 random points, and a poor one the worst of 4. The guess is always
the first trial, so the runs differ only in whether `auto` is told that it is the user's.
"""

import statistics
from collections.abc import Iterator
from random import Random

import grpc

from benchmarks.features import runs
from benchmarks.search.optimizers import Service, experiment, suggestion_service
from benchmarks.search.parameters import Choice, Ordered, Values
from benchmarks.search.published import report
from benchmarks.search.published.batches import BATCH
from benchmarks.search.published.catalog import Catalog
from benchmarks.search.published.task import Task

TRIALS = 24
_GUESSES = {"Good": (min, 30), "Poor": (max, 4)}
# The most that the regret may be with the prior, over that without.
_TARGETS = {"Good": 1, "Poor": 1.2}


def main() -> None:
    runs.print_heading("Task", *(f"{kind} guess: without / with the prior" for kind in _GUESSES))
    catalog = Catalog(None)
    ratios: dict[str, list[float]] = {kind: [] for kind in _GUESSES}
    with suggestion_service() as channel:
        for task in map(catalog.task, catalog.select(["report"], ())):
            cells = []
            for kind in _GUESSES:
                by_seed = [list(_best_losses(channel, task, kind, seed)) for seed in runs.SEEDS]
                plain, guided = report.mean_regrets(by_seed, task.least_loss())
                cells.append(f"{plain:.3g} / {guided:.3g}")
                ratios[kind].append(guided / plain)
            runs.print_row(task.name, *cells)
    means = {kind: statistics.geometric_mean(each) for kind, each in ratios.items()}
    runs.print_row("With over without", *(f"{mean:.2f}" for mean in means.values()))
    runs.exit_if_missed([f"{k.lower()} guesses" for k in means if means[k] > _TARGETS[k]])


def _best_losses(channel: grpc.Channel, task: Task, kind: str, seed: int) -> Iterator[float]:
    """Yield the best loss of a search without the prior, and of one with it."""
    rng, (choose, draws) = Random(seed), _GUESSES[kind]
    guess = choose((_draw(task, rng) for _ in range(draws)), key=task.loss)
    written = {"assignments": [{"name": n, "value": str(value)} for n, value in guess.items()]}
    spec = experiment("auto", task.parameters, seed, BATCH, TRIALS)
    for initial_points in ([], [written]):
        search = Service(channel, spec, initial_points=initial_points)
        search.start(guess)
        points, losses = [guess], list[float]()
        while len(losses) < TRIALS:
            points += search.ask(len(losses) + BATCH - len(points))
            for number in range(len(losses), len(points)):
                losses.append(task.loss(points[number]))
                search.tell(number, losses[-1])
        yield min(losses)


def _draw(task: Task, rng: Random) -> Values:
    point = {}
    for name, values in task.parameters.items():
        assert isinstance(values, Choice | Ordered)
        point[name] = rng.choice(values.choices if isinstance(values, Choice) else values.values)
    return point
