"""Rank results under several objectives and constraints, as NSGA-II does."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from katib_suggestion._history import Trial

Array = NDArray[np.float64]
Indices = NDArray[np.intp]

# Ranking compares every pair, so a long history is taken this many results at a time.
_CHUNK = 200


def results_of(trials: Sequence[Trial]) -> tuple[Array, Array]:
    """Return the losses and the constraint values of scored trials, with a row for each trial."""
    losses = np.array([(trial.loss, *trial.other_losses) for trial in trials])
    return losses, np.array([trial.constraint_values for trial in trials])


def select_best(losses: Array, constraint_values: Array, count: int) -> Indices:
    """Return the indices of the best `count` results, the best first.

    Those within the constraints lead, front by front, and within a front the least crowded first.
    The others follow by how far they are out.
    """
    violations = _violations(constraint_values)
    feasible = np.flatnonzero(violations == 0)
    survivors, chunk = feasible[:0], max(_CHUNK, count)
    for start in range(0, len(feasible), chunk):
        candidates = np.append(survivors, feasible[start : start + chunk])
        survivors = candidates[_by_front(losses[candidates], count)]
    infeasible = np.argsort(violations, kind="stable")[len(feasible) :]
    return np.append(survivors, infeasible)[:count]


def is_on_front(losses: Array) -> NDArray[np.bool_]:
    return np.asarray(~_dominance(losses).any(axis=0))


def _violations(constraint_values: Array) -> Array:
    """Sum each result's violations by rank, so that a metric's unit gives it no more weight."""
    total = np.zeros(len(constraint_values))
    for column in constraint_values.T:
        past = np.sort(column[column > 0])
        total += np.searchsorted(past, column, side="right") / max(len(past), 1)
    return total


def _dominance(losses: Array) -> NDArray[np.bool_]:
    """Return a matrix of whether the row's result dominates the column's."""
    no_worse = np.ones((len(losses), len(losses)), dtype=bool)
    for column in losses.T:
        no_worse &= column[:, None] <= column
    return no_worse & ~no_worse.T


def _by_front(losses: Array, count: int) -> Indices:
    dominance = _dominance(losses)
    dominated_by = dominance.sum(axis=0)
    order: list[int] = []
    while len(order) < min(count, len(losses)):
        front = np.flatnonzero(dominated_by == 0)
        order.extend(front[np.argsort(-_crowding_distance(losses[front]), kind="stable")])
        dominated_by -= dominance[front].sum(axis=0)
        dominated_by[front] = -1
    return np.array(order[:count])


def _crowding_distance(losses: Array) -> Array:
    """Return how far apart each result's neighbours are, which is infinite at the ends."""
    distance = np.zeros(len(losses))
    # Halved, as the difference of two large doubles may overflow.
    for column in losses.T / 2:
        order = np.argsort(column, kind="stable")
        if width := np.ptp(column):
            distance[order[1:-1]] += (column[order[2:]] - column[order[:-2]]) / width
            distance[order[[0, -1]]] = np.inf
    return distance
