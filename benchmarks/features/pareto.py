"""Whether the hypervolume of `auto` after 60 trials is at least that of Optuna's best sampler.

Trials run one at a time, which is an optimizer's best case. `auto` also runs three at once.
Optuna's results do not depend on the machine, so they are kept by version in pareto_peers.csv.
Only a run that is missing there needs the environment of `benchmarks.search`.
"""

import statistics
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import grpc
from optuna.samplers import NSGAIISampler

from benchmarks.features import runs
from benchmarks.features.pareto_problems import PROBLEMS, Numbers, Problem
from benchmarks.search.optimizers import (
    OPTUNA_SAMPLERS,
    Optuna,
    Service,
    experiment,
    suggestion_service,
)
from benchmarks.search.records import recorded
from benchmarks.search.schedule import PARALLEL, completions

TRIALS = 60

# Each with how many trials it runs at once. The first has the target.
_OURS = {
    "`auto`": ("auto", 1),
    f"`auto`, {PARALLEL} at once": ("auto", PARALLEL),
    "`nsga2`": ("nsga2", 1),
    "`random`": ("random", 1),
}
# With its default population of 50, NSGA-II would breed only 10 of the trials.
_SAMPLERS = OPTUNA_SAMPLERS | {"optuna-nsga2": partial(NSGAIISampler, population_size=20)}
_PEERS = Path(__file__).with_name("pareto_peers.csv")


def main() -> None:
    misses = []
    runs.print_heading("Problem", *_OURS, *(f"`{name}`" for name in _SAMPLERS), "Seeds won")
    with suggestion_service() as channel:
        for title, problem in PROBLEMS.items():
            ours = [
                [run_ours(channel, problem, seed, *options) for seed in runs.SEEDS]
                for options in _OURS.values()
            ]
            peers = [[peer_volume(name, title, s) for s in runs.SEEDS] for name in _SAMPLERS]
            auto, best_peer = ours[0], max(peers, key=statistics.median)
            medians = [f"{statistics.median(volumes):.4g}" for volumes in ours + peers]
            won = sum(mine >= theirs for mine, theirs in zip(auto, best_peer, strict=True))
            runs.print_row(title, *medians, f"{won} of {len(auto)}")
            if statistics.median(auto) < statistics.median(best_peer):
                misses.append(title)
    runs.exit_if_missed(misses)


def run_ours(
    channel: grpc.Channel, problem: Problem, seed: int, algorithm: str, parallel: int
) -> float:
    others = [f"objective{number}" for number in range(1, len(problem.reference))]
    bounded = [f"constraint{number}" for number in range(len(problem.constraints))]
    search = Service(
        channel,
        experiment(algorithm, problem.parameters, seed, parallel, TRIALS),
        additional_objectives=[{"type": "MINIMIZE", "objective_metric_name": n} for n in others],
        constraints=[{"metric_name": name, "max": 0} for name in bounded],
    )
    return _feasible_volume(search, problem, seed, parallel)


def peer_volume(name: str, title: str, seed: int) -> float:
    problem = PROBLEMS[title]

    def run() -> list[str]:
        search = Optuna(_SAMPLERS[name](seed=seed), problem.parameters, len(problem.reference))
        return [f"{_feasible_volume(search, problem, seed, parallel=1):.6g}"]

    [volume] = recorded(_PEERS, name, title, seed, run)
    return volume


def _feasible_volume(search: Optuna | Service, problem: Problem, seed: int, parallel: int) -> float:
    """Run a search, and return the hypervolume of its results that are within the constraints."""
    feasible = []
    results = completions(search.ask, problem.evaluate, TRIALS, seed, parallel)
    for number, (losses, constraint_values) in results:
        search.tell(number, *losses, constraints=constraint_values)
        if max(constraint_values, default=0) <= 0:
            feasible.append(losses)
    return hypervolume(feasible, problem.reference)


def hypervolume(points: Sequence[Numbers], reference: Numbers) -> float:
    """Return the exact hypervolume, as the sum of slices along the first objective."""
    inside = sorted((p for p in points if p[0] < reference[0]), key=lambda point: point[0])
    if len(reference) == 1:
        return reference[0] - inside[0][0] if inside else 0
    edges = [point[0] for point in inside] + [reference[0]]
    return sum(
        (edges[count] - edges[count - 1])
        * hypervolume([point[1:] for point in inside[:count]], reference[1:])
        for count in range(1, len(edges))
    )
