"""A Study's learning curves, as the controller would send them to the algorithms."""

from collections.abc import Mapping

from katib_api.algorithms.learning_curve import thinned
from katib_api.kube.objects import uid_of
from katib_api.models.tuning import Objective
from katib_api.results.trial_index import TrialIndex
from katib_api.results.trial_state import TrialState
from katib_controller.curves.curve import Curve, TrialCurve, may_have_curve
from katib_controller.curves.store import History, latest_trials
from pykatib._local.study.metrics_store import MetricsStore
from pykatib._local.study.reports import Reports


class Curves:
    def __init__(
        self, objective: Objective, store: MetricsStore, reports: Mapping[str, Reports]
    ) -> None:
        """`reports` are those of the open trials, by name, and are kept up to date."""
        self._metric = objective.objective_metric_name
        self._strategy = objective.strategy(self._metric)
        self._store = store
        self._reports = reports
        self._finished: dict[str, TrialCurve] = {}

    def history(self, index: TrialIndex) -> History:
        trials, final = latest_trials(index)
        curves = {t.name: self._of(t) for t in trials if may_have_curve(t)}
        self._finished = {
            t.name: curves[t.name] for t in trials if t.is_finished and t.name in curves
        }
        full = Curve(dict(curves[final.name].scores)) if final and final.name in curves else None
        return History(trials, {name: one for name, one in curves.items() if one.scores}, full)

    def _of(self, trial: TrialState) -> TrialCurve:
        if trial.name in self._finished:
            return self._finished[trial.name]
        if trial.is_finished:
            values = self._store.curve(uid_of(trial.object), self._metric)
        else:
            values = reports.curve() if (reports := self._reports.get(trial.name)) else []
        return TrialCurve(thinned(values, self._strategy))
