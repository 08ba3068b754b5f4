"""CMA-ES, replayed from the history for each batch.

A history does not say which generation drew a trial, and no worker should idle until a generation
ends. So a generation is simply the next so many results, in the order of their trials' creation.
Pending and killed trials are passed over, and new points come from the last whole generation.
"""

from collections.abc import Iterator
from itertools import islice
from random import Random

from katib_api.algorithms.search import CmaesSettings
from katib_suggestion._algorithms.evolution import Evolution, usual_population
from katib_suggestion._batch import Batch
from katib_suggestion._history import Outcome, Trial
from katib_suggestion._space import Point

# The deviation of an even draw from 0 to 1, as the first generation's are when sigma is unset.
_EVEN_SIGMA = 12**-0.5
_WIDEST_SIGMA = 0.5
_LARGEST_POPULATION = 256
# Bounds the replay: after each so many results, the search starts afresh from the best of them.
_EPOCH = 5000
_ATTEMPTS = 48
_STRETCH_PER_ATTEMPT = 1.2


def propose(batch: Batch[CmaesSettings]) -> Iterator[Point]:
    evolution = _replay(batch)
    while True:
        yield _new_point(evolution, batch) if evolution else batch.random_point()


def _new_point(evolution: Evolution, batch: Batch[CmaesSettings]) -> Point:
    rng = batch.rng("cmaes")
    for attempt in range(_ATTEMPTS):
        # Among steps, the points near the centre are soon all tried.
        if batch.allows(point := evolution.draw(rng, stretch=_STRETCH_PER_ATTEMPT**attempt)):
            return point
    return batch.random_point()


def _replay(batch: Batch[CmaesSettings]) -> Evolution | None:
    """Return the run that the results so far lead to, or None while points are to be random."""
    results = batch.history.with_outcome(Outcome.SCORED, Outcome.FAILED)
    epoch_start = len(results) - len(results) % _EPOCH
    rng = Random(f"{batch.seed}/{epoch_start}")
    runs = _Runs(batch, rng)
    evolution = runs.first(min(results[:epoch_start], key=lambda trial: trial.loss, default=None))
    if batch.settings.sigma is None and len(results) < evolution.population:
        return None

    unread, used = iter(results[epoch_start:]), 0
    while len(generation := list(islice(unread, evolution.population))) == evolution.population:
        evolution.advance(generation, rng)
        used += len(generation)
        if batch.settings.restart_strategy != "none" and evolution.converged:
            evolution, used = runs.following(used), 0
            # The old run's trials that were still going would pull the new run to the same place.
            list(islice(unread, batch.parallel - 1))
    return evolution


class _Runs:
    """The restart strategy: each run's centre, sigma and population."""

    def __init__(self, batch: Batch[CmaesSettings], rng: Random) -> None:
        self._space, self._rng = batch.space, rng
        self._alternates = batch.settings.restart_strategy == "bipop"
        self._sigma = min(batch.settings.sigma or _EVEN_SIGMA, _WIDEST_SIGMA)
        # With more trials going than a generation holds, each would be drawn generations too early.
        population = max(usual_population(batch.space), batch.parallel)
        self._smallest = self._largest = min(population, _LARGEST_POPULATION)
        self._is_small = False
        # How many more trials the large runs have had than the small ones.
        self._lead = 0

    def first(self, best: Trial | None) -> Evolution:
        middle = [0.5] * len(self._space.dimensions)
        centre = self._space.quantiles(best.point) if best else middle
        return Evolution(self._space, centre, self._sigma, self._smallest)

    def following(self, trials_of_last_run: int) -> Evolution:
        """Return the next run. IPOP doubles the population; BIPOP also has small, narrow runs."""
        self._lead += -trials_of_last_run if self._is_small else trials_of_last_run
        self._is_small = self._alternates and self._lead > 0
        if self._is_small:
            growth = max(self._largest / 2 / self._smallest, 1) ** self._rng.random() ** 2
            population = int(self._smallest * growth)
            sigma = self._sigma / 100 ** self._rng.random()
        else:
            self._largest = min(2 * self._largest, _LARGEST_POPULATION)
            population, sigma = self._largest, self._sigma
        centre = [self._rng.random() for _ in self._space.dimensions]
        return Evolution(self._space, centre, sigma, population)
