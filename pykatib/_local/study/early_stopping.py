"""Judges a Study's open trials by its early-stopping algorithm: by rules, or by forecasts."""

from collections.abc import Callable
from datetime import timedelta

from katib_api.algorithms.learning_curve import rungs
from katib_api.kube.objects import uid_of
from katib_api.metrics.scoring import counted_series
from katib_api.models.experiment import Experiment
from katib_api.models.tuning import Algorithm, Objective
from katib_api.results.baseline import baseline_record
from katib_api.results.trial_index import TrialIndex
from katib_controller.early_stopping.decision import was_behind, why_stop
from katib_controller.early_stopping.verdicts import plan
from katib_controller.suggestion import wire
from katib_suggestion.in_process import FitFailed, InProcessStopping, forecast
from pykatib._errors import Error
from pykatib._local.study.curves import Curves
from pykatib._local.study.metrics_store import MetricsStore
from pykatib._local.study.reports import Reports

_LATEST_TRIALS = 1000


class ByForecasts:
    def __init__(
        self, experiment: Experiment, curves: Curves, age: Callable[[], timedelta]
    ) -> None:
        self._experiment = experiment
        self._curves = curves
        self._age = age
        # By trial, its steps when it was last asked about.
        self._steps: dict[str, int] = {}

    def why_stop(self, name: str, trials: TrialIndex, reports: dict[str, Reports]) -> str | None:
        """Return why a trial is unlikely to matter, if it has just reached a rung and is."""
        before, steps = self._steps.get(name, 0), len(reports[name].curve())
        self._steps = {n: self._steps[n] for n in reports if n in self._steps} | {name: steps}
        if not any(before < rung for rung in rungs(steps)):
            return None
        history = self._curves.history(trials)
        if baseline := baseline_record(self._experiment.spec, trials, trials.ranking, None):
            history = history._replace(baseline=baseline.trial_name)
        sent = wire.forecast_request(self._experiment, history.trials, history.curves, self._age())
        try:
            reply = forecast(sent)
        except FitFailed as error:
            raise Error(f"{error} Nothing is lost, and the trial may go on.") from error
        actions = plan(reply.trials, history, can_pause=False)
        return next((action.reason for action in actions if action.trial.name == name), None)


class ByRules:
    def __init__(self, algorithm: Algorithm, objective: Objective, store: MetricsStore) -> None:
        self._stopping = InProcessStopping(algorithm, objective)
        self._objective = objective
        self._store = store
        # The finished trials whose curves have been read.
        self._read: set[str] = set()

    def why_stop(self, name: str, trials: TrialIndex, reports: dict[str, Reports]) -> str | None:
        """Return why a trial has fallen behind, if it has. `reports` are all open trials'."""
        peers = []
        for peer in wire.peers(trials.in_order[-_LATEST_TRIALS:], self._objective):
            if not self._stopping.counts(peer.state):
                continue
            if peer.name in reports:
                self._stopping.update(peer.name, reports[peer.name].curve())
            elif peer.name not in self._read:
                metric = self._objective.objective_metric_name
                self._stopping.update(peer.name, self._store.curve(uid_of(peer.object), metric))
                self._read.add(peer.name)
            peers.append(peer.name)
        rules, own = wire.read_rules(self._stopping.rules(peers)), reports[name]
        series = [one for _, one in counted_series([own.attempt()])]
        why = why_stop(rules, series, self._objective)
        return why if why and was_behind(rules, own.curve(), self._objective) else None
