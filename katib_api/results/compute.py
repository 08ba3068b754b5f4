"""The compute that an Experiment's trials have spent, and what early stopping has saved."""

from collections.abc import Sequence
from statistics import median, median_low

from katib_api.kube.conditions import FAILED, SUCCEEDED
from katib_api.models.trial import continued_trial
from katib_api.results.schemas import Compute, TrialRow
from katib_api.results.trial_state import EARLY_STOPPED, KILLED
from katib_api.results.view import ExperimentView

_HOUR = 3600
# Full trials have one length if this share of them are within this much of the median.
_MOST = 0.75
_LENGTH_TOLERANCE = 0.1


def compute_of(view: ExperimentView) -> Compute:
    """Return the compute of the Trials that exist. A running one's counts until it was read."""
    trials = view.trials
    compute = trials.cached("compute", lambda: _of_ended_runs(view)).model_copy()
    for row in () if view.idle else map(trials.row, trials.active):
        running = row.seconds_at(view.read_at) - row.run_seconds
        compute.seconds += running
        compute.gpu_hours += running * row.gpus / _HOUR
    return compute


def _of_ended_runs(view: ExperimentView) -> Compute:
    ran = list(filter(_has_run, view.trials.rows()))
    compute = Compute(
        seconds=sum(row.run_seconds for row in ran),
        gpu_hours=sum(row.run_seconds * row.gpus for row in ran) / _HOUR,
    )
    # A trial that continues another may report that one's steps again, or may not.
    if any(continued_trial(trial.object) for trial in view.trials.in_order):
        return compute
    # An earlier release counted no steps, and a single report says nothing of the training.
    steps = [row.steps or 0 for row in ran if row.steps or row.value or row.state == EARLY_STOPPED]
    if not (steps and min(steps) > 0 and max(steps) > 1):
        return compute
    compute.steps = sum(steps)
    full = [row for row in ran if row.state == SUCCEEDED]
    stopped = [row for row in ran if row.state == EARLY_STOPPED]
    if stopped and not view.trials.ranking.resource and (length := _usual_length(full)):
        usual = median(row.run_seconds for row in full)
        saved = [(_seconds_saved(row, length, usual), row.gpus) for row in stopped]
        compute.saved_seconds = sum(seconds for seconds, _ in saved)
        compute.saved_gpu_hours = sum(seconds * gpus for seconds, gpus in saved) / _HOUR
        compute.saved_steps = sum(max(length - (row.steps or 0), 0) for row in stopped)
    return compute


def _has_run(row: TrialRow) -> bool:
    """Tell whether its time was spent training, and not waiting for a pod that never started."""
    return row.was_seen_running or row.state not in (FAILED, KILLED)


def _usual_length(full: Sequence[TrialRow]) -> int | None:
    """Return the steps of a full training, unless they vary, as when the epochs are tuned."""
    lengths = [row.steps for row in full if row.steps]
    if len(lengths) < 2:
        return None
    usual = median_low(lengths)
    alike = sum(abs(length - usual) <= max(_LENGTH_TOLERANCE * usual, 1) for length in lengths)
    return usual if alike >= _MOST * len(lengths) else None


def _seconds_saved(stopped: TrialRow, length: int, usual_seconds: float) -> float:
    """Return how much longer a trial would have run, at its own pace.

    That pace includes its start, which may be most of a short run. So the whole is taken to be no
    longer than a usual full trial.
    """
    whole = stopped.run_seconds * length / (stopped.steps or length)
    return max(min(whole, usual_seconds) - stopped.run_seconds, 0)
