"""A trial's files: the interface that reads them, and what a reader should be told about them."""

import posixpath
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import PurePosixPath
from typing import Protocol

from katib_api.files.listing import File
from katib_api.kube.conditions import PAUSED
from katib_api.kube.interface import Cluster
from katib_api.kube.objects import name_of, true_condition
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import TRIAL, Object
from katib_api.results.states import has_ended
from katib_api.results.trial_state import TrialState


class FileSource(Protocol):
    """One trial's files, which may change while it runs. Its methods raise Unavailable."""

    async def files(self) -> list[File]: ...

    def read(self, name: str) -> AsyncGenerator[bytes]:
        """Yield a listed file's content. Raise Missing if it has been deleted since."""
        ...


# Opens the files of a Trial or a job, with the rights that the Cluster has.
OpenFiles = Callable[[Cluster, Object], AbstractAsyncContextManager[FileSource]]


def is_finished(owner: Object) -> bool:
    return TrialState.of(owner).is_finished if owner["kind"] == TRIAL.name else has_ended(owner)


def why_not_stored(owner: Object) -> str | None:
    """Return why a cluster has none of a trial's files, if its object already tells."""
    if owner["kind"] != TRIAL.name:
        return f"{name_of(owner)} is a job, and a cluster keeps only trials' files."
    if not value_at(owner, "spec", "artifacts"):
        return (
            f"The files of {name_of(owner)} last only as long as its pods. To keep what trials "
            "write in KATIB_TRIAL_DIR, give a new Experiment spec.artifacts, with a claimName or "
            "an S3 url."
        )
    return why_pruned(owner)


def notes_on(owner: Object, files: Sequence[File]) -> list[str]:
    """Return why these may not be all the files."""
    name, status = name_of(owner), value_at(owner, "status", "files") or {}
    if status.get("state") == "Incomplete":
        return [f"The files of {name} are incomplete. {status.get('message', '')}".strip()]
    if not is_finished(owner):
        rest = "so its files may change" if files else "and has no files so far"
        state = "is paused and may go on" if true_condition(owner, PAUSED) else "has not ended"
        return [f"{name} {state}, {rest}."]
    fix = "A trainer keeps a file by writing it in the folder $KATIB_TRIAL_DIR."
    return [] if files else [f"{name} has left no files. {fix}"]


def why_pruned(owner: Object) -> str | None:
    if value_at(owner, "status", "files", "state") != "Pruned":
        return None
    return f"The files of {name_of(owner)} were deleted under spec.artifacts.keepBest."


def with_relative_link(file: File, folder: str) -> File:
    """Return the file, with a link to an absolute path in its own `folder` made relative."""
    if file.link and PurePosixPath(file.link).is_relative_to(folder):
        start = posixpath.dirname(f"{folder}/{file.name}")
        return file._replace(link=posixpath.relpath(file.link, start))
    return file


def split_unsafe(files: Sequence[File]) -> tuple[list[File], list[str]]:
    """Return the files that stay inside any folder they are put in, and a note on each other."""
    names = {file.name for file in files}
    safe, notes = [], []
    for file in files:
        parts = file.name.split("/")
        # With `..` only at its start, a link cannot climb out by way of another link.
        link = file.link and posixpath.normpath(file.link)
        if "\0" in file.name + (link or "") or {"", ".", ".."} & set(parts):
            why = "its name is not that of a file in a folder"
        elif any("/".join(parts[:count]) in names for count in range(1, len(parts))):
            why = "its name leads through a link or another file"
        elif link is not None and (link[:1] in "/" or link.split("/").count("..") >= len(parts)):
            why = f"it is a link to {printable(link)}, which is not among the trial's files"
        else:
            safe.append(file._replace(link=link))
            continue
        notes.append(f"{printable(file.name)} is left out: {why}.")
    return safe, notes


def printable(name: str) -> str:
    """Return a file's name on one line, with an escape for each character that does not print."""
    return "".join(c if c.isprintable() and c != "\\" else repr(c)[1:-1] for c in name)
