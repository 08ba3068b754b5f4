"""The callback for the Trainer of Transformers."""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any

from .files import files_in
from .fit import Fit, Options, report_outside_training
from .libraries import loop_variables, require
from .optimizers import Hyperparameters

transformers = require("transformers", "Transformers", "'transformers[torch]'")

_STATE = "trainer_state.json"


class _NothingLeft(Exception):
    """Leaves a training that was complete, where the Trainer would make one more step."""


class Transformers(Options, transformers.TrainerCallback):  # type: ignore[misc,name-defined]
    """Reports what the Trainer logs, as `train_loss`, `eval_loss` and so on.

    With `checkpoint=True` it resumes from `pykatib.trial_dir()`, and leaves `model/` there.
    """

    __module__ = "pykatib.callbacks"
    _fit: Fit | None = None
    _trainer: Any = None
    _is_training = False

    def on_init_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not self.checkpoint:
            return
        # The Trainer chooses where to resume before it calls any other hook.
        trainer = loop_variables("transformers", "self", "model_init")["self"]
        train = trainer.train

        @wraps(train)
        def resuming(resume_from_checkpoint: Any = None, *rest: Any, **named: Any) -> Any:
            return self._train(
                trainer, lambda start: train(start, *rest, **named), resume_from_checkpoint
            )

        trainer.train = resuming

    def _train(self, trainer: Any, train: Any, start: Any) -> Any:
        fit = self._fit = Fit(self, is_chief=trainer.is_world_process_zero())
        self._trainer, self._step_saved = trainer, fit.saved_step
        # The others must have begun before this ends a training that was complete.
        trainer.callback_handler.callbacks.sort(key=lambda callback: callback is self)
        trainer._load_optimizer_and_scheduler = self._load_optimizer
        try:
            with _shared_folder(trainer) as folder:
                try:
                    result = train(_extract(trainer.args, fit, folder) if fit.saved else start)
                except _NothingLeft:
                    result = self._finish(fit)
        finally:
            del trainer._load_optimizer_and_scheduler
            self._trainer = None
        with _shared_folder(trainer) as folder:
            trainer.save_model(str(folder / "model"), _internal_call=True)
            fit.keep_files(folder)
        return result

    def _hyperparameters(self) -> Hyperparameters:
        trainer = self._trainer
        scheduler = getattr(trainer.lr_scheduler, "scheduler", trainer.lr_scheduler)
        length = trainer.state.max_steps, trainer.args.get_warmup_steps(trainer.state.max_steps)
        schedule = *length, str(trainer.args.lr_scheduler_type)
        return Hyperparameters([trainer.optimizer], [scheduler], schedule)

    def _load_optimizer(self, checkpoint: str | None) -> None:
        fit = self._fit
        assert fit
        given = self._hyperparameters()
        self._summary = given.summary
        type(self._trainer)._load_optimizer_and_scheduler(self._trainer, checkpoint)
        if fit.saved and (fit.is_new_generation or given.summary != fit.saved["hyperparameters"]):
            given.reapply(from_the_start=fit.is_new_generation)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not self.checkpoint:
            self._fit = Fit(self, is_chief=state.is_world_process_zero)
        elif not self._trainer:
            raise ValueError(
                "To checkpoint, this callback must be given when the Trainer is made, as in "
                "Trainer(..., callbacks=[pykatib.callbacks.Transformers(checkpoint=True)])."
            )
        fit = self._fit
        assert fit
        self._is_training, self._first_step = True, state.global_step
        fit.report_history()
        if fit.is_resumable and not fit.saved:
            self._summary = self._hyperparameters().summary
        if fit.saved and not fit.is_new_generation:
            for callback, waited in zip(self._stoppers(), fit.saved["waited"]):
                callback.early_stopping_patience_counter = waited
            if fit.saved["stopped_early"] or state.global_step >= state.max_steps:
                raise _NothingLeft

    def _finish(self, fit: Fit) -> Any:
        trainer = self._trainer
        if trainer.args.load_best_model_at_end and trainer.state.best_model_checkpoint:
            trainer._load_best_model()
        trainer.callback_handler.on_train_end(trainer.args, trainer.state, trainer.control)
        trainer.is_in_train = False
        summary = fit.saved["summary"]
        step = trainer.state.global_step
        return transformers.trainer_utils.TrainOutput(step, summary.get("train_loss", 0.0), summary)

    def _stoppers(self) -> list[Any]:
        callbacks = self._trainer.callback_handler.callbacks
        return [one for one in callbacks if isinstance(one, transformers.EarlyStoppingCallback)]

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        fit, logs = self._fit, logs or {}
        named = {"train_loss" if name == "loss" else name: logs[name] for name in logs}
        named.pop("epoch", None)
        if not (fit and self._is_training):
            # Before a training that evaluates, it would be the untrained model's.
            if state.is_world_process_zero and (fit or args.eval_strategy == "no"):
                report_outside_training(fit, named)
        elif "total_flos" in logs:
            # The closing summary, and the last hook before the best model replaces the latest.
            if fit.is_resumable:
                self._save(fit, summary=dict(logs))
        elif state.global_step > self._first_step:
            fit.report(state.global_step, named)

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._save_if_due(state)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # At an epoch's end, its evaluation may be yet to come.
        if state.epoch % 1 and not control.should_training_stop:
            self._save_if_due(state)

    def _save_if_due(self, state: Any) -> None:
        fit = self._fit
        is_new = fit and fit.is_resumable and state.global_step > self._step_saved
        if fit and is_new and _from_the_chief(fit.is_checkpoint_due()):
            self._save(fit, summary={})

    def _save(self, fit: Fit, summary: dict[str, Any]) -> None:
        trainer = self._trainer
        args, state = trainer.args, trainer.state
        with fit.checkpointing(), _shared_folder(trainer) as folder:
            ours = {"output_dir": str(folder), "save_only_model": False, "push_to_hub": False}
            theirs, best = {name: getattr(args, name) for name in ours}, state.best_model_checkpoint
            vars(args).update(ours)
            try:
                trainer._save_checkpoint(trainer.model_wrapped, None)
            finally:
                vars(args).update(theirs)
                state.best_model_checkpoint = best
            trainer.accelerator.wait_for_everyone()
            members = files_in(folder / f"checkpoint-{state.global_step}", "latest/")
            kept = best if args.load_best_model_at_end else None
            members |= files_in(Path(kept), "best/") if kept else {}
            own = {
                "best": kept and Path(kept).name,
                "hyperparameters": self._summary,
                "waited": [one.early_stopping_patience_counter for one in self._stoppers()],
                "stopped_early": bool(summary) and self._has_stopped_early(),
                "summary": summary,
            }
            fit.save(state.global_step, own, members)
        self._step_saved = state.global_step

    def _has_stopped_early(self) -> bool:
        state = self._trainer.state
        # With this option, SIGTERM too ends the training as if it were done.
        may_be_evicted = getattr(self._trainer.args, "enable_jit_checkpoint", False)
        return (state.global_step < state.max_steps and not may_be_evicted) or any(
            one.early_stopping_patience_counter >= one.early_stopping_patience
            for one in self._stoppers()
        )

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._is_training = False
        if self._fit and args.load_best_model_at_end and state.best_model_checkpoint:
            self._fit.report_kept_model(int(state.best_model_checkpoint.rpartition("-")[2]))


