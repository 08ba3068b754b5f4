"""Asks the early stopping `auto` about an Experiment's trials, and carries out its verdicts.

Unlike a rule, a verdict depends on all the trials, so this reconciles Experiments. The look at
each running trial wakes it.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import grpc

from katib_api.algorithms.early_stopping import AUTO, is_auto
from katib_api.kube import conditions
from katib_api.kube.backoff import backoff
from katib_api.kube.cache import Cache
from katib_api.kube.conditions import RUNNING, Cause
from katib_api.kube.interface import Key
from katib_api.kube.objects import owner_key, status_of, uid_of
from katib_api.metrics.scoring import Score
from katib_api.models.baseline import Baseline
from katib_api.models.conditional import Defaults
from katib_api.models.experiment import Experiment
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.models.lenient import parse_lenient
from katib_api.models.suggestion import SuggestionStatus
from katib_api.models.trial import Trial, TrialStatus
from katib_api.results.baseline import baseline_record
from katib_api.results.fields import age_of
from katib_api.results.states import has_ended
from katib_api.results.trial_index import TrialIndexes
from katib_api.results.trial_state import DIVERGED, METRICS_UNAVAILABLE, TrialState
from katib_api.rpc.search_pb2 import ForecastReply, ForecastRequest
from katib_api.rpc.search_pb2_grpc import SearchStub
from katib_controller.config.experiment_specs import ExperimentSpecs
from katib_controller.curves.curve import TrialCurve
from katib_controller.curves.live_series import LiveSeries
from katib_controller.curves.reading import attempts_so_far
from katib_controller.curves.store import CurveStore, History, is_over
from katib_controller.early_stopping import stopping, verdicts
from katib_controller.early_stopping.last_stretch import LastStretch
from katib_controller.early_stopping.verdicts import Action, Change
from katib_controller.experiment.paused_trials import can_pause, is_closing
from katib_controller.runtime.events import Recorder
from katib_controller.runtime.reconciler import Clock, Reconciler
from katib_controller.runtime.waiting import gather_all
from katib_controller.suggestion import wire
from katib_controller.suggestion.calls import (
    TIMEOUT_SECONDS,
    SearchRefused,
    SearchUnavailable,
    search_error,
)
from katib_controller.trial import pausing
from katib_controller.trial.result import record_result
from katib_controller.trial.results_client import ResultsClient, ResultsUnavailable

# The least time between two calls, for each trial that is sent, so large searches cannot hog us.
_INTERVAL_PER_TRIAL = timedelta(milliseconds=1)


@dataclass
class _Asked:
    """What is remembered of an Experiment's last forecast."""

    # All that it depended on, once its verdicts are carried out.
    basis: object = None
    not_before: datetime | None = None
    failures: int = 0
    # The trials that it would have stopped, had they not improved meanwhile.
    spared: set[str] = field(default_factory=set)


