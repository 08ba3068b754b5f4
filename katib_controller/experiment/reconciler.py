"""Carries out the decisions on an Experiment: asks for values, and starts and ends Trials."""

from datetime import datetime, timedelta

from katib_api.jobs.template import TemplateError
from katib_api.kube import conditions
from katib_api.kube.cache import Cache
from katib_api.kube.conditions import CREATED, FAILED, FORECASTING, Cause
from katib_api.kube.interface import Key
from katib_api.kube.objects import annotations_of, status_of, uid_of
from katib_api.models.conditional import Defaults
from katib_api.models.experiment import Experiment, ExperimentStatus
from katib_api.models.kinds import Object
from katib_api.models.labels import RESUME_REQUEST
from katib_api.models.suggestion import SuggestionStatus, TrialAssignment
from katib_api.models.trial import TrialStatus
from katib_api.models.tuning import CountedSeries
from katib_api.results.trial_index import TrialIndex, TrialIndexes
from katib_api.results.trial_state import EARLY_STOPPED, TrialState
from katib_api.validation import Checked
from katib_controller.config.experiment_specs import ExperimentSpecs, Reading
from katib_controller.experiment import paused_trials
from katib_controller.experiment.asking_ahead import may_ask_ahead
from katib_controller.experiment.children import new_suggestion, new_trial
from katib_controller.experiment.decision import Decision, decide
from katib_controller.experiment.trial_changes import TrialChanges
from katib_controller.experiment.trial_folders import check_has_store, parent_of, store_of
from katib_controller.pods import diagnosis
from katib_controller.pods.collector_injection import CollectorSettings
from katib_controller.pods.creation import RETRY_REFUSED, create_child
from katib_controller.runtime.events import Recorder
from katib_controller.runtime.queue import COALESCE_SECONDS
from katib_controller.runtime.reconciler import Clock, Reconciler, earliest
from katib_controller.suggestion.edited_search import follow_edit, unstarted_outside_space
from katib_controller.suggestion.warm_start import WarmStarts, show_prior_trials
from katib_controller.trial.common_series import (
    CommonSeries,
    drop_result_of_other_series,
    series_of,
)
from katib_controller.trial.workloads import TrialResources, why_kind_is_refused

_TEMPLATE_UNUSABLE = "TemplateUnusable"
_INVALID_SPEC_TIMEOUT = timedelta(days=1)
_WARNING_LIMIT = 20
# Trials that end in quicker succession share one status.
_STATUS_INTERVAL = timedelta(seconds=COALESCE_SECONDS)
_LONGEST_STATUS_DELAY = timedelta(seconds=0.5)