def _extract(args: Any, fit: Fit, folder: Path) -> str:
    """Unpack the checkpoint as one of the Trainer's own, and return its path."""
    with args.main_process_first(local=True):
        if args.local_process_index == 0:
            fit.extract(folder)
            path = folder / "latest" / _STATE
            state = json.loads(path.read_text())
            state["best_model_checkpoint"] = None
            if fit.is_new_generation:
                state.update(global_step=0, epoch=0, log_history=[], best_metric=None)
                state.pop("best_global_step", None)
            elif best := fit.saved["best"]:
                # The working folder that had it may be gone.
                state["best_model_checkpoint"] = place = str(Path(args.output_dir, best))
                shutil.copytree(folder / "best", place, dirs_exist_ok=True)
            path.write_text(json.dumps(state))
    return str(folder / "latest")


def _from_the_chief(value: Any) -> Any:
    return require("accelerate.utils", "Transformers").broadcast_object_list([value])[0]


@contextmanager
def _shared_folder(trainer: Any) -> Iterator[Path]:
    """Make a temporary folder that has one path on all ranks, each of which must take part."""
    folder = Path(_from_the_chief(trainer.is_world_process_zero() and tempfile.mkdtemp()))
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield folder
        trainer.accelerator.wait_for_everyone()
    finally:
        if trainer.is_local_process_zero():
            shutil.rmtree(folder, ignore_errors=True)
