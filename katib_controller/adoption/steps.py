"""The steps that only a Trial from Katib needs. `rules` says what is different about one."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from katib_api.kube import conditions
from katib_api.kube.cache import Cache
from katib_api.kube.conditions import COLLECTING, Cause
from katib_api.kube.interface import Cluster, ClusterError, Key, Refused
from katib_api.kube.objects import owner_uid, uid_of
from katib_api.models.kinds import Object
from katib_api.models.trial import Trial, TrialStatus
from katib_api.results.trial_state import EARLY_STOPPED
from katib_api.rpc.results_pb2 import Attempt
from katib_controller.adoption import rules
from katib_controller.adoption.rules import AWAITING_MIGRATION, awaits_migration
from katib_controller.pods.diagnosis import why_refused
from katib_controller.trial import decision, reports
from katib_controller.trial.delivery import Delivery
from katib_controller.trial.job import adopted, is_unmarked
from katib_controller.trial.pods import trainer_of
from katib_controller.trial.results_client import ResultsClient, ResultsUnavailable

# No watch tells that the DB manager is back.
_ASK_AGAIN = timedelta(seconds=15)


class Takeover:
    def __init__(self, cluster: Cluster, results: ResultsClient, started: datetime) -> None:
        self._cluster = cluster
        self._results = results
        self._started = started

    async def adopt_job(self, obj: Object, trial: Trial, jobs: Cache) -> bool | Cause:
        """Whether there was a job of Katib's to adopt, or why it cannot be."""
        if not rules.may_have_katibs_job(obj):
            return False
        # Past the cache, which could never learn that a job without our label has changed.
        job = await self._cluster.get(jobs.kind, Key.of(obj))
        if job is None or owner_uid(job) != uid_of(obj) or not is_unmarked(job):
            return False
        try:
            await jobs.update(adopted(job, obj, trial))
        except Refused as error:
            return why_refused(job["kind"], f"Katib's job cannot be taken over: {error}")
        return True

    async def collect(
        self, obj: Object, trial: Trial, pods: Sequence[Object], now: datetime
    ) -> datetime | None:
        """Score an adopted job that has succeeded."""
        conditions.discount_wait(trial.status, COLLECTING, before=self._started)
        readable = rules.readable_pods(trial, pods)
        try:
            followed, outage = await self._results.attempts(uid_of(obj)), None
        except ResultsUnavailable as error:
            followed, outage = [], str(error)
        if readable or followed:
            # The DB manager that answers may still be Katib's, which takes nothing from a log.
            if outage and awaits_migration(obj):
                return _await_migration(trial, now)
            return decision.on_job_succeeded(trial, readable, followed, outage, now)
        reported, outage = await self._reported(trial)
        if awaits_migration(obj) and not rules.is_whole(trial, pods, reported):
            return _await_migration(trial, now)
        delivery = rules.assess_inherited(trial, pods, reported)
        delivery.is_stopped_early = await self._was_stopped(trial, pods)
        return decision.on_delivery(trial, delivery, outage, now)

    async def settle_without_job(self, obj: Object, trial: Trial, now: datetime) -> datetime | None:
        """Its time to live may have run out during the move, after its collector had reported."""
        reported, outage = await self._reported(trial)
        if rules.is_whole(trial, (), reported):
            return decision.on_delivery(trial, Delivery(reported), None, now)
        if awaits_migration(obj):
            return _await_migration(trial, now)
        if outage:
            cause = Cause(decision.DB_MANAGER_UNAVAILABLE, outage)
            conditions.set_waiting(trial.status, cause, now)
            return now + _ASK_AGAIN
        decision.run_again(trial, "The job that Katib had started is gone.", now)
        return None

    async def settle_stopped(self, obj: Object, trial: Trial, now: datetime) -> datetime | None:
        """Katib has marked it EarlyStopped, and had not yet read its metrics."""
        reported, outage = await self._reported(trial)
        if awaits_migration(obj) and not rules.is_whole(trial, (), reported):
            return _await_migration(trial, now)
        again = decision.on_delivery(trial, Delivery(reported, is_stopped_early=True), outage, now)
        _show_stop_last(trial.status)
        return again

    async def _reported(self, trial: Trial) -> tuple[list[Attempt], str | None]:
        try:
            entries = await self._results.reported(trial)
        except ResultsUnavailable as error:
            return [], str(error)
        return [await reports.as_attempt(trial, entries)], None

    async def _was_stopped(self, trial: Trial, pods: Sequence[Object]) -> bool:
        """Such a trainer exits 0, and the service that would have marked its Trial may be gone."""
        for pod in rules.reporting_pods(trial, pods):
            if rules.has_stop_rules(trial, pod):
                try:
                    tail = await self._cluster.read_log(Key.of(pod), trainer_of(trial, pod)["name"])
                except ClusterError:
                    continue  # Its node is gone. The values are right either way.
                if tail and tail.output.rstrip().endswith(rules.STOPPED_EARLY_LINE):
                    return True
        return False


def close_stopped(status: TrialStatus, now: datetime) -> None:
    """Katib leaves a trial that it has stopped Running too, with no completion time."""
    if stopped := status.condition(EARLY_STOPPED):
        cause = Cause(stopped.reason, stopped.message)
        conditions.finish(status, EARLY_STOPPED, cause, stopped.last_transition_time or now)
        _show_stop_last(status)


def _show_stop_last(status: TrialStatus) -> None:
    if status.completion_time:
        status.conditions.sort(key=lambda condition: condition.type == EARLY_STOPPED)


def _await_migration(trial: Trial, now: datetime) -> datetime:
    conditions.set_waiting(trial.status, AWAITING_MIGRATION, now)
    return now + _ASK_AGAIN
