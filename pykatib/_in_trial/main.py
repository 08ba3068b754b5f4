"""Calls the function with a trial's parameter values, and reports its results."""

from __future__ import annotations

import inspect
import json
import os
import sys
import traceback
import zipfile
from collections.abc import Generator, Mapping
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from . import literals, reporting, stand_in
from .folder import ensure_home, ensure_writable_working_folder, is_in_trial, trial_dir
from .loading import load_function

# In the archive, beside this package.
METADATA_FILE, PICKLE_FILE = "function.json", "function.pickle"


def main(archive_path: str) -> None:
    """Run the trial. The command-line arguments are --NAME=VALUE for each parameter."""
    with zipfile.ZipFile(archive_path) as archive:
        metadata = json.loads(archive.read(METADATA_FILE))
    sys.path[1:1] = metadata["path"]
    for name, text in metadata["variables"].items():
        os.environ.setdefault(name, text)
    given = (argument[2:].partition("=") for argument in sys.argv[1:])
    values = {
        name: literals.read(text, metadata["kinds"].get(name, literals.LITERAL))
        for name, _, text in given
        if text != literals.INACTIVE
    }
    parameters = literals.nest(values, metadata["layout"])
    os.environ[reporting.METRIC_NAMES_VARIABLE] = ";".join(metadata["metrics"])
    ensure_home()
    ensure_writable_working_folder()
    del sys.argv[1:]  # The function may run a parser of its own.
    try:
        function, definitions = load(archive_path)
    except Exception as error:
        traceback.print_exc()
        sys.exit(_why_not_loaded(error, metadata["python"]))
    # So that the function can pickle them in turn, as torch.save and multiprocessing do.
    worker = ModuleSpec(f"{__package__}.worker", None)
    vars(sys.modules["__main__"]).update(definitions, __spec__=worker)
    try:
        _call(function, parameters, metadata["metrics"])
    except Exception as error:
        _print_without_our_frames(error)
        sys.exit(1)


def load(archive_path: str) -> tuple[Any, dict[str, Any]]:
    """Return the archive's function, and the functions and classes of its script by name."""
    stand_in.install()
    with zipfile.ZipFile(archive_path) as archive, archive.open(PICKLE_FILE) as file:
        metadata = json.loads(archive.read(METADATA_FILE))
        return load_function(file, metadata["magic"], metadata["lines"], metadata["paths"])


def _call(function: Any, parameters: dict[str, Any], metrics: list[str]) -> None:
    # One that goes on from its last checkpoint may have nothing left to report.
    has_checkpoint = is_in_trial() and any(trial_dir().iterdir())
    result = function(**parameters)
    if inspect.iscoroutine(result):
        import asyncio

        result = asyncio.run(result)
    if isinstance(result, Generator):
        try:
            while True:
                _report(next(result), metrics)
        except StopIteration as end:
            result = end.value
    _report(result, metrics)
    path = os.environ.get(reporting.METRICS_FILE_VARIABLE)
    # Of a TFJob's workers, which all have the variable, only the first need report.
    is_first = not json.loads(os.environ.get("TF_CONFIG") or "{}").get("task", {}).get("index")
    if path and is_first and not (has_checkpoint or Path(path).exists()):
        raise ValueError(
            f"the function gave no result. Return or yield {metrics[0]}, or call pykatib.report."
        )


def _report(result: Any, metrics: list[str]) -> None:
    if isinstance(result, Mapping):
        reporting.report(result)
    elif isinstance(result, (tuple, list)):
        raise TypeError(
            f"the function gave a {type(result).__name__}. Give one number or a dict of them, "
            "and for a curve, yield each point."
        )
    elif result is not None:
        reporting.report({metrics[0]: result})


def _print_without_our_frames(error: Exception) -> None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    sys.stdout.flush()
    traceback.print_exception(type(error), error, frames)


def _why_not_loaded(error: Exception, sender: str) -> str:
    """Return advice in the form of a traceback's last line, which a Trial's message quotes."""
    own = f"{sys.version_info[0]}.{sys.version_info[1]}"
    versions = f" This is Python {own}, and it was sent from {sender}." if own != sender else ""
    return (
        f"{type(error).__name__}: {error}. The function cannot be loaded here.{versions} "
        "On a cluster, pass an image= that has the packages it uses, in the versions that you have."
    )
