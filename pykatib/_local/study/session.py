"""An open Study: it stores each ask and tell at once, and keeps the Experiment's status true.

The controller's `decide` says when the search has ended, and its scoring what a result is. A trial
is Running from its ask to its tell. One that a process left untold is Pending until it is handed
out again, as the trial of a killed runner runs again.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from katib_api.algorithms.early_stopping import is_auto
from katib_api.kube import conditions
from katib_api.kube.conditions import END_REACHED, FAILED, RUNNING, STOPPING, SUCCEEDED, Cause
from katib_api.kube.objects import name_of, status_of
from katib_api.metrics.scoring import AMBIGUOUS, score_in_full
from katib_api.models.experiment import Experiment, ExperimentStatus
from katib_api.models.kinds import Object
from katib_api.models.repeats import is_repeat
from katib_api.models.suggestion import SuggestionStatus, TrialAssignment
from katib_api.models.trial import Trial, TrialStatus
from katib_api.models.values import INT32_MAX
from katib_api.prior_trials.selection import PriorTrials
from katib_api.results.best import why_no_best
from katib_api.results.states import state_of
from katib_api.results.trial_index import TrialIndex
from katib_api.results.trial_state import EARLY_STOPPED, KILLED, PENDING, TrialState
from katib_controller.config.experiment_specs import search_digest
from katib_controller.experiment.children import new_trial_without_job
from katib_controller.experiment.decision import decide
from katib_controller.suggestion.edited_search import (
    follow_edit,
    unstarted_outside_space,
)
from katib_controller.suggestion.warm_start import show_prior_trials
from katib_controller.trial.common_series import CommonSeries, drop_result_of_other_series
from katib_controller.trial.result import final_condition, record_result
from katib_controller.trial.transitions import run_again
from pykatib._errors import BadInput
from pykatib._local.study.curves import Curves
from pykatib._local.study.early_stopping import ByForecasts, ByRules
from pykatib._local.study.metrics_store import MetricsStore
from pykatib._local.study.objects import StudyObjects
from pykatib._local.study.proposals import Proposals
from pykatib._local.study.reports import Reports

_OPEN = Cause("StudyOpen", "A Python process asks for its trials.")
_CLOSED = "Its process has closed it."
_ASKED = Cause("TrialRunning", "It was asked for, and its result is yet to be told.")
_UNTOLD = "It was asked for, and never told."


class Failure(NamedTuple):
    message: str
    traceback: str = ""


class Session:
    def __init__(
        self,
        experiment: Experiment,
        objects: StudyObjects,
        store: MetricsStore,
        priors: Sequence[PriorTrials],
    ) -> None:
        self.objects = objects
        self._experiment = experiment
        # The user's loop decides how many trials are open at once.
        self._spec = experiment.spec.model_copy(update={"parallel_trial_count": INT32_MAX})
        self._series = CommonSeries(objects.experiments, objects.indexes)
        self._store = store
        # Of the trials that are open in this process, by name.
        self._reports: dict[str, Reports] = {}
        curves = Curves(self._spec.objective, store, self._reports)
        self._proposals = Proposals(experiment, priors, curves)
        self._stopping: ByForecasts | ByRules | None = None
        if is_auto(named := experiment.spec.early_stopping):
            self._stopping = ByForecasts(experiment, curves, self._age)
        elif named:
            self._stopping = ByRules(named, self._spec.objective, store)
        self._status = ExperimentStatus.model_validate(status_of(objects.experiment))
        if priors:
            show_prior_trials(self._status, priors)
        # The next tell or `keep_up` stores them.
        self._has_unstored_counts = False
        self._suggestion = SuggestionStatus()
        # How many new trials may yet be asked for.
        self._room = 0
        self._deadline: datetime | None = None

    async def begin(self) -> None:
        """Take back the trials that were left untold, and go on unless a limit still holds."""
        objects, spec = self.objects, self._spec
        generation = objects.experiment["metadata"]["generation"]
        with objects.commit():
            for trial in objects.index.unfinished:
                await self._take_back(trial)
            follow_edit(self._suggestion, spec, search_digest(spec), objects.index, generation)
            for trial in unstarted_outside_space(self._suggestion, spec, objects.index):
                await self._kill(trial, Cause("TrialKilled", f"{_UNTOLD} The space now lacks it."))
            self._reopen(generation)
            await self._update_status()

    def _reopen(self, generation: int) -> None:
        """Take the ending out of the status, unless the Experiment would end the same way now."""
        status, index, ending = self._status, self._index, state_of(self.objects.experiment).cause
        if ending.reason == END_REACHED and status.observed_generation == generation:
            self._suggestion.space_size = len(index)
        if ending.reason == AMBIGUOUS:  # The loop may have been mended.
            status.resumed_after_trial = index.in_order[-1].number
        status.observed_generation = generation
        kept = [c for c in status.conditions if c.type not in (SUCCEEDED, FAILED)]
        reopened = status.model_copy(update={"conditions": kept, "completion_time": None})
        last = decide(self._spec, reopened, index, self._suggestion, _now()).status.conditions[-1]
        if Cause(last.reason, last.message) != ending:
            self._status = reopened

    async def end(self) -> None:
        """End the Experiment, unless it was cut short: with trials untold, or budget unspent."""
        await self.keep_up()
        status, index = self._status, self._index
        if status.completion_time or not index or index.unfinished or self._spec.max_trial_count:
            return
        if status.current_optimal_trial:
            conditions.finish(status, SUCCEEDED, Cause("StudyClosed", _CLOSED), _now())
        else:
            cause = Cause("StudyClosed", f"{_CLOSED} {why_no_best(self.objects.experiment)}")
            conditions.finish(status, FAILED, cause, _now())
        with self.objects.commit():
            await self.objects.write_status(status)

    async def keep_up(self) -> None:
        """Store the open trials' new points and their count, and notice the deadline."""
        for reports in self._reports.values():
            if reports.has_unstored_points:
                self._store.store(reports)
        if self._has_unstored_counts or self._is_late():
            await self._commit_status()

    async def ask(self) -> TrialState | None:
        """Return a new or an untold Trial, now Running, or None if there is to be no other."""
        if self._is_late():
            await self._commit_status()
        while not self._status.completion_time and (untold := self._index.with_state(PENDING)):
            with self.objects.commit():
                parsed = Trial.model_validate(trial := untold[0].object)
                run_again(parsed, _UNTOLD, _now())
                status = parsed.status
                if not status.completion_time:
                    return await self._hand_out(trial, status)
                await self.objects.write_trial(trial, status)
                await self._update_status()
        if not (record := self._next_values()):
            await self._commit_status()
            return None
        owner, rule = self.objects.experiment, self._status.scoring_rule
        with self.objects.commit():
            self._room -= 1
            trial = new_trial_without_job(owner, self._experiment, record, rule)
            return await self._hand_out(await self.objects.trials.create(trial), TrialStatus())

    async def take_back(self, name: str) -> None:
        """Undo an ask whose caller has left without the trial."""
        trial = self._open_trial(name)
        with self.objects.commit():
            await self._take_back(trial)
            await self._update_status()

    async def report(self, name: str, record: Mapping[str, Any]) -> None:
        self._reports_of(self._open_trial(name)).add(record)

    async def should_stop(self, name: str) -> bool:
        reports = self._reports_of(trial := self._open_trial(name))
        if self._stopping and not (reports.why_stopped or is_repeat(trial.object)):
            reports.why_stopped = self._stopping.why_stop(name, self._index, self._reports) or ""
        return bool(reports.why_stopped)

    async def tell(self, name: str, result: Mapping[str, Any] | Failure | None) -> TrialState:
        """End a Trial with its last record, with a failure, or with None on its reports so far."""
        trial = self._open_trial(name)
        reports, objective = self._reports_of(trial), self._spec.objective
        status, has_curve = TrialStatus.model_validate(status_of(trial.object)), reports.count > 0
        if isinstance(result, Failure):
            state, cause = FAILED, Cause("TrialFailed", result.message)
            if has_curve or result.traceback:
                self._store.store(reports, exit_code=1, log=result.traceback)
        else:
            if result is not None:
                reports.add(result)
            elif not has_curve:
                raise BadInput(f"{name} has reported nothing. Give tell() its result.")
            score = score_in_full([reports.attempt(exit_code=0)], objective)
            record_result(status, score)
            state, cause = final_condition(objective, score)
            if state == SUCCEEDED and reports.why_stopped:
                state, cause = EARLY_STOPPED, Cause("TrialEarlyStopped", reports.why_stopped)
            if has_curve:
                self._store.store(reports, exit_code=0)
        conditions.finish(status, state, cause, _now())
        with self.objects.commit():
            await self.objects.write_trial(trial.object, status)
            del self._reports[name]
            await self._update_status(may_wait=True)
        told = self._index.get(name)
        assert told
        return told

    async def stop(self) -> None:
        """End the search until the Study is opened again, and give up the open trials."""
        self._spec.stop = True
        await self._commit_status()

    @property
    def _index(self) -> TrialIndex:
        return self.objects.index

    def _open_trial(self, name: str) -> TrialState:
        trial = self._index.get(name)
        if trial is None:
            raise BadInput(
                f"{name} is no trial of {self.objects.key.name}. Give one from its ask()."
            )
        if trial.is_finished:
            why = f" ({trial.cause.message.removesuffix('.')})" if trial.cause else ""
            raise BadInput(
                f"{name} has already ended as {trial.state}{why}. A trial is told once: for values "
                "on the way, use report()."
            )
        return trial

    def _reports_of(self, trial: TrialState) -> Reports:
        if trial.name not in self._reports:
            self._reports[trial.name] = Reports(trial.object, self._spec.objective)
        return self._reports[trial.name]

    def _age(self) -> timedelta:
        return _now() - (self._status.start_time or _now())

    def _next_values(self) -> TrialAssignment | None:
        if not self._room:
            return None
        proposal = self._proposals.next(self._index, self._suggestion, self._age())
        if proposal.noise is not None:
            self._suggestion.fitted_noise = proposal.noise
        if proposal.exhausted:
            self._suggestion.space_size = len(self._index) + len(proposal.points)
        elif not proposal.points:
            raise BadInput(f"no trial can start yet: {proposal.awaiting} Tell those first.")
        return next(iter(proposal.points), None)

    async def _hand_out(self, trial: Object, status: TrialStatus) -> TrialState:
        status.run_start_time = now = _now()
        conditions.begin(status, Cause("TrialCreated", "The Trial is created."), now)
        conditions.set_waiting(status, None, now)
        conditions.set_condition(status, RUNNING, _ASKED, now)
        await self.objects.write_trial(trial, status)
        self._reports.pop(name_of(trial), None)
        self._has_unstored_counts = True
        return self._open_trial(name_of(trial))

    async def _take_back(self, trial: TrialState) -> None:
        status = TrialStatus.model_validate(status_of(trial.object))
        cause = Cause("NeverTold", f"{_UNTOLD} The next ask() gives it again.")
        conditions.set_waiting(status, cause, _now())
        status.run_start_time = None
        await self.objects.write_trial(trial.object, status)

    async def _kill(self, trial: TrialState, cause: Cause) -> None:
        status = TrialStatus.model_validate(status_of(trial.object))
        conditions.finish(status, KILLED, cause, _now())
        await self.objects.write_trial(trial.object, status)
        self._reports.pop(trial.name, None)

    def _is_late(self) -> bool:
        return bool(self._deadline and _now() >= self._deadline)

    async def _commit_status(self) -> None:
        with self.objects.commit():
            await self._update_status()

    async def _update_status(self, *, may_wait: bool = False) -> None:
        now, objective, stored = _now(), self._spec.objective, self.objects.experiment
        for trial in self._series.mismatched(stored, objective):
            status = TrialStatus.model_validate(status_of(trial.object))
            drop_result_of_other_series(self._series.of(stored), status, objective, now)
            await self.objects.write_trial(trial.object, status)
        generation = stored["metadata"]["generation"]
        decision = decide(self._spec, self._status, self._index, self._suggestion, now, generation)
        # At the deadline, the user's training cannot be ended, so its result is still taken.
        to_kill = [(t, c) for t, c in decision.to_kill if self._spec.stop or t.state == PENDING]
        if to_kill:
            for trial, cause in to_kill:
                await self._kill(trial, cause)
            await self._update_status()
            return
        self._status, self._deadline = decision.status, decision.look_again
        self._room = decision.requests or 0
        self._status.series = self._series.of(stored) or self._status.series
        if not self._status.completion_time:
            waiting = decision.waiting
            cause = waiting if waiting and waiting.reason == STOPPING else _OPEN
            conditions.set_condition(self._status, RUNNING, cause, self._status.start_time or now)
        is_stored = await self.objects.write_status(self._status, may_wait=may_wait)
        self._has_unstored_counts = not is_stored


def _now() -> datetime:
    return datetime.now(UTC)
