"""The built-in search algorithms: a module for each spec in `katib_api.algorithms.search`.

Each has one function, `propose(batch: Batch) -> Iterator[Point]`, which yields points that the
batch allows. The caller adds each point to the batch before it asks for the next, and stops asking
once the batch is complete. An algorithm keeps nothing between batches and takes all its randomness
from the batch. `random` is the shortest example.

A scheduler, which also decides how long or from where a trial trains, has the function
`schedule(batch: Batch) -> BatchStatus` instead. It adds to the batch what can start now.

The other modules serve those:

    initial_design  the random or prior points that come before a model's first fit
    user_guess      the best of the user's initial trials, and how far auto trusts it
    noisy           the repeats of a noisy objective, under any algorithm
    parzen          the loop of tpe and multivariate_tpe
    surrogates      the models of bayesian
    evolution       one run of cmaes
    dominance       non-dominated sorting, for nsga2 and auto
"""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

from katib_suggestion._batch import Batch, BatchStatus
from katib_suggestion._space import Point


def fill(batch: Batch[Any], module: str) -> Iterator[Point]:
    """Complete the batch with the points of an algorithm's module, yielding each as it comes."""
    proposals = import_module(f"{__name__}.{module}").propose(batch)
    while not batch.complete:
        point = next(proposals)
        batch.add(point)
        yield point


def schedule(batch: Batch[Any], module: str) -> BatchStatus:
    """Add to the batch the trials that a scheduler's module can start."""
    status: BatchStatus = import_module(f"{__name__}.{module}").schedule(batch)
    return status
