"""An object's state in words."""

from datetime import UTC, datetime

from rich.text import Text

from katib_api.kube.conditions import Cause
from katib_api.kube.objects import name_of, status_of
from katib_api.models.kinds import Object
from katib_api.models.tuning import CountedSeries
from katib_api.results.plan import deadline_of
from katib_api.results.states import INTERRUPTED, has_ended, standing_of
from pykatib._cli.terminal import span, state_text, text

_NO_RUNNER = Cause("NoRunner", "Nothing is running it. Start it again as before to resume.")


def state_of(obj: Object, *, is_attended: bool = True) -> tuple[str, Cause]:
    return standing_of(obj, None if is_attended else (INTERRUPTED, _NO_RUNNER))


def headline(obj: Object, *, is_attended: bool = True) -> Text:
    state, cause = state_of(obj, is_attended=is_attended)
    name = text(f"{obj['kind']} {name_of(obj)}: ", "bold")
    return name + state_text(state) + text(f" ({cause.reason}). {cause.message}")


def series_line(series: CountedSeries) -> Text:
    line = text(f"Series for {series.metric}: ") + text(series.name, "bold")
    if series.line:
        line += text(", as in: ") + text(" ".join(series.line.split()), "dim")
    return line


def trial_counts(experiment: Object, *, is_attended: bool = True) -> str:
    status = status_of(experiment)
    counts = {
        "succeeded": status.get("trialsSucceeded"),
        "stopped early": status.get("trialsEarlyStopped"),
        "failed": status.get("trialsFailed"),
        "without metrics": status.get("trialMetricsUnavailable"),
        "killed": status.get("trialsKilled"),
        "running" if is_attended else "interrupted": status.get("trialsRunning"),
        "pending": status.get("trialsPending"),
    }
    listed = ", ".join(f"{count} {word}" for word, count in counts.items() if count) or "none yet"
    outside = status.get("trialsOutsideConstraints")
    return f"{listed}; {outside} outside the constraints" if outside else listed


def time_left(experiment: Object) -> str:
    """Of its time budget, if it has one that is running."""
    if has_ended(experiment) or not (deadline := deadline_of(experiment)):
        return ""
    now = datetime.now(UTC)
    return f"at most {span(deadline - now)} left" if now < deadline else "its time budget is up"
