"""YAHPO Gym's surrogates, which are networks that predict a training's validation accuracy.

The folder is a copy of https://github.com/slds-lmu/yahpo_data. The spaces are read from it.
"""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike, NDArray

from benchmarks.search.parameters import Choice, Float, Int, Space, Values
from benchmarks.search.published import optima
from benchmarks.search.published.task import Task

EPOCHS = 52


class _Scenario(NamedTuple):
    # The network's inputs, in order. The first category is the data set.
    categories: str
    numbers: str
    full_fidelity: Mapping[str, float]
    accuracy_output: int
    to_percent: int


SCENARIOS = {
    "lcbench": _Scenario(
        "OpenML_task_id",
        "epoch batch_size learning_rate momentum weight_decay num_layers max_units max_dropout",
        {"epoch": EPOCHS},
        accuracy_output=1,
        to_percent=1,
    ),
    "rbv2_xgboost": _Scenario(
        "task_id booster num.impute.selected.cpo",
        "nrounds eta gamma lambda alpha subsample max_depth min_child_weight colsample_bytree "
        "colsample_bylevel rate_drop skip_drop trainsize repl",
        {"trainsize": 1, "repl": 10},
        accuracy_output=0,
        to_percent=100,
    ),
}


def datasets(folder: Path, scenario: str) -> list[str]:
    ranges = _ranges(folder / scenario)
    return sorted(ranges[SCENARIOS[scenario].categories.split()[0]]["choices"], key=int)


class Surrogate:
    """One data set of a scenario."""

    def __init__(self, folder: Path, scenario: str, dataset: str) -> None:
        self.name = f"{scenario}-{dataset}"
        self._scenario = SCENARIOS[scenario]
        self._folder = folder / scenario
        self._codes = json.loads((self._folder / "encoding.json").read_text())
        self._fixed = {
            self._scenario.categories.split()[0]: dataset,
            **self._scenario.full_fidelity,
        }
        self.parameters: Space = {
            name: _distribution(entry)
            for name, entry in _ranges(self._folder).items()
            if name not in self._fixed
        }
        self.conditions = {
            when["child"]: (when["parent"], when.get("values") or [when["value"]])
            for when in _config_space(self._folder)["conditions"]
        }

    def task(self) -> Task:
        """Return the task of tuning the accuracy after a full training."""
        return Task(
            self.name,
            self.parameters,
            lambda point: float(self._losses(point)[0]),
            lambda: optima.least_loss(self.name, self.parameters, self._losses),
            self.conditions,
        )

    def curve(self, point: Values) -> list[float]:
        """Return LCBench's accuracy after each epoch."""
        losses = self._losses({**point, "epoch": np.arange(1, EPOCHS + 1)})
        return [-loss for loss in losses.tolist()]

    def least_loss_of_any_epoch(self) -> float:
        parameters = {**self.parameters, "epoch": Int(1, EPOCHS)}
        return optima.least_loss(f"{self.name}-curves", parameters, self._losses)

    def _losses(self, columns: Mapping[str, ArrayLike]) -> NDArray[np.float64]:
        """Return the negated accuracies, given each parameter's value or column of values."""
        values: dict[str, Any] = {**self._fixed, **columns}
        # The network was trained with 0 for an inactive number.
        for child, (parent, active) in self.conditions.items():
            values[child] = np.where(np.isin(values[parent], active), values.get(child, 0), 0)
        categories, numbers = self._scenario.categories.split(), self._scenario.numbers.split()
        codes = [np.vectorize(self._codes[name].get)(values[name]) for name in categories]
        rows = np.column_stack(np.broadcast_arrays(*codes, *(values[name] for name in numbers)))
        inputs = {
            "x_cat": rows[:, : len(codes)].astype(np.int32),
            "x_cont": rows[:, len(codes) :].astype(np.float32),
        }
        [outputs] = _network(self._folder).run(None, inputs)
        accuracies = np.asarray(outputs[:, self._scenario.accuracy_output], np.float64)
        return -self._scenario.to_percent * accuracies


@cache
def _network(folder: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(folder / "model.onnx", options)


def _config_space(folder: Path) -> Any:
    return json.loads((folder / "config_space.json").read_text())


def _ranges(folder: Path) -> dict[str, Any]:
    return {entry["name"]: entry for entry in _config_space(folder)["hyperparameters"]}


def _distribution(entry: Mapping[str, Any]) -> Choice | Float | Int:
    if entry["type"] == "categorical":
        return Choice(entry["choices"])
    if entry["type"] == "uniform_int":
        return Int(entry["lower"], entry["upper"], entry["log"])
    # Bounds such as 0.10000000000000002 are not what a user would write.
    return Float(float(f"{entry['lower']:.6g}"), float(f"{entry['upper']:.6g}"), entry["log"])
