"""The best trial and the Pareto front, as every view reports them.

The controller ranks the trials (`totals`) and records the best in the Experiment's status. Views
read that record and do not rank again, so they agree with `kubectl get`, and the best trial
outlives its Trial object.
"""

from katib_api.kube.conditions import SUCCEEDED
from katib_api.kube.objects import name_of, status_of
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.results.fields import describe_constraints, objective_of
from katib_api.results.ranking import ONLY_PARTIAL, WAS_STOPPED, Ranking
from katib_api.results.trial_index import TrialIndex
from katib_api.results.trial_state import EARLY_STOPPED, TrialState

_PARTIAL = "The best is a partial result."


def best_trials(experiment: Object, trials: TrialIndex) -> list[TrialState]:
    """Return the best trial or, under several objectives, the whole Pareto front.

    The best by the first objective comes first. `trials` must be ranked as the Experiment is.
    """
    recorded = recorded_best(experiment)
    if len(recorded) >= (status_of(experiment).get("trialsParetoOptimal") or 0):
        return [
            live if (live := trials.get(trial.name)) and live.is_result else trial
            for trial in recorded
        ]
    # The status lists only part of a long front. A deleted member still beats those that it did.
    if deleted := [trial for trial in recorded if trial.name not in trials]:
        trials = TrialIndex(trial.object for trial in (*deleted, *trials.in_order))
        trials.rank_by(Ranking.of(experiment))
    return trials.front(len(trials))


def recorded_best(experiment: Object) -> list[TrialState]:
    """Return the best trial, or as much of the front as the status lists, from the status alone."""
    status = status_of(experiment)
    records = status.get("paretoOptimalTrials") or [status.get("currentOptimalTrial") or {}]
    return [_as_trial(experiment, record) for record in records if record.get("bestTrialName")]


def why_best_is_partial(experiment: Object) -> str:
    """Return the remark that goes beside a partial best trial or front, and "" for a full one."""
    best, ranking = status_of(experiment).get("currentOptimalTrial"), Ranking.of(experiment)
    if ranking.has_tiers:
        why = value_at(best, "partial")
        return f"{ONLY_PARTIAL} {why}" if why else ""
    why = "".join(trial.why_partial(ranking) for trial in recorded_best(experiment)[:1])
    return why and f"{_PARTIAL} {why}"


def why_no_best(experiment: Object) -> str:
    if outside := status_of(experiment).get("trialsOutsideConstraints"):
        limits = ", ".join(describe_constraints(objective_of(experiment)))
        results = "its one result is" if outside == 1 else f"its {outside} results are"
        which = "full result" if status_of(experiment).get("trialsPartial") else "trial"
        return f"No {which} of {name_of(experiment)} is within {limits}: {results} outside."
    return f"No trial of {name_of(experiment)} has given a result."


def _as_trial(experiment: Object, record: Object) -> TrialState:
    """Rebuild a Trial from its record in the status, which lacks its number and its times."""
    name, status = record["bestTrialName"], status_of(experiment)
    stopped = status.get("earlyStoppedTrialList") or []
    is_stopped = record.get("partial") == WAS_STOPPED or name in stopped
    return TrialState.of(
        {
            "metadata": {
                "name": name,
                "creationTimestamp": experiment["metadata"]["creationTimestamp"],
            },
            "spec": {
                "objective": value_at(experiment, "spec", "objective"),
                "parameterAssignments": record.get("parameterAssignments"),
            },
            "status": {
                "conditions": [
                    {"type": EARLY_STOPPED if is_stopped else SUCCEEDED, "status": "True"}
                ],
                "objectiveValue": record.get("objectiveValue"),
                "observation": record.get("observation"),
                "series": status.get("series"),
            },
        }
    )
