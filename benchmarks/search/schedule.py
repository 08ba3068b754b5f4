"""Simulates trials that run side by side and take unequal times."""

import heapq
from collections.abc import Callable, Iterator
from random import Random
from typing import TypeVar

from benchmarks.search.parameters import Values

PARALLEL = 3

ResultT = TypeVar("ResultT")


def completions(
    ask: Callable[[int], list[Values]],
    evaluate: Callable[[Values], ResultT],
    trials: int,
    seed: int,
    parallel: int = PARALLEL,
) -> Iterator[tuple[int, ResultT]]:
    """Yield each trial's number and result as it ends. Tell the optimizer before the next."""
    durations = Random(seed)
    running: list[tuple[float, int, ResultT]] = []
    started, now = 0, 0.0
    for _ in range(trials):
        # An optimizer that gives no point is waiting for a result.
        while (room := min(parallel - len(running), trials - started)) and (asked := ask(room)):
            for values in asked:
                end = now + durations.lognormvariate(0, 0.5)
                heapq.heappush(running, (end, started, evaluate(values)))
                started += 1
        now, number, result = heapq.heappop(running)
        yield number, result
