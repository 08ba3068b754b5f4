"""Writes an Experiment's decisions to its Trials, whose own reconciler then sees to their jobs."""

from collections.abc import Sequence
from datetime import datetime

from katib_api.algorithms.early_stopping import is_auto
from katib_api.kube import conditions
from katib_api.kube.cache import Cache
from katib_api.kube.conditions import Cause
from katib_api.kube.interface import Key
from katib_api.kube.objects import name_of, status_of, uid_of
from katib_api.models.experiment import ExperimentSpec
from katib_api.models.kinds import Object
from katib_api.models.trial import TrialStatus
from katib_api.results.trial_state import KILLED, TrialState
from katib_controller.experiment.paused_trials import EXPERIMENT_ENDED
from katib_controller.runtime.events import Recorder
from katib_controller.trial import pausing


class TrialChanges:
    def __init__(self, trials: Cache, recorder: Recorder) -> None:
        self._trials = trials
        self._recorder = recorder
        # By the Experiment's UID: the Trial whose resumption was sent, and not seen to succeed.
        self._unconfirmed: dict[str, Object] = {}

    async def kill(self, trials: Sequence[tuple[TrialState, Cause]], now: datetime) -> None:
        """Mark the Trials Killed. One that has been paused is stopped, and keeps that result."""
        for trial, cause in trials:
            status = _draft(trial)
            if status.pause:
                message = f"{cause.message} Its result is from step {status.pause.step}."
                pausing.stop(status, message, now, EXPERIMENT_ENDED)
            else:
                conditions.finish(status, KILLED, cause, now)
            await self._write(trial, status)

    async def promote(
        self, owner: Object, spec: ExperimentSpec, trials: Sequence[TrialState], now: datetime
    ) -> None:
        for rank, trial in enumerate(trials):
            status = _draft(trial)
            pausing.promote(status, rank, now)
            await self._write(trial, status)
        if trials and is_auto(spec.early_stopping):
            message = "Early stopping gave no verdict on the paused trials, so they go on unjudged."
            self._recorder.record(owner, "EarlyStoppingUnavailable", message, warning=True)

    async def resume(self, owner: Object, trials: Sequence[TrialState], now: datetime) -> None:
        for trial in trials:
            status = _draft(trial)
            pausing.resume(status, now)
            self._unconfirmed[uid_of(owner)] = trial.object
            await self._write(trial, status)
            self.forget(owner)
            self._recorder.record(trial.object, "TrialResumed", status.conditions[-1].message)

    def unconfirmed(self, owner: Object) -> list[str]:
        """Name the Trial that may have been resumed, although the cache does not show it yet."""
        sent = self._unconfirmed.get(uid_of(owner))
        return [name_of(sent)] if sent and self._trials.get(Key.of(sent)) == sent else []

    def forget(self, owner: Object) -> None:
        self._unconfirmed.pop(uid_of(owner), None)

    async def _write(self, trial: TrialState, status: TrialStatus) -> None:
        await self._trials.update_status({**trial.object, "status": status.to_json()})


def _draft(trial: TrialState) -> TrialStatus:
    return TrialStatus.model_validate(status_of(trial.object))
