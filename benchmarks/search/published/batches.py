"""The race of whole trials: 48 of them, in batches of 3 that start and end together."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import grpc

from benchmarks.search.optimizers import OPTUNA_SAMPLERS, Optuna, Service, experiment
from benchmarks.search.parameters import Values, indexed, looked_up
from benchmarks.search.published.task import Task
from benchmarks.search.records import recorded

TRIALS = 48
BATCH = 3
CHECKPOINTS = range(12, TRIALS + 1, 12)
PEERS = (*OPTUNA_SAMPLERS, "optuna-gp-flat", "hebo")
KEPT = Path(__file__).with_name("batches.csv")


class _Optimizer(Protocol):
    def ask(self, count: int) -> list[Values]: ...

    def tell(self, number: int, loss: float, /) -> None: ...


def best_losses(channel: grpc.Channel, name: str, task: Task, seed: int) -> list[float]:
    """Return the least loss so far at each checkpoint."""
    return recorded(KEPT, name, task.name, seed, lambda: _run(channel, name, task, seed))


def _run(channel: grpc.Channel, name: str, task: Task, seed: int) -> Iterator[str]:
    optimizer = _peer(name, task, seed) if name in PEERS else _ours(channel, name, task, seed)
    best = math.inf
    for started in range(0, TRIALS, BATCH):
        points = optimizer.ask(BATCH)
        for number, point in zip(range(started, started + BATCH), points, strict=True):
            loss = task.loss(looked_up(task.parameters, point) if name in PEERS else point)
            optimizer.tell(number, loss)
            best = min(best, loss)
        if started + BATCH in CHECKPOINTS:
            yield f"{best:.7g}"


def _ours(channel: grpc.Channel, name: str, task: Task, seed: int) -> _Optimizer:
    conditions = [
        {"parameter": child, "parent": parent, "values": values}
        for child, (parent, values) in task.conditions.items()
    ]
    spec = experiment(name, task.parameters, seed, BATCH, TRIALS)
    return Service(channel, spec, conditions=conditions)


def _peer(name: str, task: Task, seed: int) -> _Optimizer:
    if name == "hebo":
        from benchmarks.search.published.hebo_peer import Hebo

        return Hebo(indexed(task.parameters), seed)
    sampler = OPTUNA_SAMPLERS[name.removesuffix("-flat")](seed=seed)
    conditions = {} if name.endswith("-flat") else task.conditions
    return Optuna(sampler, indexed(task.parameters), conditions=conditions)
