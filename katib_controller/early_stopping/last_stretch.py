"""Amends the verdicts in the last stretch before a deadline, when a new trial could not finish.

The slots are then best spent on the most promising trials that still can, however small their
chance. One that cannot is left out of the forecast, since as the leader it would stop the others.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from katib_api.kube.conditions import PAUSED, RUNNING, SUCCEEDED
from katib_api.results.trial_state import TrialState
from katib_api.rpc.search_pb2 import TrialForecast
from katib_controller.curves.store import History
from katib_controller.early_stopping.verdicts import is_judged

# It begins so many full trainings before the deadline. A resumed trial has to start up again.
_LENGTH = 1.25
# Run times are known only to this.
_SECOND = 1
_NO_TIME = "it cannot finish within the Experiment's present deadline."


class LastStretch(NamedTuple):
    # The names of the running and paused trials that cannot finish in time.
    late: frozenset[str]

    @classmethod
    def of(cls, history: History, seconds_left: float, now: datetime) -> "LastStretch | None":
        """Return None before it has begun, and while no trial has shown how long training takes."""
        with_curves = [trial for trial in history.trials if trial.name in history.curves]
        full = [trial for trial in with_curves if trial.state == SUCCEEDED]
        times = sorted(trial.seconds_run(now) for trial in full)
        if not full or seconds_left > _LENGTH * (times[3 * len(times) // 4] + _SECOND):
            return None

        def pace(trial: TrialState) -> float:
            return max(trial.seconds_run(now) - _SECOND, 0) / history.curves[trial.name].steps

        usual_pace = sorted(map(pace, full))[len(full) // 2]
        lengths = {history.curves[trial.name].steps for trial in full}

        def least_seconds_needed(trial: TrialState) -> float:
            """Err on the short side: its own pace includes its start, and lengths may differ."""
            steps = history.curves[trial.name].steps
            length = min((length for length in lengths if length >= steps), default=steps)
            return (length - steps) * min(pace(trial), usual_pace)

        unfinished = (trial for trial in with_curves if not trial.is_finished)
        return cls(frozenset(t.name for t in unfinished if least_seconds_needed(t) > seconds_left))

    def amend(
        self, forecasts: Sequence[TrialForecast], history: History, slots: int, *, is_closing: bool
    ) -> list[TrialForecast]:
        """Return the verdicts to carry out. Both lists have the most promising first.

        If it `is_closing`, no new trial would use a free slot, so a poor chance gets none either.
        """
        paused = {trial.name for trial in history.trials if trial.state == PAUSED}
        # A restart takes time, so a running trial gives way only to one that has a fair chance.
        free = slots - sum(one.verdict == TrialForecast.CONTINUE for one in forecasts)
        amended = []
        for one in forecasts:
            has_turn = one.trial in paused or free > 0
            if one.verdict == TrialForecast.PAUSE and has_turn and not is_closing:
                amended.append(TrialForecast(trial=one.trial, verdict=TrialForecast.CONTINUE))
                free -= one.trial not in paused
            else:
                amended.append(one)

        verdicts = {one.trial: one.verdict for one in amended}

        def wants_slot(trial: TrialState) -> bool:
            if trial.name in verdicts and is_judged(trial, history):
                return verdicts[trial.name] == TrialForecast.CONTINUE
            return not (trial.is_finished or trial.state == PAUSED)

        lacking = sum(map(wants_slot, history.trials)) - slots
        late = [t for t in history.trials if t.name in self.late and is_judged(t, history)]
        for trial in sorted(late, key=lambda trial: history.curves[trial.name].steps):
            if trial.state == PAUSED and is_closing:
                verdict, reason = TrialForecast.STOP, f"Stopped early: {_NO_TIME}"
            elif trial.state == PAUSED or lacking > 0:
                verdict, reason = TrialForecast.PAUSE, f"Paused: {_NO_TIME}"
                lacking -= trial.state == RUNNING
            else:
                continue
            amended.append(TrialForecast(trial=trial.name, verdict=verdict, reason=reason))
        return amended
