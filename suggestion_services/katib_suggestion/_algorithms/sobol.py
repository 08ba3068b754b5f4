"""SciPy's scrambled Sobol sequence, which leaves smaller gaps than independent draws do."""

from collections.abc import Iterator
from random import Random

from scipy.stats.qmc import Sobol

from katib_api.algorithms.search import SobolSettings
from katib_suggestion._batch import Batch
from katib_suggestion._space import Point


def propose(batch: Batch[SobolSettings]) -> Iterator[Point]:
    sequence = Sobol(len(batch.space.dimensions), rng=Random(batch.seed).getrandbits(63))
    # SciPy cannot skip no points.
    if batch.next_number:
        sequence.fast_forward(batch.next_number)
    while True:
        [quantiles] = sequence.random().tolist()
        yield batch.space.at_quantiles(quantiles)
