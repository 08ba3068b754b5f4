"""Gathers the facts on a Trial, and carries out the decision on them."""

from contextlib import suppress
from copy import deepcopy
from datetime import datetime
from typing import Protocol

from katib_api.jobs import pod_layout
from katib_api.kube.cache import Cache
from katib_api.kube.conditions import Cause
from katib_api.kube.interface import Cluster, ClusterError, Key
from katib_api.kube.objects import add_metadata, name_of, status_of, uid_of
from katib_api.models.kinds import Object
from katib_api.models.trial import Trial, TrialStatus
from katib_api.results.trial_state import TrialState
from katib_api.validation import check_trial
from katib_controller.pods import diagnosis
from katib_controller.pods.collector_injection import CollectorSettings
from katib_controller.pods.creation import create_child
from katib_controller.pods.removal import remove_pods, stop_pods
from katib_controller.runtime.events import Recorder
from katib_controller.runtime.parse_cache import ParseCache
from katib_controller.runtime.reconciler import Clock, Reconciler
from katib_controller.trial import actions, reports, saving
from katib_controller.trial.actions import Action, Decision, Facts, StoredMetrics
from katib_controller.trial.common_series import CommonSeries
from katib_controller.trial.crashed_reports import without_crashed
from katib_controller.trial.decision import decide
from katib_controller.trial.job import released, trial_job
from katib_controller.trial.log_follower import LogFollower
from katib_controller.trial.log_store import LogStore
from katib_controller.trial.results_cleanup import cleanup_queue
from katib_controller.trial.results_client import ResultsClient, ResultsUnavailable
from katib_controller.trial.shared_paths import SharedPathQueue
from katib_controller.trial.transitions import DB_MANAGER_UNAVAILABLE
from katib_controller.trial.workloads import Workload, Workloads


class Adopter(Protocol):
    """Handles what is different about a Trial that another controller began."""

    def parse(self, obj: Object) -> Trial | None:
        """Parse such a Trial although it fails our checks. Return None for any other."""

    def log_container(self, trial: Trial, pod: Object) -> str:
        """Name the container whose log has the trainer's output."""

    def decide(self, facts: Facts, now: datetime) -> Decision | None:
        """Return None to leave it to the ordinary decision."""

    async def answer(self, query: Action, facts: Facts) -> object:
        """Carry out a query that only its own decisions have."""


