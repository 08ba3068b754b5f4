"""How much each parameter matters, and the results along each of them."""

from plotly.graph_objects import Figure

from katib_api.results.columns import is_parameter
from katib_api.results.schemas import Importance, TrialRow
from katib_api.results.view import ExperimentView
from pykatib._display.plots import style
from pykatib._display.plots.results import NO_RESULTS
from pykatib._display.plots.scales import Scale
from pykatib._display.plots.style import Spec, markers, plain

_MOST_SLICES = 24
# On the scale of merit, which runs from 0 to 1, the colour of an infeasible trial.
_GREY, _NO_MERIT = "#c3c9d4", -0.25


def importance(view: ExperimentView, found: Importance) -> Figure:
    """Draw each parameter's share as a bar, the largest on top."""
    if not found.shares:
        return style.blank(f"There is no importance to show. {found.note}")
    shares = list(found.shares.values())
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": shares,
        "y": [plain(name, 200) for name in found.shares],
        "text": [f"{share:.0%}" for share in shares],
        "hovertemplate": "%{y}: %{x:.1%}<extra></extra>",
        "marker": {"color": style.ACCENT},
    }
    return style.new_figure(
        [bars],
        title={"text": found.note, "font": {"size": 13, "color": style.BAD}},
        xaxis={"title": {"text": f"importance for {plain(view.columns[0].name)}"}},
        xaxis_tickformat=".0%",
        yaxis={"type": "category", "autorange": "reversed"},
        height=140 + 36 * len(shares),
    )


def slices(view: ExperimentView, *, log: bool) -> Figure:
    """Draw the results along each parameter, in a panel for each."""
    columns = list(filter(is_parameter, view.columns))[:_MOST_SLICES]
    if not (view.results and columns):
        return style.blank(NO_RESULTS)
    figure, places = style.panels(len(columns))
    scores = [row.score or 0 for row in view.results]
    yaxis = style.result_axis(view.columns[0].name, scores, log=log)
    for column, place in zip(columns, places, strict=True):
        scale = Scale(column, view.results)
        figure.add_traces(_slice(view, scale), rows=place["row"], cols=place["col"])
        ticks = scale.ticks()
        figure.update_xaxes(
            title_text=scale.title,
            type="log" if scale.is_log else "linear",
            tickvals=list(ticks),
            ticktext=[*map(plain, ticks.values())],
            range=_with_margins(scale),
            showgrid=False,
            **place,
        )
        figure.update_yaxes(yaxis if place["col"] == 1 else yaxis | {"title": None}, **place)
    colours = {"colorscale": style.RAMP, "cmin": 0, "cmax": 1, "colorbar": style.MERIT_BAR}
    return figure.update_layout(coloraxis=colours, showlegend=False)


def parallel(view: ExperimentView, *, log: bool) -> Figure:
    """Draw a line for each result, through its parameters and on to its objectives."""
    if not view.results:
        return style.blank(NO_RESULTS)
    count = len(view.objective.deciding_metric_names)
    others = [column for column in view.columns[count:] if not column.is_unlisted]
    merits = _merits(view)
    # The best are drawn last, on top.
    rows = sorted(view.results, key=lambda row: merits.get(row.name, _NO_MERIT))
    dimensions = []
    for column in (*others, *reversed(view.columns[:count])):
        scale = Scale(column, rows, log=log and column is view.columns[0])
        ticks = scale.ticks()
        dimensions.append(
            {
                "label": scale.title,
                "values": [scale.warp(scale.place(row)) for row in rows],
                "range": _with_margins(scale, 0),
                "tickvals": [*map(scale.warp, ticks)],
                "ticktext": list(ticks.values()),  # Here alone plotly reads no tags.
            }
        )
    has_grey = len(merits) < len(rows)
    bar = {"tickvals": [_NO_MERIT, 0, 1], "ticktext": ["infeasible", "worst", "best"]}
    line = {
        "color": [merits.get(row.name, _NO_MERIT) for row in rows],
        "colorscale": [_GREY, *style.RAMP] if has_grey else style.RAMP,
        "cmin": _NO_MERIT if has_grey else 0,
        "cmax": 1,
        "showscale": True,
        "colorbar": style.MERIT_BAR | bar,
    }
    trace = {"type": "parcoords", "dimensions": dimensions, "line": line}
    return style.new_figure([trace], margin={"l": 100, "t": 60, "b": 30})


def _slice(view: ExperimentView, scale: Scale) -> list[Spec]:
    def place(row: TrialRow) -> tuple[float, float | None]:
        # A category's trials are spread sideways, each always to the same spot.
        spread = (row.number * 0.618 % 1 - 0.5) * 0.4 if scale.is_category else 0
        return scale.place(row) + spread, row.score

    merits = _merits(view)
    feasible = [row for row in view.results if not row.violations]
    outside = [row for row in view.results if row.violations]
    coloured = {"color": [merits[row.name] for row in feasible], "coloraxis": "coloraxis"}
    groups = (("Infeasible", outside, style.INFEASIBLE), ("Result", feasible, coloured))
    return [markers(view, name, rows, place, marker) for name, rows, marker in groups if rows]


def _merits(view: ExperimentView) -> dict[str, float]:
    """Rank the feasible results from 0 for the worst to 1, so that an outlier takes one colour."""
    ranked = [row for row in view.results if not row.violations]
    first: dict[tuple[float, float | None], int] = {}
    return {
        row.name: 1 - first.setdefault((row.tier, row.score), index) / max(len(ranked) - 1, 1)
        for index, row in enumerate(ranked)
    }


def _with_margins(scale: Scale, share: float = 0.05) -> list[float]:
    low, high = scale.warp(scale.start), scale.warp(scale.high)
    margin = share * (high - low) if high > low else 0.5
    return [low - margin, high + margin]
