"""Optuna's tree-structured Parzen estimator, which models all the parameters together."""

import math
from collections.abc import Iterator

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState, create_trial

from katib_api.algorithms.search import MultivariateTpeSettings
from katib_suggestion._algorithms.parzen import propose_from
from katib_suggestion._batch import Batch
from katib_suggestion._space import INACTIVE, Point, Space

optuna.logging.set_verbosity(optuna.logging.ERROR)


def propose(batch: Batch[MultivariateTpeSettings]) -> Iterator[Point]:
    return propose_from(_Estimator(batch.space), batch, batch.settings.n_ei_candidates)


class _Estimator:
    """Adapts Optuna, which sees an ordered dimension as its quantile and others as an index."""

    def __init__(self, space: Space) -> None:
        self._dimensions = {str(axis): d for axis, d in enumerate(space.dimensions)}
        self._distributions: dict[str, BaseDistribution] = {
            label: FloatDistribution(0, 1)
            if dimension.ordered and dimension.size > 1
            else CategoricalDistribution(range(dimension.size))
            for label, dimension in self._dimensions.items()
        }
        self._space = space
        self._study = optuna.create_study()

    def tell(self, point: Point, loss: float) -> None:
        values = {
            label: dimension.quantile(index) if self._is_quantile(label) else index
            for (label, dimension), index in zip(self._dimensions.items(), point, strict=True)
            if index != INACTIVE
        }
        distributions = {label: self._distributions[label] for label in values}
        # Optuna ignores a failed trial, but always counts a running one among the bad.
        state, value = (
            (TrialState.RUNNING, None) if math.isinf(loss) else (TrialState.COMPLETE, loss)
        )
        self._study.add_trial(
            create_trial(state=state, value=value, params=values, distributions=distributions)
        )

    def ask(self, candidates: int, seed: int) -> Point:
        self._study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=0,
            n_ei_candidates=candidates,
            seed=seed % 2**32,
            multivariate=True,
            # One model for each set of parameters that are active together.
            group=bool(self._space.conditions),
            constant_liar=True,
        )
        trial = self._study.ask()
        point: list[int] = []
        for axis, label in enumerate(self._dimensions):
            is_active = self._space.is_active(axis, point)
            point.append(self._suggest(trial, label) if is_active else INACTIVE)
        # The draw is withdrawn. If it is taken, it is told as the point that it was rounded to.
        self._study.tell(trial, state=TrialState.FAIL)
        return tuple(point)

    def _suggest(self, trial: optuna.Trial, label: str) -> int:
        dimension = self._dimensions[label]
        if self._is_quantile(label):
            return dimension.at_quantile(trial.suggest_float(label, 0, 1))
        return trial.suggest_categorical(label, range(dimension.size))

    def _is_quantile(self, label: str) -> bool:
        return isinstance(self._distributions[label], FloatDistribution)
