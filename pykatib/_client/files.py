"""Keeps the copy of a trial's files that `Trial.files()` hands out."""

import json
import os
from contextlib import suppress
from pathlib import Path

from katib_api.files.listing import File, list_files, path_inside
from katib_api.kube.objects import uid_of
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.results.files import is_finished, notes_on, split_unsafe
from katib_controller.local.folders import COPY, write_atomically
from pykatib._client.client import Client
from pykatib._client.fetching import fetch
from pykatib._display.terminal import warn
from pykatib._local.trial_files import LocalFiles


async def cached_copy(client: Client, trial: Object) -> Path:
    """Return a folder with a copy of the trial's files. Only what it lacks is fetched."""
    folder = _cache_folder(client, trial)
    record = folder.with_suffix(".json")
    earlier, was_final = _read_record(record)
    there = {file.name: file for file in list_files(folder)}
    present = {file for file in earlier if _is_intact(file, there.get(file.name))}
    if was_final and earlier and len(present) == len(earlier):
        return folder  # Without starting a pod.
    async with client.open_files(client.cluster, trial) as source:
        listed = await source.files()
        notes = notes_on(trial, listed)
        fetched = await fetch(source, listed, folder, overwrite=True, present=present)
    for name in {file.name for file in present} - {file.name for file in fetched.files}:
        path_inside(folder, name).unlink(missing_ok=True)
    for note in (*notes, *fetched.notes):
        warn(note)
    is_saved = value_at(trial, "status", "files", "state") == "Saved"
    content = {"final": is_saved and is_finished(trial), "files": fetched.files}
    write_atomically(record, json.dumps(content).encode())
    return folder


def _cache_folder(client: Client, trial: Object) -> Path:
    """Return a place that `katib delete` frees, or else one in the user's cache."""
    if client.state_folder:
        own = LocalFiles.of(client.state_folder, trial).folder
        if os.access(own, os.W_OK):
            return own / COPY
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(cache, "pykatib", "files", uid_of(trial)).absolute()


def _read_record(path: Path) -> tuple[list[File], bool]:
    """Return the files of the last fetch, and whether the trial's could change no more."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        record = json.loads(path.read_bytes())
        return split_unsafe([File(*fields) for fields in record["files"]])[0], record["final"]
    return [], False


def _is_intact(file: File, copy: File | None) -> bool:
    return copy is not None and (copy.link == file.link if file.link else copy == file)
