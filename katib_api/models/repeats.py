"""The repeats of a noisy objective: trials that run an earlier trial's values with another seed."""

from katib_api.models import labels
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object


def is_repeat(trial: Object) -> bool:
    """Whether a stored Trial is a repeat, which is never stopped early or paused."""
    return bool(value_at(trial, "metadata", "labels", labels.REPEAT_OF))
