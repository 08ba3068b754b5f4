"""The learning curves of several trials, in a panel for each metric."""

from collections.abc import Mapping, Sequence

from plotly.graph_objects import Figure

from katib_api.kube.conditions import PAUSED
from katib_api.results.schemas import Curve
from katib_api.results.trial_state import TrialState
from katib_api.results.view import ExperimentView
from pykatib._display.plots import style
from pykatib._display.plots.style import plain

_HUES = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#333b4d", "#a39a12"]
_HOVERED = "%{y} at %{x}<extra></extra>"
_MOST_RUNNING = 6
_FEWEST_ENDED = 4
_MOST_METRICS = 12


def usual_trials(view: ExperimentView) -> list[TrialState]:
    """Return the best trials and the running ones, about as many as there are colours."""
    starred = {trial.name for trial in view.best_trials}
    results = sorted(view.results, key=lambda row: (row.name not in starred, bool(row.violations)))
    paused = [row for row in view.rows if row.state == PAUSED]
    ended = [*results, *paused, *(row for row in view.rows if row.ended and row.score is None)]
    running = [row for row in view.rows if row.is_in_a_run][:_MOST_RUNNING]
    rows = [*ended[: max(len(_HUES) - len(running), _FEWEST_ENDED)], *running]
    return [trial for row in rows if (trial := view.trials.get(row.name))]


def curves(by_trial: Mapping[str, Sequence[Curve]], metrics: Sequence[str], *, log: bool) -> Figure:
    """Draw the curves of `metrics`. A trial has the same colour in every panel."""
    lines = [(n, name, c) for n, name in enumerate(by_trial) for c in by_trial[name] if c.x]
    reported = {curve.metric for *_, curve in lines}
    if not (shown := [metric for metric in metrics if metric in reported][:_MOST_METRICS]):
        return style.blank("No metrics have been reported.")
    figure, places = style.panels(len(shown))
    in_legend = set()
    for metric, place in zip(shown, places, strict=True):
        own = [line for line in lines if line[2].metric == metric]
        for number, name, curve in own:
            figure.add_scatter(
                x=curve.x,
                y=curve.y,
                name=plain(name, 80),
                legendgroup=name,
                showlegend=name not in in_legend,
                mode="lines+markers" if len(curve.x) < 3 else "lines",
                line_color=_HUES[number % len(_HUES)],
                line_dash="solid" if number < len(_HUES) else "dash",
                line_width=1.2 if len(curve.x) > 200 else 2,
                hovertemplate=f"<b>{plain(curve.pod or name, 80)}</b><br>{_HOVERED}",
                **place,
            )
            in_legend.add(name)
        drawn = [curve for *_, curve in own]
        title = "step" if all(curve.has_steps for curve in drawn) else "report"
        most = max(abs(x) for curve in drawn for x in curve.x)
        values = (y for curve in drawn for y in curve.y)
        figure.update_xaxes(style.count_axis(title, most), **place)
        figure.update_yaxes(style.result_axis(metric, values, log=log), **place)
    return figure.update_layout(showlegend=True)
