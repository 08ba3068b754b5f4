"""An Experiment at a glance: its progress, its best trial, its failures and what to try next."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from statistics import fmean

from katib_api.kube.conditions import PAUSED, RUNNING, Cause
from katib_api.kube.objects import name_of, status_of, timestamp, uid_of
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.study import is_study
from katib_api.results.best import recorded_best, why_best_is_partial
from katib_api.results.columns import columns_of
from katib_api.results.compute import compute_of
from katib_api.results.fields import (
    count_in,
    deadline_of,
    describe_constraints,
    initial_trial_count,
    prior_trial_counts,
    series_of,
)
from katib_api.results.hints import edge_hints, stopping_hint
from katib_api.results.noise import describe_noise, estimate_of
from katib_api.results.rows import RowIndex, count_code_versions
from katib_api.results.schemas import Best, ExperimentSummary, FailureGroup, Overview, TrialRow
from katib_api.results.states import INTERRUPTED, has_ended
from katib_api.results.totals import commonest_causes, counts_of
from katib_api.results.trial_index import TrialIndex
from katib_api.results.trial_state import FINAL_STATES, PENDING, TrialState
from katib_api.results.view import ExperimentView

_HISTORY_POINTS = 32
_MOST_CAUSES = 5
_MOST_WARNINGS = 10
_TRIALS_FOR_PACE = 30


def summary_of(view: ExperimentView) -> ExperimentSummary:
    experiment, objective = view.experiment, view.objective
    status, counts = status_of(experiment), counts_of(experiment)
    if view.idle:
        counts[INTERRUPTED] = counts.pop(RUNNING) + counts.pop(PENDING)
    return ExperimentSummary(
        namespace=experiment["metadata"]["namespace"],
        name=name_of(experiment),
        uid=uid_of(experiment),
        state=view.state.name,
        reason=view.state.cause.reason,
        message=view.state.cause.message,
        objective=objective.objective_metric_name,
        direction=objective.type,
        objectives=objective.directions,
        algorithm=str(value_at(experiment, "spec", "algorithm", "algorithmName") or ""),
        counts={state: count for state, count in counts.items() if count},
        finished=sum(counts[state] for state in FINAL_STATES),
        max_trial_count=count_in(experiment, "maxTrialCount"),
        best=None if objective.additional_objectives else _best(view),
        front_size=status.get("trialsParetoOptimal") or 0,
        is_partial=bool(why_best_is_partial(experiment)),
        history=view.trials.cached("history", lambda: _history(view)),
        created=experiment["metadata"]["creationTimestamp"],
        ended=status.get("completionTime"),
    )


def overview_of(view: ExperimentView) -> Overview:
    experiment, objective, trials = view.experiment, view.objective, view.trials
    summary, deadline = summary_of(view), deadline_of(experiment)
    feasible = [row for row in view.results if row.is_feasible]
    # With the present bounds, which the table's columns widen to hold earlier trials.
    searched = [
        column for column in columns_of(experiment, []) if column.name != trials.ranking.resource
    ]
    warned = (trial for trial in trials.in_order if status_of(trial.object).get("warnings"))
    return Overview(
        **dict(summary),
        goal=objective.goal,
        parallel_trial_count=count_in(experiment, "parallelTrialCount"),
        max_failed_trial_count=count_in(experiment, "maxFailedTrialCount"),
        active_deadline_seconds=count_in(experiment, "activeDeadlineSeconds"),
        is_suspended=bool(value_at(experiment, "spec", "suspend")),
        is_stopping=bool(value_at(experiment, "spec", "stop")) and not has_ended(experiment),
        is_study=is_study(experiment),
        expected_end=_expected_end(experiment, trials) if summary.state == RUNNING else None,
        deadline=timestamp(deadline) if deadline else None,
        constraints=describe_constraints(objective),
        infeasible=len(view.results) - len(feasible),
        front=view.front,
        series=series_of(experiment),
        code_versions=trials.cached("code", lambda: count_code_versions(trials.rows())),
        initial_trials=initial_trial_count(experiment),
        borrowed_trials=prior_trial_counts(experiment),
        columns=view.columns,
        failures=trials.cached("failures", lambda: failures_of(trials)),
        warnings=warnings_of(experiment, trials.cached("warned", lambda: list(warned))),
        # The best by one of several objectives say nothing about the rest of the front.
        hints=[] if objective.additional_objectives else edge_hints(searched, feasible),
        compute=compute_of(view),
        stopping_hint=stopping_hint(view),
    )


def warnings_of(obj: Object, trials: Iterable[TrialState] = ()) -> list[str]:
    """Return the first few distinct warnings of an object and of its trials."""
    statuses = map(status_of, (obj, *(trial.object for trial in trials)))
    found = dict.fromkeys(text for status in statuses for text in status.get("warnings") or ())
    # While it runs, that is why it waits, and is shown as such.
    refusal = status_of(obj).get("completionTime") and status_of(obj).get("refusedEdit")
    return [*filter(None, [refusal]), *found][:_MOST_WARNINGS]


def failures_of(trials: TrialIndex) -> list[FailureGroup]:
    """Return the commonest causes for which trials gave no result."""
    failed = trials.without_result
    names = {trial.cause: trial.name for trial in reversed(failed)}
    return [
        FailureGroup(
            message=group.message,
            example=names[Cause(group.reason, group.message.partition(": ")[2])],
        )
        for group in commonest_causes(failed, len(trials) - len(trials.unfinished), _MOST_CAUSES)
    ]


def _best(view: ExperimentView) -> Best | None:
    if not view.best_trials:
        return None
    row, estimate = view.best_rows[0], estimate_of(view.experiment)
    return Best(
        trial=row.name,
        value=recorded_best(view.experiment)[0].objective_value if estimate else row.value,
        parameters=row.parameters,
        metrics=row.metrics,
        estimate=estimate,
        noise=describe_noise(view.experiment),
        why_partial=row.why_partial,
    )


def _history(view: ExperimentView) -> list[float]:
    """Return the best value so far, at even steps."""
    bests = list(view.best_so_far.values())
    if len(bests) <= _HISTORY_POINTS:
        return bests
    return [bests[i * (len(bests) - 1) // (_HISTORY_POINTS - 1)] for i in range(_HISTORY_POINTS)]


def _seconds_in_a_slot(row: TrialRow) -> float:
    if row.was_paused or not row.ended:
        return row.run_seconds
    return (datetime.fromisoformat(row.ended) - datetime.fromisoformat(row.created)).total_seconds()


def _expected_end(experiment: Object, trials: RowIndex) -> str | None:
    """Estimate the end, if each active and future trial takes as long as the recent ones."""
    time = datetime.fromisoformat
    ends = [deadline] if (deadline := deadline_of(experiment)) else []
    budget = count_in(experiment, "maxTrialCount")
    active = [*map(trials.row, trials.active)]
    at_rest = [row for row in trials.rows()[-1000:] if row.ended or row.state == PAUSED]
    recent = at_rest[-_TRIALS_FOR_PACE:]
    if budget and recent:
        usual = timedelta(seconds=max(fmean(map(_seconds_in_a_slot, recent)), 1))
        latest = max(time(row.ended or row.created) for row in (*recent, *active))
        parallel = count_in(experiment, "parallelTrialCount") or 3
        free_at = [(latest if row.was_paused else time(row.created)) + usual for row in active]
        free_at = sorted([*free_at, *[latest] * min(parallel - len(free_at), 1000)])
        end = free_at[-1]
        if (to_come := budget - len(trials)) > 0:
            rounds, slot = divmod(to_come - 1, len(free_at))
            # Beyond some years the estimate means nothing, and a date cannot hold it.
            if (rounds + 1) * usual.total_seconds() > 1e8:
                return timestamp(ends[0]) if ends else None
            end = max(end, free_at[slot] + (rounds + 1) * usual)
        ends.append(end)
    return timestamp(min(ends)) if ends else None