class TrialReconciler(Reconciler):
    def __init__(
        self,
        *,
        cluster: Cluster,
        trials: Cache,
        common_series: CommonSeries,
        workloads: Workloads,
        results: ResultsClient,
        adopter: Adopter,
        collector: CollectorSettings,
        recorder: Recorder,
        clock: Clock,
    ) -> None:
        super().__init__(trials, recorder, clock)
        self._cluster = cluster
        self._common_series = common_series
        self._workloads = workloads
        self._results = results
        self._adopter = adopter
        self._collector = collector
        self._parsed = ParseCache(trials, check_trial)
        # The UIDs of Trials whose job may have been created, whatever the reply was.
        self._create_sent: set[str] = set()
        self._logs = LogStore(cluster, results, adopter.log_container)
        self.follower = LogFollower(cluster, results, self.queue.wake)
        self.deletions = cleanup_queue(results, self._forget)
        self._shared_paths = SharedPathQueue(
            trials, self._parsed, collector.shared_volumes, self.queue.wake
        )
        workloads.on_change(self._on_workload_change)
        trials.on_removal(lambda trial: self.deletions.wake(uid_of(trial)))
        trials.on_removal(lambda trial: self._logs.forget(uid_of(trial)))

    async def reconcile(self, obj: Object, now: datetime) -> datetime | None:
        facts = await self._gather(obj)
        if facts.is_finished:
            self._forget(uid_of(obj))
        while True:
            decision = decide(facts, now, self._adopter.decide)
            for action in decision.actions:
                if isinstance(action, actions.Query):
                    facts = await self._with_answer(action, facts, now)
                else:
                    await self._perform(action, facts, now)
            if decision.is_final:
                break
            # The next pass reports a new job together with its pods, or with its result. If the
            # job is gone by then, its successor is reported at once, so that reruns are counted.
            if isinstance(facts.answers.get(actions.CreateJob), dict) and not facts.is_create_sent:
                self.queue.wake(Key.of(obj), can_wait=True)
                return None
        if decision.status:
            await self._write_status(obj, decision.status)
        return decision.look_again

    def _on_workload_change(self, key: Key, is_pending: bool) -> None:
        self._shared_paths.on_change(key)
        self.queue.wake(key, can_wait=is_pending)

    async def _gather(self, obj: Object) -> Facts:
        checked = self._parsed.of(obj)
        status = TrialStatus.model_validate(status_of(obj))
        trial = checked.value or self._adopter.parse(obj)
        workload: Workload | Cause = diagnosis.invalid_spec(checked.errors)
        # A Trial that was valid when its job began may not be so for a later release.
        if trial or (status.job_uid and TrialState.of(obj).is_finished):
            run_spec = trial.spec.run_spec if trial else obj["spec"]["runSpec"]
            workload = await self._workloads.find(obj, run_spec)
        trial = trial and trial.model_copy(update={"status": status})
        is_create_sent = uid_of(obj) in self._create_sent
        return Facts(obj, trial, checked.errors, workload, self._started, is_create_sent)

    async def _perform(self, action: Action, facts: Facts, now: datetime) -> None:
        workload = facts.workload
        assert isinstance(workload, Workload)
        jobs, job = workload.job_cache, workload.job or {}
        match action:
            case actions.FollowLogs(pods) if facts.trial:
                self.follower.follow(facts.trial, pods)
            case actions.StopPods(pods):
                await stop_pods(workload.pod_cache, pods)
            case actions.RequestSave(pods):
                for pod in (deepcopy(pod) for pod in pods if not saving.is_save_requested(pod)):
                    add_metadata(pod, "annotations", {pod_layout.SAVE_REQUEST: "true"})
                    await workload.pod_cache.update(pod)
            case actions.RemovePods(pods):
                await remove_pods(workload.pod_cache, pods, now)
            case actions.RetainJob() if facts.trial:
                await jobs.update(released(job, facts.trial))
            case actions.DeleteJobForRerun():
                await jobs.delete(job)
            case actions.DeleteJob():
                await jobs.delete(job)
                message = f"Deleted the {job['kind']} {name_of(job)}."
                self._recorder.record(facts.obj, "JobDeleted", message)

    async def _with_answer(self, query: Action, facts: Facts, now: datetime) -> Facts:
        facts = facts.with_answer(type(query), await self._answer(query, facts, now))
        if isinstance(query, actions.ReadAttempts | actions.ReadReports):
            # It is asked for next, and the trial would then be scored a second time.
            return await self._with_answer(actions.ReadCommonSeries(), facts, now)
        return facts

    async def _answer(self, query: Action, facts: Facts, now: datetime) -> object:
        obj, trial, workload = facts.obj, facts.trial, facts.workload
        assert trial
        match query, workload:
            case actions.ReadLive(), Workload() as cached:
                return await self._workloads.read_live(obj, trial.spec.run_spec, cached)
            case actions.ClaimSharedPath(), Workload(pod_cache=pod_cache):
                return self._shared_paths.admit(obj, pod_cache, now)
            case actions.ReadJob(), Workload(job_cache=job_cache):
                return await job_cache.fetch(Key.of(obj))
            case actions.ResetReports(), _:
                return await self._reset_reports(trial)
            case actions.CreateJob(), Workload(job_cache=job_cache):
                return await self._create_job(obj, trial, job_cache, now)
            case actions.ReadAttempts() | actions.ReadReports(), _:
                return await self._read_metrics(query, obj, trial)
            case actions.ReadCurve(), _:
                with suppress(ResultsUnavailable):
                    return await self._results.curve(trial)
                return None
            case actions.ReadCommonSeries(), _:
                return self._common_series.of_owner(obj)
            case actions.ReadLastOutput(pods), _:
                return [await self._logs.with_last_output(trial, pod) for pod in pods]
            case actions.ReadStoreLogs(pods), _:
                return {uid_of(pod): await self._last_store_line(pod) for pod in pods}
            case actions.StoreLogs(pods), _:
                return await self._logs.store(trial, pods)
        return await self._adopter.answer(query, facts)

    async def _last_store_line(self, pod: Object) -> str:
        try:
            tail = await self._cluster.read_log(Key.of(pod), saving.store_container(pod))
        except ClusterError:
            return ""  # A kubelet that does not answer must not keep the trial from its end.
        return tail.output.rstrip().rpartition(b"\n")[2].decode(errors="replace") if tail else ""

    async def _reset_reports(self, trial: Trial) -> Cause | None:
        try:
            await self._results.reset_reports(trial)
        except ResultsUnavailable as error:
            return Cause(DB_MANAGER_UNAVAILABLE, str(error))
        return None

    async def _create_job(
        self, obj: Object, trial: Trial, jobs: Cache, now: datetime
    ) -> Object | Cause:
        self._create_sent.add(uid_of(obj))
        job = await create_child(jobs, trial_job(obj, trial, self._collector), now)
        if not isinstance(job, Cause):
            self._recorder.record(obj, "JobCreated", f"Created the {job['kind']} {name_of(job)}.")
        elif job.reason == diagnosis.QUOTA_EXCEEDED:
            self._create_sent.discard(uid_of(obj))
        return job

    async def _read_metrics(self, query: Action, obj: Object, trial: Trial) -> StoredMetrics:
        try:
            if isinstance(query, actions.ReadAttempts):
                attempts = await self._results.attempts(uid_of(obj))
                self._logs.note_delivered(uid_of(obj), query.pods, attempts)
                return StoredMetrics(attempts)
            entries = without_crashed(trial, query.pods, await self._results.reported(trial))
        except ResultsUnavailable as error:
            return StoredMetrics([], str(error))
        return StoredMetrics([await reports.as_attempt(trial, entries)])

    def _forget(self, trial_uid: str) -> None:
        self.follower.forget(trial_uid)
        self._create_sent.discard(trial_uid)
