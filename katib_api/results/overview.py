"""Is it working, what is best so far, why is something stuck, and what to try next.

The counts and the best trial are the status's own, so that they agree with kubectl's.
"""

from datetime import datetime, timedelta
from itertools import accumulate
from statistics import fmean

from katib_api.kube.conditions import FAILED, RUNNING, SUCCEEDED, Cause
from katib_api.kube.objects import name_of, status_of, timestamp, uid_of
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.results.best import (
    code_versions,
    constraints_in_words,
    contenders,
    why_best_is_partial,
    why_partial,
)
from katib_api.results.columns import columns_of, edge_hints, objective_of
from katib_api.results.plan import count_in, deadline_of, initial_trial_count, loans_to
from katib_api.results.ranking import Ranking
from katib_api.results.schemas import Best, ExperimentSummary, FailureGroup, Overview
from katib_api.results.series import series_of
from katib_api.results.states import INTERRUPTED, Standing, has_ended, standing_of
from katib_api.results.totals import commonest_causes
from katib_api.results.trial_state import (
    EARLY_STOPPED,
    FINAL_STATES,
    KILLED,
    METRICS_UNAVAILABLE,
    PENDING,
)
from katib_api.results.trials import TrialSet, additional_metrics

_COUNT_FIELDS = {
    SUCCEEDED: "trialsSucceeded",
    EARLY_STOPPED: "trialsEarlyStopped",
    FAILED: "trialsFailed",
    METRICS_UNAVAILABLE: "trialMetricsUnavailable",
    KILLED: "trialsKilled",
    RUNNING: "trialsRunning",
    PENDING: "trialsPending",
}
_HISTORY_POINTS = 32
_MOST_CAUSES = 5
_MOST_WARNINGS = 10
_TRIALS_FOR_PACE = 30


def summary_of(experiment: Object, trials: TrialSet, absence: Standing | None) -> ExperimentSummary:
    status, objective = status_of(experiment), objective_of(experiment)
    state, cause = standing_of(experiment, absence)
    counts = {state: status.get(field) or 0 for state, field in _COUNT_FIELDS.items()}
    if absence:
        counts[INTERRUPTED] = counts.pop(RUNNING) + counts.pop(PENDING)
    return ExperimentSummary(
        namespace=experiment["metadata"]["namespace"],
        name=name_of(experiment),
        uid=uid_of(experiment),
        state=state,
        reason=cause.reason,
        message=cause.message,
        objective=objective.objective_metric_name,
        direction=objective.type,
        objectives=objective.directions,
        algorithm=str(value_at(experiment, "spec", "algorithm", "algorithmName") or ""),
        counts={state: count for state, count in counts.items() if count},
        finished=sum(counts[state] for state in FINAL_STATES),
        max_trial_count=count_in(experiment, "maxTrialCount"),
        best=None if objective.additional_objectives else _best(experiment, trials),
        front_size=status.get("trialsParetoOptimal") or 0,
        is_partial=bool(why_best_is_partial(experiment)),
        history=trials.remember("history", lambda: _history(trials, objective.type)),
        created=experiment["metadata"]["creationTimestamp"],
        ended=status.get("completionTime"),
    )


def overview_of(experiment: Object, trials: TrialSet, absence: Standing | None) -> Overview:
    summary = summary_of(experiment, trials, absence)
    columns = columns_of(experiment, trials.rows())
    objective, deadline = objective_of(experiment), deadline_of(experiment)
    feasible = trials.best_first(objective.type)
    resource = Ranking.of(experiment).resource
    searched = [column for column in columns if column.name != resource]
    warnings = [
        *(status_of(experiment).get("warnings") or []),
        *trials.remember("warnings", lambda: _trial_warnings(trials)),
    ]
    return Overview(
        **dict(summary),
        goal=objective.goal,
        parallel_trial_count=count_in(experiment, "parallelTrialCount"),
        max_failed_trial_count=count_in(experiment, "maxFailedTrialCount"),
        is_suspended=bool(value_at(experiment, "spec", "suspend")),
        is_stopping=bool(value_at(experiment, "spec", "stop")) and not has_ended(experiment),
        expected_end=_expected_end(experiment, trials) if summary.state == RUNNING else None,
        deadline=timestamp(deadline) if deadline else None,
        constraints=constraints_in_words(objective),
        infeasible=len(trials.by_score(objective.type)) - len(feasible),
        front=trials.front(experiment),
        series=series_of(experiment),
        code_versions=trials.remember("code", lambda: code_versions(trials.rows())),
        initial_trials=initial_trial_count(experiment),
        borrowed_trials=loans_to(experiment),
        columns=columns,
        failures=trials.remember("failures", lambda: _failures(trials)),
        warnings=list(dict.fromkeys(warnings))[:_MOST_WARNINGS],
        # The best by one of several objectives say nothing about the rest of the front.
        hints=[] if objective.additional_objectives else edge_hints(searched, feasible),
    )


