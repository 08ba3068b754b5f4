"""An object's state in words."""

from datetime import UTC, datetime, timedelta

from rich.text import Text

from katib_api.kube.conditions import RUNNING
from katib_api.kube.objects import name_of, status_of
from katib_api.models.kinds import Object
from katib_api.models.tuning import CountedSeries
from katib_api.results.fields import deadline_of
from katib_api.results.schemas import TrialRow
from katib_api.results.states import INTERRUPTED, State, has_ended, state_of
from katib_api.results.totals import counts_of
from katib_api.results.trial_state import EARLY_STOPPED, METRICS_UNAVAILABLE
from pykatib._display.terminal import span, state_text, text, time_between

_COUNT_WORDS = {EARLY_STOPPED: "stopped early", METRICS_UNAVAILABLE: "without metrics"}


def headline(obj: Object, idle: State | None = None) -> Text:
    state, cause = state_of(obj, idle)
    name = text(f"{obj['kind']} {name_of(obj)}: ", "bold")
    return name + state_text(state) + text(f" ({cause.reason}). {cause.message}")


def series_line(series: CountedSeries) -> Text:
    line = text(f"Series for {series.metric}: ") + text(series.name, "bold")
    if series.line:
        line += text(", as in: ") + text(" ".join(series.line.split()), "dim")
    return line


def trial_counts(experiment: Object, idle: State | None = None) -> str:
    words = _COUNT_WORDS | ({RUNNING: "interrupted"} if idle else {})
    counts = {words.get(state, state.lower()): n for state, n in counts_of(experiment).items()}
    listed = ", ".join(f"{count} {word}" for word, count in counts.items() if count) or "none yet"
    outside = status_of(experiment).get("trialsOutsideConstraints")
    return f"{listed}; {outside} outside the constraints" if outside else listed


def trial_time(row: TrialRow) -> str:
    """Say how long a trial has run, without its pauses, or else how long it has waited to."""
    if row.state == INTERRUPTED:
        return ""
    if not row.started:
        return time_between(row.created, row.ended)
    return span(timedelta(seconds=row.seconds_at(datetime.now(UTC))))


def time_left(experiment: Object) -> str:
    """Say how much of the time budget is left, if the Experiment has one and has not ended."""
    if has_ended(experiment) or not (deadline := deadline_of(experiment)):
        return ""
    now = datetime.now(UTC)
    return f"at most {span(deadline - now)} left" if now < deadline else "its time budget is up"
