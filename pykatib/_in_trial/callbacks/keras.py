"""The callback for Keras 3."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import Any

from .fit import Fit, Options, is_first_replica
from .generators import generator_states, restore_generators
from .libraries import loop_variables, require

keras = require("keras", "Keras", "keras tensorflow")

# What Keras's own callbacks remember from one epoch to the next.
_MEMORY = {
    "EarlyStopping": ("wait", "best", "best_epoch", "best_weights", "stopped_epoch"),
    "ReduceLROnPlateau": ("wait", "best", "cooldown_counter"),
    "ModelCheckpoint": ("best",),
    "History": ("epoch", "history"),
}


class Keras(Options, keras.callbacks.Callback):  # type: ignore[misc,name-defined]
    """Reports each epoch's metrics, as `train_loss`, `val_loss` and so on.

    With `checkpoint=True` it resumes from `pykatib.trial_dir()`, and leaves `model.keras` there.
    """

    __module__ = "pykatib.callbacks"
    _batches: Any = None

    def set_params(self, params: Any) -> None:
        super().set_params(params)
        # The others must have judged an epoch, and reset themselves, before this saves or restores.
        hooks = loop_variables("keras", "self", "params")["self"]
        self._others = [callback for callback in hooks.callbacks if callback is not self]
        hooks.callbacks = sorted(hooks.callbacks, key=lambda callback: callback is self)

    def on_train_begin(self, logs: Any = None) -> None:
        is_first = is_first_replica()
        if keras.backend.backend() == "jax":
            is_first = is_first and require("jax", "Keras").process_index() == 0
        fit = self._fit = Fit(self, is_chief=is_first)
        self._first_rate = self._learning_rate()
        if fit.is_resumable:
            self._batches = loop_variables("keras", "epoch_iterator")["epoch_iterator"]
        if fit.saved:
            self._restore(fit.saved)
            fit.report_history()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        fit, logs = self._fit, logs or {}
        # Other entries are those of other callbacks, such as the learning rate.
        trained = {"loss", *self.model.get_metrics_result()}
        trained |= {name for name in logs if f"val_{name}" in logs}
        named = {f"train_{name}" if name in trained else name: logs[name] for name in logs}
        fit.report(epoch + 1, named)
        is_last = self.model.stop_training or epoch + 1 == self.params["epochs"]
        is_due = fit.is_checkpoint_due() or (is_last and fit.is_resumable)
        if is_due:
            with fit.checkpointing():
                fit.save(epoch + 1, self._state())
        elif fit.is_resumable and "TF_CONFIG" in os.environ:
            self._state()  # It may be due on another worker, and reading a variable may need all.

    def on_train_end(self, logs: Any = None) -> None:
        fit, self._batches = self._fit, None
        if fit.saved:
            self.model._initial_epoch = None  # Or the model's next fit would start there too.
        for callback in reversed(self._others):
            if isinstance(callback, keras.callbacks.EarlyStopping) and callback.best_weights:
                fit.report_kept_model(callback.best_epoch + 1)
                break
        if fit.folder:
            with tempfile.TemporaryDirectory() as folder:
                try:
                    self.model.save(Path(folder, "model.keras"))
                except OSError:
                    raise
                except Exception as error:  # A layer's own get_config may raise anything.
                    reason = str(error).strip().partition("\n")[0]
                    fit.say(f"Keeping only the weights, as the model cannot be saved: {reason}")
                    Path(folder, "model.keras").unlink(missing_ok=True)
                    self.model.save_weights(Path(folder, "model.weights.h5"))
                fit.keep_files(Path(folder))

    def _learning_rate(self) -> float | None:
        """Return the learning rate, unless a schedule computes it."""
        rate = getattr(self._inner_optimizer(), "_learning_rate", None)
        return float(rate.numpy()) if isinstance(rate, keras.Variable) else None

    def _inner_optimizer(self) -> Any:
        return getattr(self.model.optimizer, "inner_optimizer", self.model.optimizer)

    def _variables(self) -> list[Any]:
        return [*self.model.variables, *getattr(self.model.optimizer, "variables", ())]

    def _remembering(self) -> list[tuple[Any, tuple[str, ...]]]:
        return [
            (callback, names)
            for kind, names in _MEMORY.items()
            for callback in self._others
            if isinstance(callback, getattr(keras.callbacks, kind))
        ]

    def _state(self) -> dict[str, Any]:
        return {
            "build": self.model.get_build_config(),
            "has_optimizer": getattr(self.model.optimizer, "built", False),
            "variables": [variable.numpy() for variable in self._variables()],
            "first_rate": self._first_rate,
            "has_stopped": bool(self.model.stop_training),
            "generators": generator_states(),
            "shuffles": getattr(self._batches.data_adapter, "_epoch", None),
            "callbacks": [
                {name: getattr(callback, name) for name in names if hasattr(callback, name)}
                for callback, names in self._remembering()
            ],
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        fit, model = self._fit, self.model
        self._restore_variables(saved)
        if self._first_rate is not None and (
            fit.is_new_generation or self._first_rate != saved["first_rate"]
        ):
            self._inner_optimizer().learning_rate = self._first_rate
        if not fit.is_new_generation:
            for (callback, _), memory in zip(self._remembering(), saved["callbacks"]):
                # It would not write again a best model that was lost with the working folder.
                if Path(getattr(callback, "filepath", ".")).exists():
                    vars(callback).update(memory)
                if isinstance(callback, keras.callbacks.History):
                    model.history = callback
            has_ended = saved["has_stopped"] or fit.saved_step >= self.params["epochs"]
            model._initial_epoch = self.params["epochs"] if has_ended else fit.saved_step
            if keras.backend.backend() == "tensorflow" and not has_ended:
                _skip_shuffles(self._batches, len(fit.history))
        if saved["shuffles"] is not None:
            self._batches.data_adapter._epoch = saved["shuffles"]
        restore_generators(saved["generators"])

    def _restore_variables(self, saved: dict[str, Any]) -> None:
        model = self.model
        if not model.built and saved["build"]:
            model.build_from_config(saved["build"])
        if saved["has_optimizer"] and not model.optimizer.built:
            model.optimizer.build(model.trainable_variables)
        variables, values = self._variables(), saved["variables"]
        if [tuple(one.shape) for one in variables] != [one.shape for one in values]:
            raise ValueError(
                f"The checkpoint in {self._fit.folder} is of another model or optimizer. Build the "
                "model before fit, and under pbt do not tune its shape or the kind of optimizer."
            )
        for variable, value in zip(variables, values):
            variable.assign(value)


def _skip_shuffles(batches: Any, epochs: int) -> None:
    """Draw the orders of the epochs that are done, as TensorFlow's generators cannot be saved."""
    if batches.num_batches and not batches.steps_per_epoch:
        is_in_memory = type(batches.data_adapter).__name__ == "ArrayDataAdapter"
        for _ in range(epochs):
            for step, *_, iterator in batches:
                if is_in_memory and not step:
                    next(iterator)
