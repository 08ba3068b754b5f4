"""The baseline, which is the first of initialTrials, and what the best trial has gained over it."""

import math

from katib_api.kube.objects import status_of
from katib_api.models.baseline import Baseline
from katib_api.models.experiment import ExperimentSpec
from katib_api.models.kinds import Object
from katib_api.models.lenient import parse_lenient
from katib_api.models.values import as_number
from katib_api.results.fields import objective_of
from katib_api.results.noise import estimate_of
from katib_api.results.ranking import Ranking
from katib_api.results.trial_index import TrialIndex
from katib_api.results.trial_state import FINAL_STATES, TrialState


def baseline_record(
    spec: ExperimentSpec, trials: TrialIndex, ranking: Ranking, previous: Baseline | None
) -> Baseline | None:
    """Return the record for the status. It outlives the Trial, and its entry in initialTrials."""
    trial = trials.get(previous.trial_name) if previous else _first_initial_trial(spec, trials)
    if trial is None:
        return previous if previous and previous.state in FINAL_STATES else None
    return Baseline(
        trial_name=trial.name,
        state=trial.state,
        objective_value=trial.objective_value if trial.has_result else None,
        partial=trial.why_partial(ranking) or None,
        feasible=trial.is_result if trial.has_result else None,
    )


def describe_gain(experiment: Object) -> str:
    """Return how the best trial compares with the baseline, or "" if there is not one of each."""
    status, objective = status_of(experiment), objective_of(experiment)
    baseline = parse_lenient(Baseline, status.get("baseline"))
    best = status.get("currentOptimalTrial") or {}
    if baseline is None or not best.get("bestTrialName") or objective.additional_objectives:
        return ""
    estimate = estimate_of(experiment)
    if baseline.trial_name in (best["bestTrialName"], *(estimate.trials if estimate else ())):
        return "No trial has beaten the starting values."
    start = f"The starting values ({baseline.trial_name})"
    if baseline.state not in FINAL_STATES:
        return f"{start} have no result yet."
    before, after = as_number(baseline.objective_value), as_number(best.get("objectiveValue"))
    if before is None or after is None:
        return f"{start} gave no number to compare with: that trial is {baseline.state}."
    gave = f"{start} gave {objective.objective_metric_name} = {baseline.objective_value}"
    gave += " in that one trial" if estimate else ""
    if baseline.partial or best.get("partial"):
        whose = "That result" if baseline.partial else "The best"
        return f"{gave}. {whose} is partial, so the two cannot be compared."
    gave += ", outside the constraints" if baseline.feasible is False else ""
    if after == before:
        return f"{gave}. The best has the same."
    direction = "lower" if after < before else "higher"
    return f"{gave}. The best is {abs(after - before):.4g}{_share(before, after)} {direction}."


def _first_initial_trial(spec: ExperimentSpec, trials: TrialIndex) -> TrialState | None:
    first = trials.in_order[0] if spec.initial_trials and len(trials) else None
    if first is None:
        return None
    given = {each.name: each.value for each in spec.initial_trials[0].parameter_assignments}
    return first if given.items() <= first.assignments.items() else None


def _share(before: float, after: float) -> str:
    """Return the change in percent, rounded down. Around or below 0 that would mean nothing."""
    if before <= 0 or after < 0 or not 0.001 <= (share := abs(after - before) / before) < 100:
        return ""
    return f" ({math.floor(share * 1000 + 1e-6) / 10:g}%)"
