"""Keeps `status.suggestionCount` up with `spec.requests`.

This is a reconciler of its own so that a slow model fit never holds up an Experiment's status.
"""

import base64
import hashlib
from datetime import datetime, timedelta

from katib_api.algorithms.search import ALGORITHMS
from katib_api.kube import conditions
from katib_api.kube.cache import Cache
from katib_api.kube.conditions import FAILED, RUNNING, SUCCEEDED, SUGGESTING, Cause
from katib_api.kube.interface import Key
from katib_api.kube.objects import owner_key, owner_uid, status_of, uid_of
from katib_api.models.conditional import Defaults
from katib_api.models.experiment import Experiment
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.models.labels import REPEAT
from katib_api.models.names import child_name
from katib_api.models.suggestion import SuggestionStatus, TrialAssignment
from katib_api.prior_trials.selection import PriorTrials
from katib_api.results.fields import age_of
from katib_api.results.trial_index import TrialIndex, TrialIndexes
from katib_controller.config.experiment_specs import ExperimentSpecs
from katib_controller.curves.curve import TrialCurve
from katib_controller.curves.store import CurveStore
from katib_controller.pods import diagnosis
from katib_controller.pods.collector_injection import CollectorSettings
from katib_controller.pods.creation import RETRY_REFUSED
from katib_controller.runtime.events import Recorder
from katib_controller.runtime.reconciler import Clock, Reconciler
from katib_controller.suggestion.calls import Proposal, SearchRefused, SearchUnavailable
from katib_controller.suggestion.client import SearchClient
from katib_controller.suggestion.edited_search import (
    EXHAUSTED,
    due_initial_trials,
    follow_edit,
    last_number,
)
from katib_controller.suggestion.plugin_client import ask_for_points, ask_for_rules
from katib_controller.suggestion.plugin_host import Addresses, PluginHost
from katib_controller.suggestion.warm_start import WarmStarts

_UNAVAILABLE = "SuggestionUnavailable"
_SERVICE_TIMEOUT = timedelta(minutes=10)
# Leaves room for a replica's type and index in the names of the trial's pods.
_TRIAL_NAME_LIMIT = 49
_MAX_VALUES = 5000
# Its name and labels, counted in values.
_RECORD_OVERHEAD = 4


