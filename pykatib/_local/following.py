"""Follows a local run until there is nothing left for it to do."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from katib_api.jobs.registry import BUILT_IN_KINDS
from katib_api.kube.cache import Cache
from katib_api.kube.interface import Cluster, Key
from katib_api.kube.objects import name_of, owner_key, status_of, uid_of
from katib_api.models.experiment import ExperimentStatus
from katib_api.models.kinds import EXPERIMENT, TRIAL, Object
from katib_api.results.resuming import has_unseen_change
from katib_api.results.states import State, has_ended
from katib_api.results.trial_index import TrialIndexes
from katib_api.results.trial_state import TrialState
from katib_controller.trial.job import is_released
from pykatib._errors import BadInput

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
    caches = await _loaded_caches(cluster)
    indexes, revision = TrialIndexes(caches[TRIAL.name]), 0
    changed = asyncio.Event()
    for cache in caches.values():
        cache.on_change(lambda _: changed.set())
    watches = [asyncio.create_task(cache.run()) for cache in caches.values()]
    try:
        while True:
            changed.clear()
            current = _current(caches, root)
            index = indexes.of(uid_of(root), Key.of(root).namespace)
            snapshot = Snapshot(current, list(index.in_order), index.changed_since(revision))
            revision = index.revision
            show(snapshot)
            if _is_over(snapshot, caches):
                return snapshot
            await changed.wait()
            await asyncio.sleep(_DEBOUNCE_SECONDS)
    finally:
        for watch in watches:
            watch.cancel()
        await asyncio.wait(watches)


async def outcome(cluster: Cluster, root: Object) -> Snapshot | None:
    """Return the run's last snapshot, or None if it has work left."""
    caches = await _loaded_caches(cluster)
    index = TrialIndexes(caches[TRIAL.name]).of(uid_of(root), Key.of(root).namespace)
    snapshot = Snapshot(_current(caches, root), list(index.in_order))
    return snapshot if _is_over(snapshot, caches) else None


async def _loaded_caches(cluster: Cluster) -> dict[str, Cache]:
    caches = {kind.name: Cache(cluster, kind) for kind in (EXPERIMENT, TRIAL, *BUILT_IN_KINDS)}
    for cache in caches.values():
        await cache.load()
    return caches


def _current(caches: Mapping[str, Cache], root: Object) -> Object:
    current = caches[root["kind"]].get(Key.of(root))
    if current is None:
        raise BadInput(f"{root['kind']} {name_of(root)} was deleted while it ran.")
    return current


def _is_over(snapshot: Snapshot, caches: Mapping[str, Cache]) -> bool:
    root = snapshot.root
    if not has_ended(root):
        return False
    if root["kind"] != EXPERIMENT.name:
        return True
    if has_unseen_change(root):
        return False
    status = ExperimentStatus.model_validate(status_of(root))
    jobs = (job for kind in BUILT_IN_KINDS for job in caches[kind.name].all())
    return (
        all(trial.is_finished for trial in snapshot.trials)
        and not (status.trials_pending or status.trials_running)
        and all(is_released(job) for job in jobs if owner_key(job, TRIAL.name))
    )
