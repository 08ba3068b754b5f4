"""Deletes trials' folders. Deleting one again does no harm, so any step may be repeated."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Protocol

from katib_api.jobs.store_pods import store_pod
from katib_api.kube.cache import Cache
from katib_api.kube.conditions import ORDINARY_WAITS
from katib_api.kube.interface import Cluster, ClusterError, Conflict, Key
from katib_api.kube.objects import name_of, owner_reference, status_of, uid_of
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import POD, Object
from katib_api.models.names import child_name
from katib_controller.pods import diagnosis
from katib_controller.pods.collector_injection import CollectorSettings

# Deletes the folders of a trial on this machine, and returns False if its trainer is still ending.
DeleteFiles = Callable[[Key], Awaitable[bool]]

_BATCH = 200
# A pod that cannot start gives its share of the quota back to the trials.
_START_TIMEOUT = timedelta(minutes=3)
_RUN_SECONDS = 1800


@dataclass
class Progress:
    """The Trials whose files are gone, and those that a failure concerns."""

    deleted: list[Object] = field(default_factory=list)
    failed: list[Object] = field(default_factory=list)
    # Why they failed, or why the deletion waits.
    trouble: str | None = None


class Deleter(Protocol):
    def has_files(self, trial: Object) -> bool:
        """Return whether the trial's files are kept anywhere."""

    async def advance(self, owner: Object, trials: Sequence[Object], now: datetime) -> Progress:
        """Take the next step towards deleting the files of an Experiment's trials."""


@dataclass(frozen=True)
class OnThisMachine:
    delete_files: DeleteFiles

    def has_files(self, trial: Object) -> bool:
        return True

    async def advance(self, owner: Object, trials: Sequence[Object], now: datetime) -> Progress:
        progress = Progress()
        for trial in trials:
            try:
                if await self.delete_files(Key.of(trial)):
                    progress.deleted.append(trial)
            except OSError as error:
                progress.failed.append(trial)
                progress.trouble = f"{name_of(trial)}: {error}."
        return progress


@dataclass(frozen=True)
class InPods:
    """Runs one pod at a time for each Experiment, as the controller reaches no tenant's store."""

    cluster: Cluster
    warnings: Cache
    settings: CollectorSettings

    def has_files(self, trial: Object) -> bool:
        return bool(_path(trial))

    async def advance(self, owner: Object, trials: Sequence[Object], now: datetime) -> Progress:
        name = child_name(name_of(owner), f"prune-{uid_of(owner)[:8]}")
        pod = await self.cluster.get(POD, Key(Key.of(owner).namespace, name))
        if pod is None:
            return await self._start(owner, name, list(trials[:_BATCH]))
        (container, *_), phase = pod["spec"]["containers"], status_of(pod).get("phase", "Pending")
        batch = [trial for trial in trials if _path(trial) in (container.get("args") or ())]
        if phase == "Succeeded":
            progress = Progress(deleted=batch)
        elif phase == "Failed":
            progress = Progress(failed=batch, trouble=diagnosis.why_failed(pod, container["name"]))
        else:
            warnings = self.warnings.children(uid_of(pod))
            cause = diagnosis.why_waiting(pod, warnings, now, has_template=False)
            age = now - datetime.fromisoformat(pod["metadata"]["creationTimestamp"])
            trouble = cause.message if cause and cause.reason not in ORDINARY_WAITS else None
            if age < (_START_TIMEOUT if phase == "Pending" else timedelta(seconds=_RUN_SECONDS)):
                return Progress(trouble=trouble)
            progress = Progress(failed=batch, trouble=trouble or "its pod did not end in time.")
        # By force, so that a lost node does not keep the name taken.
        await self.cluster.delete(POD, pod, force=True)
        return progress

    async def _start(self, owner: Object, name: str, batch: list[Object]) -> Progress:
        image, policy = self.settings.image, self.settings.image_pull_policy
        pod = store_pod(batch[0], image, policy, "delete", *map(_path, batch))
        pod["metadata"] |= {"name": name, "ownerReferences": [owner_reference(owner)]}
        try:
            await self.cluster.create(POD, pod)
        except Conflict:
            raise
        except ClusterError as error:
            return Progress(failed=batch, trouble=diagnosis.why_refused("pod", str(error)).message)
        return Progress()


def _path(trial: Object) -> str:
    return str(value_at(trial, "spec", "artifacts", "path") or "")