class SuggestionReconciler(Reconciler):
    def __init__(
        self,
        *,
        suggestions: Cache,
        experiments: Cache,
        trials: Cache,
        indexes: TrialIndexes,
        specs: ExperimentSpecs,
        warm_starts: WarmStarts,
        curves: CurveStore,
        search: SearchClient,
        plugins: PluginHost,
        db_manager: CollectorSettings,
        recorder: Recorder,
        clock: Clock,
    ) -> None:
        super().__init__(suggestions, recorder, clock)
        self._experiments = experiments
        self._trials = trials
        self._indexes = indexes
        self._specs = specs
        self._warm_starts = warm_starts
        self._curves = curves
        self._search = search
        self._plugins = plugins
        self._db_manager = db_manager
        plugins.on_change(self.queue.wake)
        # An Experiment's status changes with each of its Trials, and has its Suggestion's name.
        experiments.on_change(lambda experiment: self.queue.wake(Key.of(experiment)))
        experiments.on_removal(lambda experiment: search.forget(uid_of(experiment)))
        trials.on_change(self._wake_if_values_missing)

    async def reconcile(self, obj: Object, now: datetime) -> datetime | None:
        owner = self._experiments.get(Key.of(obj))
        status = SuggestionStatus.model_validate(status_of(obj))
        if owner is None or uid_of(owner) != owner_uid(obj):
            return None
        reading = self._specs.reading(owner)
        experiment = reading.checked.value
        has_ended = "completionTime" in status_of(owner)
        if has_ended:
            await self._plugins.release(obj, experiment)
        made = self._indexes.of(uid_of(owner), owner["metadata"]["namespace"])
        if experiment:
            made.use_defaults(Defaults.of(experiment.spec.parameters))
            if status.search_digest not in (None, reading.search_digest):
                self._search.forget(uid_of(owner))
                # A plugin may keep the space that it started with.
                await self._plugins.release(obj, None)
            generation = owner["metadata"]["generation"]
            follow_edit(status, experiment.spec, reading.search_digest, made, generation)
        _follow_reopening(status, owner)
        if status.holds(FAILED):
            await self._write_status(obj, status)
            return None
        conditions.begin(status, Cause("SuggestionCreated", "The Suggestion is created."), now)
        status.suggestions = [record for record in status.suggestions if record.name not in made]
        look_again = None
        known = len(made) + len(status.suggestions)
        missing = _missing_count(obj)
        if has_ended:
            self._search.forget(uid_of(owner))
            if not status.holds(SUCCEEDED):
                ended = Cause("SuggestionSucceeded", "The Experiment has ended.")
                conditions.finish(status, SUCCEEDED, ended, now)
        elif missing > 0 and not is_exhausted(status, known):
            conditions.remove_condition(status, SUCCEEDED)
            status.completion_time = None
            if experiment and (count := min(missing, _room_for_records(experiment, status))) > 0:
                look_again = await self._request_values(obj, owner, experiment, status, count)
        else:
            conditions.set_waiting(status, None, now)

        # Only `requests` can have changed meanwhile, which is no reason to lose a model's fit.
        latest = self._objects.get(Key.of(obj))
        if latest and uid_of(latest) == uid_of(obj) and status_of(latest) == status_of(obj):
            await self._write_status(latest, status)
        return look_again

    def _wake_if_values_missing(self, trial: Object) -> None:
        """Wake the Suggestion of a Trial that the algorithm may be waiting for."""
        key = owner_key(trial, EXPERIMENT.name)
        if key and (obj := self._objects.get(key)) and _missing_count(obj) > 0:
            self.queue.wake(key)

    async def _request_values(
        self,
        obj: Object,
        owner: Object,
        experiment: Experiment,
        status: SuggestionStatus,
        count: int,
    ) -> datetime | None:
        try:
            prior_trials = await self._warm_starts.for_suggesting(owner, experiment)
            plugins = await self._plugins.prepare(obj, experiment, self._now())
            if isinstance(plugins, Cause):
                return _wait_for_plugin(status, plugins, self._now())
            curves = await self._curves_for(owner, experiment, plugins)
            trials = self._indexes.of(
                experiment.metadata.uid or "", experiment.metadata.namespace or ""
            )
            trials.use_defaults(Defaults.of(experiment.spec.parameters))  # An empty index is new.
            # The index moves on while the algorithm works.
            status.suggestions = [r for r in status.suggestions if r.name not in trials]
            trial_count, number = len(trials), last_number(status, trials)
            age = age_of(owner, self._now())
            proposal = await self._propose(
                experiment, status, count, trials, plugins, prior_trials, curves, age
            )
        except SearchRefused as error:
            conditions.finish(status, FAILED, Cause("SuggestionFailed", str(error)), self._now())
        except SearchUnavailable as error:
            conditions.exclude_downtime(status, _UNAVAILABLE, before=self._started)
            return _wait_for_service(status, str(error), self._now())
        else:
            _record(experiment, status, proposal.points[:count], number)
            _set_conditions(status, proposal, trial_count, self._now())
        return None

    async def _curves_for(
        self, owner: Object, experiment: Experiment, plugins: Addresses
    ) -> dict[str, TrialCurve]:
        spec = experiment.spec
        algorithm = ALGORITHMS.find(spec.algorithm.algorithm_name)
        # Repeats wait for the paused trials, and only a curve says that a trial is one.
        may_await_paused = spec.objective.noisy and spec.trial_template.resumable
        is_read = algorithm and (algorithm.reads_curves or may_await_paused)
        return await self._curves.for_search(owner) if is_read and not plugins.suggestion else {}

    async def _propose(
        self,
        experiment: Experiment,
        status: SuggestionStatus,
        count: int,
        trials: TrialIndex,
        plugins: Addresses,
        prior_trials: list[PriorTrials],
        curves: dict[str, TrialCurve],
        elapsed: timedelta,
    ) -> Proposal:
        rules = None
        initial = due_initial_trials(status, experiment.spec, trials)[:count]
        history = list(trials.in_order) if plugins.early_stopping or plugins.suggestion else []
        # First, because a plugin may not give again the points that a failure here would lose.
        if plugins.early_stopping:
            rules = await ask_for_rules(
                plugins.early_stopping, experiment, history, self._db_manager
            )
        if initial:
            values = (trial.parameter_assignments for trial in initial)
            proposal = Proposal([TrialAssignment(name="", parameter_assignments=v) for v in values])
        elif plugins.suggestion:
            proposal = await ask_for_points(plugins.suggestion, experiment, history, status, count)
            for point in proposal.points:
                if self._trials.get(Key(experiment.metadata.namespace or "", point.name)):
                    taken = f"the trial name {point.name}, which another Trial has"
                    raise SearchUnavailable(f"The plugin at {plugins.suggestion} gave {taken}.")
        else:
            proposal = await self._search.suggest(
                experiment, trials, status.suggestions, count, prior_trials, curves, elapsed
            )
        for point in proposal.points:
            point.early_stopping_rules = None if REPEAT in (point.labels or {}) else rules or None
        return proposal


