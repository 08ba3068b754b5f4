"""The built-in algorithms.

Each is a module with one function, `propose(batch: Batch) -> Iterator[Point]`, which yields points
that the batch allows. The caller adds each point to the batch before it asks for the next, and
stops asking once the batch is complete. An algorithm keeps nothing between batches and takes all
its randomness from the batch.

A scheduler, which also decides how long or from where a trial trains, has the function
`schedule(batch: Batch) -> Outlook` instead. It adds to the batch what can start now.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from katib_suggestion._algorithms import hyperband, pbt
from katib_suggestion._algorithms.openings import BORROWED_OPENINGS, auto_openings
from katib_suggestion._batch import Batch, Outlook
from katib_suggestion._space import Point


@dataclass(frozen=True)
class Algorithm:
    # Named, not imported, so that only the workers load the libraries that fit models.
    module: str
    # False for one that needs no library and answers at once.
    in_worker: bool = True
    # Whether the batch's next point is a random or borrowed one instead, which starts no worker.
    starts_at_random: Callable[[Batch[Any]], bool] = lambda batch: False
    # Its points depend on their numbers alone, so a worker need not be sent the history.
    ignores_history: bool = False
    # Ends with the space, even when duplicates are allowed.
    never_repeats: bool = False
    schedule: Callable[[Batch[Any]], Outlook] | None = None


def _learner(module: str, startup_trials: Callable[[Any], int]) -> Algorithm:
    """An algorithm that needs results, and puts as many random points first as its settings say."""

    def starts_at_random(batch: Batch[Any]) -> bool:
        return batch.next_number < startup_trials(batch.settings) or not batch.history.can_teach

    return Algorithm(module, starts_at_random=starts_at_random)


def _auto_starts_at_random(batch: Batch[Any]) -> bool:
    startup_trials = BORROWED_OPENINGS if batch.history.borrowed else auto_openings(batch.space)
    return batch.next_number < startup_trials or not batch.history.can_teach


ALGORITHMS = {
    "auto": Algorithm("auto", starts_at_random=_auto_starts_at_random),
    "random": Algorithm("random", in_worker=False),
    "grid": Algorithm("grid", in_worker=False, never_repeats=True),
    "sobol": Algorithm("sobol", ignores_history=True),
    "tpe": _learner("tpe", lambda settings: settings.n_startup_trials),
    "multivariate-tpe": _learner("multivariate_tpe", lambda settings: settings.n_startup_trials),
    "bayesianoptimization": _learner("bayesian", lambda settings: settings.n_initial_points),
    "cmaes": Algorithm(
        "cmaes",
        starts_at_random=lambda batch: batch.settings.sigma is None and not batch.history.can_teach,
    ),
    "nsga2": _learner("nsga2", lambda settings: settings.population_size),
    "hyperband": Algorithm("hyperband", in_worker=False, schedule=hyperband.schedule),
    "pbt": Algorithm("pbt", in_worker=False, schedule=pbt.schedule),
}


def fill(batch: Batch[Any], module: str) -> Iterator[Point]:
    """Complete the batch with the points of an algorithm's module, yielding each as it comes."""
    proposals = import_module(f"{__name__}.{module}").propose(batch)
    while not batch.complete:
        point = next(proposals)
        batch.add(point)
        yield point
