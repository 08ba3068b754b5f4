"""Starts a Trial's job, watches it, records its result, and only then lets the job go.

A value that every trainer has closed is taken from the caches. A rerun, or any other ending, cannot
be taken back, so it is decided a second time on a live read.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from katib_api.kube import conditions
from katib_api.kube.cache import Cache
from katib_api.kube.conditions import COLLECTING, FAILED, RUNNING, Cause
from katib_api.kube.interface import Cluster, Key
from katib_api.kube.objects import (
    is_being_deleted,
    is_kind,
    name_of,
    owner_uid,
    status_of,
    true_condition,
    uid_of,
)
from katib_api.models.kinds import POD, Object
from katib_api.models.trial import Trial, TrialStatus
from katib_api.results.trial_state import EARLY_STOPPED, KILLED, TrialState
from katib_api.rpc.results_pb2 import Attempt
from katib_api.validation import check_trial
from katib_controller.adoption import rules
from katib_controller.adoption.steps import Takeover, close_stopped
from katib_controller.pods import diagnosis
from katib_controller.pods.collector_injection import CollectorSettings
from katib_controller.pods.creation import RETRY_REFUSED, create_child
from katib_controller.pods.removal import remove_pods, stop_pods
from katib_controller.runtime.events import Recorder
from katib_controller.runtime.parse_cache import ParseCache
from katib_controller.runtime.queue import WorkQueue
from katib_controller.runtime.reconciler import Clock, Reconciler, earliest
from katib_controller.trial import decision, job_state, reports
from katib_controller.trial.common_series import CommonSeries, hold_to
from katib_controller.trial.crashed_reports import without_crashed
from katib_controller.trial.delivery import cannot_close
from katib_controller.trial.job import (
    has_run_policy,
    is_adopted,
    is_released,
    is_unmarked,
    released,
    run_of,
    trial_job,
)
from katib_controller.trial.log_follower import LogFollower
from katib_controller.trial.log_keeper import LogKeeper
from katib_controller.trial.results_client import ResultsClient, ResultsUnavailable
from katib_controller.trial.shared_paths import SharedPathQueue
from katib_controller.trial.workloads import Workload, Workloads

# How long a finished trial's pods are kept for the sake of logs that cannot be stored yet.
_LOG_PATIENCE = timedelta(minutes=1)
_DELETE_AGAIN_SECONDS = 120
_CREATED = Cause("TrialCreated", "The Trial is created.")
_JOB_DELETED = "The job was deleted."


class TrialReconciler(Reconciler):
    progress_fields = ("runStartTime",)

    def __init__(
        self,
        *,
        cluster: Cluster,
        trials: Cache,
        common_series: CommonSeries,
        workloads: Workloads,
        results: ResultsClient,
        collector: CollectorSettings,
        recorder: Recorder,
        clock: Clock,
    ) -> None:
        super().__init__(trials, recorder, clock)
        self._common_series = common_series
        self._workloads = workloads
        self._results = results
        self._collector = collector
        self._readings = ParseCache(trials, check_trial)
        # The UIDs of Trials whose job may have been created, whatever the reply was.
        self._unconfirmed: set[str] = set()
        self._logs = LogKeeper(cluster, results)
        self._takeover = Takeover(cluster, results, self._started)
        self.follower = LogFollower(cluster, results, self.queue.wake)
        # No finalizer: a database that is down must not block a deletion.
        self.deletions = WorkQueue("The metrics of trial", self._delete_results)
        self._deleted_once: set[str] = set()
        self._shared_paths = SharedPathQueue(
            trials, self._readings, collector.shared_volumes, self.queue.wake
        )
        workloads.on_change(self._shared_paths.on_change)
        workloads.on_change(self.queue.wake)
        trials.on_removal(lambda trial: self.deletions.wake(uid_of(trial)))

    async def reconcile(self, obj: Object, now: datetime) -> datetime | None:
        checked = self._readings.of(obj)
        status = TrialStatus.model_validate(status_of(obj))
        if checked.value:
            trial: Trial | None = checked.value.model_copy(update={"status": status})
        else:
            trial = rules.as_katib_read_it(obj)
        state = TrialState.of(obj)
        is_left_running = state.state == EARLY_STOPPED and true_condition(obj, RUNNING)
        if state.is_finished and not is_left_running:
            return await self._release(obj, trial, now)
        conditions.begin(status, _CREATED, now)
        look_again = None
        if is_left_running:
            close_stopped(status, now)
        elif trial:
            trial.status = status
            look_again = await self._advance(obj, trial, now)
            status = trial.status
            if status.series and (owner := owner_uid(obj)):
                hold_to(self._common_series.of(owner), status, trial.spec.objective, now)
        else:
            conditions.finish(status, FAILED, diagnosis.invalid_spec(checked.errors), now)
        await self._write_status(obj, status)
        return look_again

    async def _advance(self, obj: Object, trial: Trial, now: datetime) -> datetime | None:
        if trial.status.holds(EARLY_STOPPED):
            return await self._takeover.settle_stopped(obj, trial, now)
        workload = await self._workloads.find(obj, trial.spec.run_spec)
        if isinstance(workload, Cause):
            return self._hold(obj, trial, workload, now)
        if adoption := await self._takeover.adopt_job(obj, trial, workload.job_cache):
            return self._hold(obj, trial, adoption, now) if isinstance(adoption, Cause) else now
        status, reruns = trial.status, trial.status.reruns
        may_have_run = reruns or status.job_uid or workload.pods or uid_of(obj) in self._unconfirmed
        if workload.job or not may_have_run:
            look_again = await self._decide(obj, trial, workload, now)
            if status.reruns == reruns and not decision.has_ended_unproven(status):
                return look_again
            # That cannot be taken back, so it is decided again on what the API server has now.
            trial.status = TrialStatus.model_validate(status_of(obj))
            conditions.begin(trial.status, _CREATED, now)
        workload = await self._workloads.read_live(obj, trial.spec.run_spec, workload)
        return await self._decide(obj, trial, workload, now)

    async def _decide(
        self, obj: Object, trial: Trial, workload: Workload, now: datetime
    ) -> datetime | None:
        job, run = workload.job, trial.status.reruns
        if job is None and rules.is_begun_by_katib(obj):
            return await self._takeover.settle_without_job(obj, trial, now)
        # A job may have come and gone before its UID was noted.
        has_run = trial.status.job_uid or any(run_of(p, default=-1) == run for p in workload.pods)
        if job is None and has_run:
            disruption = trial.status.disruption
            decision.run_again(trial, disruption.message if disruption else _JOB_DELETED, now)
            return None
        if job is None or run_of(job) < run:
            return await self._start(obj, trial, workload, now)
        return await self._watch(obj, trial, job, workload, now)

    def _hold(self, obj: Object, trial: Trial, cause: Cause, now: datetime) -> datetime | None:
        if rules.is_begun_by_katib(obj):
            # Its job goes on meanwhile, so there is no start to give up on.
            conditions.set_waiting(trial.status, cause, now)
            return now + RETRY_REFUSED
        return earliest([decision.wait(trial, cause, now), now + RETRY_REFUSED])

    async def _start(
        self, obj: Object, trial: Trial, workload: Workload, now: datetime
    ) -> datetime | None:
        if trial.status.reruns and (workload.job or workload.pods):
            # No trial runs twice at once. The Rerunning condition says why it waits.
            if workload.job and not is_being_deleted(workload.job):
                await self._logs.store(trial, workload.pods)
                await workload.job_cache.delete(workload.job)
            return await remove_pods(workload.pod_cache, workload.pods, now)
        if trial.status.reruns and (errors := self._readings.of(obj).errors):
            return decision.wait(trial, diagnosis.invalid_spec(errors), now)
        if in_use := self._shared_paths.admit(obj, workload.pod_cache, now):
            return self._hold(obj, trial, in_use, now)
        if obstacle := await self._forget_earlier_reports(obj, trial, workload):
            return self._hold(obj, trial, obstacle, now)
        self._unconfirmed.add(uid_of(obj))
        job = await create_child(workload.job_cache, trial_job(obj, trial, self._collector), now)
        if isinstance(job, Cause):
            if job.reason == diagnosis.QUOTA_EXCEEDED:
                self._unconfirmed.discard(uid_of(obj))
            return self._hold(obj, trial, job, now)
        self._recorder.record(obj, "JobCreated", f"Created the {job['kind']} {name_of(job)}.")
        return await self._watch(obj, trial, job, workload, now)

    async def _forget_earlier_reports(
        self, obj: Object, trial: Trial, workload: Workload
    ) -> Cause | None:
        """Delete reports left by a deleted Trial of the same name. Returns why it cannot be now."""
        # A run that a disruption ended counts, but under the first scoring rule.
        has_run = any(condition.type == RUNNING for condition in trial.status.conditions)
        keeps_its_own = trial.spec.scoring_rule and has_run
        if keeps_its_own or not trial.spec.metrics_collector.is_reported:
            return None
        if rules.awaits_migration(obj):
            return rules.AWAITING_MIGRATION
        # Read live: a job that the cache does not show yet may have reported already.
        job = await workload.job_cache.fetch(Key.of(obj))
        if job and owner_uid(job) == uid_of(obj) and run_of(job) == trial.status.reruns:
            return None
        try:
            await self._results.begin_reports(trial)
        except ResultsUnavailable as error:
            return Cause(decision.DB_MANAGER_UNAVAILABLE, str(error))
        return None

    async def _watch(
        self, obj: Object, trial: Trial, job: Object, workload: Workload, now: datetime
    ) -> datetime | None:
        run = trial.status.reruns
        pods = [pod for pod in workload.pods if run_of(pod, default=run) == run]
        workload = replace(workload, pods=pods)
        # Pods that are gone may still tell why the job has failed.
        witnesses = [*pods, *(p for p in workload.departed if run_of(p, default=run) == run)]
        decision.on_job_seen(trial, job, witnesses, now)
        if has_run_policy(job) and not workload.is_operated:
            decision.count_pods(trial, pods)
        is_katibs = is_adopted(job)
        self.follower.follow(trial, rules.readable_pods(trial, pods) if is_katibs else pods)
        # A bare Pod ends as it is deleted, which says nothing about its trainer.
        is_cut_short = is_kind(job, POD) or not job_state.says_it_has_ended(trial, job)
        if is_being_deleted(job) and is_cut_short:
            disruption = trial.status.disruption
            decision.run_again(trial, disruption.message if disruption else _JOB_DELETED, now)
        elif job_state.has_failed(trial, job, workload):
            if is_katibs and rules.only_collector_failed(trial, pods):
                return await self._takeover.collect(obj, trial, pods, now)
            told = [await self._logs.with_last_output(trial, pod) for pod in witnesses]
            decision.on_job_failed(trial, job, told, now)
        elif job_state.has_succeeded(trial, job, workload):
            if is_katibs:
                return await self._takeover.collect(obj, trial, pods, now)
            return await self._collect(trial, workload, now)
        elif why := _why_hopeless(trial, job, pods, now):
            decision.run_again(trial, why, now)
        else:
            await stop_pods(workload.pod_cache, job_state.lingering_failures(trial, job, workload))
            # Other operators wait for ever for a pod whose node is lost.
            leaving = [] if workload.is_operated else filter(is_being_deleted, pods)
            stranded = await remove_pods(workload.pod_cache, leaving, now)
            waiting = job_state.why_waiting(trial, job, workload, now)
            deadline = decision.on_job_running(trial, pods, waiting, now)
            return earliest([deadline, stranded, job_state.next_diagnosis(job, pods, now)])
        return None

    async def _collect(self, trial: Trial, workload: Workload, now: datetime) -> datetime | None:
        await stop_pods(workload.pod_cache, cannot_close(trial, workload.pods))
        conditions.discount_wait(trial.status, COLLECTING, before=self._started)
        try:
            stored, outage = await self._stored(trial, workload.pods), None
        except ResultsUnavailable as error:
            stored, outage = [], str(error)
        return decision.on_job_succeeded(trial, workload.pods, stored, outage, now)

    async def _stored(self, trial: Trial, pods: Sequence[Object]) -> list[Attempt]:
        if not trial.spec.metrics_collector.is_reported:
            return await self._results.attempts(trial.metadata.uid or "")
        entries = without_crashed(trial, pods, await self._results.reported(trial))
        return [await reports.as_attempt(trial, entries)]

    async def _release(self, obj: Object, trial: Trial | None, now: datetime) -> datetime | None:
        """The result is in the Trial's status, so the job may go once its logs are stored."""
        self.follower.forget(uid_of(obj))
        self._unconfirmed.discard(uid_of(obj))
        if trial is None and "jobUid" not in status_of(obj):
            return None
        # A Trial that was valid when its job began may not be so for a later release.
        run_spec = trial.spec.run_spec if trial else obj["spec"]["runSpec"]
        workload = await self._workloads.find(obj, run_spec)
        if isinstance(workload, Cause):
            return None
        # Only we kill a trial. The job of one that Katib has finished stays as Katib left it.
        is_killed = trial and trial.status.holds(KILLED)
        if trial and is_killed and await self._takeover.adopt_job(obj, trial, workload.job_cache):
            return now + RETRY_REFUSED
        job = workload.job
        if job is None or is_being_deleted(job) or is_released(job) or is_unmarked(job):
            return None
        is_stored = trial is None or await self._logs.store(trial, workload.pods)
        if trial and not is_stored and now < (trial.status.completion_time or now) + _LOG_PATIENCE:
            return now + timedelta(seconds=5)
        if trial and trial.spec.retain_run and job_state.is_at_rest(trial, job, workload):
            await workload.job_cache.update(released(job, trial))
        else:
            await workload.job_cache.delete(job)
            self._recorder.record(obj, "JobDeleted", f"Deleted the {job['kind']} {name_of(job)}.")
        return None

    async def _delete_results(self, trial_uid: str) -> float | None:
        self.follower.forget(trial_uid)
        self._unconfirmed.discard(trial_uid)
        try:
            await self._results.delete(trial_uid)
        except ResultsUnavailable:
            return _DELETE_AGAIN_SECONDS
        # A collector that is being stopped sends its attempt once more.
        if trial_uid in self._deleted_once:
            self._deleted_once.remove(trial_uid)
            return None
        self._deleted_once.add(trial_uid)
        return _DELETE_AGAIN_SECONDS


def _why_hopeless(trial: Trial, job: Object, pods: list[Object], now: datetime) -> str | None:
    pointless = rules.why_pointless(trial, pods) if is_adopted(job) else None
    return pointless or job_state.why_stranded(job, pods, now)