class ForecastReconciler(Reconciler):
    def __init__(
        self,
        *,
        experiments: Cache,
        suggestions: Cache,
        trials: Cache,
        indexes: TrialIndexes,
        specs: ExperimentSpecs,
        curves: CurveStore,
        results: ResultsClient,
        channel: grpc.aio.Channel,
        address: str,
        is_local: bool,
        recorder: Recorder,
        clock: Clock,
    ) -> None:
        super().__init__(experiments, recorder, clock)
        self._suggestions = suggestions
        self._trials = trials
        self._indexes = indexes
        self._specs = specs
        self._curves = curves
        self._results = results
        self._stub = SearchStub(channel)
        self._service = f"The suggestion service at {address}"
        self._is_local = is_local
        self._asked: dict[str, _Asked] = {}
        self._wake_owner_on_change(suggestions)
        self._wake_owner_on_change(trials)
        experiments.on_removal(self._forget)

    async def reconcile(self, obj: Object, now: datetime) -> datetime | None:
        if (experiment := self._if_judging(obj)) is None:
            self._forget(obj)
            return None
        asked = self._asked.setdefault(uid_of(obj), _Asked())
        if asked.not_before and self._clock() < asked.not_before:
            return asked.not_before
        try:
            is_settled = await self._judge(obj, experiment, asked)
        except (ResultsUnavailable, SearchUnavailable, SearchRefused) as error:
            self._warn(obj, str(error))
            wait = timedelta(seconds=backoff(asked.failures, first=1, longest=15))
            asked.not_before, asked.failures = self._clock() + wait, asked.failures + 1
            return asked.not_before
        asked.failures = 0
        return None if is_settled else self._clock()

    def _forget(self, obj: Object) -> None:
        self._asked.pop(uid_of(obj), None)

    def _wake(self, obj: Object) -> None:
        # Other Experiments' trials must not pay for a pass. The accepted version may differ.
        if value_at(obj, "spec", "earlyStopping") or uid_of(obj) in self._asked:
            super()._wake(obj)

    def _wake_owner(self, child: Object) -> None:
        if (key := owner_key(child, EXPERIMENT.name)) and (owner := self._objects.get(key)):
            self._wake(owner)

    def _if_judging(self, obj: Object) -> Experiment | None:
        """Return the Experiment if it is under way, with the built-in `auto`."""
        experiment = self._specs.read(obj).value
        if experiment is None or experiment.spec.stop or is_over(obj):
            return None
        if not is_auto(experiment.spec.early_stopping):
            return None
        return None if AUTO in self._specs.plugins_of(obj).early_stoppings else experiment

    def _warn(self, obj: Object, why: str) -> None:
        message = f"The trials run on unjudged: {why}"
        self._recorder.record(obj, stopping.UNAVAILABLE, message, warning=True)

    async def _judge(self, obj: Object, experiment: Experiment, asked: _Asked) -> bool:
        """Ask and act, unless nothing has changed. Return False if it must ask again."""
        uid, namespace = uid_of(obj), obj["metadata"]["namespace"]
        self._indexes.of(uid, namespace).use_defaults(Defaults.of(experiment.spec.parameters))
        history = await self._curves.history(obj)
        index = self._indexes.of(uid, namespace)
        recorded = parse_lenient(Baseline, status_of(obj).get("baseline"))
        # The status may not name it yet.
        if baseline := baseline_record(experiment.spec, index, index.ranking, recorded):
            history = history._replace(baseline=baseline.trial_name)
        suggestion = status_of(next(iter(self._suggestions.children(uid)), {}))
        pauses = not has_ended(obj) and can_pause(experiment, index, is_local=self._is_local)
        closing = has_ended(obj) or is_closing(
            experiment.spec, index, SuggestionStatus.model_validate(suggestion)
        )
        now, stretch = self._now(), None
        age = age_of(obj, now)
        if (seconds := experiment.spec.active_deadline_seconds) is not None:
            stretch = LastStretch.of(history, seconds - age.total_seconds(), now)
        flags = _version(obj), pauses, closing, closing and not index.active, stretch
        if (basis := (flags, verdicts.progress(history))) == asked.basis:
            return True
        line = history.final and history.final.only_line
        if line and all(curve.steps == 1 for curve in history.curves.values()):
            self._warn(obj, stopping.why_no_curve(line))
        if any(verdicts.is_judged(trial, history) for trial in history.trials):
            asked.basis = None
            asked.not_before = self._clock() + len(history.trials) * _INTERVAL_PER_TRIAL
            late = stretch.late if stretch else ()
            curves = {name: curve for name, curve in history.curves.items() if name not in late}
            request = wire.forecast_request(experiment, history.trials, curves, age)
            request.can_pause, request.is_closing = pauses, closing
            forecasts = list((await self._ask(request)).trials)
            latest = self._objects.get(Key.of(obj))
            if not latest or _version(latest) != _version(obj):
                return False
            if stretch:
                slots = experiment.spec.parallel_trial_count
                forecasts = stretch.amend(forecasts, history, slots, is_closing=closing)
            actions = verdicts.plan(forecasts, history, can_pause=pauses)
            asked.spared = await self._carry_out(actions, history, asked.spared)
            if asked.spared:
                return False
        asked.basis = basis
        return True

    async def _ask(self, request: ForecastRequest) -> ForecastReply:
        try:
            reply: ForecastReply = await self._stub.Forecast(request, timeout=TIMEOUT_SECONDS)
        except grpc.aio.AioRpcError as error:
            raise search_error(error, self._service) from error
        return reply

    async def _carry_out(
        self, actions: list[Action], history: History, spared: set[str]
    ) -> set[str]:
        """Make the changes, and return the trials that have since earned another verdict."""
        for action in actions:
            if action.change < Change.PAUSE:
                await self._change_paused(action)
        # All at once, since they train on meanwhile.
        running = {a.trial.name: a for a in actions if a.change in (Change.PAUSE, Change.STOP)}
        are_done = await gather_all(
            self._end_run(action, history.curves[name], is_confirmed=name in spared)
            for name, action in running.items()
        )
        for action in actions:
            if action.change is Change.STOP_PAUSED:
                await self._change_paused(action)
        return {name for name, is_done in zip(running, are_done, strict=True) if not is_done}

    async def _change_paused(self, action: Action) -> None:
        # The write fails if the trial has changed since it was judged.
        status = TrialStatus.model_validate(status_of(action.trial.object))
        match action.change:
            case Change.WITHDRAW:
                pausing.withdraw(status, self._now())
            case Change.PROMOTE:
                pausing.promote(status, action.rank, self._now())
            case Change.STOP_PAUSED:
                pausing.stop(status, action.reason, self._now())
        await self._write_status(action.trial.object, status, self._trials)

    async def _end_run(self, action: Action, judged: TrialCurve, *, is_confirmed: bool) -> bool:
        """Pause or stop a running trial. Return False if a last look calls for another verdict."""
        obj = self._trials.get(Key.of(action.trial.object))
        state = TrialState.of(obj) if obj and uid_of(obj) == uid_of(action.trial.object) else None
        if state is None or state.state != RUNNING or state.cause:
            return True
        trial = Trial.model_validate(state.object)
        curve = TrialCurve((await self._curves.read(state, exactly=True)).scores)
        attempts = await attempts_so_far(trial, self._results)
        if not LiveSeries.of(attempts, trial.status.reruns).series:
            return True  # Its trainer has ended, and its exit decides.
        # A pause can be undone, and so needs no second verdict.
        is_confirmed = is_confirmed or action.change is Change.PAUSE
        direction = trial.spec.objective.type
        if verdicts.is_outdated(judged, curve, direction, is_confirmed=is_confirmed):
            return False
        _end(trial, action, stopping.result_so_far(trial, attempts), curve.steps, self._now())
        await self._write_status(state.object, trial.status, self._trials)
        return True


def _version(experiment: Object) -> object:
    """Return what changes when an Experiment is replaced or edited, or ends."""
    return uid_of(experiment), experiment["metadata"]["generation"], has_ended(experiment)


def _end(trial: Trial, action: Action, result: Score, step: int, now: datetime) -> None:
    """Change the draft status. A trial with no result runs on, unless it has diverged."""
    result = replace(result, steps=step)  # Without those that it did twice.
    if result.objective_value is None:
        if action.change is Change.STOP and result.reason == DIVERGED:
            record_result(trial.status, result)
            cause = Cause(DIVERGED, f"{result.message} It was stopped at step {step}.")
            conditions.finish(trial.status, METRICS_UNAVAILABLE, cause, now)
    elif action.change is Change.PAUSE:
        pausing.pause(trial.status, result, step, action.reason, now)
    else:
        stopping.stop(trial, result, action.reason, now)