def _follow_reopening(status: SuggestionStatus, owner: Object) -> None:
    """Give the algorithm another try, each time that its Experiment is reopened."""
    if status.reopen_count != (count := status_of(owner).get("reopenCount")):
        status.reopen_count, status.completion_time = count, None
        for outdated in (SUCCEEDED, FAILED, conditions.WAITING):
            conditions.remove_condition(status, outdated)


def _missing_count(obj: Object) -> int:
    missing: int = obj["spec"].get("requests", 0) - status_of(obj).get("suggestionCount", 0)
    return missing


def _room_for_records(experiment: Experiment, status: SuggestionStatus) -> int:
    """Return how many more records fit in the Suggestion, which holds about a megabyte."""
    per_record = len(experiment.spec.parameters) + _RECORD_OVERHEAD
    return max(_MAX_VALUES // per_record, 1) - len(status.suggestions)


def _wait_for_plugin(status: SuggestionStatus, cause: Cause, now: datetime) -> datetime:
    """Show why the plugin is not ready, or raise if only a person can end the wait."""
    if cause.reason == diagnosis.INVALID_SPEC:
        raise SearchRefused(f"{cause.message} Correct the algorithm's entry in katib-config.")
    if cause.reason in (*diagnosis.BLOCKED, diagnosis.CRASH_LOOP):
        raise SearchUnavailable(cause.message)
    conditions.set_waiting(status, cause, now)
    return now + RETRY_REFUSED


def _wait_for_service(status: SuggestionStatus, why: str, now: datetime) -> datetime | None:
    waited = conditions.waited(status, _UNAVAILABLE, now)
    if waited >= _SERVICE_TIMEOUT:
        message = f"{why} No values came for {_SERVICE_TIMEOUT.seconds // 60} minutes."
        conditions.finish(status, FAILED, Cause("SuggestionFailed", message), now)
        return None
    conditions.set_waiting(status, Cause(_UNAVAILABLE, why), now)
    return now + min(timedelta(seconds=1) + waited / 2, timedelta(seconds=15))


def _record(
    experiment: Experiment, status: SuggestionStatus, points: list[TrialAssignment], number: int
) -> None:
    for point in points:
        number += 1
        status.suggestion_count += 1
        point.name, point.number = point.name or trial_name(experiment, number), number
        status.suggestions.append(point)


def _set_conditions(
    status: SuggestionStatus, proposal: Proposal, trial_count: int, now: datetime
) -> None:
    status.algorithm_settings = proposal.settings
    if proposal.noise is not None:
        status.fitted_noise = proposal.noise
    waiting = Cause(SUGGESTING, proposal.awaiting) if proposal.awaiting else None
    conditions.set_waiting(status, waiting, now)
    conditions.set_condition(status, RUNNING, Cause("SuggestionRunning", "Values are coming."), now)
    if proposal.exhausted:
        cause = Cause("SuggestionEndReached", "The algorithm has given out all of its points.")
        conditions.set_condition(status, EXHAUSTED, cause, now)
        status.space_size = trial_count + len(status.suggestions)
    else:
        conditions.remove_condition(status, EXHAUSTED)
        status.space_size = None


def is_exhausted(status: SuggestionStatus, trials_and_records: int) -> bool:
    """Whether every point of the search space is taken. Deleting a Trial frees its point."""
    return status.space_size is not None and trials_and_records >= status.space_size


def trial_name(experiment: Experiment, number: int) -> str:
    """Derive a Trial's name from the Experiment's UID, so a reused name causes no collision."""
    digest = hashlib.sha256(f"{experiment.metadata.uid}/{number}".encode()).digest()
    suffix = base64.b32encode(digest).decode().lower()[:8]
    return child_name(experiment.metadata.name, suffix, _TRIAL_NAME_LIMIT)
