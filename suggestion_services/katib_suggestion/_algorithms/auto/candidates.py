"""Search a region for the rows that an acquisition values most: draw many, and climb from a few."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from katib_suggestion._algorithms.auto.acquisition import Acquisition, Term
from katib_suggestion._algorithms.auto.encoding import Array, Encoding

_DRAWS_ANYWHERE = 150
_DRAWS_NEARBY = 250
_CLIMBERS = 4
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

    def round_best(self, reach: float) -> "Region":
        """The part within reach of the first anchor."""
        centre = self.anchors[0, : len(self.low)]
        low, high = np.maximum(centre - reach, self.low), np.minimum(centre + reach, self.high)
        return Region(low, high, self.categories, self.anchors[:1], np.eye(len(low)) * reach)


class Aim(NamedTuple):
    """What to look for, and where."""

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
    """Rows on the space's steps, the most valued first."""
    rows = encoding.on_steps(np.vstack([_anywhere(region, rng), _nearby(region, rng)]))
    worths = acquisition.worth(rows)
    # Far from all trials the slope leads to the corners, which are the least known places only
    # because they have the fewest neighbours. So those draws compete as they fell.
    starts = _top(worths[_DRAWS_ANYWHERE:], _CLIMBERS) + _DRAWS_ANYWHERE
    peaks = _climb(acquisition, rows[starts], region, encoding, fixed=[])

    if encoding.levels or region.categories:
        peaks = np.vstack([peaks, rows[_top(worths, _CLIMBERS)]])
        around = np.vstack([_one_move_away(peak, region, encoding, rng) for peak in peaks])
        around = np.unique(np.vstack([peaks, encoding.on_steps(around)]), axis=0)
        best = _top(acquisition.worth(around), _CLIMBERS // 2)
        settled = _climb(acquisition, around[best], region, encoding, fixed=list(encoding.levels))
        peaks = np.vstack([around, settled])

    worths = np.append(worths, acquisition.worth(peaks))
    ranked: Array = np.vstack([rows, peaks])[_top(worths, len(worths))]
    return ranked


def _top(worths: Array, count: int) -> NDArray[np.intp]:
    return np.argsort(-worths, kind="stable")[:count]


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


def _mirrored(numbers: Array, region: Region) -> Array:
    """Clipping would pile the draws up on the region's faces."""
    width = region.high - region.low
    inside: Array = region.high - np.abs((numbers - region.low) % (2 * width) - width)
    return inside


def _one_move_away(
    row: Array, region: Region, encoding: Encoding, rng: np.random.Generator
) -> Array:
    """Rows with one other category, or with one number a step up or down."""
    moves = []
    for column, levels in encoding.levels.items():
        level = int(encoding.nearest_levels(column, row[column]))
        moves += [(column, value) for value in levels[max(level - 1, 0) : level + 2]]
    for column, categories in enumerate(region.categories, encoding.numbers):
        moves += [(column, value) for value in categories]
    [active] = encoding.active(row[None])
    moves = [(column, value) for column, value in moves if active[column]]
    if len(moves) > _MOST_MOVES:
        moves = [moves[place] for place in rng.choice(len(moves), _MOST_MOVES, replace=False)]
    rows = np.tile(row, (len(moves), 1))
    for moved, (column, value) in zip(rows, moves, strict=True):
        moved[column] = value
    return rows


def _climb(
    acquisition: Acquisition, starts: Array, region: Region, encoding: Encoding, fixed: list[int]
) -> Array:
    """Follow the slope from all starts as one problem, which costs little more than from one."""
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
        worths, slopes = acquisition.worth_and_slope(rows)
        return -worths.sum(), -(slopes[:, free] * active * unit).ravel()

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
