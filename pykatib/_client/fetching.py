"""Copies a trial's files into a folder: all of them or none, and nothing outside that folder."""

import filecmp
import os
import tempfile
from collections.abc import Collection, Iterable, Mapping
from contextlib import aclosing, suppress
from pathlib import Path
from typing import NamedTuple

from katib_api.files.listing import File
from katib_api.models.option_names import option
from katib_api.results.errors import Missing, Unavailable
from katib_api.results.files import FileSource, printable, split_unsafe
from pykatib._errors import BadInput

# How often a file that changes while it is read is read again.
_ROUNDS = 3
_MOST_NAMED = 3


class Fetched(NamedTuple):
    files: list[File]
    notes: list[str]


async def fetch(
    source: FileSource,
    listed: list[File],
    folder: Path,
    *,
    overwrite: bool = False,
    present: Collection[File] = (),
) -> Fetched:
    """Copy the files that `source` has `listed`, but for those known to be `present` already.

    Without `overwrite`, raise BadInput if `folder` has a different file under one of their names.
    """
    try:
        # What can be told without the content is told before a long download.
        _check_places(folder, split_unsafe(listed)[0], {}, overwrite=overwrite)
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".katib-fetch-", dir=folder) as scratch:
            staged: dict[File, Path] = {}
            fetched = await _stage(source, listed, Path(scratch), staged, present)
            _check_places(folder, staged, staged, overwrite=overwrite)
            # Links last: where names ignore case, one could otherwise stand in for a folder.
            for file in sorted(staged, key=lambda file: file.link is not None):
                _check_parents(folder, file.name)
                (folder / file.name).parent.mkdir(parents=True, exist_ok=True)
                staged[file].replace(folder / file.name)
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        fix = option("Choose another folder", in_python="It must be writable, and have room")
        raise BadInput(f"cannot write to {folder}: {cause}. {fix}.") from error
    return fetched


async def _stage(
    source: FileSource,
    listed: list[File],
    scratch: Path,
    staged: dict[File, Path],
    present: Collection[File],
) -> Fetched:
    """Download into `scratch`, until a listing shows that no file has changed meanwhile."""
    for number in range(_ROUNDS):
        wanted, notes = split_unsafe(listed)
        for outdated in staged.keys() - set(wanted):
            staged.pop(outdated).unlink()
        sizes = {}
        for index, file in enumerate(wanted):
            if file not in staged and file not in present:
                path, sizes[file] = scratch / f"{number}-{index}", -1
                with suppress(Missing):
                    sizes[file], staged[file] = await _download(source, file, path), path
        before, listed = listed, await source.files()
        unchanged = set(split_unsafe(listed)[0])
        if short := [f.name for f, size in sizes.items() if size != f.size and f in unchanged]:
            raise Unavailable(f"the store lists {_some(short)}, but does not have all the content.")
        if listed == before:
            break
    if changed := [file.name for file in wanted if file not in unchanged]:
        notes.append(f"The trainer kept changing {_some(changed)}, so the copy may be partial.")
    return Fetched([file for file in wanted if file in staged or file in present], notes)


async def _download(source: FileSource, file: File, path: Path) -> int:
    """Write the file to `path`, and return its size."""
    if file.link is not None:
        os.symlink(file.link, path)  # noqa: PTH211 - Path would edit the target.
        return file.size
    path.touch(0o777 if file.is_executable else 0o666)
    with path.open("wb") as copy:
        async with aclosing(source.read(file.name)) as chunks:
            async for chunk in chunks:
                copy.write(chunk)
    with suppress(OverflowError):
        os.utime(path, ns=(file.modified_ns, file.modified_ns))
    return path.stat().st_size


def _check_places(
    folder: Path, files: Iterable[File], staged: Mapping[File, Path], *, overwrite: bool
) -> None:
    different = []
    for file in files:
        path = folder / file.name
        _check_parents(folder, file.name)
        if path.is_dir() and not path.is_symlink():
            raise _in_the_way(path, "a folder, where the trial has a file")
        if not overwrite and os.path.lexists(path) and _differs(path, file, staged.get(file)):
            different.append(file.name)
    if different:
        raise BadInput(
            f"{folder} already has {_some(different)}, with other content. Nothing was copied. "
            "Choose another folder, or pass --overwrite."
        )


def _differs(path: Path, file: File, copy: Path | None) -> bool:
    if file.link is not None or path.is_symlink():
        return not path.is_symlink() or str(path.readlink()) != file.link
    # Equal sizes and times prove nothing: parallel trials write their models in the same instant.
    return not filecmp.cmp(path, copy, shallow=False) if copy else path.stat().st_size != file.size


def _check_parents(folder: Path, name: str) -> None:
    for parent in reversed(Path(name).parents[:-1]):
        path = folder / parent
        if path.is_symlink() or path.is_file():
            kind = "link" if path.is_symlink() else "file"
            raise _in_the_way(path, f"a {kind}, where the trial has a folder")


def _in_the_way(path: Path, what: str) -> BadInput:
    return BadInput(f"{printable(str(path))} is {what}. Move it out of the way.")


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(printable, names[:_MOST_NAMED])) + more
