"""Rank results under several objectives and constraints, as NSGA-II does."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from katib_suggestion._history import Trial

Array = NDArray[np.float64]
Places = NDArray[np.intp]

# Ranking compares every pair, so a long history is taken this many results at a time.
_CHUNK = 200


def results_of(trials: Sequence[Trial]) -> tuple[Array, Array]:
    """The losses and the overruns of some scored trials, with a row for each trial."""
    losses = np.array([(trial.loss, *trial.other_losses) for trial in trials])
    return losses, np.array([trial.overruns for trial in trials])


def fittest(losses: Array, overruns: Array, count: int) -> Places:
    """The places of the best `count` results, the best first.

    Those within the constraints lead, front by front, and within a front the least crowded first.
    The others follow by how far they are out.
    """
    violations = _violations(overruns)
    feasible = np.flatnonzero(violations == 0)
    survivors, chunk = feasible[:0], max(_CHUNK, count)
    for start in range(0, len(feasible), chunk):
        rivals = np.append(survivors, feasible[start : start + chunk])
        survivors = rivals[_by_front(losses[rivals], count)]
    infeasible = np.argsort(violations, kind="stable")[len(feasible) :]
    return np.append(survivors, infeasible)[:count]


def is_on_front(losses: Array) -> NDArray[np.bool_]:
    return np.asarray(~_dominance(losses).any(axis=0))


def _violations(overruns: Array) -> Array:
    """Each bound's overruns count by their rank, so that a metric's unit gives it no more say."""
    total = np.zeros(len(overruns))
    for column in overruns.T:
        past = np.sort(column[column > 0])
        total += np.searchsorted(past, column, side="right") / max(len(past), 1)
    return total


def _dominance(losses: Array) -> NDArray[np.bool_]:
    """Whether the row's result dominates the column's."""
    no_worse = np.ones((len(losses), len(losses)), dtype=bool)
    for column in losses.T:
        no_worse &= column[:, None] <= column
    return no_worse & ~no_worse.T


def _by_front(losses: Array, count: int) -> Places:
    dominance = _dominance(losses)
    beaten_by = dominance.sum(axis=0)
    order: list[int] = []
    while len(order) < min(count, len(losses)):
        front = np.flatnonzero(beaten_by == 0)
        order.extend(front[np.argsort(-_elbow_room(losses[front]), kind="stable")])
        beaten_by -= dominance[front].sum(axis=0)
        beaten_by[front] = -1
    return np.array(order[:count])


def _elbow_room(losses: Array) -> Array:
    """The crowding distance: how far apart each result's neighbours are. Infinite at the ends."""
    room = np.zeros(len(losses))
    # Halved, as the difference of two large doubles may overflow.
    for column in losses.T / 2:
        order = np.argsort(column, kind="stable")
        if width := np.ptp(column):
            room[order[1:-1]] += (column[order[2:]] - column[order[:-2]]) / width
            room[order[[0, -1]]] = np.inf
    return room
