"""A local trial's files: its KATIB_TRIAL_DIR, and what it wrote in its working folder."""

import asyncio
import os
from collections.abc import AsyncGenerator, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from rich.filesize import decimal

from katib_api.files.listing import File, list_files
from katib_api.kube.interface import Cluster, Key
from katib_api.kube.objects import owner_uid, uid_of
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.option_names import option
from katib_api.results.errors import Missing, Unavailable
from katib_api.results.files import printable, why_pruned, with_relative_link
from katib_controller.local.folders import FILES, ROOT, WORK, code_folder, written_folders
from katib_controller.local.workspace.snapshot import MODELS, SNAPSHOT
from katib_controller.local.workspace.written import written_files

_CHUNK_BYTES = 1 << 20
_OUTSIDE = "outside"
_MOST_NAMED = 5
_MODELS = (*MODELS, "model.bin", ".joblib", ".npz", ".pb", ".pkl", ".ubj")


class _Found(NamedTuple):
    file: File
    path: Path


class LocalFiles:
    """A `FileSource` in the state folder."""

    def __init__(self, state: Path, trial: Key, experiment_uid: str | None) -> None:
        self.folder = state.joinpath("trials", *trial)
        self._snapshot = code_folder(state, experiment_uid or "") / SNAPSHOT
        # Where each file of the last listing is, by its name.
        self.paths: dict[str, Path] = {}

    @classmethod
    def of(cls, state: Path, owner: Object) -> "LocalFiles":
        return cls(state, Key.of(owner), owner_uid(owner))

    def scan(self) -> list[File]:
        """List the files. If the two folders share a name, the working folder's go under work/."""
        try:
            own = [
                _Found(self._with_relative_link(file, FILES), self.folder / FILES / file.name)
                for file in list_files(self.folder / FILES)
            ]
            written = list(self._written())
        except OSError as error:
            raise Unavailable(f"cannot list {error.filename}: {error.strerror}.") from error
        prefix, taken = "", {found.file.name for found in own}
        while _clash(taken, {prefix + found.file.name for found in written}):
            prefix = f"{prefix.rstrip('/')}_/" if prefix else f"{WORK}/"
        moved = [_Found(file._replace(name=prefix + file.name), path) for file, path in written]
        self.paths = {file.name: path for file, path in (*own, *moved)}
        return sorted(file for file, _ in (*own, *moved))

    async def files(self) -> list[File]:
        return await asyncio.to_thread(self.scan)

    async def read(self, name: str) -> AsyncGenerator[bytes]:
        path = self.paths[name]
        try:
            with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
                while chunk := await asyncio.to_thread(file.read, _CHUNK_BYTES):
                    yield chunk
        except FileNotFoundError as error:
            raise Missing(f"{printable(name)} has been deleted.") from error
        except OSError as error:
            raise Unavailable(f"cannot read {printable(str(path))}: {error.strerror}.") from error

    def _written(self) -> Iterator[_Found]:
        """Yield what the trial wrote in its working folder, and by `..` around it."""
        root, work = (Path(os.path.realpath(self.folder / name)) for name in (ROOT, WORK))
        for file in written_files(root, self._snapshot):
            path = root / file.name
            if path.is_relative_to(work):
                file = file._replace(name=str(path.relative_to(work)))
                yield _Found(self._with_relative_link(file, WORK), self.folder / WORK / file.name)
            else:
                yield _Found(file._replace(name=f"{_OUTSIDE}/{file.name}"), path)

    def _with_relative_link(self, file: File, folder: str) -> File:
        if file.link is None:
            return file
        path = self.folder / folder
        return with_relative_link(with_relative_link(file, str(path)), os.path.realpath(path))


def open_local_files(state: Path, _: Cluster, owner: Object) -> nullcontext[LocalFiles]:
    if why := why_pruned(owner):
        raise Missing(why)
    return nullcontext(LocalFiles.of(state, owner))


def _clash(first: set[str], second: set[str]) -> bool:
    """Return whether one of them has a file where the other has a file or a folder."""
    pairs = (first, second), (second, first)
    return any(names.intersection(_with_parents(name)) for names, rest in pairs for name in rest)


def _with_parents(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.rpartition("/")[0]


def describe_best_files(state: Path, experiment: Object, state_flag: str = "") -> str | None:
    """Return lines that say how to fetch the best trial's files and name them, if it has any."""
    best = value_at(experiment, "status", "currentOptimalTrial", "bestTrialName")
    if not best:
        return None
    key = Key(Key.of(experiment).namespace, best)
    source = LocalFiles(state.absolute(), key, uid_of(experiment))
    try:
        files = [file for file in source.scan() if file.link is None]
    except Unavailable as error:
        return f"The files of {best}: {error}"
    if not files:
        return None
    lines = []
    named = files
    if len(files) > _MOST_NAMED:
        named = [file for file in files if file.name.endswith(_MODELS)]
        lines = [f"{_shown(folder)}/" for folder in written_folders(state.absolute(), key)]
    # The newest model comes last, where the eye falls.
    named = sorted(named, key=lambda file: (file.name.endswith(_MODELS), file.modified_ns))
    lines += [_shown(source.paths[file.name]) for file in named[-_MOST_NAMED:]]
    how = option(f"katib files {best} --to DIR{state_flag}", in_python="run.best.files()")
    return "\n  ".join([f"{best} left {summary_of(files)}. For a copy: {how}", *lines])


def summary_of(files: list[File]) -> str:
    """Return a count and a size, as in "2 files (3.1 MB)"."""
    size = decimal(sum(file.size for file in files if file.link is None))
    return f"{len(files)} file{'s' * (len(files) != 1)} ({size})"


def _shown(path: Path) -> str:
    here = Path.cwd()
    return printable(str(path.relative_to(here) if path.is_relative_to(here) else path))
