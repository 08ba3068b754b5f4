"""The last part of `auto`'s search under a noisy objective.

Expected improvement crowds trials at the optimum, where noise hides all differences. Trials on the
slopes around it tell more of where it lies, and the knowledge gradient chooses those. Every third
trial is still `auto`'s own, in case the optimum is somewhere else.
"""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from katib_api.algorithms import Settings
from katib_suggestion._algorithms import auto
from katib_suggestion._algorithms.auto.candidates import draws_in
from katib_suggestion._algorithms.auto.regions import global_model
from katib_suggestion._algorithms.noisy.model import NoiseModel, by_knowledge_gradient
from katib_suggestion._batch import Batch
from katib_suggestion._space import Point

_MOST_PENDING = 100
# The candidates: those with the best means, the most hopeful, and some of the next most hopeful.
_BEST, _HOPEFUL, _OTHERS, _PLAUSIBLE = 25, 50, 55, 300
# On the model's scale. With less noise than this, `auto`'s local models do better.
_LEAST_NOISE = 1e-3


def propose(batch: Batch[Settings]) -> Iterator[Point]:
    searched = auto.propose(batch)
    model = cache(partial(NoiseModel, batch.space, batch.history))
    while True:
        is_due = batch.next_number % 3 != 0 and model().noise > _LEAST_NOISE
        yield (_most_telling(batch, model()) if is_due else None) or next(searched)


def _most_telling(batch: Batch[Settings], model: NoiseModel) -> Point | None:
    encoding, process = model.encoding, model.expecting(batch.pending(_MOST_PENDING))
    rng = np.random.default_rng(batch.rng("refining").getrandbits(63))
    region = global_model(process, encoding).region
    rows = np.vstack([draws_in(region, encoding, rng) for _ in range(2)])
    rows = model.without_risky(np.unique(rows, axis=0))
    if not len(rows):
        return None
    mean, deviation, *_ = process.predict(rows)
    kept = {
        *np.argsort(mean)[:_BEST],
        *np.argsort(mean - 2 * deviation)[:_HOPEFUL],
        *rng.permutation(np.argsort(mean - 3 * deviation)[:_PLAUSIBLE])[:_OTHERS],
    }
    rows = rows[sorted(kept)]
    points = (encoding.point(rows[index]) for index in by_knowledge_gradient(process, rows))
    return next(filter(batch.allows, points), None)
