"""The race on LCBench's learning curves: 520 epochs in all, which is 10 full trainings."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import grpc

from benchmarks.search.published import training
from benchmarks.search.published.contenders import BUDGET, CONTENDERS, REFERENCE, manifest
from benchmarks.search.published.simulated import Controller
from benchmarks.search.published.yahpo import Surrogate
from benchmarks.search.records import recorded
from katib_api.models.experiment import Experiment

CHECKPOINTS = range(40, BUDGET + 1, 40)
PEERS = ("syne-tune-cqr", "syne-tune-asha")
KEPT = Path(__file__).with_name("curves.csv")


def best_losses(channel: grpc.Channel, name: str, surrogate: Surrogate, seed: int) -> list[float]:
    """Return the best accuracy reported by each checkpoint, negated. The reference has only one."""

    def run() -> Iterable[str]:
        accuracies = training.reports(_scheduler(channel, name, surrogate, seed))
        return [f"{-max(accuracies):.7g}"] if name == REFERENCE else at_checkpoints(accuracies)

    return recorded(KEPT, name, surrogate.name, seed, run)


def at_checkpoints(accuracies: Iterable[float]) -> Iterator[str]:
    counted = list(islice(accuracies, BUDGET))
    if len(counted) < BUDGET:
        raise RuntimeError(f"The search stalled after {len(counted)} of {BUDGET} epochs.")
    return (f"{-max(counted[:epochs]):.7g}" for epochs in CHECKPOINTS)


def _scheduler(
    channel: grpc.Channel, name: str, surrogate: Surrogate, seed: int
) -> training.Scheduler:
    if name in PEERS:
        from benchmarks.search.published.syne_tune_peer import SyneTune

        return SyneTune(name, surrogate, seed)
    experiment = Experiment.model_validate(manifest(CONTENDERS[name], surrogate.parameters, seed))
    return Controller(channel, experiment, surrogate.curve)
