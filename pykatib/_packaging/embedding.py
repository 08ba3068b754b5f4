"""Where in an Experiment a function travels, and where on this machine it is kept."""

import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from pathlib import Path

from katib_api.kube.interface import Cluster
from katib_api.kube.objects import annotations_of
from katib_api.models import labels
from katib_api.models.job_fields import value_at, walk
from katib_api.models.kinds import EXPERIMENT, Object

# In the trainer: the archive's path, or the archive itself as text.
VARIABLE = "KATIB_FUNCTION"

# In an archive for this machine: the function's source, to be searched for paths. It would not run.
SOURCE = "function.txt"

_FOLDER = "functions"


def digest_of(experiment: Object) -> str | None:
    return annotations_of(experiment).get(labels.FUNCTION_DIGEST)


def lacks_archive(experiment: Object) -> bool:
    return any(entry.get("value") == "" for _, entry in _carriers(experiment))


def container_of(experiment: Object) -> Object:
    """Return the first container that calls the function."""
    return next((container for container, _ in _carriers(experiment)), {})


def with_archive(experiment: Object, archive: str) -> Object:
    experiment = deepcopy(experiment)
    for _, entry in _carriers(experiment):
        entry["value"] = archive
    return experiment


def with_archive_of(experiment: Object, stored: Object) -> Object:
    entry: Object = next((entry for _, entry in _carriers(stored)), {})
    return with_archive(experiment, entry.get("value", ""))


def for_this_machine(experiment: Object, state: Path) -> Object:
    """Run by this very Python, from a file, which may be of any size."""
    experiment = with_archive(experiment, str(_path(state, experiment)).replace("$", "$$"))
    for container, _ in _carriers(experiment):
        container["command"][0] = sys.executable.replace("$", "$$")
    return experiment


def keep(state: Path, experiment: Object, archive: bytes) -> None:
    path = _path(state, experiment)
    path.parent.mkdir(exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(archive)
    Path(draft.name).replace(path)


def source_in(archive: Path) -> str:
    """Return nothing if it is no file, or has no source."""
    with suppress(OSError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(archive) as opened:
        return opened.read(SOURCE).decode()
    return ""


async def discard_unused(state: Path, cluster: Cluster) -> None:
    # The files first: one that is written meanwhile has an Experiment that we would not see.
    kept = list((state / _FOLDER).glob("*.zip"))
    used = set(map(digest_of, (await cluster.list(EXPERIMENT)).items))
    for path in kept:
        if path.stem not in used:
            path.unlink(missing_ok=True)


def _path(state: Path, experiment: Object) -> Path:
    return state / _FOLDER / f"{digest_of(experiment)}.zip"


def _carriers(experiment: Object) -> Iterator[tuple[Object, Object]]:
    """Each container that calls the function, with the variable that holds it."""
    job = value_at(experiment, "spec", "trialTemplate", "trialSpec")
    for path, entry in walk(job):
        if path[-2:-1] == ("env",) and value_at(entry, "name") == VARIABLE:
            yield value_at(job, *path[:-2]), entry
