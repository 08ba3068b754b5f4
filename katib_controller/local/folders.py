"""Gives the paths of pods' and trials' files in the state folder. They outlive the pod."""

import os
import shutil
import tempfile
from pathlib import Path

from katib_api.files.listing import list_files
from katib_api.kube.interface import LOG_TAIL_BYTES, Key, LogTail
from katib_api.kube.objects import labels_of, name_of
from katib_api.models import labels
from katib_api.models.kinds import Object
from katib_api.results.files import with_relative_link
from katib_controller.local.disk_space import check_disk_space

# In a trial's folder: what it wrote in its working folder, and its KATIB_TRIAL_DIR.
WORK, FILES = "work", "files"
# There too: the trial's view of the project, into which WORK links, and what was fetched of both.
ROOT, COPY = "root", "copy"


def trial_folder(state: Path, pod: Object) -> Path:
    """Return the folder of the pod's Trial, or of its job if it has none."""
    found = labels_of(pod)
    owner = (
        found.get(labels.TRIAL) or found.get(labels.JOB_NAME) or found.get(labels.BATCH_JOB_NAME)
    )
    return state.joinpath("trials", pod["metadata"]["namespace"], owner or name_of(pod))


def written_folders(state: Path, trial: Key) -> list[Path]:
    """Return the folders in which a trial has left files."""
    folders = (state.joinpath("trials", *trial, name) for name in (WORK, FILES))
    return [folder for folder in folders if folder.is_dir() and any(folder.iterdir())]


def delete_files(state: Path, trial: Key) -> None:
    """Delete what a trial has written, and keep its logs."""
    for name in (COPY, FILES, WORK, ROOT):
        path = state.joinpath("trials", *trial, name)
        shutil.rmtree(path, ignore_errors=True)
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)  # All that can go has gone. This says why the rest cannot.
        else:
            path.unlink(missing_ok=True)


def code_folder(state: Path, experiment_uid: str) -> Path:
    """Return where an Experiment's code is kept."""
    return state / "code" / experiment_uid


def pod_folder(state: Path, pod: Object) -> Path:
    return trial_folder(state, pod) / "pods" / name_of(pod)


def pod_folders(state: Path, job: Object) -> list[Path]:
    """Return the folder of every pod that a job without a Trial has had."""
    return sorted(state.joinpath("trials", *Key.of(job), "pods").glob("*"))


def claim_folder(state: Path, claim: Key) -> Path:
    return state.joinpath("claims", *claim)


def container_log(state: Path, pod: Object, container: str) -> Path:
    """Return the path of the log of the container's latest start."""
    return pod_folder(state, pod) / f"{container}.log"


def copy_once(source: Path, target: Path) -> None:
    """Copy a folder atomically, unless `target` has files, as `katib-launcher --inherit` does."""

    def is_there() -> bool:
        return target.is_dir() and any(target.iterdir())

    if is_there():
        return
    with tempfile.TemporaryDirectory(prefix=".inherit-", dir=target.parent) as scratch:
        try:
            copy = shutil.copytree(source, Path(scratch, "copy"), symlinks=True)
        except shutil.Error:
            check_disk_space(target.parent)  # copytree's own error has no errno.
            raise
        _make_links_relative(copy, source)
        try:
            copy.rename(target)
        except OSError:
            if not is_there():
                raise


def _make_links_relative(copy: Path, source: Path) -> None:
    """Keep links from leading back into `source`. On a cluster, both folders have one path."""
    for file in list_files(copy):
        link = with_relative_link(with_relative_link(file, str(source)), str(source.resolve())).link
        if link and link != file.link:
            (copy / file.name).unlink()
            (copy / file.name).symlink_to(link)


def write_atomically(path: Path, content: bytes) -> None:
    temporary = path.with_name(f".{path.name}.{os.getpid()}")
    temporary.write_bytes(content)
    temporary.replace(path)


def read_tail(path: Path, limit: int = LOG_TAIL_BYTES) -> LogTail | None:
    try:
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - limit, 0))
            return LogTail(file.read(limit), truncated=size > limit)
    except OSError:
        return None
