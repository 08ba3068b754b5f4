"""The compute that an Experiment has spent and saved, in words."""

from datetime import timedelta

from katib_api.results.compute import compute_of
from katib_api.results.hints import stopping_hint
from katib_api.results.view import ExperimentView
from pykatib._display.terminal import span


def compute_facts(view: ExperimentView) -> dict[str, str]:
    """Return what was spent, what was saved and a hint, by label. Each may be missing."""
    compute = compute_of(view)
    facts = {}
    if any(row.started for row in view.trials.rows()):
        facts["Spent"] = _amounts(compute.seconds, compute.gpu_hours, compute.steps)
    if compute.saved_steps:
        saved = _amounts(compute.saved_seconds, compute.saved_gpu_hours, compute.saved_steps)
        facts["Saved"] = f"about {saved}, by early stopping"
    if hint := stopping_hint(view):
        facts["Hint"] = hint
    return facts


def compute_lines(view: ExperimentView) -> list[str]:
    return [f"{label}: {fact.removesuffix('.')}." for label, fact in compute_facts(view).items()]


def _amounts(seconds: float | None, gpu_hours: float | None, steps: int | None) -> str:
    amounts = [f"{span(timedelta(seconds=seconds or 0))} of trial time"]
    amounts += [f"{gpu_hours:,.2f} GPU hours"] if gpu_hours else []
    amounts += [f"{steps:,} {'step' if steps == 1 else 'steps'}"] if steps else []
    return ", ".join(amounts)
