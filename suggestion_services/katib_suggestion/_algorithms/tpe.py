"""hyperopt's tree-structured Parzen estimator, which models each parameter by itself."""

import math
from collections.abc import Iterator

import hyperopt

from katib_api.algorithms.search import TpeSettings
from katib_suggestion._algorithms.parzen import propose_from
from katib_suggestion._batch import Batch
from katib_suggestion._space import INACTIVE, Point, Space


def propose(batch: Batch[TpeSettings]) -> Iterator[Point]:
    estimator = _Estimator(batch.space, batch.settings)
    return propose_from(estimator, batch, batch.settings.n_EI_candidates)


class _Estimator:
    """Adapts hyperopt, which sees an ordered dimension as its quantile and others as an index.

    It learns each parameter from the trials that have it, so an inactive one is just left out.
    """

    def __init__(self, space: Space, settings: TpeSettings) -> None:
        self._dimensions = {str(axis): d for axis, d in enumerate(space.dimensions)}
        self._space = space
        self._settings = settings
        self._scored = 0
        self._trials = hyperopt.Trials()
        priors = {
            label: hyperopt.hp.uniform(label, 0, 1)
            if dimension.ordered
            else hyperopt.hp.randint(label, dimension.size)
            for label, dimension in self._dimensions.items()
        }
        self._domain = hyperopt.Domain(None, priors)

    def tell(self, point: Point, loss: float) -> None:
        self._scored += math.isfinite(loss)
        [tid] = self._trials.new_trial_ids(1)
        values = {
            label: [dimension.quantile(index) if dimension.ordered else index]
            for (label, dimension), index in zip(self._dimensions.items(), point, strict=True)
            if index != INACTIVE
        }
        misc = {
            "tid": tid,
            "cmd": None,
            "idxs": {label: [tid] if label in values else [] for label in self._dimensions},
            "vals": {label: values.get(label, []) for label in self._dimensions},
        }
        result = {"status": hyperopt.STATUS_OK, "loss": loss}
        self._trials.insert_trial_docs(self._trials.new_trial_docs([tid], [None], [result], [misc]))

    def ask(self, candidates: int, seed: int) -> Point:
        self._trials.refresh()
        # hyperopt calls the best ceil(gamma * sqrt(n)) trials good, with a result or without.
        largest_gamma = (self._scored - 0.5) / math.sqrt(len(self._trials))
        [document] = hyperopt.tpe.suggest(
            [len(self._trials)],
            self._domain,
            self._trials,
            seed,
            prior_weight=self._settings.prior_weight,
            n_startup_jobs=0,
            n_EI_candidates=candidates,
            gamma=min(self._settings.gamma, largest_gamma),
            verbose=False,
        )
        values = {label: value for label, [value] in document["misc"]["vals"].items()}
        return self._space.pruned(
            dimension.at_quantile(float(values[label])) if dimension.ordered else int(values[label])
            for label, dimension in self._dimensions.items()
        )
