"""The callback for Lightning, under either of its names."""

from __future__ import annotations

import pickle
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..folder import trial_dir
from .files import files_in
from .fit import Fit, Options, report_outside_training
from .generators import generator_states, restore_generators
from .libraries import require
from .optimizers import Hyperparameters
from .output import numbers_in

# A Trainer takes only the callbacks of its own package, and either may be imported later.
_PACKAGES = [
    name for name in ("lightning.pytorch", "pytorch_lightning") if find_spec(name.split(".")[0])
]
_BASES = [require(name, "Lightning").Callback for name in _PACKAGES or ["lightning.pytorch"]]

_MODEL = "model.ckpt"
_SPLIT = re.compile(
    r"(?<![A-Za-z])(?i:train(ing)?|val(id(ation)?)?|dev|eval(uation)?|test)(?![a-z])"
)


class Lightning(Options, *_BASES):  # type: ignore[misc]
    """Reports what the module logs, after each epoch and each validation.

    With `checkpoint=True` it resumes from `pykatib.trial_dir()`, and leaves `model.ckpt` there.
    """

    __module__ = "pykatib.callbacks"
    _fit: Fit | None = None

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        # A Tuner tries settings in a fit of its own, and meanwhile takes the callbacks away.
        if stage != "fit" or any(getattr(one, "_early_exit", False) for one in trainer.callbacks):
            return
        fit = self._fit = Fit(self, is_chief=trainer.is_global_zero)
        # The latest values of each loop. Lightning keeps both in one dict, perhaps under one name.
        self._trained: dict[str, float] = {}
        self._validated: dict[str, float] = {}
        if fit.saved:
            self._load(trainer, fit)
        # No hook comes after the schedulers and early stopping have seen the epoch.
        loop, end_epoch = trainer.fit_loop, type(trainer.fit_loop).on_advance_end

        def on_advance_end() -> None:
            end_epoch(loop)
            if self in trainer.callbacks:
                self._after_epoch(trainer, fit)

        loop.on_advance_end = on_advance_end

    def _load(self, trainer: Any, fit: Fit) -> None:
        """Read the checkpoint, for Lightning to restore in place of any `ckpt_path`."""
        connector = trainer._checkpoint_connector

        def resume_start(*_: Any, **options: Any) -> None:
            del connector.resume_start
            with tempfile.TemporaryDirectory() as folder:
                fit.extract(Path(folder))
                # The file is this trial's own, and its hyperparameters may be of any class.
                trusted = {"weights_only": False} if "weights_only" in options else {}
                connector.resume_start(Path(folder, _MODEL), **trusted)
                own = Path(folder, f"generators-{trainer.global_rank}")
                self._generators = pickle.loads(own.read_bytes()) if own.exists() else None
            loaded = connector._loaded_checkpoint
            if fit.is_new_generation:
                for part in ("loops", "callbacks"):
                    loaded.pop(part, None)
            else:
                _find_best_models(trainer, loaded.get("callbacks", {}), fit.saved["trial_dir"])

        connector.resume_start = resume_start

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        fit = self._fit
        assert fit
        if not fit.is_resumable:
            return
        schedulers = [config.scheduler for config in trainer.lr_scheduler_configs]
        length = trainer.max_epochs, trainer.max_steps
        self._hyperparameters = Hyperparameters(trainer.optimizers, schedulers, length)
        fit.report_history()
        if fit.saved and not fit.is_new_generation:
            trainer.should_stop = fit.saved["should_stop"]

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        fit = self._fit
        assert fit
        if not fit.saved:
            return
        if fit.is_new_generation or self._hyperparameters.summary != fit.saved["hyperparameters"]:
            self._hyperparameters.reapply(from_the_start=fit.is_new_generation)
        if self._generators:
            restore_generators(self._generators)
        # The checkpoint is from between two epochs, so the next begins as any other does.
        epochs = trainer.fit_loop.epoch_loop
        for loop in (trainer.fit_loop, epochs, epochs.val_loop):
            loop.on_iteration_done()

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        self._before = dict(trainer.callback_metrics)

    on_test_start = on_validation_start

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if trainer.sanity_checking:
            return
        metrics = trainer.callback_metrics
        new = {
            name: value for name, value in metrics.items() if value is not self._before.get(name)
        }
        named = _labelled(new, "test" if trainer.testing else "val")
        if self._fit and trainer.state.fn == "fit":
            self._note_training(self._before)
            self._validated.update(numbers_in(new))
            self._fit.report(_step(trainer, trainer.current_epoch + 1), named)
        elif trainer.is_global_zero:
            report_outside_training(self._fit, named)

    on_test_end = on_validation_end

    def _note_training(self, metrics: Mapping[str, Any]) -> None:
        for name, number in numbers_in(metrics).items():
            if repr(number) != repr(self._validated.get(name)):  # As nan differs from itself.
                self._trained[name] = number

    def _after_epoch(self, trainer: Any, fit: Fit) -> None:
        metrics, step = trainer.callback_metrics, _step(trainer, trainer.current_epoch)
        self._note_training(metrics)
        fit.report(step, _labelled(self._trained, "train"))
        if not fit.is_resumable:
            return
        is_last = (
            trainer.should_stop
            or trainer.current_epoch == trainer.max_epochs
            or 0 <= trainer.max_steps <= trainer.global_step
        )
        if trainer.strategy.broadcast(is_last or fit.is_checkpoint_due()):
            with fit.checkpointing(), _saved(trainer) as folder:
                own = folder / f"generators-{trainer.global_rank}"
                own.write_bytes(pickle.dumps(generator_states()))
                trainer.strategy.barrier()
                state = {
                    "hyperparameters": self._hyperparameters.summary,
                    "should_stop": bool(trainer.should_stop),
                    "trial_dir": str(trial_dir().resolve()),
                    "metrics": {name: _on_cpu(value) for name, value in metrics.items()},
                }
                fit.save(step, state, files_in(folder))

    def on_fit_end(self, trainer: Any, pl_module: Any) -> None:
        fit = self._fit
        assert fit
        del trainer.fit_loop.on_advance_end
        # The trainer's own code may read them, also where no epoch was left to run.
        for name, value in fit.saved.get("metrics", {}).items():
            trainer.callback_metrics.setdefault(name, value)
        if fit.folder:
            with _saved(trainer) as folder:
                fit.keep_files(folder)


