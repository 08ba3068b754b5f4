"""Reads single fields of a stored Experiment or Trial, even of an invalid one."""

from datetime import datetime, timedelta

from pydantic import ValidationError

from katib_api.kube.objects import status_of
from katib_api.models.experiment import WarmStart
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.lenient import parse_each_lenient, parse_lenient
from katib_api.models.tuning import CountedSeries, Objective

_UNKNOWN_OBJECTIVE = Objective(type="minimize", objective_metric_name="objective")


def objective_of(obj: Object) -> Objective:
    """Return an Experiment's or a Trial's objective, or a stand-in if it is malformed."""
    try:
        return Objective.model_validate(value_at(obj, "spec", "objective"))
    except ValidationError:
        return _UNKNOWN_OBJECTIVE


def describe_objectives(objective: Objective) -> str:
    """Return the objectives in words, such as "minimize loss and maximize speed"."""
    *others, last = (f"{way} {name}" for name, way in objective.directions.items())
    return f"{', '.join(others)} and {last}" if others else last


def describe_constraints(objective: Objective) -> list[str]:
    """Return each bound in words, such as "latency ≤ 10"."""
    return [
        f"{bound.metric_name} {sign} {limit:.15g}"
        for bound in objective.constraints
        for sign, limit in (("≥", bound.min), ("≤", bound.max))
        if limit is not None
    ]


def series_of(obj: Object) -> list[CountedSeries]:
    """Return the series that an Experiment or a Trial is scored on, the objective's first."""
    return list(parse_each_lenient(CountedSeries, status_of(obj).get("series")).values())


def count_in(experiment: Object, field: str) -> int | None:
    """Return a field of the spec, if it is a whole number."""
    value = value_at(experiment, "spec", field)
    return int(value) if str(value).isdecimal() else None


def age_of(experiment: Object, now: datetime) -> timedelta:
    """Return how long ago an Experiment started, which is what its deadline counts."""
    start = status_of(experiment).get("startTime")
    return now - datetime.fromisoformat(start) if start else timedelta()


def deadline_of(experiment: Object) -> datetime | None:
    seconds = count_in(experiment, "activeDeadlineSeconds")
    start = status_of(experiment).get("startTime")
    return datetime.fromisoformat(start) + timedelta(seconds=seconds) if seconds and start else None


def initial_trial_count(experiment: Object) -> int:
    listed = value_at(experiment, "spec", "initialTrials")
    return len(listed) if isinstance(listed, list) else 0


def prior_trial_counts(experiment: Object) -> dict[str, int | None]:
    """Return how many trials the warm start uses of each source; None until that is known."""
    warm_start = parse_lenient(WarmStart, value_at(experiment, "spec", "warmStart"))
    counts = status_of(experiment).get("borrowedTrials") or {}
    return {name: counts.get(name) for name in (warm_start.sources if warm_start else ())}
