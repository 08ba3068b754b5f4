"""A marker for each result: in the order of the trials, or one metric against another."""

from collections.abc import Sequence

from plotly.graph_objects import Figure

from katib_api.kube.conditions import PAUSED
from katib_api.models.values import as_number
from katib_api.results.columns import cell
from katib_api.results.schemas import Column, TrialRow
from katib_api.results.view import ExperimentView
from pykatib._display.plots import style
from pykatib._display.plots.style import Spec, markers

NO_RESULTS = "No trial has given a result."
_BETTER = {"minimize": " (lower is better)", "maximize": " (higher is better)", None: ""}


def history(view: ExperimentView, *, log: bool) -> Figure:
    """Draw each result by its trial's number, and the best so far."""
    paused = [row for row in view.rows if row.state == PAUSED and as_number(row.value) is not None]
    if not (view.results or paused):
        return style.blank(NO_RESULTS)
    numbers = {row.name: row.number or index for index, row in enumerate(view.rows, 1)}
    last, goal = max(numbers.values()), view.objective.goal
    results = [row for row in view.rows if row.score is not None]
    values = {row.name: as_number(row.value) or 0 for row in (*results, *paused)}
    starred = {trial.name for trial in view.best_trials}

    def dots(name: str, rows: Sequence[TrialRow], marker: Spec) -> Spec:
        return markers(view, name, rows, lambda row: (numbers[row.name], values[row.name]), marker)

    records: dict[float, int] = {}
    for name, best in view.best_so_far.items():
        records.setdefault(best, numbers[name])
    steps = [(number, best) for best, number in records.items()]
    steps += [(last, best) for _, best in steps[-1:]]
    feasible = [row for row in results if not row.violations]
    traces = [
        dots("Infeasible", [row for row in results if row.violations], style.INFEASIBLE),
        dots("Result", [row for row in feasible if not row.why_partial], style.FULL),
        dots("Partial", [row for row in feasible if row.why_partial], style.PARTIAL),
        dots("Paused", paused, style.SO_FAR),
        _staircase("Best so far", steps),
        dots(_star_name(view), [row for row in feasible if row.name in starred], style.STAR),
    ]
    yaxis = style.result_axis(view.columns[0].name, values.values(), log=log)
    figure = style.new_figure(traces, xaxis=style.count_axis("trial", last), yaxis=yaxis)
    if goal is not None and (goal > 0 or yaxis["type"] != "log"):
        label = {"text": "goal", "textposition": "start"}
        figure.add_shape(style.limit_line("y", goal, style.MUTED), label=label)
    return figure


def pareto(view: ExperimentView, across: Column, up: Column, *, log: bool) -> Figure:
    """Draw one metric against another, with the front and the constraints."""
    places = {
        row.name: (x, y)
        for row in view.results
        if (x := as_number(cell(row, across))) is not None
        and (y := as_number(cell(row, up))) is not None
    }
    if not places:
        return style.blank(f"No trial has a number for both {across.name} and {up.name}.")
    placed = [row for row in view.results if row.name in places]
    starred = {trial.name for trial in view.best_trials}

    def dots(name: str, rows: Sequence[TrialRow], marker: Spec) -> Spec:
        return markers(view, name, rows, lambda row: places[row.name], marker)

    others = [row for row in placed if not row.violations and row.name not in starred]
    front = [row for row in placed if row.name in starred]
    # Among other metrics, a trial on the front may look beaten.
    is_whole = {across.name, up.name} == view.objective.directions.keys()
    edge = sorted((places[row.name] for row in front), reverse=across.direction == "maximize")
    rest = "Dominated" if view.objective.additional_objectives else "Feasible"
    traces = [
        dots("Infeasible", [row for row in placed if row.violations], style.INFEASIBLE),
        dots("Partial", [row for row in others if row.why_partial], style.PARTIAL),
        dots(rest, [row for row in others if not row.why_partial], style.FULL),
        _staircase("Edge of the front", edge if is_whole else []) | {"showlegend": False},
        dots(_star_name(view), front, style.STAR),
    ]
    figure = style.new_figure(traces, height=500)
    for index, (axis, column) in enumerate((("x", across), ("y", up))):
        limits = [n for n in (column.least_allowed, column.most_allowed) if n is not None]
        values = [*(place[index] for place in places.values()), *limits]
        remark = _BETTER[column.direction]
        figure.layout[f"{axis}axis"].update(
            style.result_axis(column.name, values, log=log, remark=remark)
        )
        for limit in limits:
            figure.add_shape(style.limit_line(axis, limit, style.BAD))
    return figure


def _star_name(view: ExperimentView) -> str:
    return "Pareto front" if view.objective.additional_objectives else "Best"


def _staircase(name: str, corners: Sequence[tuple[float, float]]) -> Spec:
    """Return steps, because a straight line would claim results that no trial has had."""
    return {
        "type": "scatter",
        "mode": "lines",
        "name": name,
        "x": [x for x, _ in corners],
        "y": [y for _, y in corners],
        "line": {"shape": "hv", "width": 2, "color": style.GOLD},
        "hoverinfo": "skip",
    }
