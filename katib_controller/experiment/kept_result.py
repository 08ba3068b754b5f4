"""Keeps an ended Experiment's best trials in its status when their Trials are deleted."""

from katib_api.models.experiment import ExperimentStatus, OptimalTrial
from katib_api.models.tuning import Objective
from katib_api.models.values import as_number
from katib_api.results import pareto
from katib_api.results.trial_index import TrialIndex


def keep_result(
    objective: Objective, status: ExperimentStatus, previous: ExperimentStatus, trials: TrialIndex
) -> None:
    """Restore the best trials of `previous`, but for those that a trial has beaten since."""
    deleted = [result for result in _results(previous) if result.best_trial_name not in trials]
    if objective.noisy and _results(previous) and _unfinished(status) >= _unfinished(previous):
        # No result has come in, and the estimate may have lost one of its trials.
        status.current_optimal_trial = previous.current_optimal_trial
        return
    if not deleted:
        return
    rivals = [*deleted, *_results(status)]
    rivals = [result for result in rivals if not result.partial] or rivals
    costs = [_costs(objective, result) for result in rivals]
    if _unfinished(status) >= _unfinished(previous) or None in costs:
        status.current_optimal_trial = previous.current_optimal_trial
        status.pareto_optimal_trials = previous.pareto_optimal_trials
        status.trials_pareto_optimal = previous.trials_pareto_optimal
        return
    front = [rivals[index] for index in pareto.front(costs)]
    status.current_optimal_trial = front[0]
    if objective.additional_objectives:
        status.pareto_optimal_trials, status.trials_pareto_optimal = front, len(front)


def _results(status: ExperimentStatus) -> list[OptimalTrial]:
    best = status.current_optimal_trial
    return status.pareto_optimal_trials or ([best] if best else [])


def _unfinished(status: ExperimentStatus) -> int:
    return status.trials_pending + status.trials_running + status.trials_paused


def _costs(objective: Objective, result: OptimalTrial) -> pareto.Costs | None:
    if objective.additional_objectives:
        return pareto.evaluate(objective, (m.to_json() for m in result.observation.metrics)).costs
    value = as_number(result.objective_value)
    return None if value is None else (value if objective.type == "minimize" else -value,)
