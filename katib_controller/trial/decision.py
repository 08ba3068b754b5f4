"""A Trial's next status and actions, as a function of its facts and the time.

A value that every trainer has closed is taken from the caches. A rerun, or any other ending, cannot
be undone, so it is decided a second time on a live read.

`decide` changes none of its arguments. The steps below it work on a draft: a copy of the Trial
with a status of its own.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from katib_api.kube import conditions
from katib_api.kube.conditions import COLLECTING, FAILED, PAUSED, RUNNING, SUCCEEDED, Cause
from katib_api.kube.objects import is_being_deleted, owner_uid, status_of, uid_of
from katib_api.models.kinds import Object
from katib_api.models.trial import Trial, TrialStatus
from katib_controller.pods import diagnosis
from katib_controller.pods.creation import RETRY_REFUSED
from katib_controller.pods.removal import next_force_delete
from katib_controller.runtime.reconciler import earliest
from katib_controller.trial import actions, job_state, pausing, saving, transitions
from katib_controller.trial.actions import Decision, Facts, StoredMetrics, Unanswered
from katib_controller.trial.common_series import drop_result_of_other_series
from katib_controller.trial.delivery import assess_delivery, pods_blocking_sidecar
from katib_controller.trial.job import has_run_policy, is_released, is_unmarked, run_of
from katib_controller.trial.job_state import JobPhase
from katib_controller.trial.reports import assess_reports
from katib_controller.trial.result import on_delivery
from katib_controller.trial.workloads import Workload

# How long a finished trial's pods are kept for the sake of logs that cannot be stored yet.
_LOG_TIMEOUT = timedelta(minutes=1)
_LOG_RETRY = timedelta(seconds=5)
# Nothing announces that a container has logged why it waits.
_STORE_POLL = timedelta(seconds=3)
_CREATED = Cause("TrialCreated", "The Trial is created.")


def decide(
    facts: Facts, now: datetime, override: Callable[[Facts, datetime], Decision | None]
) -> Decision:
    """Return the decision of `override`, which is the adopter's, or else the ordinary one."""
    try:
        decision = override(facts, now) or decide_ordinary(facts, now)
        ended = decision.status if decision.status and decision.status.completion_time else None
        if facts.trial and ended and ended.pause:
            _check_resume(facts, ended, now)
        if facts.trial and ended and ended.series and owner_uid(facts.obj):
            common = facts.answer(actions.ReadCommonSeries())
            drop_result_of_other_series(common, ended, facts.trial.spec.objective, now)
    except Unanswered as unanswered:
        return Decision(actions=unanswered.args)
    return decision


def decide_ordinary(facts: Facts, now: datetime) -> Decision:
    if facts.is_finished:
        return _release(facts, now)
    status = draft_status(facts, now)
    if facts.trial is None:
        cause = diagnosis.invalid_spec(facts.errors)
        if not status.pause:
            return transitions.fail(status, cause, now)
        pausing.stop(status, cause.message, now, cause.reason)
        return Decision(status)
    trial = facts.trial.model_copy(update={"status": status})
    if status.holds(PAUSED):
        return _while_paused(facts, trial, now)
    if isinstance(facts.workload, Cause):
        return blocked(trial, facts.workload, now)
    return confirm(facts, facts.workload, _advance(facts, trial, facts.workload, now))


def draft_status(facts: Facts, now: datetime) -> TrialStatus:
    status = TrialStatus.model_validate(status_of(facts.obj))
    conditions.begin(status, _CREATED, now)
    # What blocked it may have passed while no controller was there to try again.
    for reason in transitions.START_WAITS:
        conditions.exclude_downtime(status, reason, before=facts.controller_start)
    return status


def confirm(facts: Facts, workload: Workload, decision: Decision) -> Decision:
    """Return the decision, or ask for a live read first if its status could not be undone."""
    status = decision.status
    if status is None or workload.is_live or (status.holds(SUCCEEDED) and not status.warnings):
        return decision
    if status.completion_time or status.reruns != status_of(facts.obj).get("reruns", 0):
        raise Unanswered(*decision.actions, actions.ReadLive())
    return decision