class ExperimentReconciler(Reconciler):
    def __init__(
        self,
        *,
        experiments: Cache,
        suggestions: Cache,
        trials: Cache,
        indexes: TrialIndexes,
        common_series: CommonSeries,
        specs: ExperimentSpecs,
        warm_starts: WarmStarts,
        trial_resources: TrialResources,
        collector: CollectorSettings,
        recorder: Recorder,
        clock: Clock,
    ) -> None:
        super().__init__(experiments, recorder, clock)
        self._suggestions = suggestions
        self._trials = trials
        self._indexes = indexes
        self._common_series = common_series
        self._specs = specs
        self._warm_starts = warm_starts
        self._trial_resources = trial_resources
        self._collector = collector
        # One machine keeps every trial's files, and needs no store.
        self._is_local = collector.shared_volumes is not None
        # By the Experiment's UID: the Trial whose creation was sent, and not seen to succeed.
        self._unconfirmed: dict[str, TrialAssignment] = {}
        self._changes = TrialChanges(trials, recorder)
        self._status_times: dict[str, datetime] = {}
        self._status_due_times: dict[str, datetime] = {}
        experiments.on_removal(self._forget)
        warm_starts.on_source_end(self.queue.wake)
        self._wake_owner_on_change(suggestions)
        self._wake_owner_on_change(trials)

    async def reconcile(self, obj: Object, now: datetime) -> datetime | None:
        status = ExperimentStatus.model_validate(status_of(obj))
        checked = await self._specs.read_with_fresh_config(obj)
        if (experiment := checked.value) is None:
            cause = diagnosis.invalid_spec(checked.errors)
            return await self._fail_as_invalid(obj, status, cause, now)
        reading = self._specs.reading(obj)
        prior_trials = [] if status.completion_time else await self._warm_starts.of(obj, experiment)
        if mismatched := self._common_series.mismatched(obj, experiment.spec.objective):
            # Nothing is decided on their values. The changes wake us again.
            await self._drop_results(obj, experiment, mismatched, now)
            return None
        suggestion = await self._record_as_accepted(obj, experiment, reading)
        index = self._indexes.of(uid_of(obj), obj["metadata"]["namespace"])
        index.use_defaults(Defaults.of(experiment.spec.parameters))
        generation = obj["metadata"]["generation"]
        suggested = SuggestionStatus.model_validate(status_of(suggestion or {}))
        follow_edit(suggested, experiment.spec, reading.search_digest, index, generation)
        if outside := unstarted_outside_space(suggested, experiment.spec, index):
            # The deletions wake us again.
            await self._delete_unstarted(obj, outside)
            return None
        self._put_unconfirmed_first(obj, suggested)
        if reading.refusal:
            status.observed_generation = generation  # So that it reopens nothing.
        request = annotations_of(obj).get(RESUME_REQUEST)
        ahead = may_ask_ahead(experiment.spec, self._specs.plugins_of(obj))
        conditions.exclude_downtime(status, FORECASTING, before=self._started)
        decision = decide(
            experiment.spec,
            status,
            index,
            suggested,
            now,
            generation,
            request,
            may_ask_ahead=ahead,
            unconfirmed=self._unconfirmed_names(obj),
        )
        _hold_if_refused(decision, reading.refusal)
        decision.status.series = (
            self._common_series.of(obj) or _series_of_stopped(index) or status.series
        )
        await self._changes.kill(decision.to_kill, now)
        await self._changes.promote(obj, experiment.spec, decision.to_promote, now)
        await self._changes.resume(obj, decision.to_resume, now)
        usable = await self._with_template(obj, checked, decision, is_new=suggestion is None)
        obstacle: Cause | None
        if isinstance(usable, Cause):
            obstacle = usable
        else:
            obstacle = await self._create_trials(obj, usable, decision, now)
            obstacle = obstacle or await self._request(obj, usable, suggestion, decision.requests)
        # Also once the warm start has been edited away.
        if prior_trials or (status.borrowed_trials and not experiment.spec.warm_start):
            show_prior_trials(decision.status, prior_trials)
        paused_trials.warn_of_faults(decision.status, index)
        _wait_or_fail(experiment, decision.status, obstacle or decision.waiting, now)
        if obstacle or not self._can_status_wait(obj, decision, suggestion):
            await self._write_status(obj, decision.status)
            self._status_times[uid_of(obj)] = self._clock()
            self._status_due_times.pop(uid_of(obj), None)
        return earliest([decision.look_again, now + RETRY_REFUSED if obstacle else None])

    def _can_status_wait(self, obj: Object, decision: Decision, suggestion: Object | None) -> bool:
        """Whether to leave the status to the pass that this one's writes have called for."""
        if decision.to_create or decision.to_kill or decision.to_resume:
            # That pass will count them, unless it makes more too.
            now = self._clock()
            return now < self._status_due_times.setdefault(uid_of(obj), now + _LONGEST_STATUS_DELAY)
        has_asked = suggestion and (decision.requests or 0) > suggestion["spec"].get("requests", 0)
        last = self._status_times.get(uid_of(obj))
        return bool(has_asked and last and abs(self._clock() - last) < _STATUS_INTERVAL)

    def _forget(self, obj: Object) -> None:
        self._status_times.pop(uid_of(obj), None)
        self._status_due_times.pop(uid_of(obj), None)
        self._unconfirmed.pop(uid_of(obj), None)
        self._changes.forget(obj)

    def _unconfirmed_names(self, obj: Object) -> list[str]:
        record = self._unconfirmed.get(uid_of(obj))
        return [*([record.name] if record else []), *self._changes.unconfirmed(obj)]

    async def _drop_results(
        self, obj: Object, experiment: Experiment, mismatched: list[TrialState], now: datetime
    ) -> None:
        common = self._common_series.of(obj)
        for trial in mismatched:
            status = TrialStatus.model_validate(status_of(trial.object))
            drop_result_of_other_series(common, status, experiment.spec.objective, now)
            await self._trials.update_status({**trial.object, "status": status.to_json()})

    async def _record_as_accepted(
        self, obj: Object, experiment: Experiment, reading: Reading
    ) -> Object | None:
        """Return the Suggestion, once it has the version that new Trials will be made from."""
        suggestion = next(iter(self._suggestions.children(uid_of(obj))), None)
        if suggestion is None or suggestion["spec"].get("acceptedExperiment") == reading.accepted:
            return suggestion
        requests = suggestion["spec"].get("requests", 0)
        spec = _with_record(new_suggestion(obj, experiment, requests), reading)["spec"]
        return await self._suggestions.update({**suggestion, "spec": spec})

    async def _delete_unstarted(self, obj: Object, trials: list[TrialState]) -> None:
        for trial in trials:
            await self._trials.delete(trial.object)
            message = f"Deleted {trial.name}, which had not started and is outside the new space."
            self._recorder.record(obj, "TrialWithdrawn", message)

    def _put_unconfirmed_first(self, obj: Object, status: SuggestionStatus) -> None:
        """Put the record of a Trial that may yet appear before the others."""
        if record := self._unconfirmed.get(uid_of(obj)):
            others = [other for other in status.suggestions if other.name != record.name]
            status.suggestions = [record, *others]
            if self._trials.get(Key(obj["metadata"]["namespace"], record.name)):
                del self._unconfirmed[uid_of(obj)]

    async def _with_template(
        self, obj: Object, checked: Checked[Experiment], decision: Decision, *, is_new: bool
    ) -> Experiment | Cause:
        """Return the Experiment with its template, or why that is unusable.

        A ConfigMap is read only before the first values are asked for, and for new Trials.
        """
        assert checked.value
        source = checked.value.spec.trial_template.config_map
        if decision.requests is None or not (is_new or decision.to_create):
            return checked.value
        if source:
            found = await self._specs.with_template(obj, source)
            if isinstance(found, str):
                return Cause(_TEMPLATE_UNUSABLE, found)
            checked = found
        unkept = check_has_store(checked.value) if checked.value and not self._is_local else []
        warnings = [*unkept, *checked.warnings][:_WARNING_LIMIT]
        decision.status.warnings = list(map(str, warnings)) or None
        if checked.value is None:
            refusal = diagnosis.invalid_spec(checked.errors)
        elif refused_kind := why_kind_is_refused(
            checked.value.spec.trial_template.trial_spec, self._trial_resources
        ):
            refusal = refused_kind
        else:
            return checked.value
        # A slip in editing a template or katib-config should not end a search that is under way.
        return refusal if is_new else Cause(_TEMPLATE_UNUSABLE, refusal.message)

    async def _fail_as_invalid(
        self, obj: Object, status: ExperimentStatus, cause: Cause, now: datetime
    ) -> datetime | None:
        # Clients wait for these, and the edit that mends it is then told from this one.
        status.observed_generation = obj["metadata"]["generation"]
        status.observed_resume_request = annotations_of(obj).get(RESUME_REQUEST)
        if status.completion_time:
            index = self._indexes.of(uid_of(obj), obj["metadata"]["namespace"])
            await self._changes.kill(paused_trials.to_stop(index), now)
            await self._write_status(obj, status)
            return None
        # One that Katib or an earlier release has started gives its owner time to go back.
        timeout = _INVALID_SPEC_TIMEOUT if status.holds(CREATED) else timedelta()
        left = timeout - conditions.waited(status, cause.reason, now)
        if left > timedelta():
            conditions.set_waiting(status, cause, now)
        else:
            conditions.finish(status, FAILED, cause, now)
        await self._write_status(obj, status)
        return None if status.completion_time else now + left

    async def _create_trials(
        self, obj: Object, experiment: Experiment, decision: Decision, now: datetime
    ) -> Cause | None:
        # In order and one by one: a create that landed unseen is then the first to be tried again.
        plugins = self._specs.plugins_of(obj).suggestions
        is_ours = experiment.spec.algorithm.algorithm_name not in plugins
        store = None if self._is_local else store_of(experiment)
        can_continue = is_ours and (self._is_local or store)
        for record in decision.to_create:
            trials = self._indexes.of(uid_of(obj), obj["metadata"]["namespace"])
            try:
                trial = new_trial(
                    obj,
                    experiment,
                    record,
                    self._collector,
                    copies_checkpoints=is_ours,
                    scoring_rule=decision.status.scoring_rule,
                    store=store,
                    parent=parent_of(experiment, record, trials) if can_continue else None,
                )
            except TemplateError as error:
                return Cause(diagnosis.INVALID_SPEC, str(error))
            self._unconfirmed[uid_of(obj)] = record
            created = await create_child(self._trials, trial, now)
            if isinstance(created, Cause):
                return created
            self._unconfirmed.pop(uid_of(obj), None)
        return None

    async def _request(
        self, obj: Object, experiment: Experiment, suggestion: Object | None, requests: int | None
    ) -> Cause | None:
        if requests is None:
            return None
        if suggestion is None:
            wanted = _with_record(
                new_suggestion(obj, experiment, requests), self._specs.reading(obj)
            )
            created = await create_child(self._suggestions, wanted, self._now())
            return created if isinstance(created, Cause) else None
        if suggestion["spec"].get("requests", 0) != requests:
            spec = {**suggestion["spec"], "requests": requests}
            await self._suggestions.update({**suggestion, "spec": spec})
        return None


