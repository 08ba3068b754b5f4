"""The colours, markers, labels and layout that the figures share. They are the UI's light theme."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from plotly.graph_objects import Figure
from plotly.subplots import make_subplots

from katib_api.results.schemas import TrialRow
from katib_api.results.view import ExperimentView
from pykatib._display.short_values import clipped, short_value

# A trace, an axis or a shape, as plotly takes it.
Spec = dict[str, Any]

ACCENT, GOLD, MUTED, BAD = "#2f5fd9", "#c98500", "#5c667a", "#c03a12"
# From the worst trial to the best.
RAMP = ["#e4c64e", "#6dbb7c", "#24909b", "#2e5aa7", "#2b1d70"]

FULL = {"color": ACCENT, "opacity": 0.7}
PARTIAL = {"color": "#9a4a80", "symbol": "diamond-open"}
SO_FAR = {"color": MUTED, "symbol": "circle-open"}
INFEASIBLE = {"color": MUTED, "symbol": "x-thin-open"}
STAR = {"color": GOLD, "symbol": "star", "size": 13}
MERIT_BAR = {"tickvals": [0, 1], "ticktext": ["worst", "best"], "thickness": 10, "outlinewidth": 0}

_MOST_HOVERED = 12
# With more trials, their parameters would add megabytes to a notebook.
_MOST_DESCRIBED = 800
_PANELS_ACROSS = 3


def plain(text: str, most: int = 40) -> str:
    """Escape a user's text. plotly reads tags and `%{...}` in it, and a notebook `$...$`."""
    return re.sub(r"[&<>%$]", lambda mark: f"&#{ord(mark[0])};", clipped(text, most))


def new_figure(traces: Iterable[Spec] = (), **layout: Any) -> Figure:
    """Return a figure of the traces that are not empty."""
    shown = [trace for trace in traces if trace.get("x", True)]
    return _dressed(Figure(shown)).update_layout(**layout)


def panels(count: int) -> tuple[Figure, list[dict[str, int]]]:
    """Return a figure with a grid of panels, and the `row` and `col` of each."""
    across = 2 if count == 4 else min(count, _PANELS_ACROSS)
    down = -(-count // across)
    figure = make_subplots(down, across, horizontal_spacing=0.08, vertical_spacing=0.28 / down)
    places = [{"row": n // across + 1, "col": n % across + 1} for n in range(count)]
    return _dressed(figure).update_layout(height=120 + 280 * down), places


def blank(why: str) -> Figure:
    """Return a figure that only says why there is nothing to draw."""
    hidden = {"visible": False}
    note = {"text": plain(why, 200), "showarrow": False, "font": {"color": MUTED}}
    return new_figure(xaxis=hidden, yaxis=hidden, annotations=[note], height=200)


def result_axis(name: str, values: Iterable[float], *, log: bool, remark: str = "") -> Spec:
    """Return an axis of results. It is not log if that would hide a value of 0 or less."""
    is_log = log and all(value > 0 for value in values)
    scale = {"type": "log", "nticks": 6, "tickformat": ".3~g"} if is_log else {"type": "linear"}
    return {"title": {"text": plain(name) + remark}, **scale}


def count_axis(title: str, most: int) -> Spec:
    """Return an axis of whole numbers, such as trials or steps."""
    return {"title": {"text": title}, "showgrid": False, "dtick": 1 if most < 8 else None}


def limit_line(axis: str, limit: float, colour: str) -> Spec:
    """Return a dotted line across the plot, at `limit` on the axis "x" or "y"."""
    other = "y" if axis == "x" else "x"
    ends = {f"{axis}0": limit, f"{axis}1": limit, f"{other}0": 0, f"{other}1": 1}
    line = {"dash": "dot", "width": 1, "color": colour}
    return {"type": "line", f"{other}ref": "paper", **ends, "line": line}


def markers(
    view: ExperimentView,
    name: str,
    rows: Sequence[TrialRow],
    place: Callable[[TrialRow], tuple[float | None, float | None]],
    marker: Spec,
) -> Spec:
    """Return a trace with a marker for each trial. `customdata` has the trials' names."""
    places = [*map(place, rows)]
    return {
        "type": "scatter",
        "mode": "markers",
        "name": name,
        "x": [x for x, _ in places],
        "y": [y for _, y in places],
        "customdata": [row.name for row in rows],
        "hovertext": [_hover_text(view, row) for row in rows],
        "hoverinfo": "text",
        "cliponaxis": False,
        "marker": {"size": 4 if len(rows) > 300 else 7, **marker},
    }


def _hover_text(view: ExperimentView, row: TrialRow) -> str:
    first, *others = view.objective.deciding_metric_names
    results = [(first, row.value), *((name, row.metrics.get(name)) for name in others)]
    most = _MOST_HOVERED if len(view.trials) <= _MOST_DESCRIBED else 0
    values = [*results, *list(row.parameters.items())[:most]]
    lines = [f"{plain(name)} = {plain(short_value(text))}" for name, text in values if text]
    remarks = [plain(remark, 100) for remark in (row.why_partial, *row.violations) if remark]
    return "<br>".join([f"<b>{plain(row.name, 80)}</b>", *lines, *remarks])


def _dressed(figure: Figure) -> Figure:
    figure.update_layout(
        template="plotly_white",
        height=420,
        margin={"l": 60, "r": 30, "t": 40, "b": 50},
        hovermode="closest",
        hoverlabel={"align": "left"},
        legend={"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom"},
    )
    axes = {"zeroline": False, "exponentformat": "e", "automargin": True}
    return figure.update_xaxes(axes).update_yaxes(axes)
