"""Deletes a local Experiment or job with all that it has left in the state folder."""

import asyncio
import shutil
import sqlite3
import time
from contextlib import aclosing, closing, suppress
from pathlib import Path

from katib_api.kube.interface import Cluster, ClusterError, Key, Selector
from katib_api.kube.objects import owner_uid, uid_of
from katib_api.models.kinds import CLAIM, EXPERIMENT, SUGGESTION, TRIAL, Kind, Object
from katib_api.results.db_client import DbClient
from katib_controller.local.disk_space import has_disk_space
from katib_controller.local.folders import claim_folder, code_folder
from katib_controller.local.integrity import METRICS, CorruptDatabase, sqlite_uri
from katib_controller.local.store import LocalCluster
from pykatib._local.state_folder import BARE_JOB_KINDS, StateFolder
from pykatib._local.submission import RUNNABLE

_RUNNER_TIMEOUT_SECONDS = 45
# Rewriting metrics.db takes as long as copying it, so it waits until this share of it is free.
_FREE_SHARE_TO_SHRINK = 0.25


async def make_room_to_remove(state: StateFolder, name: str, namespace: str | None) -> None:
    """On a full disk, delete the named object's files first, so that the databases can open."""
    if not state.exists or has_disk_space(state.path):
        return
    state.release_reserve()
    try:
        opened = state.cluster()
    except CorruptDatabase:
        raise
    except ClusterError:
        opened = closing(LocalCluster(state.path, is_exclusive=True))
    with opened as cluster:
        for kind in (EXPERIMENT, *BARE_JOB_KINDS):
            selector = Selector(namespace, fields={"metadata.name": name})
            if found := (await cluster.list(kind, selector)).items:
                root = found[0]
                is_idle = uid_of(root) not in state.running_uids()
                if len(found) == 1 and is_idle and not owner_uid(root):
                    await _remove_folders(await _folders_of(state, cluster, root))
                return


async def remove(state: StateFolder, cluster: Cluster, root: Object) -> None:
    uid = uid_of(root)
    trials = await children_of(cluster, TRIAL, [root])
    folders = await _folders_of(state, cluster, root)
    if not has_disk_space(state.path):
        state.release_reserve()
    was_running = uid in state.running_uids()
    if not was_running:
        await _remove_data(state, folders, trials)  # First, as even a deletion needs room.
    await cluster.delete(RUNNABLE[root["kind"]], root)
    if was_running or uid in state.running_uids():
        # A runner ends the trainers when it notices, and until then they may write.
        deadline = time.monotonic() + _RUNNER_TIMEOUT_SECONDS
        while uid in state.running_uids() and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        await _remove_data(state, folders, trials)
    state.forget(uid)


async def remove_trial_data(state: StateFolder, trials: list[Object]) -> None:
    """Delete the metrics, logs and files of Trials that are not running."""
    await _remove_data(state, [state.path.joinpath("trials", *Key.of(t)) for t in trials], trials)


async def _remove_data(state: StateFolder, folders: list[Path], trials: list[Object]) -> None:
    await _remove_folders(folders)
    async with aclosing(DbClient(state.open_db_manager)) as db:
        for trial in trials:
            await db.delete(uid_of(trial))
    if trials and not state.running_uids():
        await asyncio.to_thread(_shrink, state.path / METRICS)


async def _folders_of(state: StateFolder, cluster: Cluster, root: Object) -> list[Path]:
    is_experiment = root["kind"] == EXPERIMENT.name
    owners = await children_of(cluster, TRIAL, [root]) if is_experiment else [root]
    suggestions = await children_of(cluster, SUGGESTION, [root])
    claims = await children_of(cluster, CLAIM, [root, *suggestions])
    return [
        *(state.path.joinpath("trials", *Key.of(owner)) for owner in owners),
        *(claim_folder(state.path, Key.of(claim)) for claim in claims),
        code_folder(state.path, uid_of(root)),
    ]


async def _remove_folders(folders: list[Path]) -> None:
    for folder in folders:
        if folder.exists():
            await asyncio.to_thread(shutil.rmtree, folder)


def _shrink(database: Path) -> None:
    """Give a database's free pages back to the disk. If that fails, later runs use them."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(sqlite_uri(database), uri=True)) as db:
        query = "SELECT * FROM pragma_freelist_count, pragma_page_count"
        free, total = db.execute(query).fetchone()
        if free >= total * _FREE_SHARE_TO_SHRINK:
            db.execute("VACUUM")
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


async def children_of(cluster: Cluster, kind: Kind, parents: list[Object]) -> list[Object]:
    listed = await cluster.list(kind, Selector(parents[0]["metadata"]["namespace"]))
    uids = set(map(uid_of, parents))
    return [obj for obj in listed.items if owner_uid(obj) in uids]
