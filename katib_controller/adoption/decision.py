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
from katib_controller.trial.actions import Decision, Facts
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
        # The job of a Trial that we killed has to go. That of one which Katib finished stays.
        is_adopting = facts.trial.status.holds(KILLED) and _adopt(facts)
        return Decision(look_again=now + RETRY_REFUSED) if is_adopting else None
    trial = facts.trial.model_copy(update={"status": ordinary.draft_status(facts, now)})
    if is_left_running:
        return _score_stopped(facts, trial, now)
    if isinstance(workload, Cause):
        return _blocked(facts, trial, workload, now)
    if isinstance(adopted := _adopt(facts), Cause):
        return _blocked(facts, trial, adopted, now)
    if adopted:
        return Decision(trial.status, look_again=now)  # That pass finds the job in the cache.
    return _advance(facts, trial, workload, now)


def _adopt(facts: Facts) -> bool | Cause:
    """Adopt Katib's job. Return whether there was one, or why it cannot be adopted."""
    is_first_read = isinstance(facts.workload, Workload) and not facts.workload.is_live
    return is_first_read and may_have_katibs_job(facts.obj) and facts.answer(AdoptJob())


def _blocked(facts: Facts, trial: Trial, cause: Cause, now: datetime) -> Decision:
    if is_begun_by_katib(facts.obj):
        # Its job goes on meanwhile, so there is no start to give up on.
        return _wait(trial, cause, now, RETRY_REFUSED)
    return ordinary.blocked(trial, cause, now)


def _advance(facts: Facts, trial: Trial, workload: Workload, now: datetime) -> Decision | None:
    job = workload.job
    ordinary.confirm_absence(facts, trial.status, workload)
    if job is None and is_begun_by_katib(facts.obj):
        return ordinary.confirm(facts, workload, _score_without_job(facts, trial, now))
    if job and is_adopted(job) and run_of(job) >= trial.status.reruns:
        return ordinary.confirm(facts, workload, _watch(facts, trial, job, workload, now))
    if awaits_migration(facts.obj):
        # Whatever job there is, reports that are still in Katib's database cannot be deleted yet.
        facts = facts.with_answer(actions.ReadJob, None)
        facts = facts.with_answer(actions.ResetReports, _AWAITING_MIGRATION)
        return ordinary.decide_ordinary(facts, now)
    return None


def _watch(facts: Facts, trial: Trial, job: Object, workload: Workload, now: datetime) -> Decision:
    workload = ordinary.observe(trial, job, workload, now)
    phase, pods = job_state.phase_of(trial, job, workload), workload.pods
    has_trained = phase is JobPhase.FAILED and katib_pods.only_collector_failed(trial, pods)
    if phase is JobPhase.SUCCEEDED or has_trained:
        decision = _collect(facts, trial, pods, now)
    elif phase is JobPhase.ACTIVE and (why := katib_pods.why_unreadable(trial, pods)):
        decision = transitions.run_again(trial, why, now)
    else:
        decision = ordinary.on_job(facts, trial, job, workload, now)
    return decision.after(actions.FollowLogs(katib_pods.pods_to_follow(trial, pods)))


def _collect(facts: Facts, trial: Trial, pods: Sequence[Object], now: datetime) -> Decision:
    """Score an adopted job that has succeeded, from its pods' logs or from Katib's collector."""
    conditions.exclude_downtime(trial.status, COLLECTING, before=facts.controller_start)
    from_logs = facts.answer(actions.ReadAttempts())
    if (followed := katib_pods.pods_to_follow(trial, pods)) or from_logs.attempts:
        # The DB manager that answers may still be Katib's, which takes nothing from a log.
        if from_logs.outage and awaits_migration(facts.obj):
            return _wait(trial, _AWAITING_MIGRATION, now)
        return ordinary.score(trial, followed, from_logs, now)
    reported, outage = facts.answer(actions.ReadReports())
    if awaits_migration(facts.obj) and not katib_pods.is_complete(trial, pods, reported):
        return _wait(trial, _AWAITING_MIGRATION, now)
    delivery = katib_pods.assess_katibs_reports(trial, pods, reported)
    is_stopped = facts.answer(FindEarlyStop(katib_pods.pods_with_stop_rules(trial, pods)))
    ending = _stopped_condition if is_stopped else final_condition
    return on_delivery(trial, delivery, outage, now, ending)


def _score_without_job(facts: Facts, trial: Trial, now: datetime) -> Decision:
    """Score or rerun a Trial whose job is gone, as by its time to live during the migration."""
    reported, outage = facts.answer(actions.ReadReports())
    if katib_pods.is_complete(trial, (), reported):
        return on_delivery(trial, Delivery(list(reported)), None, now)
    if awaits_migration(facts.obj):
        return _wait(trial, _AWAITING_MIGRATION, now)
    if outage:
        return _wait(trial, Cause(transitions.DB_MANAGER_UNAVAILABLE, outage), now)
    return transitions.run_again(trial, "The job that Katib had started is gone.", now)


def _score_stopped(facts: Facts, trial: Trial, now: datetime) -> Decision:
    """Score a Trial that Katib has marked EarlyStopped, and whose metrics it had not yet read."""
    reported, outage = facts.answer(actions.ReadReports())
    if awaits_migration(facts.obj) and not katib_pods.is_complete(trial, (), reported):
        return _wait(trial, _AWAITING_MIGRATION, now)
    decision = on_delivery(trial, Delivery(list(reported)), outage, now, _stopped_condition)
    _show_stop_last(trial.status)
    return decision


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
