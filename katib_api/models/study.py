"""Marks an Experiment as a Study: the user's own loop runs its trials, and no job does."""

from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object

ANNOTATION = "katib.kubeflow.org/study"


def is_study(experiment: Object) -> bool:
    return bool(value_at(experiment, "metadata", "annotations", ANNOTATION) == "true")


def why_not_run(name: str) -> str:
    """Return why nothing but its own process may run or change a Study, and what to do."""
    return (
        f"{name} is a Study: a Python process asks for its trials and tells their results, and it "
        f'has no job to run. To go on with it, call pykatib.Study(..., name="{name}").'
    )