def _best(experiment: Object, trials: TrialSet) -> Best | None:
    optimal = status_of(experiment).get("currentOptimalTrial") or {}
    if not (name := optimal.get("bestTrialName")):
        return None
    # Katib's status has only the observation.
    row = trials.row(name)
    return Best(
        trial=name,
        value=optimal.get("objectiveValue") or (row.value if row else None),
        parameters={a["name"]: str(a["value"]) for a in optimal.get("parameterAssignments") or []},
        metrics=additional_metrics(objective_of(experiment), optimal),
        why_partial=why_partial(experiment, optimal),
    )


def _history(trials: TrialSet, direction: str) -> list[float]:
    scores = [row.score for row in contenders(trials.rows()) if row.score is not None]
    bests = list(accumulate(scores, min if direction == "minimize" else max))
    if len(bests) <= _HISTORY_POINTS:
        return bests
    return [bests[i * (len(bests) - 1) // (_HISTORY_POINTS - 1)] for i in range(_HISTORY_POINTS)]


def _trial_warnings(trials: TrialSet) -> list[str]:
    statuses = (status_of(trials.state(row.name).object) for row in trials.rows())
    found = dict.fromkeys(
        warning for status in statuses for warning in status.get("warnings") or ()
    )
    return list(found)[:_MOST_WARNINGS]


def _failures(trials: TrialSet) -> list[FailureGroup]:
    rows = (row for row in trials.rows() if row.state in (FAILED, METRICS_UNAVAILABLE))
    failed = [trials.state(row.name) for row in rows]
    names = {trial.cause: trial.name for trial in reversed(failed)}
    finished = len(trials) - len(trials.unfinished())
    return [
        FailureGroup(
            message=group.message,
            example=names[Cause(group.reason, group.message.partition(": ")[2])],
        )
        for group in commonest_causes(failed, finished, _MOST_CAUSES)
    ]


def _expected_end(experiment: Object, trials: TrialSet) -> str | None:
    """Each unfinished trial takes the usual time, and those still to come follow in its place."""
    time = datetime.fromisoformat
    ends = [deadline] if (deadline := deadline_of(experiment)) else []
    budget, unfinished = count_in(experiment, "maxTrialCount"), trials.unfinished()
    recent = [row for row in trials.rows()[-1000:] if row.ended][-_TRIALS_FOR_PACE:]
    if budget and recent:
        spans = [time(row.ended or "") - time(row.created) for row in recent]
        usual = timedelta(seconds=max(fmean(span.total_seconds() for span in spans), 1))
        latest = max(time(row.ended or row.created) for row in (*recent, *unfinished))
        parallel = count_in(experiment, "parallelTrialCount") or 3
        free_at = [time(row.created) + usual for row in unfinished]
        free_at = sorted([*free_at, *[latest] * min(parallel - len(free_at), 1000)])
        end = free_at[-1]
        if (to_come := budget - len(trials)) > 0:
            rounds, place = divmod(to_come - 1, len(free_at))
            # Beyond some years the estimate means nothing, and a date cannot hold it.
            if (rounds + 1) * usual.total_seconds() > 1e8:
                return timestamp(ends[0]) if ends else None
            end = max(end, free_at[place] + (rounds + 1) * usual)
        ends.append(end)
    return timestamp(min(ends)) if ends else None
