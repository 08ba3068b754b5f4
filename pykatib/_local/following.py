"""Follows a local run until there is nothing left for it to do."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from katib_api.jobs.registry import BUILT_IN_KINDS
from katib_api.kube.cache import Cache
from katib_api.kube.interface import Cluster, Key
from katib_api.kube.objects import name_of, owner_key, status_of, uid_of
from katib_api.models.experiment import ExperimentStatus
from katib_api.models.kinds import EXPERIMENT, TRIAL, Kind, Object
from katib_api.results.resuming import has_unseen_change
from katib_api.results.states import State, has_ended
from katib_api.results.trial_index import TrialIndexes
from katib_api.results.trial_state import TrialState
from katib_controller.trial.job import is_released
from pykatib._errors import BadInput
from pykatib._local.submission import RUNNABLE

# Changes come in bursts.
_DEBOUNCE_SECONDS = 0.05


@dataclass(frozen=True)
class Snapshot:
    # The Experiment, or the bare job.
    root: Object
    trials: list[TrialState]
    # Those with another state than in the last snapshot. None if any may have.
    changed: list[TrialState] | None = None
    # The Experiment's state once no process runs it.
    idle: State | None = None


async def follow(cluster: Cluster, root: Object, show: Callable[[Snapshot], None]) -> Snapshot:
    changed = asyncio.Event()
    watches: list[asyncio.Task[None]] = []

    async def watched(kind: Kind) -> Cache:
        cache = await _loaded(cluster, kind)
        cache.on_change(lambda _: changed.set())
        watches.append(asyncio.create_task(cache.run()))
        return cache

    try:
        roots = await watched(RUNNABLE[root["kind"]])
        indexes, revision = TrialIndexes(await watched(TRIAL)), 0
        jobs: list[Cache] = []
        while True:
            changed.clear()
            current = _current(roots, root)
            index = indexes.of(uid_of(root), Key.of(root).namespace)
            snapshot = Snapshot(current, list(index.in_order), index.changed_since(revision))
            revision = index.revision
            show(snapshot)
            if _has_ended(snapshot):
                # Only now, as jobs and pods change more often than all else.
                jobs = jobs or [await watched(kind) for kind in BUILT_IN_KINDS]
                if _are_released(jobs):
                    return snapshot
            await changed.wait()
            await asyncio.sleep(_DEBOUNCE_SECONDS)
    finally:
        for watch in watches:
            watch.cancel()
        await asyncio.gather(*watches, return_exceptions=True)


async def outcome(cluster: Cluster, root: Object) -> Snapshot | None:
    """Return the run's last snapshot, or None if it has work left."""
    current = _current(await _loaded(cluster, RUNNABLE[root["kind"]]), root)
    index = TrialIndexes(await _loaded(cluster, TRIAL)).of(uid_of(root), Key.of(root).namespace)
    snapshot = Snapshot(current, list(index.in_order))
    jobs = [await _loaded(cluster, kind) for kind in BUILT_IN_KINDS]
    return snapshot if _has_ended(snapshot) and _are_released(jobs) else None


async def _loaded(cluster: Cluster, kind: Kind) -> Cache:
    cache = Cache(cluster, kind)
    await cache.load()
    return cache


def _current(roots: Cache, root: Object) -> Object:
    current = roots.get(Key.of(root))
    if current is None:
        raise BadInput(f"{root['kind']} {name_of(root)} was deleted while it ran.")
    return current


def _has_ended(snapshot: Snapshot) -> bool:
    root = snapshot.root
    if not has_ended(root):
        return False
    if root["kind"] != EXPERIMENT.name:
        return True
    if has_unseen_change(root):
        return False
    status = ExperimentStatus.model_validate(status_of(root))
    is_busy = status.trials_pending or status.trials_running
    return not is_busy and all(trial.is_finished for trial in snapshot.trials)


def _are_released(jobs: list[Cache]) -> bool:
    return all(is_released(j) for cache in jobs for j in cache.all() if owner_key(j, TRIAL.name))
