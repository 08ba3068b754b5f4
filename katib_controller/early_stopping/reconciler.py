"""Looks at running trials' metrics, and ends those that meet their rules.

The controller judges, not the sidecar as in Katib: so it works for every collector, and frees all
of a job's replicas. It only writes the result; the trial reconciler then removes the job.
Under `auto` there are no rules, and a look only brings the trial's curve up to date.
"""

from collections.abc import Callable, Sequence
from datetime import datetime

from katib_api.algorithms.early_stopping import is_auto
from katib_api.kube.cache import Cache
from katib_api.kube.conditions import RUNNING, SUCCEEDED
from katib_api.kube.interface import Key
from katib_api.kube.objects import owner_key, owner_uid, status_of, true_condition, uid_of
from katib_api.metrics.scoring import Identity, counted_series
from katib_api.models.experiment import Experiment
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.models.repeats import is_repeat
from katib_api.models.trial import Trial, TrialStatus, continued_trial
from katib_api.results.trial_index import TrialIndex, TrialIndexes
from katib_api.results.trial_state import TrialState
from katib_api.rpc.results_pb2 import Attempt
from katib_api.validation import check_trial
from katib_controller.config.experiment_specs import ExperimentSpecs
from katib_controller.curves.live_series import LiveSeries, curve_identities, is_outranked
from katib_controller.curves.reading import attempts_so_far, next_read
from katib_controller.curves.store import CurveStore
from katib_controller.early_stopping import stopping
from katib_controller.early_stopping.decision import why_stop
from katib_controller.early_stopping.rules import LiveRules, confirm_stop
from katib_controller.runtime.events import Recorder
from katib_controller.runtime.parse_cache import ParseCache
from katib_controller.runtime.reconciler import Clock, Reconciler
from katib_controller.suggestion.calls import SearchRefused, SearchUnavailable
from katib_controller.trial.results_client import ResultsClient, ResultsUnavailable


