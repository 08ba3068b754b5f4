"""Which parameters matter: how much worse a random forest predicts once one is shuffled.

The forest predicts each result's rank, so that one diverged trial does not decide everything.
"""

import asyncio
import random
from collections.abc import Sequence

from katib_api.models.values import as_number
from katib_api.results.columns import cell, is_inactive, is_parameter
from katib_api.results.expiring_cache import ExpiringCache
from katib_api.results.schemas import Column, Importance, TrialRow

_FEWEST_RESULTS = 8
_MOST_RESULTS = 1000
# Shuffling costs the square of the number of parameters, so many of them get fewer results.
_MOST_CELLS = 20_000
_MOST_PARAMETERS = 100
_POOR_FIT = 0.2
_MOST_CACHED = 200


class ImportanceCache:
    """Fits one model at a time, off the event loop, and again only for 2% more results."""

    def __init__(self) -> None:
        self._known = ExpiringCache[tuple[int, Importance]](_MOST_CACHED)
        self._fitting = asyncio.Lock()

    async def of(self, uid: str, columns: list[Column], by_score: list[TrialRow]) -> Importance:
        if found := self._recent(uid, len(by_score)):
            return found
        async with self._fitting:
            if found := self._recent(uid, len(by_score)):
                return found
            found = await asyncio.to_thread(importance_of, columns, by_score)
            self._known.put(uid, (len(by_score), found))
            return found

    def _recent(self, uid: str, count: int) -> Importance | None:
        then, found = self._known.get(uid) or (0, None)
        return found if abs(count - then) <= then // 50 else None


def importance_of(columns: Sequence[Column], by_score: Sequence[TrialRow]) -> Importance:
    parameters = [column for column in columns if is_parameter(column)]
    most = min(_MOST_RESULTS, _MOST_CELLS // max(len(parameters), 1))
    rows = by_score[:: max(-(-len(by_score) // max(most, 1)), 1)]
    if why_not := _why_not(parameters, rows):
        return Importance(shares={}, trials=len(rows), fit=None, note=why_not)

    import numpy as np
    from scipy.stats import rankdata
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.inspection import permutation_importance

    features = np.column_stack([rankdata(_numbers(column, rows)) for column in parameters])
    ranks = rankdata([row.score for row in rows])
    forest = RandomForestRegressor(64, min_samples_leaf=2, oob_score=True, random_state=0)
    forest.fit(features, ranks)
    losses = permutation_importance(forest, features, ranks, n_repeats=4, random_state=0)
    weights = np.maximum(losses.importances_mean, 0)
    shares = {
        c.name: float(w / (weights.sum() or 1)) for c, w in zip(parameters, weights, strict=True)
    }
    fit = float(forest.oob_score_)
    warning = "The parameters explain little of these results, so the order may be chance."
    return Importance(
        shares=dict(sorted(shares.items(), key=lambda pair: -pair[1])),
        trials=len(rows),
        fit=fit,
        note=warning if fit < _POOR_FIT else "",
    )


def _why_not(parameters: Sequence[Column], rows: Sequence[TrialRow]) -> str | None:
    if not 0 < len(parameters) <= _MOST_PARAMETERS:
        return f"It is worked out for 1 to {_MOST_PARAMETERS} parameters."
    if len(rows) < _FEWEST_RESULTS:
        return f"It takes {_FEWEST_RESULTS} results, and there are {len(rows)}."
    return "Every trial gave the same result." if len({row.score for row in rows}) == 1 else None


def _numbers(column: Column, rows: Sequence[TrialRow]) -> list[float]:
    # An inactive parameter takes one of its own values at random. As a value of its own,
    # "inactive" would repeat what its parent says, and earn the parent's share.
    active = [cell(row, column) or "" for row in rows if not is_inactive(row, column)] or [""]
    draw = random.Random(column.name).choice
    values = [draw(active) if is_inactive(row, column) else cell(row, column) or "" for row in rows]
    if column.scale == "category":
        # Not in the order of the rows, which would give the results away.
        codes = {value: float(code) for code, value in enumerate(sorted(set(values)))}
        return [codes[value] for value in values]
    return [float("-inf") if (n := as_number(value)) is None else n for value in values]
