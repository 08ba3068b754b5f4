"""Reads output from the pods that are still there, and from the DB manager for the rest."""

from contextlib import aclosing
from pathlib import Path

from katib_api.jobs.registry import pod_templates
from katib_api.kube.objects import name_of, uid_of
from katib_api.models.kinds import TRIAL, Object
from katib_api.results.db_client import DbClient
from katib_api.results.errors import Unavailable
from katib_api.results.pods import PodLog, live_logs, main_container_name, merged_logs
from katib_controller.local.folders import pod_folders, read_tail
from pykatib._client.client import Client
from pykatib._display.terminal import warn
from pykatib._errors import BadInput


async def read_logs(client: Client, obj: Object) -> list[PodLog]:
    if client.state_folder and obj["kind"] != TRIAL.name:
        live = _from_state_folder(client.state_folder, obj)
    else:
        live = await live_logs(client.cluster, obj)
    try:
        async with aclosing(DbClient(client.open_db_manager)) as db:
            stored = await db.logs(uid_of(obj)) if obj["kind"] == TRIAL.name else []
    except Unavailable as error:
        if not live:
            raise BadInput(f"cannot read the stored logs of {name_of(obj)}: {error}") from error
        warn(f"earlier attempts' logs cannot be read: {error}")
        stored = []
    return merged_logs(stored, live)


def _from_state_folder(state: Path, job: Object) -> list[PodLog]:
    """Read a bare job's log files. The DB manager has only trials', and its pods may be gone."""
    containers = [main_container_name(job, found.template) for found in pod_templates(job)]
    logs = []
    for folder in pod_folders(state, job):
        tails = (read_tail(folder / f"{name}.log") for name in containers)
        if tail := next(filter(None, tails), None):
            logs.append(PodLog(folder.name, folder.name, tail))
    return logs