def blocked(trial: Trial, cause: Cause, now: datetime) -> Decision:
    """Show why the job cannot start, and try again soon."""
    deadline = transitions.wait(trial, cause, now)
    return Decision(trial.status, look_again=earliest([deadline, now + RETRY_REFUSED]))


def confirm_absence(facts: Facts, status: TrialStatus, workload: Workload) -> None:
    """Ask for a live read if the cache shows no job although there has been one, or may be one."""
    may_have_run = status.reruns or status.job_uid or workload.pods or facts.is_create_sent
    if may_have_run and workload.job is None and not workload.is_live:
        raise Unanswered(actions.ReadLive())


def _advance(facts: Facts, trial: Trial, workload: Workload, now: datetime) -> Decision:
    job, run = workload.job, trial.status.reruns
    confirm_absence(facts, trial.status, workload)
    # A job may have come and gone before its UID was noted.
    has_run = trial.status.job_uid or any(run_of(p, default=-1) == run for p in workload.pods)
    if job is None and has_run:
        return _on_job_deleted(trial, now)
    if job is None or run_of(job) < run:
        return _start(facts, trial, workload, now)
    return _watch(facts, trial, job, workload, now)


def _start(facts: Facts, trial: Trial, workload: Workload, now: datetime) -> Decision:
    job, pods = workload.job, workload.pods
    if trial.status.reruns and (job or pods):
        # No trial runs twice at once. The Rerunning condition says why it waits.
        removal = Decision(trial.status, [actions.RemovePods(pods)], next_force_delete(pods, now))
        if job and not is_being_deleted(job):
            return removal.after(actions.StoreLogs(pods), actions.DeleteJobForRerun())
        return removal
    if trial.status.reruns and facts.errors:
        return transitions.fail(trial.status, diagnosis.invalid_spec(facts.errors), now)
    obstacle = facts.answer(actions.ClaimSharedPath()) or _reset_reports(facts, trial)
    created = obstacle or facts.answer(actions.CreateJob())
    if isinstance(created, Cause):
        return blocked(trial, created, now)
    return _watch(facts, trial, created, workload, now)


def _reset_reports(facts: Facts, trial: Trial) -> Cause | None:
    """Delete reports left by a deleted Trial of the same name, or say why that must wait."""
    # A run that a disruption ended counts, but under the first scoring rule.
    keeps_its_own = trial.spec.scoring_rule and trial.status.condition(RUNNING)
    if keeps_its_own or not trial.spec.metrics_collector.is_reported:
        return None
    # A job that the cache does not show yet may have reported already.
    job = facts.answer(actions.ReadJob())
    is_started = job and owner_uid(job) == uid_of(facts.obj) and run_of(job) == trial.status.reruns
    return None if is_started else facts.answer(actions.ResetReports())


def _watch(facts: Facts, trial: Trial, job: Object, workload: Workload, now: datetime) -> Decision:
    workload = observe(trial, job, workload, now)
    return on_job(facts, trial, job, workload, now).after(actions.FollowLogs(workload.pods))


def observe(trial: Trial, job: Object, workload: Workload, now: datetime) -> Workload:
    """Note the job in the draft, and return the workload with only the present run's pods."""
    run = trial.status.reruns
    pods, deleted = (
        [pod for pod in found if run_of(pod, default=run) == run]
        for found in (workload.pods, workload.deleted_pods)
    )
    # Pods that are gone may still tell why the job has failed.
    transitions.on_job_seen(trial, job, [*pods, *deleted], now)
    if has_run_policy(job) and not workload.is_operated:
        transitions.count_pods(trial, pods)
    return replace(workload, pods=pods, deleted_pods=deleted)


