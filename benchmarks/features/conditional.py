"""Whether a search does better in a conditional space than in the same space flattened.

In the flat one every parameter gets a value, and the problem ignores those that are inactive.
"""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import grpc
from sklearn.linear_model import SGDClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

from benchmarks.features import runs
from benchmarks.search.optimizers import Service, experiment
from benchmarks.search.parameters import Choice, Number, Parameter, Values
from benchmarks.search.schedule import PARALLEL
from benchmarks.search.tasks import Task

TRIALS = 50

# Only the first has a target.
_ALGORITHMS = ("auto", "multivariate-tpe", "tpe")


@dataclass(frozen=True)
class Tree:
    parameters: Sequence[Parameter]
    # By parameter, its parent and the value that makes it active.
    conditions: Mapping[str, tuple[str, str]]
    loss: Callable[[Values], float]


def _jenatton(seed: int) -> Tree:
    """Four leaves with a number each, and a number that each two share. Its least loss is 0.

    Each seed moves the leaves' optima, and which leaf is the best.
    """
    rng = Random(seed)
    leaves = ("00", "01", "10", "11")
    floors = dict(zip(leaves, rng.sample([0, 0.1, 0.2, 0.3], 4), strict=True))
    optima = {leaf: rng.uniform(-0.8, 0.8) for leaf in leaves}

    def loss(values: Values) -> float:
        half = values["root"]
        leaf = half + values[f"fork{half}"]
        return float(floors[leaf] + (values[f"x{leaf}"] - optima[leaf]) ** 2 + values[f"r{half}"])

    parameters: list[Parameter] = [Choice(name, "01") for name in ("root", "fork0", "fork1")]
    parameters += [Number(f"r{half}", 0, 1) for half in "01"]
    parameters += [Number(f"x{leaf}", -1, 1) for leaf in leaves]
    conditions = {f"{kind}{half}": ("root", half) for kind in ("fork", "r") for half in "01"}
    conditions |= {f"x{leaf}": (f"fork{leaf[0]}", leaf[1]) for leaf in leaves}
    return Tree(parameters, conditions, loss)


def _classifier(model: str, **values: Any) -> Any:
    if model == "neighbours":
        return KNeighborsClassifier(values["count"], weights=values["weights"])
    if model == "tree":
        return DecisionTreeClassifier(
            max_depth=values["depth"], min_samples_leaf=values["leaf"], random_state=0
        )
    if model == "linear":
        penalty = {"penalty": "elasticnet", "alpha": values["penalty"], "l1_ratio": values["l1"]}
        return SGDClassifier("log_loss", max_iter=5, tol=None, random_state=0, **penalty)
    solver = values["solver"]
    return MLPClassifier(
        (values["width"],),
        solver=solver,
        alpha=values["decay"],
        learning_rate_init=values[f"{solver}_rate"],
        batch_size=100,
        max_iter=8,
        random_state=0,
        **({"momentum": values["momentum"]} if solver == "sgd" else {}),
    )


def _model_choice(seed: int) -> Tree:
    """Which model to train on digits, and with what. The loss is the log loss on held-out rows."""
    branches: dict[tuple[str, str], list[Parameter]] = {
        ("model", "neighbours"): [
            Number("count", 1, 50, whole=True, log=True),
            Choice("weights", ["uniform", "distance"]),
        ],
        ("model", "tree"): [
            Number("depth", 1, 12, whole=True),
            Number("leaf", 1, 50, whole=True, log=True),
        ],
        ("model", "linear"): [Number("penalty", 1e-6, 1, log=True), Number("l1", 0, 1)],
        ("model", "network"): [
            Number("width", 4, 64, whole=True, log=True),
            Number("decay", 1e-6, 10, log=True),
            Choice("solver", ["sgd", "adam"]),
        ],
        ("solver", "sgd"): [Number("sgd_rate", 1e-4, 10, log=True), Number("momentum", 0, 0.99)],
        ("solver", "adam"): [Number("adam_rate", 1e-5, 1, log=True)],
    }
    parameters: list[Parameter] = [Choice("model", ["neighbours", "tree", "linear", "network"])]
    parameters += [child for children in branches.values() for child in children]
    conditions = {child.name: when for when, children in branches.items() for child in children}
    return Tree(parameters, conditions, Task("digits", _classifier, parameters).loss)


PROBLEMS = {"jenatton": _jenatton, "sklearn-models": _model_choice}


def main() -> None:
    misses = []
    runs.print_heading("Problem", "Algorithm", "Conditional", "Flat", "Seeds won")
    with runs.suggestion_service() as channel:
        for title, problem in PROBLEMS.items():
            for algorithm in _ALGORITHMS:
                pairs = [both_ways(channel, algorithm, problem(seed), seed) for seed in runs.SEEDS]
                tree, flat = map(statistics.median, zip(*pairs, strict=True))
                won = f"{sum(first < second for first, second in pairs)} of {len(pairs)}"
                runs.print_row(title, f"`{algorithm}`", f"{tree:.3g}", f"{flat:.3g}", won)
                if algorithm == _ALGORITHMS[0] and tree >= flat:
                    misses.append(title)
    runs.exit_if_missed(misses)


def both_ways(channel: grpc.Channel, algorithm: str, tree: Tree, seed: int) -> tuple[float, float]:
    """Return the best loss with the conditions, and without."""
    spec = experiment(algorithm, tree.parameters, seed, PARALLEL, TRIALS)
    conditions = [
        {"parameter": name, "parent": parent, "values": [value]}
        for name, (parent, value) in tree.conditions.items()
    ]
    conditional, flat = Service(channel, spec, conditions=conditions), Service(channel, spec)
    return (
        runs.best_losses(conditional, tree.loss, TRIALS, seed)[-1],
        runs.best_losses(flat, tree.loss, TRIALS, seed)[-1],
    )
