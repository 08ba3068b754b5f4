"""Maximises the acquisition function in a region: random draws, then L-BFGS-B from the best."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from katib_suggestion._algorithms.auto.acquisition import Acquisition, Term
from katib_suggestion._algorithms.auto.encoding import Array, Encoding

_DRAWS_ANYWHERE = 150
_DRAWS_NEARBY = 190
_DRAWS_ON_BOUNDS = 60
_STARTS = 4
_STEPS = 15
_MOST_MOVES = 48
# In many dimensions, a draw that changes them all is nearly always worse.
_CHANGED_NUMBERS = 8
# As a share of a range.
_WHOLE_STRIDE = 0.3


@dataclass(frozen=True)
class Region:
    # Bounds on a row's numbers.
    low: Array
    high: Array
    # For each categorical column, what it may hold.
    categories: Sequence[Array]
    # Good rows to search round, and what takes a normal draw to a long step from one of them.
    anchors: Array
    stride: Array

    def holds(self, rows: Array) -> NDArray[np.bool_]:
        numbers = rows[:, : len(self.low)]
        return np.asarray(((self.low <= numbers) & (numbers <= self.high)).all(axis=1))

    def around_best(self, reach: float) -> "Region":
        """Return the part within `reach` of the first anchor."""
        centre = self.anchors[0, : len(self.low)]
        low, high = np.maximum(centre - reach, self.low), np.minimum(centre + reach, self.high)
        return Region(low, high, self.categories, self.anchors[:1], np.eye(len(low)) * reach)


class Subproblem(NamedTuple):
    """The acquisition terms to maximise, and the region in which to do it."""

    terms: Sequence[Term]
    region: Region


def whole_space(encoding: Encoding, anchors: Array) -> Region:
    return Region(
        low=np.zeros(encoding.numbers),
        high=np.ones(encoding.numbers),
        categories=[np.arange(count, dtype=float) for count in encoding.category_counts],
        anchors=anchors,
        stride=np.eye(encoding.numbers) * _WHOLE_STRIDE,
    )


def ranked_rows(
    acquisition: Acquisition, region: Region, encoding: Encoding, rng: np.random.Generator
) -> Array:
    """Return candidate rows on the space's steps, the highest score first."""
    rows = draws_in(region, encoding, rng)
    scores = acquisition.score(rows)
    # Far from all trials the gradient leads to the corners, which are the least known points only
    # because they have the fewest neighbours. So those draws compete as they fell.
    starts = _top(scores[_DRAWS_ANYWHERE:], _STARTS) + _DRAWS_ANYWHERE
    maxima = _maximize(acquisition, rows[starts], region, encoding, fixed=[])

    if encoding.levels or region.categories:
        maxima = np.vstack([maxima, rows[_top(scores, _STARTS)]])
        around = np.vstack([_neighbours_of(maximum, region, encoding, rng) for maximum in maxima])
        around = np.unique(np.vstack([maxima, encoding.on_steps(around)]), axis=0)
        best = _top(acquisition.score(around), _STARTS // 2)
        settled = _maximize(
            acquisition, around[best], region, encoding, fixed=list(encoding.levels)
        )
        maxima = np.vstack([around, settled])

    scores = np.append(scores, acquisition.score(maxima))
    ranked: Array = np.vstack([rows, maxima])[_top(scores, len(scores))]
    return ranked


def draws_in(region: Region, encoding: Encoding, rng: np.random.Generator) -> Array:
    """Return random rows on the space's steps: some anywhere, and then some from the anchors."""
    draws = [_anywhere(region, rng), _nearby(region, rng), _on_bounds(region, rng)]
    return encoding.on_steps(np.vstack(draws))


def _top(scores: Array, count: int) -> NDArray[np.intp]:
    return np.argsort(-scores, kind="stable")[:count]


def _anywhere(region: Region, rng: np.random.Generator) -> Array:
    numbers = rng.uniform(region.low, region.high, (_DRAWS_ANYWHERE, len(region.low)))
    return np.column_stack([numbers, *(rng.choice(c, _DRAWS_ANYWHERE) for c in region.categories)])


def _nearby(region: Region, rng: np.random.Generator) -> Array:
    numbers = len(region.low)
    rows = region.anchors[rng.integers(len(region.anchors), size=_DRAWS_NEARBY)]
    steps = rng.standard_normal((_DRAWS_NEARBY, numbers)) @ region.stride
    steps *= 10 ** rng.uniform(-1.5, 0, (_DRAWS_NEARBY, 1))
    steps *= rng.random(steps.shape) * numbers < _CHANGED_NUMBERS
    rows[:, :numbers] = _mirrored(rows[:, :numbers] + steps, region)
    for column, categories in enumerate(region.categories, numbers):
        swapped = rng.random(_DRAWS_NEARBY) * (len(region.categories) + 1) < 1
        rows[swapped, column] = rng.choice(categories, swapped.sum())
    return rows


def _on_bounds(region: Region, rng: np.random.Generator) -> Array:
    """Return anchors with one number moved to a bound, where real optima often lie."""
    numbers = len(region.low)
    count = _DRAWS_ON_BOUNDS if numbers else 0
    rows = region.anchors[rng.integers(len(region.anchors), size=count)]
    rows[:, :numbers] = np.clip(rows[:, :numbers], region.low, region.high)
    columns, sides = rng.integers(numbers, size=count), rng.integers(2, size=count)
    rows[np.arange(count), columns] = np.array([region.low, region.high])[sides, columns]
    return rows


def _mirrored(numbers: Array, region: Region) -> Array:
    """Reflect numbers into the region. Clipping would pile the draws up on its faces."""
    width = region.high - region.low
    inside: Array = region.high - np.abs((numbers - region.low) % (2 * width) - width)
    return inside


def _neighbours_of(
    row: Array, region: Region, encoding: Encoding, rng: np.random.Generator
) -> Array:
    """Return the rows with one other category, or with one number a step up or down."""
    moves = []
    for column, levels in encoding.levels.items():
        level = int(encoding.nearest_levels(column, row[column]))
        moves += [(column, value) for value in levels[max(level - 1, 0) : level + 2]]
    for column, categories in enumerate(region.categories, encoding.numbers):
        moves += [(column, value) for value in categories]
    [active] = encoding.active(row[None])
    moves = [(column, value) for column, value in moves if active[column]]
    if len(moves) > _MOST_MOVES:
        moves = [moves[index] for index in rng.choice(len(moves), _MOST_MOVES, replace=False)]
    rows = np.tile(row, (len(moves), 1))
    for moved, (column, value) in zip(rows, moves, strict=True):
        moved[column] = value
    return rows


def _maximize(
    acquisition: Acquisition, starts: Array, region: Region, encoding: Encoding, fixed: list[int]
) -> Array:
    """Run L-BFGS-B from all starts as one problem, which costs little more than from one."""
    free = np.setdiff1d(np.arange(len(region.low)), fixed).astype(int)
    if not len(free):
        return starts
    rows = starts.copy()
    low, high = region.low[free], region.high[free]
    active = encoding.active(starts)[:, free]
    # The first step has a length of 1, which should stay on the peak that it starts from.
    unit = (high - low) / 20

    def cost(flat: Array) -> tuple[float, Array]:
        rows[:, free] = np.where(active, flat.reshape(len(rows), -1) * unit, starts[:, free])
        scores, gradients = acquisition.score_and_gradient(rows)
        return -scores.sum(), -(gradients[:, free] * active * unit).ravel()

    result = minimize(
        cost,
        (starts[:, free] / unit).ravel(),
        jac=True,
        method="L-BFGS-B",
        bounds=list(zip(low / unit, high / unit, strict=True)) * len(rows),
        options={"maxiter": _STEPS, "maxfun": 2 * _STEPS, "ftol": 1e-4},
    )
    rows[:, free] = np.clip(result.x.reshape(len(rows), -1) * unit, low, high)
    return encoding.on_steps(rows)
