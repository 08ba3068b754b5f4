"""What the benchmarks of the search share: the service, the seeds, a run and a table."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import grpc

from benchmarks.search.optimizers import Service
from benchmarks.search.parameters import Values
from benchmarks.search.schedule import completions
from katib_suggestion.server import serve

SEEDS = range(10)


@contextmanager
def suggestion_service() -> Iterator[grpc.Channel]:
    with serve() as server, grpc.insecure_channel(server.address) as channel:
        yield channel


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
