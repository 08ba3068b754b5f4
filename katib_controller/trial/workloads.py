"""Finds a Trial's job and pods, whatever the job's kind."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from katib_api.jobs.registry import pod_templates
from katib_api.kube.cache import Cache
from katib_api.kube.conditions import RUNNING, Cause
from katib_api.kube.interface import Key, NotFound, Refused, Selector
from katib_api.kube.objects import (
    annotations_of,
    is_being_deleted,
    labels_of,
    name_of,
    owner_key,
    owner_uid,
    status_of,
    true_condition,
    uid_of,
)
from katib_api.kube.pod_state import is_disrupted
from katib_api.models import labels
from katib_api.models.kinds import POD, TRIAL, Object
from katib_controller.pods.diagnosis import INVALID_SPEC, not_served, why_refused
from katib_controller.runtime.late_caches import LateCaches
from katib_controller.trial.job import is_adopted

TrialResources = Collection[tuple[str, str]]
# Takes a Trial's key, and whether the change is only of a pod that has yet to start.
Listener = Callable[[Key, bool], None]

OF_A_TRIAL = Selector(labels={labels.TRIAL: None})


@dataclass(frozen=True)
class Workload:
    """A Trial's job and pods."""

    job: Object | None
    pods: Sequence[Object]
    # The Warning Events of the job and its pods, by UID.
    warnings: Mapping[str, Sequence[Object]]
    job_cache: Cache
    pod_cache: Cache
    # Our own operator runs it, which goes by the trainers and not by the pods' phases.
    is_operated: bool
    # It was read past the caches, which still showed these deleted pods.
    is_live: bool = False
    deleted_pods: Sequence[Object] = ()


def why_kind_is_refused(job: Object, allowed: TrialResources) -> Cause | None:
    """Refuse a kind that is not among the trialResources, which the administrator has named."""
    if (job["apiVersion"], job["kind"]) in allowed:
        return None
    group, _, version = job["apiVersion"].rpartition("/")
    return Cause(
        INVALID_SPEC,
        f"{job['kind']} ({job['apiVersion']}) is not among this installation's trialResources. "
        f"Use another kind, or have {job['kind']}.{version}.{group} added in katib-config.",
    )


def trial_uid_of(pod: Object) -> str | None:
    """Return the UID of a pod's Trial, or the Trial's key if the pod has only its name."""
    by_name = Key(pod["metadata"]["namespace"], labels_of(pod).get(labels.TRIAL, ""))
    return annotations_of(pod).get(labels.TRIAL_UID) or str(by_name)


