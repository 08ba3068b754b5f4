"""Looks at running trials' metrics, and ends those that meet their rules.

The controller judges, not the sidecar as in Katib: so it works for every collector, and frees all
of a job's replicas. It only writes the result; the trial reconciler then removes the job.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from katib_api.kube import conditions
from katib_api.kube.cache import Cache
from katib_api.kube.conditions import RUNNING, SUCCEEDED, Cause
from katib_api.kube.objects import owner_key, owner_uid, status_of, true_condition, uid_of
from katib_api.metrics.scoring import Identity, counted_series, score_objective
from katib_api.models.experiment import Experiment
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.models.trial import Trial, TrialStatus, continued_trial
from katib_api.results.trial_index import TrialIndex, TrialIndexes
from katib_api.results.trial_state import EARLY_STOPPED, TrialState
from katib_api.rpc.results_pb2 import Attempt
from katib_api.validation import check_trial
from katib_controller.config.experiment_specs import ExperimentSpecs
from katib_controller.early_stopping.decision import why_stop
from katib_controller.early_stopping.live_series import LiveSeries, curve_identities, is_outranked
from katib_controller.early_stopping.rules import LiveRules, confirm_stop
from katib_controller.runtime.events import Recorder
from katib_controller.runtime.parse_cache import ParseCache
from katib_controller.runtime.reconciler import Clock, Reconciler
from katib_controller.suggestion.calls import SearchRefused, SearchUnavailable
from katib_controller.trial import reports
from katib_controller.trial.result import record_result, why_not_best
from katib_controller.trial.results_client import ResultsClient, ResultsUnavailable

# No watch reports a new point. A trial runs on for at most about a twentieth of its time so far.
_SHORTEST_PAUSE = timedelta(seconds=0.5)
_LONGEST_PAUSE = timedelta(seconds=15)


class EarlyStoppingReconciler(Reconciler):
    def __init__(
        self,
        *,
        trials: Cache,
        indexes: TrialIndexes,
        experiments: Cache,
        specs: ExperimentSpecs,
        rules: LiveRules,
        results: ResultsClient,
        recorder: Recorder,
        clock: Clock,
    ) -> None:
        super().__init__(trials, recorder, clock)
        self._experiments = experiments
        self._indexes = indexes
        self._specs = specs
        self._rules = rules
        self._results = results
        self._parsed = ParseCache(trials, check_trial)
        # By the UID of each running trial: its objective's series when it was last looked at.
        self._last_series: dict[str, frozenset[Identity]] = {}
        trials.on_removal(self._forget)
        experiments.on_removal(lambda experiment: rules.forget(uid_of(experiment)))

    async def reconcile(self, obj: Object, now: datetime) -> datetime | None:
        state = TrialState.of(obj)
        if state.state != RUNNING or state.cause:
            self._forget(obj)
            return None
        if continued_trial(obj):
            return None  # Its steps are counted from its own start, and compare with nobody's.
        experiment = self._with_live_rules(obj)
        if not experiment and not obj["spec"].get("earlyStoppingRules"):
            return None
        if (checked := self._parsed.of(obj).value) is None:
            return None
        trial = checked.model_copy(update={"status": TrialStatus.model_validate(status_of(obj))})
        try:
            await self._check(obj, trial, experiment)
        except (ResultsUnavailable, SearchUnavailable, SearchRefused) as error:
            message = f"The trial runs on unjudged: {error}"
            self._recorder.record(obj, "EarlyStoppingUnavailable", message, warning=True)
        age = now - (trial.status.run_start_time or now)
        return self._clock() + min(max(age / 20, _SHORTEST_PAUSE), _LONGEST_PAUSE)

    def _wake(self, obj: Object) -> None:
        if true_condition(obj, RUNNING):
            super()._wake(obj)
        else:
            self._forget(obj)

    def _forget(self, trial: Object) -> None:
        self._last_series.pop(uid_of(trial), None)

    def _with_live_rules(self, trial: Object) -> Experiment | None:
        key = owner_key(trial, EXPERIMENT.name)
        owner = self._experiments.get(key) if key else None
        if owner is None or uid_of(owner) != owner_uid(trial):
            return None
        experiment = self._specs.read(owner).value
        plugins = self._specs.plugins_of(owner).early_stoppings
        stopping = experiment.spec.early_stopping if experiment else None
        is_built_in = stopping and stopping.algorithm_name not in plugins
        return experiment if is_built_in else None

    async def _check(self, obj: Object, trial: Trial, experiment: Experiment | None) -> None:
        attempts = await self._attempts(trial)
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
            rules = await self._rules.of(experiment, lambda: self._peers(obj, own))
            # That may have taken a while, in which the trial has moved on.
            attempts = await self._attempts(trial) if rules else attempts
            live = LiveSeries.of(attempts, trial.status.reruns)
        reason = why_stop(rules, live.series, objective)
        if not reason or not await self._has_final_series(obj, live, [rule.name for rule in rules]):
            return
        if not experiment or await confirm_stop(trial, rules, self._results):
            await self._stop(obj, trial, attempts, reason)

    async def _attempts(self, trial: Trial) -> list[Attempt]:
        if not trial.spec.metrics_collector.is_reported:
            return await self._results.attempts(trial.metadata.uid or "")
        if trial.status.reruns and trial.spec.scoring_rule:
            return []  # Its reports may hold the same steps twice.
        entries = await self._results.reported(trial)
        attempt = await reports.as_attempt(trial, entries)
        attempt.ref.run, attempt.closed = trial.status.reruns, False
        return [attempt]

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
            message = (
                f'The trial runs on unjudged: "{counted[0].line}" is printed only at the end. '
                "Print that series after each epoch."
            )
            self._recorder.record(trial, "EarlyStoppingUnavailable", message, warning=True)

    async def _stop(self, obj: Object, trial: Trial, attempts: list[Attempt], reason: str) -> None:
        objective, status = trial.spec.objective, trial.status
        for attempt in attempts:
            attempt.closed = True  # We end it, so no later values are missed.
        result = score_objective(attempts, objective)
        if result.objective_value is None:
            return  # It would be left with no result.
        record_result(status, result)
        reason = f"{reason} {why_not_best(objective, result)}".rstrip()
        conditions.finish(status, EARLY_STOPPED, Cause("TrialEarlyStopped", reason), self._now())
        await self._write_status(obj, status)