class EarlyStoppingReconciler(Reconciler):
    def __init__(
        self,
        *,
        trials: Cache,
        indexes: TrialIndexes,
        experiments: Cache,
        specs: ExperimentSpecs,
        rules: LiveRules,
        curves: CurveStore,
        on_curve: Callable[[Key | None], None],
        results: ResultsClient,
        recorder: Recorder,
        clock: Clock,
    ) -> None:
        """`on_curve` is told the Experiment of each curve that is read for a forecast."""
        super().__init__(trials, recorder, clock)
        self._experiments = experiments
        self._indexes = indexes
        self._specs = specs
        self._rules = rules
        self._curves = curves
        self._on_curve = on_curve
        self._results = results
        self._parsed = ParseCache(trials, check_trial)
        # By the UID of each running trial: its objective's series when it was last looked at.
        self._last_series: dict[str, frozenset[Identity]] = {}
        # Likewise, how many values they had.
        self._last_steps: dict[str, int] = {}
        trials.on_removal(self._forget)
        experiments.on_removal(lambda experiment: rules.forget(uid_of(experiment)))

    async def reconcile(self, obj: Object, now: datetime) -> datetime | None:
        state = TrialState.of(obj)
        if state.state != RUNNING or state.cause:
            self._forget(obj)
            return None
        if continued_trial(obj):
            return None  # Its steps are counted from its own start, and compare with nobody's.
        if is_repeat(obj):
            return None
        experiment = self._with_built_in(obj)
        if not experiment and not obj["spec"].get("earlyStoppingRules"):
            return None
        if (checked := self._parsed.of(obj).value) is None:
            return None
        trial = checked.model_copy(update={"status": TrialStatus.model_validate(status_of(obj))})
        try:
            if experiment and is_auto(experiment.spec.early_stopping):
                await self._curves.read(state)
                self._on_curve(owner_key(obj, EXPERIMENT.name))
            else:
                await self._check(obj, trial, experiment)
        except (ResultsUnavailable, SearchUnavailable, SearchRefused) as error:
            message = f"The trial runs on unjudged: {error}"
            self._recorder.record(obj, stopping.UNAVAILABLE, message, warning=True)
        return next_read(trial, self._clock())

    def _wake(self, obj: Object) -> None:
        if true_condition(obj, RUNNING):
            super()._wake(obj)
        else:
            self._forget(obj)

    def _forget(self, trial: Object) -> None:
        self._last_series.pop(uid_of(trial), None)
        self._last_steps.pop(uid_of(trial), None)

    def _with_built_in(self, trial: Object) -> Experiment | None:
        """Return the Trial's Experiment, if that has a built-in early-stopping algorithm."""
        key = owner_key(trial, EXPERIMENT.name)
        owner = self._experiments.get(key) if key else None
        if owner is None or uid_of(owner) != owner_uid(trial):
            return None
        experiment = self._specs.read(owner).value
        plugins = self._specs.plugins_of(owner).early_stoppings
        named = experiment.spec.early_stopping if experiment else None
        is_built_in = named and named.algorithm_name not in plugins
        return experiment if is_built_in else None

    async def _check(self, obj: Object, trial: Trial, experiment: Experiment | None) -> None:
        attempts = await attempts_so_far(trial, self._results)
        objective = trial.spec.objective
        live = LiveSeries.of(attempts, trial.status.reruns)
        had_no_series = not self._last_series.get(uid_of(obj))
        own = self._last_series[uid_of(obj)] = live.identities([objective.objective_metric_name])
        if not live.series:
            return
        rules = trial.spec.early_stopping_rules or []
        if experiment:
            if had_no_series and len(attempts) > 1:
                # An attempt of its own that has crashed may have set the present cut-offs.
                self._rules.forget(experiment.metadata.uid or "")
            if not await self._has_final_series(obj, live, [objective.objective_metric_name]):
                return
            name = objective.objective_metric_name
            steps = sum(one.count for one in live.series if one.metric == name)
            self._rules.note_progress(experiment, self._last_steps.get(uid_of(obj), 0), steps)
            self._last_steps[uid_of(obj)] = steps
            rules = await self._rules.of(experiment, lambda: self._peers(obj, own))
            # That may have taken a while, in which the trial has moved on.
            attempts = await attempts_so_far(trial, self._results) if rules else attempts
            live = LiveSeries.of(attempts, trial.status.reruns)
        reason = why_stop(rules, live.series, objective)
        if not reason or not await self._has_final_series(obj, live, [rule.name for rule in rules]):
            return
        if not experiment or await confirm_stop(trial, rules, self._results):
            await self._stop(obj, trial, attempts, reason)

    def _siblings(self, trial: Object) -> TrialIndex:
        return self._indexes.of(owner_uid(trial) or "", trial["metadata"]["namespace"])

    def _peers(self, trial: Object, own: frozenset[Identity]) -> list[TrialState]:
        """Return the Experiment's trials, less those that run and report another series."""
        # One that has not been looked at yet counts only if the series is as plain as `loss=0.5`.
        is_plain = all(one.kind == "unlabelled" and one.is_plain for one in own)
        return [
            other
            for other in self._siblings(trial).in_order
            if other.state != RUNNING
            or (seen := self._last_series.get(uid_of(other.object))) == own
            or (is_plain and not seen)
        ]

    async def _has_final_series(
        self, trial: Object, live: LiveSeries, metrics: Sequence[str]
    ) -> bool:
        """Return whether these metrics' series are those that will count in the end.

        A finished trial shows which those are.
        """
        own, siblings = live.identities(metrics), self._siblings(trial)
        if finished := siblings.with_state(SUCCEEDED):
            attempts = await self._results.attempts(uid_of(finished[-1].object))
            final = curve_identities(attempts)
            if own <= final:
                return True
            if final and live.rule > 1:
                self._warn_if_no_curve(trial, attempts, metrics)
                return False
        running = (
            self._last_series.get(uid_of(t.object), ()) for t in siblings.with_state(RUNNING)
        )
        return live.is_certain(metrics) and not is_outranked(own, frozenset().union(*running))

    def _warn_if_no_curve(
        self, trial: Object, finished: Sequence[Attempt], metrics: Sequence[str]
    ) -> None:
        counted = [series for _, series in counted_series(finished) if series.metric in metrics]
        if sum(series.count for series in counted) == 1:
            message = f"The trial runs on unjudged: {stopping.why_no_curve(counted[0].line)}"
            self._recorder.record(trial, stopping.UNAVAILABLE, message, warning=True)

    async def _stop(self, obj: Object, trial: Trial, attempts: list[Attempt], reason: str) -> None:
        result = stopping.result_so_far(trial, attempts)
        if result.objective_value is not None:  # Else it would be left with no result.
            stopping.stop(trial, result, reason, self._now())
            await self._write_status(obj, trial.status)
