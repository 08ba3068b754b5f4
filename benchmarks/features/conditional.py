"""Whether a search does better in a conditional space than in the same space flattened.

In the flat one every parameter gets a value, and the problem ignores those that are inactive.
"""

import statistics
from random import Random
from typing import Any

import grpc
from sklearn.linear_model import SGDClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

from benchmarks.features import runs
from benchmarks.features.runs import Tuning
from benchmarks.search.optimizers import Service, experiment, suggestion_service
from benchmarks.search.parameters import Choice, Float, Int, Space, Values
from benchmarks.search.schedule import PARALLEL
from benchmarks.search.tasks import Task

TRIALS = 50

# Only the first has a target.
_ALGORITHMS = ("auto", "multivariate-tpe", "tpe")


def _jenatton(seed: int) -> Tuning:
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

    parameters: Space = {name: Choice("01") for name in ("root", "fork0", "fork1")}
    parameters |= {f"r{half}": Float(0, 1) for half in "01"}
    parameters |= {f"x{leaf}": Float(-1, 1) for leaf in leaves}
    conditions = {f"{kind}{half}": ("root", half) for kind in ("fork", "r") for half in "01"}
    conditions |= {f"x{leaf}": (f"fork{leaf[0]}", leaf[1]) for leaf in leaves}
    return Tuning(parameters, loss, conditions)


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


def _model_choice(seed: int) -> Tuning:
    """Which model to train on digits, and with what. The loss is the log loss on held-out rows."""
    branches: dict[tuple[str, str], Space] = {
        ("model", "neighbours"): {
            "count": Int(1, 50, log=True),
            "weights": Choice(["uniform", "distance"]),
        },
        ("model", "tree"): {"depth": Int(1, 12), "leaf": Int(1, 50, log=True)},
        ("model", "linear"): {"penalty": Float(1e-6, 1, log=True), "l1": Float(0, 1)},
        ("model", "network"): {
            "width": Int(4, 64, log=True),
            "decay": Float(1e-6, 10, log=True),
            "solver": Choice(["sgd", "adam"]),
        },
        ("solver", "sgd"): {"sgd_rate": Float(1e-4, 10, log=True), "momentum": Float(0, 0.99)},
        ("solver", "adam"): {"adam_rate": Float(1e-5, 1, log=True)},
    }
    parameters: Space = {"model": Choice(["neighbours", "tree", "linear", "network"])}
    parameters |= {name: values for branch in branches.values() for name, values in branch.items()}
    conditions = {name: when for when, branch in branches.items() for name in branch}
    return Tuning(parameters, Task("digits", _classifier, parameters).loss, conditions)


PROBLEMS = {"jenatton": _jenatton, "sklearn-models": _model_choice}


def main() -> None:
    misses = []
    runs.print_heading("Problem", "Algorithm", "Conditional", "Flat", "Seeds won")
    with suggestion_service() as channel:
        for title, problem in PROBLEMS.items():
            for algorithm in _ALGORITHMS:
                pairs = [both_ways(channel, algorithm, problem(seed), seed) for seed in runs.SEEDS]
                tree, flat = map(statistics.median, zip(*pairs, strict=True))
                won = f"{sum(first < second for first, second in pairs)} of {len(pairs)}"
                runs.print_row(title, f"`{algorithm}`", f"{tree:.3g}", f"{flat:.3g}", won)
                if algorithm == _ALGORITHMS[0] and tree >= flat:
                    misses.append(title)
    runs.exit_if_missed(misses)


def both_ways(channel: grpc.Channel, name: str, tree: Tuning, seed: int) -> tuple[float, float]:
    """Return an algorithm's best loss with the conditions, and without."""
    spec = experiment(name, tree.parameters, seed, PARALLEL, TRIALS)
    conditions = [
        {"parameter": child, "parent": parent, "values": [value]}
        for child, (parent, value) in tree.conditions.items()
    ]
    conditional, flat = Service(channel, spec, conditions=conditions), Service(channel, spec)
    return (
        runs.best_losses(conditional, tree.loss, TRIALS, seed)[-1],
        runs.best_losses(flat, tree.loss, TRIALS, seed)[-1],
    )