class Workloads:
    def __init__(
        self,
        *,
        allowed: TrialResources,
        operated: Sequence[Cache],
        pods: Cache,
        warnings: Cache,
        late: LateCaches,
    ) -> None:
        """`operated` are the job caches that exist anyway. `pods` is indexed by trial UID."""
        self._allowed = allowed
        self._operated = {(cache.kind.api_version, cache.kind.name): cache for cache in operated}
        self._pods = pods
        self._warnings = warnings
        self._late = late
        self._listeners: list[Listener] = []
        for cache in operated:
            cache.on_change(self._on_job)
        pods.on_change(self._on_marked_pod)
        warnings.on_change(self._on_warning)

    def on_change(self, listener: Listener) -> None:
        """Call `listener` with the key of each Trial that a change may concern."""
        self._listeners.append(listener)

    async def find(self, trial: Object, run_spec: Object) -> Workload | Cause:
        """Return the job and its pods from the caches, or why their kind cannot be used."""
        # A job that was allowed when it began is seen to its end.
        refusal = why_kind_is_refused(run_spec, self._allowed)
        if refusal and "jobUid" not in status_of(trial) and not true_condition(trial, RUNNING):
            return refusal
        identity = run_spec["apiVersion"], run_spec["kind"]
        try:
            jobs = self._operated.get(identity) or await self._late.get(
                *identity, OF_A_TRIAL, self._on_job
            )
        except NotFound:
            return not_served(run_spec)
        except Refused as error:
            return why_refused(run_spec["kind"], f"{error}. Grant the controller that right")
        job = next(iter(jobs.children(uid_of(trial))), None)
        if pod_templates(run_spec) and not (job and is_adopted(job)):
            pod_cache, pods = self._pods, self._pods.children(uid_of(trial))
            if job is None:
                # What is left of an adopted job has to go before the trial runs again.
                pods += self._pods.children(str(Key.of(trial)))
        else:
            everything = Selector(trial["metadata"]["namespace"])
            pod_cache = await self._late.get(
                POD.api_version, POD.name, everything, self._on_any_pod
            )
            pods = [pod for pod in pod_cache.all() if name_of(trial) in _job_names(pod)]
        subjects = map(uid_of, [*pods, job] if job else pods)
        warnings = {uid: self._warnings.children(uid) for uid in subjects}
        return Workload(
            job, sorted(pods, key=name_of), warnings, jobs, pod_cache, identity in self._operated
        )

    async def read_live(self, trial: Object, run_spec: Object, cached: Workload) -> Workload:
        """Read the job and its pods past the caches.

        Their two watches lag apart, so together the caches may show a state that never was.
        """
        key = Key.of(trial)
        job = await cached.job_cache.fetch(key)
        marks = {labels.TRIAL: key.name} if cached.pod_cache is self._pods else {}
        present = set(map(uid_of, await cached.pod_cache.fetch_all(Selector(key.namespace, marks))))
        deleted_pods = [pod for pod in cached.pods if uid_of(pod) not in present]
        found = await self.find(trial, run_spec)
        workload = cached if isinstance(found, Cause) else found
        if job is None and workload.pods:
            # Its creation may have landed between the two reads.
            job = await cached.job_cache.fetch(key)
        gone = set(map(uid_of, deleted_pods))
        return replace(
            workload,
            job=job if job and owner_uid(job) == uid_of(trial) else None,
            pods=[pod for pod in workload.pods if uid_of(pod) not in gone],
            is_live=True,
            deleted_pods=deleted_pods,
        )

    def _on_job(self, job: Object) -> None:
        if key := owner_key(job, TRIAL.name):
            self._notify(*key)

    def _on_marked_pod(self, pod: Object) -> None:
        name = labels_of(pod).get(labels.TRIAL, "")
        # One that is evicted while it waits is soon gone, and must be seen before that.
        is_leaving = is_being_deleted(pod) or is_disrupted(pod)
        is_pending = status_of(pod).get("phase", "Pending") == "Pending" and not is_leaving
        self._notify(pod["metadata"]["namespace"], name, is_pending=is_pending)

    def _on_any_pod(self, pod: Object) -> None:
        for name in _job_names(pod):
            self._notify(pod["metadata"]["namespace"], name)

    def _on_warning(self, event: Object) -> None:
        subject = event["involvedObject"]
        key = Key(subject.get("namespace", ""), subject.get("name", ""))
        if pod := self._pods.get(key):
            self._on_marked_pod(pod)
        elif subject.get("kind") != TRIAL.name:
            self._notify(*key)  # A job has its Trial's name.

    def _notify(self, namespace: str, trial_name: str, *, is_pending: bool = False) -> None:
        for listener in self._listeners:
            listener(Key(namespace, trial_name), is_pending)


def _job_names(pod: Object) -> set[str]:
    """Return the names of the jobs that an unmarked pod may come from.

    Either the job owns it (Argo), or something in between does (Tekton, TrainJob). Operators name
    that after the job, and put the job's name in one of the pod's labels.
    """
    owners = [owner["name"] for owner in pod["metadata"].get("ownerReferences") or []]
    labelled = labels_of(pod).values()
    above = (name for name in labelled if any(owner.startswith(f"{name}-") for owner in owners))
    return {*owners, *above}
