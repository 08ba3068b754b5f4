"""A trial's folders: `pykatib.trial_dir`, its home, and the one that it works in."""

from __future__ import annotations

import functools
import os
import tempfile
from pathlib import Path

TRIAL_DIR_VARIABLE = "KATIB_TRIAL_DIR"


def trial_dir() -> Path:
    """Return the folder for this trial's checkpoints and model, which is kept with the trial.

    Outside a trial it is a new temporary folder, the same one for the life of the process.
    """
    given = os.environ.get(TRIAL_DIR_VARIABLE)
    folder = Path(given).absolute() if given else _temporary_folder()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


# A function that uses it must find it under its public name, in any version or none.
trial_dir.__module__ = "pykatib"


def is_in_trial() -> bool:
    return bool(os.environ.get(TRIAL_DIR_VARIABLE))


def ensure_home() -> None:
    """Give a user that the image does not know the home /, as most container runtimes do."""
    try:
        Path.home()
    except (KeyError, RuntimeError):
        os.environ["HOME"] = "/"


def ensure_writable_working_folder() -> None:
    """Move to a folder of links to this one's files, if it is an image's and only root's."""
    if os.access(".", os.W_OK):
        return
    folder = Path(tempfile.mkdtemp(prefix="work-"))
    for entry in Path.cwd().glob("*"):
        (folder / entry.name).symlink_to(entry)
    os.chdir(folder)


@functools.cache
def _temporary_folder() -> Path:
    # It is not removed at exit, because it may hold the only copy of a model.
    return Path(tempfile.mkdtemp(prefix="pykatib-"))
