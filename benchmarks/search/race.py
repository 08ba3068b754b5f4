"""Runs one optimizer on one problem."""

import math

import grpc

from benchmarks.search.optimizers import OPTUNA_SAMPLERS, Optimizer, Optuna, Service, experiment
from benchmarks.search.problems import PROBLEMS, Instance, Result
from benchmarks.search.schedule import PARALLEL, completions

TRIALS = 100
CHECKPOINTS = range(10, TRIALS + 1, 10)


def run(channel: grpc.Channel, name: str, problem: str, seed: int) -> list[float]:
    instance = PROBLEMS[problem](seed)
    if name in OPTUNA_SAMPLERS:
        return race(Optuna(name, instance.parameters, seed), instance, seed)
    spec = experiment(name, instance.parameters, seed, PARALLEL, TRIALS)
    return race(Service(channel, spec), instance, seed)


def race(optimizer: Optimizer, instance: Instance, seed: int) -> list[float]:
    """Return, at each checkpoint, the true regret of the trial that looks best."""
    best, regrets = Result(math.inf, math.inf), []
    results = completions(optimizer.ask, instance.evaluate, TRIALS, seed)
    for ended, (number, result) in enumerate(results, 1):
        optimizer.tell(number, result.observed)
        if result.observed < best.observed:
            best = result
        if ended in CHECKPOINTS:
            regrets.append(best.regret)
    return regrets
