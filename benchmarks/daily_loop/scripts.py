"""Runs one search: `python -m benchmarks.daily_loop.scripts SEARCH FUNCTION TRIALS OPTIONS`.

Each search returns its trials' results, so that a tool is not timed on trials that failed.
"""

import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.local_run import trainer

Function = Callable[..., float]
Results = list[float | None]


def plain_loop(function: Function, trials: int) -> Results:
    return [function(x=random.uniform(-3, 3)) for _ in range(trials)]


def pykatib_tune(function: Function, trials: int, **options: Any) -> Results:
    import pykatib

    space = {"x": pykatib.Float(-3, 3)}
    run = pykatib.tune(function, space, minimize="loss", max_trials=trials, **options)
    return [trial.value for trial in run.trials]


def pykatib_study(function: Function, trials: int) -> Results:
    import pykatib

    study = pykatib.Study({"x": pykatib.Float(-3, 3)}, minimize="loss", algorithm="random")

    def step() -> None:
        trial = study.ask()
        study.tell(trial, function(**trial.parameters))

    _time_steps(step, trials)
    return [trial.value for trial in study.trials]


def optuna_optimize(function: Function, trials: int, is_random: bool, n_jobs: int = 1) -> Results:
    import optuna

    study = optuna.create_study(sampler=optuna.samplers.RandomSampler() if is_random else None)
    study.optimize(lambda trial: function(x=trial.suggest_float("x", -3, 3)), trials, n_jobs=n_jobs)
    return [trial.value for trial in study.trials]


def optuna_study(function: Function, trials: int, storage: str | None = None) -> Results:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(storage=storage, sampler=optuna.samplers.RandomSampler())

    def step() -> None:
        trial = study.ask()
        study.tell(trial, function(x=trial.suggest_float("x", -3, 3)))

    _time_steps(step, trials)
    return [trial.value for trial in study.trials]


def ray_tune(function: Function, trials: int, **options: Any) -> Results:
    # Ray stays on loopback. Without this file it asks the clouds' metadata servers where it is.
    os.environ.update(
        HOME=str(Path.cwd()), RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"
    )
    Path("ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    import ray
    from ray import tune

    ray.init(address="local", include_dashboard=False)
    results = tune.Tuner(
        lambda config: {"loss": function(**config)},
        param_space={"x": tune.uniform(-3, 3)},
        tune_config=tune.TuneConfig(num_samples=trials, **options),
    ).fit()
    return [result.metrics.get("loss") for result in results]


def _time_steps(step: Callable[[], None], count: int) -> None:
    """Take the steps, and write the seconds that they took to the file `seconds`."""
    began = time.monotonic()
    for _ in range(count):
        step()
    Path("seconds").write_text(str(time.monotonic() - began))


def _function(name: str) -> Function:
    if name == "digits":
        from benchmarks.daily_loop.digits import train

        return train
    if name == "command":
        return lambda x: float(subprocess.check_output(trainer(str(x))).partition(b"=")[2])
    return lambda x: (x - 1) ** 2


def main(search: str, function: str, trials: str, options: str) -> None:
    results = globals()[search](_function(function), int(trials), **json.loads(options))
    if len(results) != int(trials) or None in results:
        sys.exit(f"Not every trial of {search} has a result.")


if __name__ == "__main__":
    main(*sys.argv[1:])
