"""The callback for XGBoost.

To resume, it loads the saved trees, and replays their rounds with the saved results and no
training. So early stopping and the other callbacks see what they would have seen undisturbed.
"""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from .fit import Fit, Options, is_first_replica
from .libraries import loop_variables, require

xgboost = require("xgboost", "XGBoost")


class XGBoost(Options, xgboost.callback.TrainingCallback):  # type: ignore[misc,name-defined]
    """Reports each round's metrics, as `train/auc`, `validation_0/auc` and so on.

    With `checkpoint=True` it resumes from `pykatib.trial_dir()`, and leaves `model.ubj` there.
    """

    __module__ = "pykatib.callbacks"

    def before_training(self, model: Any) -> Any:
        self._training = _Training(self, model)
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        self._training.before_round(epoch, evals_log)
        return False

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        self._training.report_round()
        return False

    def after_training(self, model: Any) -> Any:
        self._training.end()
        # An estimator keeps its callbacks, and may be pickled with them.
        del self._training
        return model


class _Training:
    def __init__(self, options: Options, booster: Any) -> None:
        if options.checkpoint and not isinstance(booster, xgboost.Booster):
            raise ValueError("xgboost.cv has no one model to save. Leave out checkpoint=.")
        is_chief = is_first_replica() and xgboost.collective.get_rank() == 0
        fit = self._fit = Fit(options, is_chief=is_chief)
        self._booster = booster
        self._log: Any = {}
        # The rounds of an `xgb_model`, which come before this training's first.
        self._first = 0 if fit.earlier_steps else booster.num_boosted_rounds()
        self._begun = self._reported = self._replayed = 0
        fit.history = []
        if fit.saved:
            loop = loop_variables("xgboost", "params", "num_boost_round", "callbacks")
            self._params, self._callbacks = loop["params"], loop["callbacks"]
            if not fit.is_new_generation:
                self._replayed = min(fit.saved["rounds"], loop["num_boost_round"])

    def before_round(self, epoch: int, log: Any) -> None:
        fit, booster = self._fit, self._booster
        if epoch == 0 and fit.saved:
            self._load(fit.saved)
        if epoch > self._replayed and fit.is_checkpoint_due():
            self._save()
        self._log, self._begun = log, epoch + 1
        self._end_replay()
        if epoch < self._replayed:
            sets = fit.saved["log"].items()
            results = (f"\t{s}-{m}:{curve[epoch]}" for s, log in sets for m, curve in log.items())
            line = f"[{epoch}]{''.join(results)}"
            vars(booster).update(update=lambda *_, **__: None, eval_set=lambda *_, **__: line)

    def _load(self, saved: dict[str, Any]) -> None:
        """Load the trees, once early stopping has counted those that the training began with."""
        booster, earlier = self._booster, xgboost.Booster(model_file=saved["model"])
        if not self._fit.is_new_generation and (excess := saved["rounds"] - self._replayed):
            earlier = earlier[: earlier.num_boosted_rounds() - excess]
        booster.load_model(earlier.save_raw())
        booster.set_attr(best_iteration=None, best_score=None)
        booster.set_param(self._params)
        config = json.loads(booster.save_config())
        if saved["generator"]:
            config["learner"]["generic_param"]["rng_state"] = saved["generator"]
            booster.load_config(json.dumps(config))
        for callback in self._callbacks:
            if self._fit.earlier_steps and isinstance(callback, xgboost.callback.EarlyStopping):
                callback.starting_round = self._fit.earlier_steps

    def _end_replay(self) -> None:
        for name in ("update", "eval_set"):
            vars(self._booster).pop(name, None)

    def report_round(self) -> None:
        if self._reported == self._begun:
            return
        self._reported, named = self._begun, {}
        for dataset, curves in self._log.items():
            for metric, curve in curves.items():
                value = curve[-1]
                if isinstance(value, tuple):  # The mean and the deviation over folds.
                    metric, value = f"{metric}-mean", value[0]
                named[f"{dataset}/{metric}"] = value
        self._fit.report(self._first + self._begun, named)

    def _save(self) -> None:
        with self._fit.checkpointing():
            settings = json.loads(self._booster.save_config())["learner"]["generic_param"]
            state = {
                "model": self._booster.save_raw(),
                "generator": settings.get("rng_state"),
                "rounds": self._begun,
                "log": self._log,
            }
            self._fit.save(self._first + self._begun, state)

    def end(self) -> None:
        fit, kept = self._fit, self._booster
        self._end_replay()
        self.report_round()  # A callback that stops the training keeps later ones from running.
        if fit.is_resumable and self._begun > self._replayed:
            self._save()
        best = int(kept.attr("best_iteration") or -1) + 1
        if best > self._first:  # An earlier one came with the `xgb_model`.
            with suppress(xgboost.core.XGBoostError):  # A linear model has no rounds to take off.
                kept = kept[:best] if fit.folder else kept
                fit.report_kept_model(best - fit.earlier_steps)
        if fit.folder:
            fit.keep_file("model.ubj", kept.save_raw("ubj"))
