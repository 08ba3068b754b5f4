"""Judges a Study's open trials by the rules of its early-stopping algorithm."""

from katib_api.kube.objects import uid_of
from katib_api.metrics.scoring import counted_series
from katib_api.models.tuning import Algorithm, Objective
from katib_api.results.trial_index import TrialIndex
from katib_controller.early_stopping.decision import was_behind, why_stop
from katib_controller.suggestion import wire
from katib_suggestion.in_process import InProcessStopping
from pykatib._local.study.metrics_store import MetricsStore
from pykatib._local.study.reports import Reports

_LATEST_TRIALS = 1000


class EarlyStopping:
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
