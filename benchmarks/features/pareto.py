"""Whether the hypervolume of `auto` after 60 trials is at least that of Optuna's best sampler.

Trials run one at a time, which is an optimizer's best case. `auto` also runs three at once.
Optuna's results do not depend on the machine, so they are kept by version in pareto_peers.csv.
Only a run that is missing there needs the environment of `benchmarks.search`.
"""

import csv
import statistics
import sys
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

import grpc
import optuna

from benchmarks.features import runs
from benchmarks.features.pareto_problems import PROBLEMS, Numbers, Problem
from benchmarks.search.optimizers import Service, distribution, experiment
from benchmarks.search.parameters import Values
from benchmarks.search.schedule import PARALLEL, completions

TRIALS = 60

# Each with how many trials it runs at once. The first has the target.
_OURS = {
    "`auto`": ("auto", 1),
    f"`auto`, {PARALLEL} at once": ("auto", PARALLEL),
    "`nsga2`": ("nsga2", 1),
    "`random`": ("random", 1),
}
_SAMPLERS: dict[str, Callable[[int], optuna.samplers.BaseSampler]] = {
    "optuna-gp": lambda seed: optuna.samplers.GPSampler(seed=seed),
    "optuna-tpe": lambda seed: optuna.samplers.TPESampler(seed=seed),
    # With its default of 50, it would breed only 10 of the trials.
    "optuna-nsga2": lambda seed: optuna.samplers.NSGAIISampler(seed=seed, population_size=20),
}
_PEERS = Path(__file__).with_name("pareto_peers.csv")


def main() -> None:
    misses = []
    runs.print_heading("Problem", *_OURS, *(f"`{name}`" for name in _SAMPLERS), "Seeds won")
    with runs.suggestion_service() as channel:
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
    results = []
    for number, (losses, constraint_values) in completions(
        search.ask, problem.evaluate, TRIALS, seed, parallel
    ):
        metrics = zip(others + bounded, [*losses[1:], *constraint_values], strict=True)
        search.tell(number, losses[0], **dict(metrics))
        results.append((losses, constraint_values))
    return _feasible_volume(results, problem)


def peer_volume(name: str, title: str, seed: int) -> float:
    key = [name, version("optuna"), title, str(seed)]
    for *known, volume in csv.reader(_PEERS.read_text().splitlines()):
        if known == key:
            return float(volume)
    print(f"{name} on {title}, seed {seed}", file=sys.stderr, flush=True)
    volume = f"{_run_peer(name, PROBLEMS[title], seed):.6g}"
    with _PEERS.open("a") as file:
        csv.writer(file, lineterminator="\n").writerow([*key, volume])
    return float(volume)


def _run_peer(name: str, problem: Problem, seed: int) -> float:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    directions = [optuna.study.StudyDirection.MINIMIZE] * len(problem.reference)
    study = optuna.create_study(directions=directions, sampler=_SAMPLERS[name](seed))
    distributions = {parameter.name: distribution(parameter) for parameter in problem.parameters}
    trials: list[optuna.Trial] = []

    def ask(count: int) -> list[Values]:
        trials.extend(study.ask(distributions) for _ in range(count))
        return [trial.params for trial in trials[-count:]]

    results = []
    for number, (losses, constraint_values) in completions(
        ask, problem.evaluate, TRIALS, seed, parallel=1
    ):
        for index, value in enumerate(constraint_values):
            trials[number].set_constraint(str(index), value)
        study.tell(number, losses)
        results.append((losses, constraint_values))
    return _feasible_volume(results, problem)


def _feasible_volume(results: Iterable[tuple[Numbers, Numbers]], problem: Problem) -> float:
    feasible = [
        losses for losses, constraint_values in results if max(constraint_values, default=0) <= 0
    ]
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
