"""NSGA-II with no generations to wait for: each point is bred from the best results so far.

Optuna's sampler keeps its generations in a study's storage, and cannot be rebuilt from trials that
it did not start.
"""

from collections.abc import Iterator, Sequence
from random import Random

from katib_api.algorithms.search import Nsga2Settings
from katib_suggestion._algorithms.dominance import results_of, select_best
from katib_suggestion._batch import Batch
from katib_suggestion._dimensions import Dimension
from katib_suggestion._history import Outcome
from katib_suggestion._space import INACTIVE, Point, Space

_CROSSOVER_CHANCE = 0.9
# Distribution indices: the higher, the nearer a child stays to its parents. They are below the
# usual 20, which suits budgets of tens of thousands of trials.
_CROSSOVER_INDEX = 5
_MUTATION_INDEX = 10
_ATTEMPTS = 20


def propose(batch: Batch[Nsga2Settings]) -> Iterator[Point]:
    scored = batch.history.with_outcome(Outcome.SCORED)
    indices = select_best(*results_of(scored), batch.settings.population_size)
    population = [scored[index].point for index in indices]
    while True:
        rng = batch.rng("nsga2")
        children = (_child(population, batch.space, rng) for _ in range(_ATTEMPTS))
        new = next(filter(batch.allows, children), None)
        yield new or batch.random_point()


def _child(population: Sequence[Point], space: Space, rng: Random) -> Point:
    first, second = _tournament(population, rng), _tournament(population, rng)
    crosses = rng.random() < _CROSSOVER_CHANCE
    mutation_chance = 1 / max(space.most_active, 2)
    genes = []
    for dimension, gene, other in zip(space.dimensions, first, second, strict=True):
        # A parent has nothing to pass on in a dimension that was inactive in it.
        if gene == INACTIVE:
            gene = dimension.at_quantile(rng.random()) if other == INACTIVE else other
        elif crosses and other != INACTIVE and rng.random() < 0.5:
            gene = _crossed(dimension, gene, other, rng)
        genes.append(_mutated(dimension, gene, rng) if rng.random() < mutation_chance else gene)
    return space.pruned(genes)


def _tournament(population: Sequence[Point], rng: Random) -> Point:
    """Return the better of two random members. The population has the best first."""
    return population[min(rng.randrange(len(population)) for _ in range(2))]


def _crossed(dimension: Dimension, gene: int, other: int, rng: Random) -> int:
    """Return a value near the other parent's, by simulated binary crossover."""
    if not dimension.ordered or gene == other:
        return other
    ours, theirs, draw = dimension.quantile(gene), dimension.quantile(other), rng.random()
    spread = (2 * draw if draw < 0.5 else 1 / (2 - 2 * draw)) ** (1 / (_CROSSOVER_INDEX + 1))
    return _nearest(dimension, (ours + theirs + spread * (theirs - ours)) / 2)


def _mutated(dimension: Dimension, gene: int, rng: Random) -> int:
    """Return a value at least one step away, by polynomial mutation. A category is drawn anew."""
    if not dimension.ordered:
        return rng.randrange(dimension.size)
    side = rng.choice((-1, 1))
    step = 1 - rng.random() ** (1 / (_MUTATION_INDEX + 1))
    moved = _nearest(dimension, dimension.quantile(gene) + side * step)
    return moved if moved != gene else min(max(gene + side, 0), dimension.size - 1)


def _nearest(dimension: Dimension, quantile: float) -> int:
    return dimension.at_quantile(min(max(quantile, 0), 1))
