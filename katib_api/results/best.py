"""Which trials are within the constraints, and which of those no other beats."""

from collections.abc import Callable, Sequence

from katib_api.kube.objects import status_of
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.tuning import Objective
from katib_api.results import pareto
from katib_api.results.columns import objective_of
from katib_api.results.ranking import FULL, ONLY_PARTIAL, Ranking
from katib_api.results.schemas import TrialRow
from katib_api.results.states import has_ended

# By a column's name, what it says of a trial.
Verdicts = dict[str, Callable[[TrialRow], bool | str | None]]
CODE = "code"

_PARTIAL = "The best is a partial result."


def is_feasible(row: TrialRow) -> bool | None:
    """None for a trial that has no result."""
    return None if row.score is None else not row.shortfalls


def contenders(rows: Sequence[TrialRow]) -> list[TrialRow]:
    """Return those that may be the best: the feasible results of the first tier that has any."""
    results = [row for row in rows if row.score is not None]
    top = min((row.tier for row in results), default=FULL)
    return [row for row in results if row.tier == top and not row.shortfalls]


def code_versions(rows: Sequence[TrialRow]) -> int:
    return len({row.code_version for row in rows})


def why_partial(experiment: Object, optimal: Object) -> str:
    """Return a sentence if a trial that the status names as optimal has a partial result."""
    if "trialsPartial" in status_of(experiment):
        return str(optimal.get("partial") or "")
    # A status that was written without tiers does not say.
    stopped = status_of(experiment).get("earlyStoppedTrialList") or []
    values = {a["name"]: str(a["value"]) for a in optimal.get("parameterAssignments") or []}
    is_stopped = optimal.get("bestTrialName") in stopped
    return Ranking.of(experiment).why_partial(values, is_stopped=is_stopped)


def why_best_is_partial(experiment: Object) -> str:
    """Return what to say beside the best trial or the front. Nothing if its result is full."""
    why = why_partial(experiment, status_of(experiment).get("currentOptimalTrial") or {})
    return why and f"{ONLY_PARTIAL if Ranking.of(experiment).has_tiers else _PARTIAL} {why}"


def optimal_names(experiment: Object) -> list[str]:
    """The best trial, or as much of the Pareto front as the status lists."""
    status = status_of(experiment)
    listed = status.get("paretoOptimalTrials") or [status.get("currentOptimalTrial") or {}]
    return [name for optimal in listed if (name := optimal.get("bestTrialName"))]


def front_of(experiment: Object, rows: Sequence[TrialRow]) -> list[TrialRow]:
    """All of it, which a status may not hold, in the status's order. Empty for one objective."""
    if not objective_of(experiment).additional_objectives:
        return []
    by_name, listed = {row.name: row for row in rows}, optimal_names(experiment)
    if has_ended(experiment) and not by_name.keys() >= set(listed):
        # A trial that is cleared away afterwards still beats those that it did.
        return [by_name[name] for name in listed if name in by_name]
    rows = contenders(rows)
    return [rows[index] for index in pareto.front([row.costs for row in rows])]


def verdicts(experiment: Object, rows: Sequence[TrialRow]) -> Verdicts:
    """Return the columns that only some Experiments have in an export. Takes all the rows."""
    objective, front = objective_of(experiment), {row.name for row in front_of(experiment, rows)}
    columns: Verdicts = {}
    if value_at(experiment, "spec", "earlyStopping") or Ranking.of(experiment).resource:
        columns["partial"] = lambda row: None if row.score is None else bool(row.why_partial)
    if objective.constraints:
        columns["feasible"] = is_feasible
    if objective.additional_objectives:
        columns["pareto"] = lambda row: row.name in front
    if code_versions(rows) > 1:
        columns[CODE] = lambda row: row.code_version
    return columns


def aim_in_words(objective: Objective) -> str:
    """Such as "minimize loss and maximize speed"."""
    *others, last = (f"{way} {name}" for name, way in objective.directions.items())
    return f"{', '.join(others)} and {last}" if others else last


def constraints_in_words(objective: Objective) -> list[str]:
    """Such as "latency ≤ 10"."""
    return [
        f"{bound.metric_name} {sign} {limit:.15g}"
        for bound in objective.constraints
        for sign, limit in (("≥", bound.min), ("≤", bound.max))
        if limit is not None
    ]
