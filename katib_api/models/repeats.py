"""The repeats of a noisy objective: trials that measure a leader, each with a seed of its own."""

from pydantic import Field

from katib_api.models import labels
from katib_api.models.base import Model, ObjectMeta, optional
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object

# The values of the label `labels.REPEAT`: it is to tell leaders apart, or to measure the winner.
COMPARING = "comparing"
CONFIRMING = "confirming"

# A point has reached the goal only once it has this many results.
RESULTS_FOR_GOAL = 4

# Odd, so no two numbers share a seed. Large, so a trainer may add its rank to one.
_SEED_STEP = 663_608_943
_SEEDS = 2**30


class Estimate(Model):
    mean: float = Field(description="The mean result of the trials that had these values.")
    standard_error: float | None = optional("The standard error of that mean, from two results on.")
    count: int = Field(description="How many results it is the mean of.")
    mean_of_repeats: float | None = optional(
        "The mean without the results that got these values chosen, which tend to be lucky."
    )
    failed: int | None = optional("How many more trials with them failed or broke a constraint.")
    trials: list[str] = Field(
        default_factory=list, description="The Trials that gave the first 20 results."
    )


def is_repeat(trial: Object) -> bool:
    """Whether a stored Trial is a repeat, which is never stopped early or paused."""
    return bool(value_at(trial, "metadata", "labels", labels.REPEAT))


def trial_seed(number: int) -> int:
    """Return the KATIB_TRIAL_SEED of an Experiment's trial with that number."""
    return number * _SEED_STEP % _SEEDS


def seed_of(trial: ObjectMeta) -> int:
    number = trial.annotations.get(labels.TRIAL_NUMBER, "")
    return trial_seed(int(number) if number.isdecimal() else 0)
