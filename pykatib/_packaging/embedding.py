"""Puts a function's archive in an Experiment's manifest, or in the state folder."""

import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from pathlib import Path

from katib_api.kube.interface import Cluster
from katib_api.kube.objects import annotations_of, status_of
from katib_api.models import labels
from katib_api.models.job_fields import value_at, walk
from katib_api.models.kinds import EXPERIMENT, TRIAL, Object
from katib_controller.local.forking.protocol import ARCHIVE_VARIABLE as ARCHIVE_VARIABLE

# In an archive for this machine: the function's source, to be searched for paths. It would not run.
SOURCE = "function.txt"

_FOLDER = "functions"


def digest_of(experiment: Object) -> str | None:
    return annotations_of(experiment).get(labels.FUNCTION_DIGEST)


def lacks_archive(experiment: Object) -> bool:
    """Return whether the Experiment calls a function whose archive has not been put in."""
    return any(entry.get("value") == "" for _, entry in _function_containers(experiment))


def container_of(experiment: Object) -> Object:
    """Return the first container that calls the function."""
    return next((container for container, _ in _function_containers(experiment)), {})


def with_archive(experiment: Object, archive: str) -> Object:
    experiment = deepcopy(experiment)
    for _, entry in _function_containers(experiment):
        entry["value"] = archive
    return experiment


def with_archive_of(experiment: Object, stored: Object) -> Object:
    """Return a copy of `experiment` with the archive that `stored` has."""
    entry: Object = next((entry for _, entry in _function_containers(stored)), {})
    return with_archive(experiment, entry.get("value", ""))


def for_this_machine(experiment: Object, state: Path) -> Object:
    """Return a copy that runs the archive with this Python, from a file of any size."""
    experiment = with_archive(experiment, str(_path(state, experiment)).replace("$", "$$"))
    for container, _ in _function_containers(experiment):
        container["command"][0] = sys.executable.replace("$", "$$")
    return experiment


def save_archive(state: Path, experiment: Object, archive: bytes) -> None:
    """Write the Experiment's archive to the state folder, atomically."""
    path = _path(state, experiment)
    path.parent.mkdir(exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as temporary:
        temporary.write(archive)
    Path(temporary.name).replace(path)


def source_in(archive: Path) -> str:
    """Return the function's source from an archive for this machine, or "" if there is none."""
    with suppress(OSError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(archive) as opened:
        return opened.read(SOURCE).decode()
    return ""


async def discard_unused(state: Path, cluster: Cluster) -> None:
    """Delete the state folder's archives that no Experiment uses, and no unfinished Trial."""
    # The files first: one that is written meanwhile has an Experiment that we would not see.
    kept = list((state / _FOLDER).glob("*.zip"))
    used = set(map(digest_of, (await cluster.list(EXPERIMENT)).items))
    if not (unused := [path for path in kept if path.stem not in used]):
        return
    # One from before an edit keeps the archive that it was made with.
    trials = (await cluster.list(TRIAL)).items
    jobs = str([t["spec"].get("runSpec") for t in trials if "completionTime" not in status_of(t)])
    for path in unused:
        if path.name not in jobs:
            path.unlink(missing_ok=True)


def _path(state: Path, experiment: Object) -> Path:
    return state / _FOLDER / f"{digest_of(experiment)}.zip"


def _function_containers(experiment: Object) -> Iterator[tuple[Object, Object]]:
    """Yield each container that calls the function, with the `env` entry that holds the archive."""
    job = value_at(experiment, "spec", "trialTemplate", "trialSpec")
    for path, entry in walk(job):
        if path[-2:-1] == ("env",) and value_at(entry, "name") == ARCHIVE_VARIABLE:
            yield value_at(job, *path[:-2]), entry
