"""Our entries in the race on learning curves, and the Experiment that each stands for."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from benchmarks.search.parameters import Choice, Float, Int, Space
from benchmarks.search.published.training import WORKERS
from katib_api.models.kinds import Object

METRIC = "accuracy"
BUDGET = 520


class Contender(NamedTuple):
    algorithm: str
    stopping: str | None = None
    resumable: bool = False
    # A trial trains at least an epoch, so by default it is the budget that ends the search.
    trials: int = BUDGET


# It has 48 full trainings, and is not held to the budget.
REFERENCE = "auto-48"
CONTENDERS = {
    "auto+pausing": Contender("auto", "auto", resumable=True),
    "auto+auto": Contender("auto", "auto"),
    "auto+asha": Contender("auto", "asha"),
    "random+asha": Contender("random", "asha"),
    "auto-10": Contender("auto", trials=10),
    REFERENCE: Contender("auto", trials=48),
}


def manifest(
    contender: Contender, parameters: Space, seed: int, trainer: Sequence[str] = ("train",)
) -> Object:
    """Return the Experiment. Its trainer gets a NAME=VALUE argument for each parameter."""
    command = [*trainer, *(f"{name}=${{trialParameters.{name}}}" for name in parameters)]
    container = {"name": "trainer", "image": "python", "command": command}
    pod = {"restartPolicy": "Never", "containers": [container]}
    seeding = {"name": "random_state", "value": str(seed)}
    spec = {
        "objective": {"type": "maximize", "objectiveMetricName": METRIC},
        "algorithm": {"algorithmName": contender.algorithm, "algorithmSettings": [seeding]},
        "maxTrialCount": contender.trials,
        "parallelTrialCount": WORKERS,
        "parameters": [_parameter(*parameter) for parameter in parameters.items()],
        "trialTemplate": {
            "resumable": contender.resumable,
            "primaryContainerName": "trainer",
            "trialParameters": [{"name": name, "reference": name} for name in parameters],
            "trialSpec": {
                "apiVersion": "batch/v1",
                "kind": "Job",
                "spec": {"template": {"spec": pod}},
            },
        },
    }
    if contender.stopping:
        spec["earlyStopping"] = {"algorithmName": contender.stopping}
    kind = {"apiVersion": "kubeflow.org/v1beta1", "kind": "Experiment"}
    return {**kind, "metadata": {"name": "lcbench"}, "spec": spec}


def _parameter(name: str, values: Choice | Float | Int) -> dict[str, Any]:
    assert not isinstance(values, Choice), "LCBench has only numbers"
    distribution = "logUniform" if values.log else "uniform"
    space = {"min": str(values.low), "max": str(values.high), "distribution": distribution}
    kind = "int" if isinstance(values, Int) else "double"
    return {"name": name, "parameterType": kind, "feasibleSpace": space}
