"""The callback for LightGBM.

To resume, it starts from the saved trees, and replays their rounds with the saved results and no
training. So early stopping and the other callbacks see what they would have seen undisturbed.
"""

from __future__ import annotations

from typing import Any

from .fit import Fit, Options, is_first_replica
from .libraries import loop_variables, require

lightgbm = require("lightgbm", "LightGBM")

# Their new trees change the earlier ones, which LightGBM cannot do to those of an `init_model`.
_CANNOT_GO_ON = ("dart", "rf", "random_forest")
# The Booster's methods that do nothing in a replayed round.
_REPLAYED = ("update", "eval_train", "eval_valid")


class LightGBM(Options):
    """Reports each round's metrics, as `train/auc`, `valid_0/auc` and so on.

    With `checkpoint=True` it resumes from `pykatib.trial_dir()`, and leaves `model.txt` there.
    """

    __module__ = "pykatib.callbacks"
    _training: _Training | None = None

    @property
    def before_iteration(self) -> bool:
        """LightGBM reads this before it bins the data, the last moment to give it earlier trees."""
        if self.checkpoint:
            self._training = _Training(self, loop_variables("lightgbm", "train_set", "params"))
        return True

    def __call__(self, env: Any) -> None:
        if env.iteration == env.begin_iteration:
            loop = loop_variables("lightgbm", "callbacks_after_iter")
            training, self._training = self._training or _Training(self, loop), None
            training.begin(env, loop["callbacks_after_iter"])


class _Training:
    """Runs the callbacks that follow a round, so as to learn when one of them ends the training."""

    def __init__(self, options: Options, loop: dict[str, Any]) -> None:
        if options.checkpoint and "nfold" in loop:
            raise ValueError("lightgbm.cv has no one model to save. Leave out checkpoint=.")
        fit = self._fit = Fit(options, is_chief=is_first_replica())
        # Each round's results as LightGBM gave them, and how many of those are replayed.
        self._results: list[Any] = []
        self._replayed = 0
        fit.history = []
        if fit.saved and (obstacle := self._start_from(fit.saved, loop)):
            fit.say(f"Training starts over, because {obstacle}.")
            fit.saved, fit.earlier_steps = {}, 0

    def _start_from(self, saved: dict[str, Any], loop: dict[str, Any]) -> str:
        """Give the data sets the saved trees as `init_model` does, or return why it cannot be."""
        params, datasets = loop["params"], [loop["train_set"], *loop["reduced_valid_sets"]]
        if any(params.get(key) in _CANNOT_GO_ON for key in ("boosting", "boosting_type", "boost")):
            return "LightGBM cannot continue a dart or rf model"
        if not all(hasattr(one.data, "shape") for one in datasets):
            return "a Dataset's raw data is not in memory. Give arrays, with free_raw_data=False"
        if any(one.init_score is not None for one in datasets):
            return "LightGBM would replace a Dataset's init_score"
        self._earlier = lightgbm.Booster(model_str=saved["model"])
        if not self._fit.is_new_generation:
            self._results = saved["results"][: loop["num_boost_round"]]
            self._replayed = len(self._results)
            if excess := len(saved["results"]) - self._replayed:
                trees = self._earlier.current_iteration() - excess
                self._earlier = lightgbm.Booster(model_str=self._earlier.model_to_string(trees))
        predictor = lightgbm.basic._InnerPredictor.from_booster(self._earlier, params)
        # The predictor only borrows the trees, and the data sets may outlive this training.
        predictor.owner = self._earlier
        for dataset in datasets:
            dataset.free_raw_data = False  # Or it could not be trained on again.
            dataset._set_predictor(predictor)
        return ""

    def begin(self, env: Any, callbacks: list[Any]) -> None:
        self._others, callbacks[:] = list(callbacks), [self._after_round]
        # Under pbt, the ancestors' trees come before this trial's first.
        self._shift = (
            self._fit.earlier_steps - env.begin_iteration if self._fit.earlier_steps else 0
        )
        if self._replayed:
            vars(env.model).update(dict.fromkeys(_REPLAYED, lambda *_, **__: []))

    def _after_round(self, env: Any) -> None:
        fit, booster, done = self._fit, env.model, env.iteration - env.begin_iteration + 1
        results = env.evaluation_result_list
        if done <= self._replayed:
            results[:] = self._results[done - 1]
            if done == self._replayed:
                self._end_replay(booster)
        elif fit.is_resumable:
            self._results.append(list(results))
        first = 0 if fit.earlier_steps else env.begin_iteration
        fit.report(first + done, _named(results, booster))
        rounds = (env.iteration, env.begin_iteration, env.end_iteration)
        shifted = type(env)(booster, env.params, *(n + self._shift for n in rounds), results)
        try:
            for callback in self._others:
                callback(shifted)
        except lightgbm.callback.EarlyStopException as stop:
            self._end(booster, first + done, stop.best_iteration + 1)
            raise
        if env.iteration + 1 == env.end_iteration:
            self._end(booster, first + done, None)
        elif done > self._replayed and fit.is_checkpoint_due():
            self._save(booster, first + done)

    def _end_replay(self, booster: Any) -> None:
        for name in _REPLAYED:
            vars(booster).pop(name, None)

    def _save(self, booster: Any, step: int) -> None:
        with self._fit.checkpointing():
            self._fit.save(step, {"model": booster.model_to_string(), "results": self._results})

    def _end(self, booster: Any, step: int, best: int | None) -> None:
        fit = self._fit
        self._end_replay(booster)
        if fit.is_resumable and len(self._results) > self._replayed:
            self._save(booster, step)
        if best:
            fit.report_kept_model(best - fit.earlier_steps)
        if fit.folder:
            fit.keep_file("model.txt", booster.model_to_string(best).encode())


def _named(results: Any, booster: Any) -> dict[str, float]:
    if isinstance(booster, lightgbm.CVBooster):
        # Before 4.6 the set's name is part of the metric's.
        names = (m.replace(" ", "/", 1) if s == "cv_agg" else f"{s}/{m}" for s, m, *_ in results)
        return {f"{name}-mean": result[2] for name, result in zip(names, results)}
    training = booster._train_data_name
    return {
        f"{'train' if dataset == training else dataset}/{metric}": value
        for dataset, metric, value, *_ in results
    }