def on_job(facts: Facts, trial: Trial, job: Object, workload: Workload, now: datetime) -> Decision:
    """Decide by the phase of a job that has been through `observe`."""
    match job_state.phase_of(trial, job, workload):
        case JobPhase.DELETED:
            return _on_job_deleted(trial, now)
        case JobPhase.FAILED:
            pods = facts.answer(actions.ReadLastOutput([*workload.pods, *workload.deleted_pods]))
            return transitions.on_job_failed(trial, job, pods, now)
        case JobPhase.SUCCEEDED:
            return _on_job_succeeded(facts, trial, workload.pods, now)
        case JobPhase.ACTIVE:
            return _on_job_active(facts, trial, job, workload, now)


def _on_job_deleted(trial: Trial, now: datetime) -> Decision:
    disruption = trial.status.disruption
    why = disruption.message if disruption else "The job was deleted."
    return transitions.run_again(trial, why, now)


def _on_job_active(
    facts: Facts, trial: Trial, job: Object, workload: Workload, now: datetime
) -> Decision:
    pods = workload.pods
    why = job_state.why_node_is_lost(job, pods, now)
    if why := why or job_state.why_peers_are_stranded(job, workload):
        return transitions.run_again(trial, why, now)
    failed = job_state.failed_but_running(trial, job, workload)
    # Other operators wait for ever for a pod whose node is lost.
    leaving = [] if workload.is_operated else list(filter(is_being_deleted, pods))
    # A pod that is stopped saves its files as it goes.
    to_save = [p for p in saving.pods_to_save(trial, pods, is_job_done=False) if p not in failed]
    using_store = [*saving.pods_restoring(pods), *to_save]
    waiting = _why_store_holds(facts, using_store) or job_state.why_waiting(
        trial, job, workload, now
    )
    deadline = transitions.on_job_running(trial, pods, waiting, now)
    times = [deadline, next_force_delete(leaving, now), job_state.next_diagnosis(job, pods, now)]
    times += [now + _STORE_POLL] if using_store else []
    ending = [actions.StopPods(failed), actions.RequestSave(to_save), actions.RemovePods(leaving)]
    return Decision(trial.status, ending, earliest(times))


def _why_store_holds(facts: Facts, pods: Sequence[Object]) -> Cause | None:
    return saving.why_store_holds(pods, facts.answer(actions.ReadStoreLogs(pods))) if pods else None


def _on_job_succeeded(
    facts: Facts, trial: Trial, pods: Sequence[Object], now: datetime
) -> Decision:
    """Wait while a pod has files that are not in the store, and then score the trial.

    There is no deadline: giving up would throw away a training that has been paid for.
    """
    # It is noted once, since the pods that show it may go.
    trial.status.files = trial.status.files or saving.files_status(trial, pods)
    if not (to_save := saving.pods_to_save(trial, pods, is_job_done=True)):
        return _collect(facts, trial, pods, now)
    if any(saving.is_still_reporting(trial, pod) for pod in to_save):
        # The last save of such a pod, as of an evaluator, comes once its result is in.
        if ended := saving.pods_to_save(trial, pods, is_job_done=False):
            to_save = ended
        else:
            draft = trial.model_copy(update={"status": trial.status.model_copy(deep=True)})
            collected = _collect(facts, draft, pods, now)
            if not draft.status.completion_time:
                return collected
    cause = _why_store_holds(facts, to_save)
    # A wait for metrics that has run out must not begin again after the save.
    if cause or not conditions.waited(trial.status, COLLECTING, now):
        conditions.set_waiting(trial.status, cause or saving.SAVING_FILES, now)
    return Decision(trial.status, [actions.RequestSave(to_save)], now + _STORE_POLL)


def _collect(facts: Facts, trial: Trial, pods: Sequence[Object], now: datetime) -> Decision:
    read = actions.ReadReports if trial.spec.metrics_collector.is_reported else actions.ReadAttempts
    stored = facts.answer(read(pods), actions.StopPods(pods_blocking_sidecar(trial, pods)))
    conditions.exclude_downtime(trial.status, COLLECTING, before=facts.controller_start)
    decision = score(trial, pods, stored, now)
    # Only its pod tells whether an attempt that was never closed has crashed.
    is_in_doubt = read is actions.ReadAttempts and not all(a.closed for a in stored.attempts)
    is_live = isinstance(facts.workload, Workload) and facts.workload.is_live
    if is_in_doubt and trial.status.completion_time and not is_live:
        raise Unanswered(*decision.actions, actions.ReadLive())
    return decision


