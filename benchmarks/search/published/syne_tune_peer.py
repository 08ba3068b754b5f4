"""Syne Tune's schedulers with their defaults, given the calls that its Tuner would make."""

from datetime import UTC, datetime
from typing import Any

import numpy as np
from syne_tune import config_space
from syne_tune.backend.trial_status import Trial
from syne_tune.optimizer.baselines import ASHA, ASHACQR
from syne_tune.optimizer.scheduler import SchedulerDecision

from benchmarks.search.parameters import Choice, Float, Int
from benchmarks.search.published.training import Training
from benchmarks.search.published.yahpo import EPOCHS, Surrogate

_SCHEDULERS = {"syne-tune-asha": ASHA, "syne-tune-cqr": ASHACQR}


class SyneTune:
    def __init__(self, name: str, surrogate: Surrogate, seed: int) -> None:
        # CQR draws its quantiles from the global generator.
        np.random.seed(seed)
        self._scheduler = _SCHEDULERS[name](
            {parameter: _domain(values) for parameter, values in surrogate.parameters.items()},
            metric="accuracy",
            time_attr="epoch",
            max_t=EPOCHS,
            do_minimize=False,
            random_seed=seed,
        )
        self._surrogate = surrogate
        self._trials: list[Trial] = []

    def start(self, count: int) -> list[Training]:
        return [self._start_trial() for _ in range(count)]

    def _start_trial(self) -> Training:
        trial = Trial(len(self._trials), self._scheduler.suggest().config, datetime.now(UTC))
        self._trials.append(trial)
        self._scheduler.on_trial_add(trial)
        return Training(trial.trial_id, self._surrogate.curve(trial.config))

    def judge(self, running: list[Training]) -> list[Training]:
        return [training for training in running if self._goes_on(training)]

    def _goes_on(self, training: Training) -> bool:
        trial = self._trials[training.number]
        result = {"accuracy": training.reported[-1], "epoch": training.epochs}
        if self._scheduler.on_trial_result(trial, result) == SchedulerDecision.CONTINUE:
            return True
        self._scheduler.on_trial_remove(trial)
        return False


def _domain(values: Choice | Float | Int) -> Any:
    if isinstance(values, Choice):
        return config_space.choice(list(values.choices))
    if isinstance(values, Int):
        make = config_space.lograndint if values.log else config_space.randint
    else:
        make = config_space.loguniform if values.log else config_space.uniform
    return make(values.low, values.high)
