"""Independent draws from each parameter's distribution."""

from collections.abc import Iterator

from katib_api.algorithms import Settings
from katib_suggestion._batch import Batch
from katib_suggestion._space import Point


def propose(batch: Batch[Settings]) -> Iterator[Point]:
    while True:
        yield batch.random_point()
