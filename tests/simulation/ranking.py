"""Ranks results without the product's code: tiers, constraints and the Pareto front."""

from tests.simulation.ground_truth import result_of
from tests.simulation.objects import assignments, ending, is_paused
from tests.simulation.trainer import FULL_EPOCHS, cost_of


def partiality(trial):
    """Return whether it was stopped or paused, and how many epochs it was given too few."""
    epochs = int(assignments(trial).get("epochs", FULL_EPOCHS))
    return is_paused(trial) or ending(trial)[0] == "EarlyStopped", FULL_EPOCHS - epochs


def rank(trial):
    return partiality(trial), *costs(trial)


def costs(trial):
    """Return its value for each objective, where lower is better."""
    objective = trial["spec"]["objective"]
    loss = result_of(trial) * (1 if objective["type"] == "minimize" else -1)
    return (loss, _cost(trial)) if objective.get("additionalObjectives") else (loss,)


def is_feasible(trial):
    bounds = trial["spec"]["objective"].get("constraints", ())
    return result_of(trial) is not None and all(_cost(trial) <= bound["max"] for bound in bounds)


def front_of(trials):
    def beats(one, other):
        return one != other and all(a <= b for a, b in zip(one, other, strict=True))

    return [t for t in trials if not any(beats(costs(other), costs(t)) for other in trials)]


def _cost(trial):
    return cost_of(assignments(trial))
