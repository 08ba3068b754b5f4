"""The `Adopter` that the Trial's reconciler is given, and the two queries that it carries out."""

from collections.abc import Sequence
from copy import deepcopy

from katib_api.kube.cache import Cache
from katib_api.kube.conditions import Cause
from katib_api.kube.interface import Cluster, ClusterError, Key, Refused
from katib_api.kube.objects import add_metadata, owner_uid, uid_of
from katib_api.models import labels
from katib_api.models.kinds import Object
from katib_api.models.trial import Trial
from katib_controller.adoption import decision, katib_pods, katib_trials
from katib_controller.pods.diagnosis import why_refused
from katib_controller.trial.actions import Action, Facts
from katib_controller.trial.job import ADOPTED, disable_cleanup, is_unmarked, mark
from katib_controller.trial.pods import trainer_of
from katib_controller.trial.workloads import Workload

# What the shell round the trainer prints when Katib's collector has ended it by a rule.
_STOPPED_EARLY_LINE = b"Training Container was Early Stopped"


class KatibAdopter:
    parse = staticmethod(katib_trials.parse_lenient)
    log_container = staticmethod(katib_pods.log_container)
    decide = staticmethod(decision.decide)

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    async def answer(self, query: Action, facts: Facts) -> bool | Cause:
        assert facts.trial
        assert isinstance(facts.workload, Workload)
        if isinstance(query, decision.FindEarlyStop):
            return await self._find_early_stop(facts.trial, query.pods)
        assert isinstance(query, decision.AdoptJob)
        return await self._adopt_job(facts.obj, facts.trial, facts.workload.job_cache)

    async def _adopt_job(self, obj: Object, trial: Trial, jobs: Cache) -> bool | Cause:
        # Past the cache, which could never learn that a job without our label has changed.
        job = deepcopy(await self._cluster.get(jobs.kind, Key.of(obj)))
        if job is None or owner_uid(job) != uid_of(obj) or not is_unmarked(job):
            return False
        # Its pods and their templates stay as they are.
        mark(job, obj, trial)
        add_metadata(job, "annotations", {ADOPTED: "true", labels.TRIAL_RUN: "0"})
        disable_cleanup(job)
        try:
            await jobs.update(job)
        except Refused as error:
            return why_refused(job["kind"], f"Katib's job cannot be taken over: {error}")
        return True

    async def _find_early_stop(self, trial: Trial, pods: Sequence[Object]) -> bool:
        # Such a trainer exits 0, and the service that would have marked its Trial may be gone.
        for pod in pods:
            try:
                tail = await self._cluster.read_log(Key.of(pod), trainer_of(trial, pod)["name"])
            except ClusterError:
                continue  # Its node is gone. The values are right either way.
            if tail and tail.output.rstrip().endswith(_STOPPED_EARLY_LINE):
                return True
        return False
