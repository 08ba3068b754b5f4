"""`katib logs`: from the pods that are still there, and from the DB manager for the rest."""

import sys
from contextlib import aclosing
from pathlib import Path

from katib_api.jobs.registry import pod_templates
from katib_api.kube.objects import name_of, uid_of
from katib_api.models.kinds import TRIAL, Object
from katib_api.results.errors import Unavailable
from katib_api.results.pods import (
    PodLog,
    live_logs,
    main_container_name,
    merged_logs,
    with_attempts,
)
from katib_api.results.stored import Results
from katib_controller.local.folders import pod_folders, read_tail
from pykatib._cli.status import headline
from pykatib._cli.terminal import stderr, text, warn
from pykatib._client.client import Source
from pykatib._errors import BadInput
from pykatib._local.state_folder import BARE_JOB_KINDS


async def print_logs(source: Source, name: str) -> None:
    obj = await source.find(name, [TRIAL, *BARE_JOB_KINDS])
    logs = await read_logs(source, obj)
    if not logs:
        stderr.print("There is no output.")
        stderr.print(headline(obj, is_attended=source.is_attended(obj)))
    _write(logs)


async def read_logs(source: Source, obj: Object) -> list[PodLog]:
    if source.state_folder and obj["kind"] != TRIAL.name:
        live = _from_state_folder(source.state_folder, obj)
    else:
        live = await live_logs(source.cluster, obj)
    try:
        async with aclosing(Results(source.open_db_manager)) as results:
            stored = await results.logs(uid_of(obj)) if obj["kind"] == TRIAL.name else []
    except Unavailable as error:
        if not live:
            raise BadInput(f"cannot read the stored logs of {name_of(obj)}: {error}") from error
        warn(f"earlier attempts' logs cannot be read: {error}")
        stored = []
    return merged_logs(stored, live)


def _from_state_folder(state: Path, job: Object) -> list[PodLog]:
    """No DB manager has the output of a job that is no trial, and its pods may be cleaned up."""
    containers = [main_container_name(job, found.template) for found in pod_templates(job)]
    logs = []
    for folder in pod_folders(state, job):
        tails = (read_tail(folder / f"{name}.log") for name in containers)
        if tail := next(filter(None, tails), None):
            logs.append(PodLog(folder.name, folder.name, tail))
    return logs


def _write(logs: list[PodLog]) -> None:
    out = sys.stdout.buffer
    for log, number in with_attempts(logs):
        output = log.tail.output
        if len(logs) > 1:
            attempt = f", attempt {number}" if number else ""
            out.write(f"==> {log.pod}{attempt} <==\n".encode())
        if log.tail.truncated:
            out.flush()
            stderr.print(text(f"Only the end of the output of {log.pod} is kept.", "dim"))
        out.write(output if output.endswith(b"\n") or not output else output + b"\n")
    out.flush()
