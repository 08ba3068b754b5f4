"""Every combination once, shuffled so that a search that ends early has not covered one corner."""

from collections.abc import Iterator

from katib_api.algorithms import Settings
from katib_suggestion._batch import Batch
from katib_suggestion._space import Point


def propose(batch: Batch[Settings]) -> Iterator[Point]:
    # Earlier batches took the places before this one. Any that they missed come round at the end.
    return filter(batch.allows, batch.space.shuffled(batch.seed, start=batch.next_number))
