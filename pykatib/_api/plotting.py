"""Checks the arguments of `Run.plot`, reads what the plot needs, and draws it."""

from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING, Literal, get_args

from katib_api.kube.objects import name_of
from katib_api.models.problems import choose_from
from katib_api.results.columns import is_parameter
from katib_api.results.importance import importance_of
from katib_api.results.schemas import Column
from katib_api.results.trial_state import TrialState
from katib_api.results.view import ExperimentView
from pykatib._api.blocking import call
from pykatib._api.curves import check_metric, metric_names, read_plotted
from pykatib._client.target import Target
from pykatib._errors import BadInput

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

PlotKind = Literal["history", "parallel", "curves", "importance", "slice", "pareto"]


def figure_of(
    target: Target,
    view: ExperimentView,
    kind: PlotKind,
    metrics: Sequence[str] | None,
    trials: Sequence[TrialState] | None,
    log: bool,
) -> "Figure":
    from pykatib._display.plots import parameters, results

    if kind not in get_args(PlotKind):
        raise BadInput(
            f"there is no plot {kind!r:.60}. {choose_from(str(kind), get_args(PlotKind))}"
        )
    if trials is not None and kind != "curves":
        raise BadInput(f'trials= is for the plot "curves". "{kind}" shows every result.')
    if metrics is not None and kind not in ("curves", "pareto"):
        raise BadInput(f'metrics= is for "curves" and "pareto". "{kind}" shows the objective.')
    match kind:
        case "history":
            return results.history(view, log=log)
        case "pareto":
            return results.pareto(view, *_two_axes(view, metrics), log=log)
        case "parallel":
            return parameters.parallel(view, log=log)
        case "slice":
            return parameters.slices(view, log=log)
        case "importance":
            return parameters.importance(view, importance_of(view.columns, view.results))
        case "curves":
            return _curves(target, view, metrics, trials, log)


def _two_axes(view: ExperimentView, metrics: Sequence[str] | None) -> tuple[Column, Column]:
    columns = {column.name: column for column in view.columns if not is_parameter(column)}
    names = view.objective.deciding_metric_names[:2] if metrics is None else metrics
    if len(names) != 2:
        raise BadInput(
            'the plot "pareto" needs two metrics: a second objective, a constraint, or two names '
            f"in metrics=. {name_of(view.experiment)} has {', '.join(columns)}."
        )
    for name in names:
        check_metric(name, columns, name_of(view.experiment), "metric")
    return columns[names[0]], columns[names[1]]


def _curves(
    target: Target,
    view: ExperimentView,
    metrics: Sequence[str] | None,
    trials: Sequence[TrialState] | None,
    log: bool,
) -> "Figure":
    from pykatib._display.plots.curves import curves, usual_trials

    chosen = usual_trials(view) if trials is None else trials
    found = call(target, lambda client: read_plotted(client, chosen, metrics or ()))
    every = list(chain.from_iterable(found))
    known = list(dict.fromkeys([*metric_names(view), *(curve.metric for curve in every)]))
    # A single value is no curve, and the table has it.
    usual = {known[0], *(curve.metric for curve in every if curve.count > 1)}
    for metric in metrics or ():
        check_metric(metric, known, name_of(view.experiment))
    by_trial = {trial.name: of_trial for trial, of_trial in zip(chosen, found, strict=True)}
    return curves(by_trial, metrics or [name for name in known if name in usual], log=log)
