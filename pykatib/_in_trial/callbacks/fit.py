"""One training's reports and checkpoints, whichever library runs it."""

from __future__ import annotations

import json
import os
import re
import time
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..folder import is_in_trial, trial_dir
from . import files
from .output import numbers_in, write_line, write_report

_GENERATION_VARIABLE = "KATIB_PBT_GENERATION"
# Set in a trial that may be paused.
_PAUSABLE_VARIABLE = "KATIB_CHECKPOINT_GRACE_SECONDS"
_CHECKPOINT = "checkpoint.zip"
# Training goes on for at least this many times as long as the last checkpoint took.
_TRAINING_PER_SAVING = 10

# How many fits of this process have used each folder.
_fits: Counter[str] = Counter()


class Options:
    """The arguments of every callback."""

    def __init__(
        self, *, checkpoint: bool | str = False, checkpoint_seconds: float | None = None
    ) -> None:
        """Report each metric with its step.

        With `checkpoint`, also save into `pykatib.trial_dir()`, resume from there, and leave the
        final model there. Text names a subfolder to use. `checkpoint_seconds` is the least time
        between two checkpoints: by default 10, and 0.1 in a trial that may be paused.
        """
        super().__init__()
        if checkpoint_seconds is None:
            checkpoint_seconds = 0.1 if _PAUSABLE_VARIABLE in os.environ else 10
        is_name = isinstance(checkpoint, str) and re.fullmatch(r"\w[\w.-]*", checkpoint)
        if not (is_name or isinstance(checkpoint, bool)):
            raise ValueError(
                f"checkpoint is {checkpoint!r:.80}. Give True, or the name of a subfolder of "
                'pykatib.trial_dir(), such as "fold-1".'
            )
        if not (isinstance(checkpoint_seconds, (int, float)) and checkpoint_seconds >= 0):
            raise ValueError(
                f"checkpoint_seconds is {checkpoint_seconds!r:.80}. Give a number, 0 or more."
            )
        self.checkpoint, self.checkpoint_seconds = checkpoint, checkpoint_seconds


class Fit:
    """One call of a library's training loop. Only the chief reports and writes.

    Steps are given as the library counts them in this call. Under pbt, where each trial is a fit of
    its own from its parent's weights, they are reported after the ancestors' `earlier_steps`.
    """

    def __init__(self, options: Options, *, is_chief: bool) -> None:
        self.is_chief = is_chief
        self.folder = _next_folder(options.checkpoint) if options.checkpoint else None
        self._path = self.folder / _CHECKPOINT if self.folder and is_in_trial() else None
        self._seconds, self._due = options.checkpoint_seconds, 0.0
        self._generation = os.environ.get(_GENERATION_VARIABLE)
        self.history: list[tuple[int, dict[str, float]]] = []
        # What the callback gave to `save`, and the step at which it did.
        self.saved: dict[str, Any] = {}
        self.saved_step = self.earlier_steps = 0
        self.is_new_generation = False
        if self._path and self._path.exists():
            self._load(self._path)

    def _load(self, path: Path) -> None:
        try:
            state = files.read_state(path)
        except zipfile.BadZipFile as error:
            self.say(f"{path} is damaged ({error}), so training starts over.")
            return
        self.saved, self.earlier_steps = state["library"], state["earlier_steps"]
        self.is_new_generation = state["generation"] != self._generation
        if self.is_new_generation:
            self.earlier_steps += state["step"]
        else:
            self.saved_step, self.history = state["step"], state["history"]
        self.say(f"Resuming from {path}, after step {self.earlier_steps + self.saved_step}.")

    def say(self, message: str) -> None:
        if self.is_chief:
            write_line(f"pykatib: {message}")

    def report(self, step: int, logs: Mapping[str, Any]) -> None:
        if numbers := numbers_in(logs):
            self.history.append((step, numbers))
            self._write(numbers, self.earlier_steps + step)

    def report_history(self) -> None:
        """Report again what came before the checkpoint.

        A crashed attempt's values do not count, and a parent's are another trial's.
        """
        for step, numbers in self.history:
            self._write(numbers, self.earlier_steps + step)

    def report_kept_model(self, step: int) -> None:
        """Repeat the values of an earlier step, so that the latest are the final model's."""
        if any(later > step for later, _ in self.history):
            rows = (numbers for own, numbers in self.history if own == step)
            self._write({name: value for row in rows for name, value in row.items()}, None)

    def _write(self, numbers: Mapping[str, float], step: int | None) -> None:
        if self.is_chief and numbers:
            write_report(numbers, step, is_kept=self.folder is not None)

    @property
    def is_resumable(self) -> bool:
        return self._path is not None

    def is_checkpoint_due(self) -> bool:
        return self.is_resumable and time.monotonic() >= self._due

    @contextmanager
    def checkpointing(self) -> Iterator[None]:
        """Time the making of a checkpoint, and set when the next is due."""
        start = time.monotonic()
        yield
        end = time.monotonic()
        if self._seconds:
            self._due = end + max(self._seconds, _TRAINING_PER_SAVING * (end - start))

    def save(self, step: int, state: Any, members: Mapping[str, Path] | None = None) -> None:
        if self._path and self.is_chief:
            whole = {
                "generation": self._generation,
                "earlier_steps": self.earlier_steps,
                "step": step,
                "history": self.history,
                "library": state,
            }
            files.write_checkpoint(self._path, whole, members or {})

    def extract(self, folder: Path) -> None:
        """Put the files that were given to `save` into a folder."""
        assert self._path
        files.extract_files(self._path, folder)

    def keep_file(self, name: str, content: bytes) -> None:
        if self.folder and self.is_chief:
            with files.replacing(self.folder / name) as file:
                file.write(content)

    def keep_files(self, source: Path) -> None:
        if self.folder and self.is_chief:
            files.copy_files(source, self.folder)


def report_outside_training(fit: Fit | None, logs: Mapping[str, Any]) -> None:
    """Report an evaluation, but under no name of the last fit: it may be of other data."""
    taken = {name for _, numbers in (fit.history if fit else ()) for name in numbers}
    if numbers := {name: value for name, value in numbers_in(logs).items() if name not in taken}:
        write_report(numbers, None)


def _next_folder(checkpoint: bool | str) -> Path:
    """Return a folder that no earlier fit of this trial has used, such as another fold's."""
    name = checkpoint if isinstance(checkpoint, str) else ""
    if not is_in_trial():
        return trial_dir() / name
    _fits[name] += 1
    return trial_dir() / name / (f"fit-{_fits[name]}" if _fits[name] > 1 else "")


def is_first_replica() -> bool:
    """Return whether the variables of a distributed job make this process its chief."""
    config = json.loads(os.environ.get("TF_CONFIG") or "{}")
    if task := config.get("task"):
        first = next((t for t in ("chief", "master") if t in config.get("cluster", ())), "worker")
        return bool(task.get("type") == first and not task.get("index"))
    return os.environ.get("RANK", os.environ.get("OMPI_COMM_WORLD_RANK", "0")) == "0"