def _find_best_models(trainer: Any, states: dict[str, Any], earlier_dir: str) -> None:
    """Point each ModelCheckpoint at this trial's copies, or start it afresh if its file is lost."""

    def moved(value: Any) -> Any:
        if isinstance(value, dict):
            return {moved(key): item for key, item in value.items()}
        if isinstance(value, str) and Path(value).is_relative_to(earlier_dir):
            return str(trial_dir().resolve() / Path(value).relative_to(earlier_dir))
        return value

    for key, state in list(states.items()):
        if best := moved(state.get("best_model_path")):
            states[key] = {name: moved(value) for name, value in state.items()}
            if not trainer.strategy.broadcast("://" in best or Path(best).exists()):
                del states[key]


@contextmanager
def _saved(trainer: Any) -> Iterator[Path]:
    """Save Lightning's checkpoint into a temporary folder. Every rank must take part."""
    folder = Path(trainer.strategy.broadcast(trainer.is_global_zero and tempfile.mkdtemp()))
    folder.mkdir(parents=True, exist_ok=True)
    try:
        trainer.save_checkpoint(folder / _MODEL, weights_only=False)
        yield folder
        trainer.strategy.barrier()
    finally:
        if trainer.local_rank == 0:
            shutil.rmtree(folder, ignore_errors=True)


def _step(trainer: Any, epochs: int) -> int:
    """Return the number of epochs, or of optimizer steps if validation comes within epochs."""
    interval = trainer.val_check_interval
    return epochs if isinstance(interval, float) and interval == 1 else int(trainer.global_step)


def _labelled(metrics: Mapping[str, Any], split: str) -> dict[str, Any]:
    """Put the split before each name that has none, and leave out Lightning's second copies."""
    return {
        name if _SPLIT.search(name) else f"{split}{'/' if '/' in name else '_'}{name}": value
        for name, value in metrics.items()
        if not (name.endswith(("_step", "_epoch")) and name.rpartition("_")[0] in metrics)
    }


def _on_cpu(value: Any) -> Any:
    return value.detach().cpu() if hasattr(value, "detach") else value
