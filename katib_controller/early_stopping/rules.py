"""Fetches and caches the present rules of Experiments with built-in early stopping.

Katib fixes a trial's rules when it is suggested, so the trials that start together are never
judged. These are asked for again as the trials go on.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import grpc

from katib_api.algorithms.early_stopping import STOPPERS, STRATEGY_KEY, best_strategy
from katib_api.metrics.values import number_or_nan
from katib_api.models.experiment import Experiment
from katib_api.models.trial import Trial
from katib_api.models.tuning import StoppingRule
from katib_api.results.trial_state import TrialState
from katib_api.rpc.api_pb2 import GetEarlyStoppingRulesRequest
from katib_api.rpc.api_pb2_grpc import EarlyStoppingStub
from katib_api.rpc.tokens import Grant
from katib_controller.early_stopping.decision import was_behind
from katib_controller.pods.collector_injection import CollectorSettings
from katib_controller.runtime.reconciler import Clock
from katib_controller.suggestion import wire
from katib_controller.suggestion.calls import TIMEOUT_SECONDS, search_error
from katib_controller.trial.results_client import ResultsClient

_LATEST_TRIALS = 1000
_FRESH_FOR = timedelta(seconds=1)
# Long curves take long to read, and should not keep the DB manager busy.
_PAUSE_FACTOR = 10


@dataclass
class _CachedRules:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    rules: list[StoppingRule] = field(default_factory=list)
    fresh_until: datetime | None = None
    # They are not asked for before this, even if a trial has reached a rung.
    not_before: datetime | None = None


class LiveRules:
    def __init__(
        self, channel: grpc.aio.Channel, address: str, db_manager: CollectorSettings, clock: Clock
    ) -> None:
        self._stub = EarlyStoppingStub(channel)
        self._service = f"The suggestion service at {address}"
        self._db_manager = db_manager
        self._clock = clock
        self._cache: dict[str, _CachedRules] = {}

    async def of(
        self, experiment: Experiment, trials: Callable[[], Sequence[TrialState]]
    ) -> list[StoppingRule]:
        """Return the rules, asking again if stale. Raises SearchUnavailable or SearchRefused."""
        cached = self._cache.setdefault(experiment.metadata.uid or "", _CachedRules())
        async with cached.lock:
            began = self._clock()
            is_stale = cached.fresh_until is None or began >= cached.fresh_until
            if is_stale and began >= (cached.not_before or began):
                cached.fresh_until = began + _FRESH_FOR
                try:
                    cached.rules = await self._ask(experiment, trials()[-_LATEST_TRIALS:])
                finally:
                    ended = self._clock()
                    pause = min((ended - began) * _PAUSE_FACTOR, timedelta(minutes=1))
                    cached.not_before = ended + pause
            return cached.rules

    def note_progress(self, experiment: Experiment, before: int, after: int) -> None:
        """Mark the rules as stale if a trial has changed them on its way between two steps."""
        named, cached = (
            experiment.spec.early_stopping,
            self._cache.get(experiment.metadata.uid or ""),
        )
        if named and cached and before != after:
            settings = STOPPERS[named.algorithm_name].read_settings(named)
            if settings.reaches_rung(before, after):
                cached.fresh_until = None

    def forget(self, experiment_uid: str) -> None:
        self._cache.pop(experiment_uid, None)

    async def _ask(
        self, experiment: Experiment, trials: Sequence[TrialState]
    ) -> list[StoppingRule]:
        objective = experiment.spec.objective
        name = objective.objective_metric_name
        request = GetEarlyStoppingRulesRequest(
            experiment=wire.experiment_message(experiment),
            trials=[wire.trial_message(trial, name) for trial in wire.peers(trials, objective)],
            db_manager_address=self._db_manager.db_manager,
        )
        reader = self._db_manager.signer.metadata(
            Grant("read", experiment.metadata.namespace or "")
        )
        metadata = (*reader, (STRATEGY_KEY, objective.strategy(name)))
        try:
            reply = await self._stub.GetEarlyStoppingRules(
                request, timeout=TIMEOUT_SECONDS, metadata=metadata
            )
        except grpc.aio.AioRpcError as error:
            raise search_error(error, self._service) from error
        return wire.read_rules(reply)


async def confirm_stop(trial: Trial, rules: Sequence[StoppingRule], results: ResultsClient) -> bool:
    """Return whether a trial that meets a built-in rule now is to be stopped for it.

    Raises ResultsUnavailable.
    """
    objective = trial.spec.objective
    name = objective.objective_metric_name
    if objective.strategy(name) == best_strategy(objective.type):
        return True  # Its best value can have been no better at an earlier step.
    reports = (entry.metric for entry in await results.reported(trial))
    curve = [number_or_nan(metric.value) for metric in reports if metric.name == name]
    return was_behind(rules, curve, objective)
