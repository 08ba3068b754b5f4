"""Advice on what to try next."""

import math
from collections.abc import Sequence
from statistics import median_low

from katib_api.algorithms.search import ALGORITHMS
from katib_api.kube.conditions import SUCCEEDED
from katib_api.models.job_fields import value_at
from katib_api.models.values import as_number
from katib_api.results.columns import cell, position
from katib_api.results.schemas import Column, TrialRow
from katib_api.results.view import ExperimentView

_EDGE = 0.1
_RESULTS_FOR_A_HINT = 10
# Among fewer values, the best is at an end more often than not.
_FEWEST_CHOICES = 4
# Early stopping is worth a hint once this many trials have been this long, in steps and in time.
_FULL_TRIALS = 5
_LONG_CURVE = 10
_LONG_TRIAL_SECONDS = 30


def stopping_hint(view: ExperimentView) -> str:
    """Recommend early stopping to an Experiment that could have it, and whose trials are long."""
    search = ALGORITHMS.find(str(value_at(view.experiment, "spec", "algorithm", "algorithmName")))
    is_unfit = view.objective.additional_objectives or (search and search.is_scheduler)
    if is_unfit or value_at(view.experiment, "spec", "earlyStopping"):
        return ""
    full = [*map(view.trials.row, view.trials.with_state(SUCCEEDED)[-100:])]
    if len(full) < _FULL_TRIALS:
        return ""
    steps = median_low(row.steps or 0 for row in full)
    if steps < _LONG_CURVE or median_low(row.run_seconds for row in full) < _LONG_TRIAL_SECONDS:
        return ""
    return f"Its trials take {steps:,} steps. Early stopping `auto` would end poor ones sooner."


def edge_hints(columns: Sequence[Column], best_first: Sequence[TrialRow]) -> list[str]:
    """Return a hint for each range at whose end the best result, and most near it, lie."""
    if len(best_first) < _RESULTS_FOR_A_HINT or best_first[0].score == best_first[-1].score:
        return []
    leaders = best_first[: min(max(len(best_first) // 10, 3), 10)]
    hints = []
    for column in columns:
        low, high = column.low, column.high
        if low is None or high is None or low == high:
            continue
        choices = len(column.values) or (high - low + 1 if column.is_integer else math.inf)
        if choices < _FEWEST_CHOICES:
            continue
        positions = [
            position(as_number(cell(row, column)), low, high, column.scale) for row in leaders
        ]
        for end, bound, advice in ((0, low, "lower"), (1, high, "higher")):
            near = [at is not None and abs(at - end) <= _EDGE for at in positions]
            # A rate or a weight of 0 cannot be lowered.
            if bound != 0 and near[0] and sum(near) * 3 >= len(near) * 2:
                hints.append(
                    f"{sum(near)} of the {len(near)} best trials have {column.name} at or near "
                    f"its limit of {bound:.10g}. A {advice} value may do better still."
                )
    return hints
