"""Simulates four workers that train LCBench's networks. Every epoch takes the same time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

WORKERS = 4


@dataclass(eq=False)
class Training:
    number: int
    # After each epoch, also those still to come.
    accuracies: list[float]
    epochs: int = 0

    @property
    def reported(self) -> list[float]:
        return self.accuracies[: self.epochs]

    @property
    def is_complete(self) -> bool:
        return self.epochs == len(self.accuracies)


class Scheduler(Protocol):
    def start(self, count: int) -> list[Training]:
        """Return up to `count` trainings, new or paused, for the idle workers."""

    def judge(self, running: list[Training]) -> list[Training]:
        """Take in an epoch of each running training, and return those that go on."""


def reports(scheduler: Scheduler) -> Iterator[float]:
    """Yield the accuracy of each epoch that any worker trains. Stops and starts take no time."""
    running: list[Training] = []
    while running := running + scheduler.start(WORKERS - len(running)):
        for training in running:
            training.epochs += 1
            yield training.reported[-1]
        running = scheduler.judge(running)
