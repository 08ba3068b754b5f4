"""The decision on a Trial that Katib began, where it differs from `trial.decision`.

It is as pure as that one, and is built from its steps.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from katib_api.kube import conditions
from katib_api.kube.conditions import COLLECTING, RUNNING, Cause
from katib_api.kube.objects import true_condition
from katib_api.metrics.scoring import Score
from katib_api.models.kinds import Object
from katib_api.models.trial import Trial, TrialStatus
from katib_api.models.tuning import Objective
from katib_api.results.trial_state import EARLY_STOPPED, KILLED, TrialState
from katib_controller.adoption import katib_pods
from katib_controller.adoption.katib_trials import (
    awaits_migration,
    is_begun_by_katib,
    may_have_katibs_job,
)
from katib_controller.pods.creation import RETRY_REFUSED
from katib_controller.trial import actions, job_state, transitions
from katib_controller.trial import decision as ordinary
from katib_controller.trial.actions import Decision, Facts, ask
from katib_controller.trial.delivery import Delivery
from katib_controller.trial.job import is_adopted, run_of
from katib_controller.trial.job_state import JobPhase
from katib_controller.trial.result import final_condition, on_delivery
from katib_controller.trial.workloads import Workload

_AWAITING_MIGRATION = Cause(
    "AwaitingMigration",
    "Katib began this trial, and its metrics may be in Katib's database. Run `katib migrate`.",
)
# No watch tells that the DB manager is back.
_POLL = timedelta(seconds=15)


class AdoptJob(actions.Query[bool | Cause]):
    """Mark Katib's job as ours. Say whether there was one, or why it cannot be marked."""


class FindEarlyStop(actions.Query[bool]):
    """Say whether the log of one of the pods shows that Katib's collector stopped its trainer."""


def decide(facts: Facts, now: datetime) -> Decision | None:
    """Return None if nothing of Katib's bears on the decision."""
    obj, workload = facts.obj, facts.workload
    is_left_running = true_condition(obj, EARLY_STOPPED) and true_condition(obj, RUNNING)
    if is_left_running and TrialState.of(obj).state == EARLY_STOPPED:
        return _complete_stopped(ordinary.draft_status(facts, now), now)
    has_adopted_job = isinstance(workload, Workload) and workload.job and is_adopted(workload.job)
    is_concerned = is_left_running or may_have_katibs_job(obj) or awaits_migration(obj)
    if facts.trial is None or not (is_concerned or has_adopted_job):
        return None
    if facts.is_finished:
        return _adopt_killed(facts, facts.trial, now)
    trial = facts.trial.model_copy(update={"status": ordinary.draft_status(facts, now)})
    if is_left_running:
        return ordinary.check_series(facts, trial, _score_stopped(facts, trial, now), now)
    if isinstance(workload, Cause):
        return _blocked(facts, trial, workload, now)
    return _adopt(facts, trial, workload, now) or _advance(facts, trial, workload, now)


def _adopt(facts: Facts, trial: Trial, workload: Workload, now: datetime) -> Decision | None:
    """Adopt Katib's job, if there is one. The next pass finds it in the cache."""
    if workload.is_live or not may_have_katibs_job(facts.obj):
        return None
    if facts.lacks(AdoptJob):
        return ask(AdoptJob())
    if isinstance(adopted := facts.answer(AdoptJob), Cause):
        return _blocked(facts, trial, adopted, now)
    return Decision(trial.status, look_again=now) if adopted else None


def _adopt_killed(facts: Facts, trial: Trial, now: datetime) -> Decision | None:
    """Adopt the job of a Trial that we killed. That of one which Katib finished stays as it is."""
    is_killed = trial.status.holds(KILLED) and may_have_katibs_job(facts.obj)
    if not is_killed or isinstance(facts.workload, Cause):
        return None
    if facts.lacks(AdoptJob):
        return ask(AdoptJob())
    return Decision(look_again=now + RETRY_REFUSED) if facts.answer(AdoptJob) else None


def _blocked(facts: Facts, trial: Trial, cause: Cause, now: datetime) -> Decision:
    if is_begun_by_katib(facts.obj):
        # Its job goes on meanwhile, so there is no start to give up on.
        return _wait(trial, cause, now, RETRY_REFUSED)
    return ordinary.blocked(trial, cause, now)


def _advance(facts: Facts, trial: Trial, workload: Workload, now: datetime) -> Decision | None:
    job = workload.job
    if ordinary.may_have_missed_job(facts, trial.status, workload):
        return None
    if job is None and is_begun_by_katib(facts.obj):
        decision = _score_without_job(facts, trial, now)
    elif job and is_adopted(job) and run_of(job) >= trial.status.reruns:
        decision = _watch(facts, trial, job, workload, now)
    elif awaits_migration(facts.obj):
        # Reports under its name that are still in Katib's database cannot be deleted yet.
        return ordinary.decide(facts.with_answer(actions.ResetReports, _AWAITING_MIGRATION), now)
    else:
        return None
    return ordinary.check_series(facts, trial, ordinary.confirm(facts, workload, decision), now)


