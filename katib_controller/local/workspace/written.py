"""Lists what a trial wrote in its root folder, also before the project's files are pruned."""

import os
from collections.abc import Iterator
from pathlib import Path

from katib_api.files.listing import File, list_files
from katib_controller.local.workspace.layout import UNFINISHED


def written_files(root: Path, snapshot: Path) -> Iterator[File]:
    """Yield the trial's own files, named by their paths below `root`."""
    if root.with_suffix(UNFINISHED).exists():
        return
    for file in list_files(root):
        real = f"/{file.name}"
        if file.link != real and "/__pycache__/" not in real:
            originals = f"{snapshot}{real}", real
            if not any(_is_copy(file, f"{root}{real}", original) for original in originals):
                yield file


def _is_copy(file: File, path: str, original: str) -> bool:
    try:
        found = os.lstat(original)
        if file.link is None:
            is_alike = (found.st_size, found.st_mtime_ns) == (file.size, file.modified_ns)
        else:
            target = os.path.realpath(os.path.join(os.path.dirname(original), file.link))
            is_alike = os.path.islink(original) and os.path.realpath(original) == target
        # A trial's file that was fetched into the project is alike too, but came there later.
        return is_alike and found.st_ctime_ns <= os.lstat(path).st_ctime_ns
    except OSError:
        return False