def score(trial: Trial, pods: Sequence[Object], stored: StoredMetrics, now: datetime) -> Decision:
    """Score a job that has succeeded, or wait for the rest of its metrics."""
    assess = assess_reports if trial.spec.metrics_collector.is_reported else assess_delivery
    return on_delivery(trial, assess(trial, pods, stored.attempts), stored.outage, now)


def _while_paused(facts: Facts, trial: Trial, now: datetime) -> Decision:
    """Remove a paused trial's job, and record when its pods are gone, so that it may go on."""
    workload, status = facts.workload, trial.status
    if isinstance(workload, Cause):
        transitions.forget_job(status)  # If it is resumed, it says what stands in its way.
        return Decision(status, look_again=now + RETRY_REFUSED)
    job, pods = workload.job, workload.pods
    if job is None and not pods:
        transitions.forget_job(status)
        conditions.set_waiting(status, None, now)
        return Decision(status)
    if job is None or is_being_deleted(job):
        return Decision(status, [actions.RemovePods(pods)], next_force_delete(pods, now))
    if finishing := _finish_instead(facts, trial, job, workload, now):
        return finishing
    running = status.condition(RUNNING)
    paused_at = (running and running.last_transition_time) or now
    if not facts.answer(actions.StoreLogs(pods)) and now < paused_at + _LOG_TIMEOUT:
        return Decision(look_again=now + _LOG_RETRY)
    curve = facts.answer(actions.ReadCurve()) if status.resume_times else None
    if curve and curve.has_started_over():
        pausing.warn_of_starting_over(status)
    return Decision(status, [actions.DeleteJobForRerun()])


def _finish_instead(
    facts: Facts, trial: Trial, job: Object, workload: Workload, now: datetime
) -> Decision | None:
    """Score a trial whose job succeeded before its pause took effect, if none of it is lost."""
    run = trial.status.reruns
    workload = replace(workload, pods=[p for p in workload.pods if run_of(p, default=run) == run])
    if job_state.phase_of(trial, job, workload) is not JobPhase.SUCCEEDED:
        return None
    draft = trial.model_copy(update={"status": trial.status.model_copy(deep=True)})
    decision = _on_job_succeeded(facts, draft, workload.pods, now)
    has_no_result = draft.status.completion_time and not draft.status.holds(SUCCEEDED)
    if has_no_result or draft.status.reruns != run:
        return None
    return confirm(facts, workload, decision.after(actions.FollowLogs(workload.pods)))


def _check_resume(facts: Facts, status: TrialStatus, now: datetime) -> None:
    """Amend the final status of a trial that has been paused, by what its curve shows."""
    curve = facts.answer(actions.ReadCurve())
    if status.holds(FAILED):
        if not (curve and curve.has_gone_further()):
            pausing.excuse_failure(status, now)
    elif curve and status.holds(SUCCEEDED):
        status.steps = len(curve.values) or status.steps
        if status.resume_times and curve.has_started_over():
            pausing.warn_of_starting_over(status)


def _release(facts: Facts, now: datetime) -> Decision:
    """Delete or retain the job of a finished Trial, once its logs are stored."""
    trial, workload = facts.trial, facts.workload
    if isinstance(workload, Cause) or (job := workload.job) is None:
        return Decision()
    if is_being_deleted(job) or is_released(job) or is_unmarked(job):
        return Decision()
    if trial is None:
        return Decision(actions=[actions.DeleteJob()])
    is_stored = facts.answer(actions.StoreLogs(workload.pods))
    if not is_stored and now < (trial.status.completion_time or now) + _LOG_TIMEOUT:
        return Decision(look_again=now + _LOG_RETRY)
    is_kept = trial.spec.retain_run and job_state.is_done(trial, job, workload)
    return Decision(actions=[actions.RetainJob() if is_kept else actions.DeleteJob()])