def _watch(facts: Facts, trial: Trial, job: Object, workload: Workload, now: datetime) -> Decision:
    workload = ordinary.observe(trial, job, workload, now)
    phase, pods = job_state.phase_of(trial, job, workload), workload.pods
    has_trained = phase is JobPhase.FAILED and katib_pods.only_collector_failed(trial, pods)
    if phase is JobPhase.SUCCEEDED or has_trained:
        decision = _collect(facts, trial, pods, now)
    elif phase is JobPhase.ACTIVE and (why := katib_pods.why_unreadable(trial, pods)):
        transitions.run_again(trial, why, now)
        decision = Decision(trial.status)
    else:
        decision = ordinary.on_job(facts, trial, job, workload, now)
    return decision.after(actions.FollowLogs(katib_pods.pods_to_follow(trial, pods)))


def _collect(facts: Facts, trial: Trial, pods: Sequence[Object], now: datetime) -> Decision:
    """Score an adopted job that has succeeded, from its pods' logs or from Katib's collector."""
    conditions.exclude_downtime(trial.status, COLLECTING, before=facts.controller_start)
    if facts.lacks(actions.ReadAttempts):
        return ask(actions.ReadAttempts())
    from_logs = facts.answer(actions.ReadAttempts)
    if (followed := katib_pods.pods_to_follow(trial, pods)) or from_logs.attempts:
        # The DB manager that answers may still be Katib's, which takes nothing from a log.
        if from_logs.outage and awaits_migration(facts.obj):
            return _wait(trial, _AWAITING_MIGRATION, now)
        return ordinary.score(trial, followed, from_logs, now)
    if pending := _await_reports(facts, trial, pods, now):
        return pending
    if facts.lacks(FindEarlyStop):
        return ask(FindEarlyStop(katib_pods.pods_with_stop_rules(trial, pods)))
    reported, outage = facts.answer(actions.ReadReports)
    delivery = katib_pods.assess_katibs_reports(trial, pods, reported)
    ending = _stopped_condition if facts.answer(FindEarlyStop) else final_condition
    return Decision(trial.status, look_again=on_delivery(trial, delivery, outage, now, ending))


def _score_without_job(facts: Facts, trial: Trial, now: datetime) -> Decision:
    """Score or rerun a Trial whose job is gone, as by its time to live during the migration."""
    if pending := _await_reports(facts, trial, (), now):
        return pending
    reported, outage = facts.answer(actions.ReadReports)
    if katib_pods.is_complete(trial, (), reported):
        look_again = on_delivery(trial, Delivery(list(reported)), None, now)
        return Decision(trial.status, look_again=look_again)
    if outage:
        return _wait(trial, Cause(transitions.DB_MANAGER_UNAVAILABLE, outage), now)
    transitions.run_again(trial, "The job that Katib had started is gone.", now)
    return Decision(trial.status)


def _score_stopped(facts: Facts, trial: Trial, now: datetime) -> Decision:
    """Score a Trial that Katib has marked EarlyStopped, and whose metrics it had not yet read."""
    if pending := _await_reports(facts, trial, (), now):
        return pending
    reported, outage = facts.answer(actions.ReadReports)
    look_again = on_delivery(trial, Delivery(list(reported)), outage, now, _stopped_condition)
    _show_stop_last(trial.status)
    return Decision(trial.status, look_again=look_again)


def _await_reports(
    facts: Facts, trial: Trial, pods: Sequence[Object], now: datetime
) -> Decision | None:
    """Read the reports, and wait while more may be in Katib's database. Return None after that."""
    if facts.lacks(actions.ReadReports):
        return ask(actions.ReadReports())
    reported = facts.answer(actions.ReadReports).attempts
    if awaits_migration(facts.obj) and not katib_pods.is_complete(trial, pods, reported):
        return _wait(trial, _AWAITING_MIGRATION, now)
    return None


def _wait(trial: Trial, cause: Cause, now: datetime, pause: timedelta = _POLL) -> Decision:
    conditions.set_waiting(trial.status, cause, now)
    return Decision(trial.status, look_again=now + pause)


def _stopped_condition(objective: Objective, result: Score) -> tuple[str, Cause]:
    value = f"{objective.objective_metric_name} = {result.objective_value}"
    outcome = result.message if result.objective_value is None else value
    return EARLY_STOPPED, Cause("TrialEarlyStopped", f"Katib stopped it early. {outcome}")


def _complete_stopped(status: TrialStatus, now: datetime) -> Decision:
    """End a Trial that Katib has stopped and scored, but left Running with no completion time."""
    if stopped := status.condition(EARLY_STOPPED):
        cause = Cause(stopped.reason, stopped.message)
        conditions.finish(status, EARLY_STOPPED, cause, stopped.last_transition_time or now)
        _show_stop_last(status)
    return Decision(status)


def _show_stop_last(status: TrialStatus) -> None:
    if status.completion_time:
        status.conditions.sort(key=lambda condition: condition.type == EARLY_STOPPED)
