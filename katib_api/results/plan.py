"""What an Experiment starts from, and by when it must end. Read leniently, as the space is."""

from datetime import datetime, timedelta

from katib_api.kube.objects import status_of
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object


def count_in(experiment: Object, field: str) -> int | None:
    value = value_at(experiment, "spec", field)
    return int(value) if str(value).isdecimal() else None


def deadline_of(experiment: Object) -> datetime | None:
    seconds = count_in(experiment, "activeDeadlineSeconds")
    start = status_of(experiment).get("startTime")
    return datetime.fromisoformat(start) + timedelta(seconds=seconds) if seconds and start else None


def initial_trial_count(experiment: Object) -> int:
    listed = value_at(experiment, "spec", "initialTrials")
    return len(listed) if isinstance(listed, list) else 0


def loans_to(experiment: Object) -> dict[str, int | None]:
    """How many trials its warm start has borrowed from each Experiment, once that is known."""
    listed = value_at(experiment, "spec", "warmStart", "experiments")
    counts = status_of(experiment).get("borrowedTrials") or {}
    return {name: counts.get(name) for name in map(str, listed if isinstance(listed, list) else ())}
