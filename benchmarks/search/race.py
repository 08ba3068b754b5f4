"""Runs one optimizer on one problem."""

import math
from collections.abc import Iterator
from pathlib import Path

import grpc

from benchmarks.search.optimizers import OPTUNA_SAMPLERS, Optuna, Service, experiment
from benchmarks.search.problems import PROBLEMS, Result
from benchmarks.search.records import recorded
from benchmarks.search.schedule import PARALLEL, completions

TRIALS = 100
CHECKPOINTS = range(10, TRIALS + 1, 10)
_PEERS = Path(__file__).with_name("peers.csv")


def regrets(channel: grpc.Channel, name: str, problem: str, seed: int) -> list[float]:
    """Return, at each checkpoint, the true regret of the trial that looks best."""
    return recorded(_PEERS, name, problem, seed, lambda: _run(channel, name, problem, seed))


def _run(channel: grpc.Channel, name: str, problem: str, seed: int) -> Iterator[str]:
    parameters, evaluate = PROBLEMS[problem](seed)
    optimizer = (
        Optuna(OPTUNA_SAMPLERS[name](seed=seed), parameters)
        if name in OPTUNA_SAMPLERS
        else Service(channel, experiment(name, parameters, seed, PARALLEL, TRIALS))
    )
    best = Result(math.inf, math.inf)
    results = completions(optimizer.ask, evaluate, TRIALS, seed)
    for ended, (number, result) in enumerate(results, 1):
        optimizer.tell(number, result.observed)
        if result.observed < best.observed:
            best = result
        if ended in CHECKPOINTS:
            yield f"{best.regret:.5g}"
