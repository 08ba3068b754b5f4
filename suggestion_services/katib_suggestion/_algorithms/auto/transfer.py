"""Transfer learning: a multi-task Gaussian process over this Experiment and earlier ones.

Each source task has a column that is 1 in its rows and 0 in ours, so the kernel learns how far it
is from the target task, and by rotating that axis, which way the optimum has moved. Its results are
first put on our scale. A source that does not rank our own trials roughly as they turned out is
left out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from katib_suggestion._algorithms.auto.encoding import Array, Encoding
from katib_suggestion._algorithms.auto.fitting import fit
from katib_suggestion._algorithms.auto.gaussian_process import GaussianProcess, Posterior, Surrogate
from katib_suggestion._algorithms.auto.kernel import DistanceMetric
from katib_suggestion._algorithms.auto.regions import prior_metric, select_subset
from katib_suggestion._algorithms.auto.warping import Warp, normalized_gaps
from katib_suggestion._history import PriorTrial

# Of all sources together.
_MOST_ROWS = 120
_LEAST_ROWS = 20
_MOST_SOURCES = 3
# Fewer results than this cannot show whether a source agrees.
_LEAST_RESULTS = 3
_LEAST_CORRELATION = 0.2
# In length scales, before the results are seen.
_TASK_DISTANCE = 0.5
# Of our own results, per active column and one more. With so many, sources add nothing.
_ENOUGH_RESULTS = 10


class _SourceTask(NamedTuple):
    correlation: float
    rows: Array
    # On our scale.
    values: Array


class SourceTasks:
    def __init__(self, encoding: Encoding, prior_trials: Sequence[Sequence[PriorTrial]]) -> None:
        self._prior = prior_metric(encoding)
        self._enough = min(_ENOUGH_RESULTS * (encoding.depth + 1), _MOST_ROWS)
        self._rows = [encoding.prior_rows(trials) for trials in prior_trials]
        self._results = [
            np.array([t.losses + t.constraint_values for t in trials]) for trials in prior_trials
        ]

    def model(
        self, result: int, rows: Array, values: Array, mild: bool = False
    ) -> Surrogate | None:
        """Return a model of the loss or constraint at index `result`, or None if no source helps.

        `values` must be of moderate size, as `normalized_gaps` gives them.
        """
        if not _LEAST_RESULTS <= len(rows) < self._enough or not np.ptp(values):
            return None
        aligned = (
            self._align(their_rows, results[:, result], rows, values)
            for their_rows, results in zip(self._rows, self._results, strict=True)
        )
        sources = sorted(filter(None, aligned), key=lambda task: -task.correlation)[:_MOST_SOURCES]
        if not sources:
            return None
        counts = [len(rows), *(len(task.rows) for task in sources)]
        tasks = np.repeat(np.eye(len(counts))[:, 1:], counts, axis=0)
        all_rows = np.hstack([tasks, np.vstack([rows, *(task.rows for task in sources)])])
        all_values = np.concatenate([values, *(task.values for task in sources)])
        prior = DistanceMetric(
            block_diag(np.eye(len(sources)) * _TASK_DISTANCE, self._prior.axes),
            self._prior.category_gaps,
            np.append(np.zeros(len(sources)), self._prior.origin),
        )
        joint = fit(all_rows, normalized_gaps(all_values), prior, mild=mild)
        return _TargetTask(joint, len(sources), len(rows))

    def _align(
        self, rows: Array, values: Array, our_rows: Array, ours: Array
    ) -> _SourceTask | None:
        known = np.isfinite(values)
        if known.sum() < _LEAST_RESULTS:
            return None
        rows, values = rows[known], values[known]
        most = max(_MOST_ROWS // len(self._rows), _LEAST_ROWS)
        kept = select_subset(rows, values, self._prior, most)
        rows, values = rows[kept], normalized_gaps(values[kept])
        process = fit(rows, values, self._prior)
        predicted = Warp(values, process.targets).values(process.predict(our_rows).mean)
        if not np.ptp(predicted):
            return None
        correlation = np.corrcoef(_ranks(predicted), _ranks(ours))[0, 1]
        if correlation < _LEAST_CORRELATION:
            return None
        standard = (values - predicted.mean()) / predicted.std()
        return _SourceTask(correlation, rows, ours.mean() + ours.std() * standard)


def _ranks(values: Array) -> Array:
    return np.searchsorted(np.sort(values), values).astype(float)


class _TargetTask:
    """This Experiment's part of a multi-task process, whose first rows are its own."""

    def __init__(self, joint: GaussianProcess, sources: int, own: int) -> None:
        self._joint, self._sources = joint, sources
        self.kernel = joint.kernel
        self.rows = joint.rows[:own, sources:]
        self.targets, self.fitted = joint.targets[:own], joint.fitted[:own]

    def conditioned_on(self, rows: Array, targets: Array) -> "_TargetTask":
        joint = self._joint.conditioned_on(self._with_task_columns(rows), targets)
        return _TargetTask(joint, self._sources, len(self.rows))

    def predict(self, rows: Array, gradients: bool = False) -> Posterior:
        mean, deviation, *by_row = self._joint.predict(self._with_task_columns(rows), gradients)
        return Posterior(mean, deviation, *(gradient[..., self._sources :] for gradient in by_row))

    def _with_task_columns(self, rows: Array) -> Array:
        return np.hstack([np.zeros((len(rows), self._sources)), rows])
