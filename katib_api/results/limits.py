"""The limits that end an Experiment, and which of them keep an ended one from going on.

The controller and its clients both ask here, so a client can say beforehand what to raise.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from katib_api.models.experiment import ExperimentSpec, ExperimentStatus
from katib_api.models.option_names import option
from katib_api.models.repeats import RESULTS_FOR_GOAL
from katib_api.models.values import as_number
from katib_api.results.totals import Totals


class Limit(NamedTuple):
    """A field of the spec that ends the Experiment, with a sentence on that and one on the fix."""

    field: str
    message: str
    fix: str

    def __str__(self) -> str:
        return f"{self.message} {self.fix}"


IN_A_ROW = "maxConsecutiveFailedTrialCount"
STOP = Limit("stop", "The Experiment was stopped.", "Use `katib resume` or `Run.resume()`.")
EXHAUSTED = Limit("parameters", "The algorithm has no more points to try.", "Widen the space.")
NEVER = Limit("resumePolicy", "Its resumePolicy is Never.", "Set resumePolicy: LongRunning.")


def reached(
    spec: ExperimentSpec, status: ExperimentStatus, totals: Totals, now: datetime
) -> Iterator[Limit]:
    """Yield the limits of the spec that leave no room for another trial."""
    if spec.stop:
        yield STOP
    found = (
        goal(spec, status),
        failures(spec, totals),
        trials(spec, totals),
        time(spec, status, now),
    )
    yield from filter(None, found)


def goal(spec: ExperimentSpec, status: ExperimentStatus) -> Limit | None:
    """Return the goal if the best trial meets it. A partial or unconfirmed result never does."""
    objective, best = spec.objective, status.current_optimal_trial
    value = as_number(best.objective_value) if best and not best.partial else None
    if objective.goal is None or value is None:
        return None
    if objective.noisy:
        estimate = best.estimate if best else None
        if estimate is None or estimate.count < RESULTS_FOR_GOAL:
            return None
        # The first result is why the point was repeated, so the repeats must reach it without that.
        means = (m for m in (estimate.mean, estimate.mean_of_repeats) if m is not None)
        value = min(means) if objective.type == "maximize" else max(means)
    if value < objective.goal if objective.type == "maximize" else value > objective.goal:
        return None
    message = f"{objective.objective_metric_name} has reached the goal of {objective.goal}."
    return Limit("goal", message, f"Move the goal beyond {value}, or remove it.")


def failures(spec: ExperimentSpec, totals: Totals) -> Limit | None:
    if (most := spec.max_failed_trial_count) is not None:
        if (failed := totals.failures) >= max(most, 1):
            message = f"The maxFailedTrialCount of {most} is reached."
            return Limit("maxFailedTrialCount", message, f"Raise it above {failed}, or remove it.")
    elif (failed := totals.failures_in_a_row) >= (most := spec.max_consecutive_failed_trial_count):
        message = f"The {IN_A_ROW} of {most} is reached."
        resume = option("`katib resume`", in_python="`Run.resume()`")
        fix = f"Mend the cause and use {resume}, or raise it above {failed}."
        return Limit(IN_A_ROW, message, fix)
    return None


def trials(spec: ExperimentSpec, totals: Totals) -> Limit | None:
    if spec.max_trial_count is None or totals.finished < spec.max_trial_count:
        return None
    message = f"The maxTrialCount of {spec.max_trial_count} is reached."
    return Limit("maxTrialCount", message, f"Raise it above {totals.finished}.")


def time(spec: ExperimentSpec, status: ExperimentStatus, now: datetime) -> Limit | None:
    if (end := deadline(spec, status)) is None or status.start_time is None or now < end:
        return None
    message = f"The Experiment's activeDeadlineSeconds of {spec.active_deadline_seconds} is up."
    age = (now - status.start_time).total_seconds()
    fix = f"Raise it. It counts from the first start, {age:.0f} seconds ago."
    return Limit("activeDeadlineSeconds", message, fix)


def deadline(spec: ExperimentSpec, status: ExperimentStatus) -> datetime | None:
    if spec.active_deadline_seconds is None or status.start_time is None:
        return None
    return status.start_time + timedelta(seconds=spec.active_deadline_seconds)
