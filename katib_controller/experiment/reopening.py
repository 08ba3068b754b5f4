"""Reopens an ended Experiment after an edit or a request to resume, or says why it stays ended.

How it ended does not matter: it goes on if nothing would end it now.
"""

from collections.abc import Sequence
from datetime import datetime

from katib_api.kube import conditions
from katib_api.kube.conditions import FAILED, RUNNING, SUCCEEDED, Cause
from katib_api.models.experiment import ExperimentSpec, ExperimentStatus
from katib_api.results.limits import NEVER, Limit
from katib_api.results.trial_index import TrialIndex

_STAYS_ENDED = "It has ended, and the last change did not reopen it."


def observe(
    status: ExperimentStatus, trials: TrialIndex, generation: int | None, request: str | None
) -> bool:
    """Record the generation and the request to resume, and return whether either is new."""
    is_edited = status.observed_generation not in (None, generation)
    is_requested = request not in (None, status.observed_resume_request)
    status.observed_generation, status.observed_resume_request = generation, request
    if is_requested and trials:
        status.resumed_after_trial = trials.in_order[-1].number
    return is_edited or is_requested


def reopen(
    spec: ExperimentSpec, status: ExperimentStatus, reached: Sequence[Limit], now: datetime
) -> None:
    """Take the final condition away, or leave a warning that names all that is in the way."""
    warnings = [text for text in status.warnings or () if not text.startswith(_STAYS_ENDED)]
    obstacles = [*reached, NEVER] if spec.resume_policy == "Never" else reached
    if not obstacles:
        for final in (SUCCEEDED, FAILED):
            conditions.remove_condition(status, final)
        status.completion_time = None
        status.reopen_count = (status.reopen_count or 0) + 1
        cause = Cause("ExperimentReopened", f"It goes on from trial {status.trials + 1}.")
        conditions.set_condition(status, RUNNING, cause, now)
    elif not spec.stop:
        warnings.append(" ".join([_STAYS_ENDED, *map(str, obstacles)]))
    status.warnings = warnings or None
