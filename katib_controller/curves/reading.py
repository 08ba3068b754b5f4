"""Reads what a trial has reported so far, whatever its collector, and says how often to do so."""

from datetime import datetime, timedelta

from katib_api.models.trial import Trial
from katib_api.rpc.results_pb2 import Attempt
from katib_controller.trial import reports
from katib_controller.trial.results_client import ResultsClient

# No watch reports a new point. A trial runs on for at most about a twentieth of its time so far.
_SHORTEST_INTERVAL = timedelta(seconds=0.5)
_LONGEST_INTERVAL = timedelta(seconds=15)


async def attempts_so_far(trial: Trial, results: ResultsClient) -> list[Attempt]:
    """Return a trial's attempts. Raises ResultsUnavailable."""
    if not trial.spec.metrics_collector.is_reported:
        return await results.attempts(trial.metadata.uid or "")
    status = trial.status
    if status.reruns > len(status.resume_times or ()) and trial.spec.scoring_rule:
        return []  # After a disruption, its reports may hold the same steps twice.
    attempt = await reports.as_attempt(trial, await results.reported(trial))
    attempt.ref.run, attempt.closed = status.reruns, False
    return [attempt]


def next_read(trial: Trial, now: datetime) -> datetime:
    """Return when a running trial's metrics are to be read again."""
    age = now - (trial.status.run_start_time or now)
    return now + min(max(age / 20, _SHORTEST_INTERVAL), _LONGEST_INTERVAL)