def _with_record(suggestion: Object, reading: Reading) -> Object:
    return {**suggestion, "spec": {**suggestion["spec"], "acceptedExperiment": reading.accepted}}


def _hold_if_refused(decision: Decision, refusal: Cause | None) -> None:
    """Start no trial while an edit is refused. Those that run go on, and count."""
    decision.status.refused_edit = refusal.message if refusal else None
    if refusal and decision.requests is not None:
        decision.to_create, decision.to_resume = [], []
        decision.requests, decision.waiting = None, refusal


def _series_of_stopped(index: TrialIndex) -> list[CountedSeries]:
    stopped = index.with_state(EARLY_STOPPED)
    return series_of(stopped[0]) if stopped else []


def _wait_or_fail(
    experiment: Experiment, status: ExperimentStatus, cause: Cause | None, now: datetime
) -> None:
    seconds = experiment.spec.trial_template.start_deadline_seconds
    if cause and cause.reason == diagnosis.INVALID_SPEC:
        conditions.finish(status, FAILED, cause, now)
        return
    conditions.set_waiting(status, cause, now)
    if cause and conditions.waited(status, _TEMPLATE_UNUSABLE, now) >= timedelta(seconds=seconds):
        message = f"{cause.message} It gave up after its startDeadlineSeconds of {seconds}."
        conditions.finish(status, FAILED, Cause("ExperimentFailed", message), now)
