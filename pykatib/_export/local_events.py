"""Finds the event files that a job writes on this machine."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from katib_api.jobs.registry import pod_templates
from katib_api.kube.interface import Key
from katib_api.kube.objects import status_of, uid_of
from katib_api.models.job_fields import list_at, value_at
from katib_api.models.kinds import Object
from pykatib._local.state_folder import StateFolder

_NOT_SEARCHED = ("__pycache__", "node_modules", "site-packages")
# A job's times are in whole seconds, and its other replicas may outlast its end for a moment.
_MARGIN_SECONDS = 2


class LocalEvents:
    def __init__(self, state: Path) -> None:
        self._state = state
        # Each file, with a short name for its folder.
        self.files: dict[Path, str] = {}

    async def refresh(self, job: Object) -> None:
        self.files = await asyncio.to_thread(_find, self._state, job)

    def close(self) -> None:
        """There is nothing to remove: the files are read where they are."""


def _find(state: Path, job: Object) -> dict[Path, str]:
    """Return all in the job's own folder, and elsewhere those last written while the job ran."""
    own = state.joinpath("trials", *Key.of(job))
    found = {path: _short_name(path, own) for path in _walk(own, state)}
    began = datetime.fromisoformat(job["metadata"]["creationTimestamp"]).timestamp()
    end = status_of(job).get("completionTime")
    ended = datetime.fromisoformat(end).timestamp() + _MARGIN_SECONDS if end else float("inf")
    for root in _shared_folders(state, job):
        for path in _walk(root, state):
            with suppress(OSError):
                if began <= path.stat().st_mtime <= ended:
                    found.setdefault(path, _short_name(path, root))
    return found


def _shared_folders(state: Path, job: Object) -> list[Path]:
    """Return the job's working folder and its volumes."""
    location = StateFolder(state).location_of(uid_of(job))
    folders = [location.folder, *location.mounts.values()] if location else []
    for found in pod_templates(job):
        volumes = list_at(found.template, "spec", "volumes")
        folders += [Path(path) for v in volumes if (path := value_at(v, "hostPath", "path"))]
    return list(dict.fromkeys(folder.resolve() for folder in folders))


def _walk(root: Path, state: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [
            name
            for name in sorted(subfolders)
            if not (name.startswith(".") or name in _NOT_SEARCHED or Path(folder, name) == state)
        ]
        # An export's files end with `katib-UID`.
        events = (name for name in sorted(names) if "tfevents" in name and ".katib-" not in name)
        yield from (Path(folder, n) for n in events if not n.endswith(".profile-empty"))


def _short_name(path: Path, root: Path) -> str:
    parts = path.parent.relative_to(root).parts
    if parts[:1] == ("pods",):
        parts = parts[1:2] + parts[3:]  # As in pods/POD/volumes/NAME.
    return os.fsencode("/".join(parts) or ".").decode(errors="replace")
