"""What the benchmarks of the search share: the seeds, a problem, a run and a table."""

import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from benchmarks.search.optimizers import Service
from benchmarks.search.parameters import Space, Values
from benchmarks.search.schedule import completions

SEEDS = range(10)


class Tuning(NamedTuple):
    parameters: Space
    loss: Callable[[Values], float]
    # By parameter, its parent and the value that makes it active.
    conditions: Mapping[str, tuple[str, str]] = {}


def best_losses(
    search: Service, loss_of: Callable[[Values], float], trials: int, seed: int
) -> list[float]:
    """Run a search, and return the best loss so far as each trial ends."""
    best = [math.inf]
    for number, loss in completions(search.ask, loss_of, trials, seed):
        search.tell(number, loss)
        best.append(loss if loss < best[-1] else best[-1])
    return best[1:]


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_heading(*titles: str) -> None:
    print_row(*titles)
    print("|---" * len(titles) + "|")


def exit_if_missed(misses: Sequence[str]) -> None:
    if misses:
        sys.exit(f"Target missed on {', '.join(misses)}.")
