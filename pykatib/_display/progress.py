"""Shows a run as it goes: a live table on a terminal or in a notebook, else plain lines."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from katib_api.kube.conditions import PAUSED, RUNNING, SUCCEEDED, SUSPENDED, WAITING
from katib_api.kube.objects import name_of, status_of
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.models.repeats import is_repeat
from katib_api.results.best import recorded_best
from katib_api.results.fields import objective_of, prior_trial_counts, series_of
from katib_api.results.noise import estimate_of, in_brief
from katib_api.results.ranking import Ranking
from katib_api.results.rows import as_interrupted, row_of
from katib_api.results.schemas import TrialRow
from katib_api.results.states import has_ended, state_of
from katib_api.results.trial_state import PENDING, TrialState
from pykatib._display import notebook
from pykatib._display.status import headline, series_line, time_left, trial_counts
from pykatib._display.terminal import state_text, stderr, text
from pykatib._display.trial_table import trial_table
from pykatib._local.following import Snapshot

_LINES_AROUND_TABLE = 7
_HELD = (WAITING, SUSPENDED)


@contextmanager
def progress_view(root: Object) -> Iterator[Callable[[Snapshot], None]]:
    has_table = (stderr.is_interactive or stderr.is_jupyter) and root["kind"] == EXPERIMENT.name
    lines = _Lines(only_trouble=has_table)
    if not has_table:
        yield lines.show
        return
    table = _LiveTable(Snapshot(root, []))

    def show(snapshot: Snapshot) -> None:
        table.snapshot = snapshot
        lines.show(snapshot)

    with (
        notebook.live_output(table.for_a_notebook)
        if stderr.is_jupyter  # There Rich's Live needs ipywidgets.
        else Live(table, console=stderr, redirect_stdout=False, refresh_per_second=4)
    ):
        yield show


def _trials(count: int) -> str:
    return "1 trial" if count == 1 else f"{count} trials"


def _is_at_rest(trial: TrialState) -> bool:
    return trial.is_finished or trial.state == PAUSED


def _stage(trial: TrialState) -> tuple[str, int]:
    """Return what tells one state of a trial from the next: it may be paused several times."""
    return trial.state, trial.paused_at


def _print_line(line: Text) -> None:
    if stderr.is_terminal or stderr.color_system:
        stderr.print(line)
    else:  # There is nothing to lay out, and Rich takes long to find that.
        stderr.file.write(f"{line.plain}\n")
        stderr.file.flush()


class _Lines:
    """Prints a line for each change."""

    def __init__(self, *, only_trouble: bool) -> None:
        self._only_trouble = only_trouble
        self._stages: dict[str, tuple[str, int]] | None = None
        self._said: set[str] = set()
        # By metric, the name of the series that was shown last.
        self._series: dict[str, str] = {}

    def show(self, snapshot: Snapshot) -> None:
        root = snapshot.root
        if self._stages is None:
            self._stages = {t.name: _stage(t) for t in snapshot.trials if _is_at_rest(t)}
            if self._stages and not has_ended(root):
                stderr.print(text(f"Resuming {name_of(root)} after {_trials(len(self._stages))}."))
        if not has_ended(root):
            self._show_basis(root)
        for trial in snapshot.trials if snapshot.changed is None else snapshot.changed:
            if trial.state != PENDING and _stage(trial) != self._stages.get(trial.name):
                self._stages[trial.name] = _stage(trial)
                self._show_trial(root, trial)
        if has_ended(root):
            if not all(map(_is_at_rest, snapshot.trials)):
                self._once(text("The Experiment has ended. Its last trials are left to finish."))
        elif root["kind"] != EXPERIMENT.name:
            if status_of(root):
                self._once(headline(root))
        elif state_of(root).name in _HELD and not self._only_trouble:
            self._once(headline(root))

    def _show_basis(self, root: Object) -> None:
        """Say what the search learns from, and what it is scored on."""
        for name, count in prior_trial_counts(root).items():
            if count:
                self._once(text(f"Borrowed {_trials(count)} from {name}, to inform the search."))
        for series in series_of(root):
            if self._series.get(series.metric) != series.name:
                self._series[series.metric] = series.name
                _print_line(series_line(series))

    def _show_trial(self, experiment: Object, trial: TrialState) -> None:
        values = " ".join(f"{name}={value}" for name, value in trial.assignments.items())
        values += " (a repeat)" if is_repeat(trial.object) else ""
        if trial.state == RUNNING:
            detail = f"on from step {trial.paused_at}, with {values}" if trial.paused_at else values
        elif trial.state == SUCCEEDED:
            row = row_of(trial, Ranking.of(experiment))
            first, *others = objective_of(experiment).deciding_metric_names
            more = "".join(f" {name}={row.metrics[name]}" for name in others if name in row.metrics)
            detail = f"{first}={row.value}{more} with {values}"
            if row.remarks:
                detail += f". {row.remarks}"
        else:
            message = trial.cause.message if trial.cause else ""
            # The line has just given the state.
            detail = message.removeprefix("Paused: ").removeprefix("Stopped early: ")
        if not self._only_trouble or trial.state not in (RUNNING, PAUSED, SUCCEEDED):
            opening = text(f"{time.strftime('%H:%M:%S')} {trial.name} ")
            _print_line(opening + state_text(trial.state) + text(f": {detail}"))
        for warning in status_of(trial.object).get("warnings") or []:
            self._once(text(f"warning: {warning}", "yellow"))

    def _once(self, line: Text) -> None:
        if line.plain not in self._said:
            self._said.add(line.plain)
            stderr.print(line)


class _LiveTable:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot

    def __rich__(self) -> RenderableType:
        experiment, trials = self.snapshot.root, self.snapshot.trials
        parts: list[RenderableType] = []
        if trials:
            shown, best = self._rows_that_fit(max(stderr.height - _LINES_AROUND_TABLE, 1))
            table = trial_table(stderr, experiment, shown, best)
            if table.caption:
                table = trial_table(stderr, experiment, shown, best, short_names=True)
            parts += [table, Text()]
        parts.append(self._bar())
        state, cause = state_of(experiment)
        if state in _HELD:
            reason = text(cause.message, "yellow")
            reason.no_wrap, reason.overflow = False, "fold"  # Live would cut it at the edge.
            parts.append(reason)
        return Group(*parts)

    def for_a_notebook(self) -> dict[str, str]:
        experiment, idle = self.snapshot.root, self.snapshot.idle
        html = notebook.experiment_html(experiment, *self._rows_that_fit(notebook.MOST_ROWS), idle)
        return {"text/html": html, "text/plain": f"Trials: {trial_counts(experiment, idle)}"}

    def _rows_that_fit(self, room: int) -> tuple[list[TrialRow], set[str]]:
        """Return the best, the running and then the newest trials, and the names of the best.

        A front gets half the rows.
        """
        experiment, trials = self.snapshot.root, self.snapshot.trials
        best, ranking = {t.name for t in recorded_best(experiment)}, Ranking.of(experiment)
        kept = [trial.name for trial in trials if trial.name in best][-max(room // 2, 1) :]
        ranked = sorted(trials, key=lambda t: (t.name not in kept, _is_at_rest(t), -t.number))
        shown = sorted(ranked[:room], key=lambda trial: trial.number)
        rows = [row_of(trial, ranking) for trial in shown]
        return [*map(as_interrupted, rows)] if self.snapshot.idle else rows, best

    def _bar(self) -> Table:
        experiment = self.snapshot.root
        finished = sum(trial.is_finished for trial in self.snapshot.trials)
        # A paused trial has used its share of the budget, and most never go on.
        done = sum(map(_is_at_rest, self.snapshot.trials))
        budget = value_at(experiment, "spec", "maxTrialCount")
        total = int(budget) if budget else None
        counts = trial_counts(experiment, self.snapshot.idle)
        best = f"best {in_brief(estimate)}" if (estimate := estimate_of(experiment)) else ""
        row = Table.grid(Column(), Column(no_wrap=True), Column(), padding=(0, 2))
        row.add_row(
            ProgressBar(total=total, completed=done, width=min(stderr.width // 4, 24)),
            f"{finished}/{total} trials" if total else _trials(finished),
            text("; ".join(filter(None, (counts, best, time_left(experiment)))), "dim"),
        )
        return row
