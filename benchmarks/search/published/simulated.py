"""Stands in for the controller in simulated time. What suggests and judges is the real thing.

Points come from the service's `Suggest`, with the curves so far. The verdicts of the early stopping
`auto` come from its `Forecast`, whenever a trial reaches a rung or ends. Those of `asha` come from
its policy and the controller's `why_stop`. `live` holds this against `katib run`.
"""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import grpc

from benchmarks.search.optimizers import Service
from benchmarks.search.parameters import Values
from benchmarks.search.published.contenders import METRIC
from benchmarks.search.published.training import Training
from katib_api.algorithms import learning_curve
from katib_api.models.experiment import Experiment
from katib_api.rpc import results_pb2
from katib_api.rpc.api_pb2 import TrialStatus
from katib_api.rpc.search_pb2 import Curve, TrialForecast
from katib_controller.early_stopping.decision import why_stop
from katib_controller.suggestion import wire
from katib_suggestion._early_stopping.policy import as_losses, policy_for
from katib_suggestion._messages import write_rules

_EPOCH = timedelta(minutes=1)


class Controller:
    def __init__(
        self, channel: grpc.Channel, experiment: Experiment, curve: Callable[[Values], list[float]]
    ) -> None:
        self._spec = experiment.spec
        self._service = Service(channel, wire.experiment_message(experiment))
        self._curve = curve
        self._trainings: list[Training] = []
        self._paused: set[Training] = set()
        # The paused trainings that are to take the next free workers, in order.
        self._promoted: list[Training] = []
        self._now = datetime(2024, 1, 31, tzinfo=UTC)

    def start(self, count: int) -> list[Training]:
        new = self._new_trainings(count - len(self._promoted))
        if not (new or self._promoted or self._running) and self._paused:
            self._follow_forecast()
        resumed, self._promoted = self._promoted[:count], self._promoted[count:]
        for training in resumed:
            self._record(training, TrialStatus.RUNNING)
        return resumed + new

    def judge(self, running: list[Training]) -> list[Training]:
        self._now += _EPOCH
        for training in running:
            self._record(
                training, TrialStatus.SUCCEEDED if training.is_complete else TrialStatus.RUNNING
            )
        if stopping := self._spec.early_stopping:
            if stopping.algorithm_name != "auto":
                self._apply_rules()
            elif any(t.is_complete or t.epochs in learning_curve.rungs(t.epochs) for t in running):
                self._follow_forecast()
        return self._running

    @property
    def _running(self) -> list[Training]:
        trials = zip(self._trainings, self._service.trials, strict=True)
        return [t for t, message in trials if message.status.condition == TrialStatus.RUNNING]

    @property
    def _trials_left(self) -> int:
        return (self._spec.max_trial_count or 0) - len(self._trainings)

    def _new_trainings(self, count: int) -> list[Training]:
        if (count := min(count, self._trials_left)) <= 0:
            return []
        points = enumerate(self._service.ask(count), len(self._trainings))
        new = [Training(number, self._curve(point)) for number, point in points]
        for training in new:
            self._service.trials[training.number].status.start_time = self._timestamp
        self._trainings += new
        return new

    def _apply_rules(self) -> None:
        assert self._spec.early_stopping
        policy = policy_for(self._spec.early_stopping)
        digests = [policy.digest(as_losses(t.reported, maximize=True)) for t in self._trainings]
        rules = wire.read_rules(write_rules(METRIC, policy.cut_offs(digests), maximize=True))
        for training in self._running:
            best = max(training.reported)
            series = results_pb2.Series(metric=METRIC, count=training.epochs, max=best)
            if why_stop(rules, [series], self._spec.objective):
                self._record(training, TrialStatus.EARLYSTOPPED)

    def _follow_forecast(self) -> None:
        forecasts = self._service.forecast(
            can_pause=self._spec.trial_template.resumable, is_closing=not self._trials_left
        )
        by_name = {self._service.trials[t.number].name: t for t in self._trainings}
        self._promoted = []
        for forecast in forecasts:
            training = by_name[forecast.trial]
            if forecast.verdict != TrialForecast.CONTINUE:
                is_paused = forecast.verdict == TrialForecast.PAUSE
                self._record(training, TrialStatus.EARLYSTOPPED, is_paused=is_paused)
            elif training in self._paused:
                self._promoted.append(training)

    def _record(
        self,
        training: Training,
        condition: "TrialStatus.TrialConditionType.ValueType",
        is_paused: bool = False,
    ) -> None:
        """Bring a trial's message and its curve up to date."""
        if is_paused and training in self._paused:
            return
        (self._paused.add if is_paused else self._paused.discard)(training)
        trial = self._service.trials[training.number]
        trial.status.condition = condition
        trial.status.ClearField("observation")
        if condition != TrialStatus.RUNNING:
            trial.status.observation.metrics.add(name=METRIC, value=repr(max(training.reported)))
            trial.status.completion_time = "" if is_paused else self._timestamp
        scores = learning_curve.thinned(training.reported, "max")
        earlier = self._service.curves.get(training.number, Curve())
        self._service.curves[training.number] = Curve(
            trial=trial.name,
            steps=scores.keys(),
            scores=scores.values(),
            is_paused=is_paused,
            paused_at=training.epochs if is_paused else earlier.paused_at,
        )
        self._service.changed.add(training.number)

    @property
    def _timestamp(self) -> str:
        return f"{self._now:%Y-%m-%dT%H:%M:%SZ}"
