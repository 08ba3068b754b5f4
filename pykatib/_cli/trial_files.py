"""`katib files`, and the fetch of `katib best --files`."""

import time
from datetime import timedelta
from pathlib import Path

from rich.filesize import decimal

from katib_api.files.listing import File
from katib_api.kube.objects import name_of
from katib_api.models.kinds import EXPERIMENT, TRIAL, Object
from katib_api.results.files import notes_on, printable
from pykatib._cli.stopping import cleaning_up_on_stop
from pykatib._client.client import Client
from pykatib._client.fetching import fetch
from pykatib._display import terminal
from pykatib._display.terminal import stderr, text, warn
from pykatib._errors import BadInput
from pykatib._local.state_folder import BARE_JOB_KINDS
from pykatib._local.trial_files import summary_of


async def print_files(client: Client, name: str, *, as_json: bool) -> bool:
    """List a trial's or a job's files, and return whether it has any."""
    owner = await _find(client, name)
    async with client.open_files(client.cluster, owner) as source:
        files = await source.files()
    for note in notes_on(owner, files):
        warn(note)
    if as_json:
        terminal.print_json([{"name": f.name, "size": f.size, "link": f.link} for f in files])
    elif files:
        # Not as a table, which would be slow for a trial that has left a whole data set.
        rows = [("SIZE", "AGE", "NAME"), *map(_cells, files)]
        terminal.print_data("".join(f"{size:>9}  {age:>6}  {name}\n" for size, age, name in rows))
    return bool(files)


async def fetch_files(client: Client, name: str, folder: Path, *, overwrite: bool) -> bool:
    """Copy a trial's or a job's files into `folder`, and return whether it has any."""
    owner, folder = await _find(client, name), folder.expanduser()
    if client.state_folder and folder.resolve().is_relative_to(
        client.state_folder.resolve() / "trials"
    ):
        raise BadInput(f"{folder} is among the trials' own folders. Choose another folder.")
    with cleaning_up_on_stop():
        async with client.open_files(client.cluster, owner) as source:
            listed = await source.files()
            for note in notes_on(owner, listed):
                warn(note)
            if not listed:
                return False
            fetched = await fetch(source, listed, folder, overwrite=overwrite)
    for note in fetched.notes:
        warn(note)
    stderr.print(text(f"Copied {summary_of(fetched.files)} of {name_of(owner)} to {folder}."))
    return bool(fetched.files)


async def _find(client: Client, name: str) -> Object:
    found = await client.find(name, [TRIAL, EXPERIMENT, *BARE_JOB_KINDS])
    if found["kind"] == EXPERIMENT.name:
        raise BadInput(
            f"{name} is an Experiment. Name one of its trials, or fetch the best one's files with "
            f"`katib best {name} --files DIR`."
        )
    return found


def _cells(file: File) -> tuple[str, str, str]:
    age = terminal.span(timedelta(seconds=time.time() - file.modified_ns / 1e9))
    if file.link is None:
        return decimal(file.size), age, printable(file.name)
    return "link", age, f"{printable(file.name)} -> {printable(file.link)}"
