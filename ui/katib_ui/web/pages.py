"""The pages that show Experiments and trials."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse

from katib_api.conversion import convert
from katib_api.jobs.config_files import config_files_of_trial
from katib_api.kube.conditions import CREATED, PAUSED
from katib_api.kube.interface import ClusterError
from katib_api.kube.objects import status_of
from katib_api.models import literals
from katib_api.models.declared import layout_of
from katib_api.models.kinds import TRIAL, Object
from katib_api.models.tuning import Objective
from katib_api.models.values import as_number
from katib_api.results.baseline import describe_gain
from katib_api.results.best import why_best_is_partial
from katib_api.results.detail import conditions_of, event_notes
from katib_api.results.errors import Missing, Rejected
from katib_api.results.files import why_not_stored
from katib_api.results.overview import overview_of
from katib_api.results.pods import events_of
from katib_api.results.query import TrialFilter, TrialQuery, page_of, select, split_clause
from katib_api.results.schemas import ExperimentSummary
from katib_api.results.shell_forms import as_flags
from katib_api.results.values import value_kinds, values_as_json
from katib_ui import drafts
from katib_ui.errors import Forbidden
from katib_ui.web import api
from katib_ui.web.context import Context, View
from katib_ui.web.rendering import render
from katib_ui.web.sessions import with_session

router = APIRouter(include_in_schema=False)

TABS = {
    "pareto": "Pareto front",
    "parallel": "Parallel coordinates",
    "curves": "Learning curves",
    "parameters": "Importance and slices",
    "contour": "Contour",
    "timeline": "Timeline",
    "yaml": "YAML",
}
_BUSY_POLL, _CALM_POLL = 1.5, 5
_START_TIME = timedelta(seconds=10)
_MOST_COMPARED = 12
_SORTS: dict[str, Callable[[ExperimentSummary], Any]] = {
    "name": lambda summary: summary.name,
    "namespace": lambda summary: summary.namespace,
    "state": lambda summary: summary.state,
    "progress": lambda summary: summary.finished / (summary.max_trial_count or float("inf")),
    "best": lambda s: (s.objective, (as_number(s.best.value) if s.best else None) or 0),
    "created": lambda summary: summary.created,
}


@router.get("/")
async def experiments(
    request: Request,
    context: Context,
    q: str = "",
    ns: str = "",
    sort: str = "-created",
    token: str = "",
) -> Response:
    """List the Experiments.

    `ns` is what Kubeflow's dashboard passes, and `token` comes with the printed link.
    """
    if token and not context.services.authenticator.takes_kubernetes_tokens:
        return await with_session(request, token, RedirectResponse("./", 303))
    summaries = await context.summaries()
    words = q.lower().split()
    shown = [
        s
        for s in summaries
        if ns in ("", s.namespace)
        and all(w in f"{s.namespace}/{s.name} {s.state} {s.algorithm}".lower() for w in words)
    ]
    shown.sort(key=_SORTS.get(sort.lstrip("-"), _SORTS["created"]), reverse=sort.startswith("-"))
    return render(
        request,
        "experiments.html",
        poll=2 * _BUSY_POLL,
        experiments=shown,
        total=len(summaries),
        namespaces=sorted({summary.namespace for summary in summaries} | {ns} - {""}),
        sort=sort,
        examples=drafts.examples(),
        is_local=context.services.backend.is_local,
    )


@router.get("/experiments/{namespace}/{name}")
async def experiment(
    request: Request, context: Context, view: View, wanted: Annotated[TrialQuery, Query()]
) -> Response:
    overview = overview_of(view)
    tabs, tab = _tabs_for(view.objective), request.query_params.get("view", "")
    age = datetime.now(UTC) - datetime.fromisoformat(overview.created)
    events = []
    if tab == "yaml":
        try:
            events = event_notes(await events_of(context.caller.cluster, view.experiment))
        except ClusterError as error:
            overview.warnings.append(f"Its Events cannot be read. {error}")
    return render(
        request,
        "experiment.html",
        poll=_CALM_POLL if overview.ended and not view.trials.unfinished else _BUSY_POLL,
        experiment=overview,
        is_starting=overview.state == CREATED
        and (age < _START_TIME or bool(status_of(view.experiment))),
        written=drafts.as_written(view.experiment),
        forms_to_copy=_forms(view.experiment, best.parameters, view.best_trials[0].object)
        if (best := overview.best)
        else {},
        conditions=conditions_of(view.experiment),
        events=events,
        page=page_of(select(view, wanted), len(view.trials), wanted),
        wanted=wanted,
        gain=describe_gain(view.experiment),
        why_partial=why_best_is_partial(view.experiment),
        best_by_objective=view.best_by_objective,
        clauses=[(text, *split_clause(text, overview.columns)) for text in wanted.where],
        views=tabs,
        view=tab if tab in tabs else next(iter(tabs)),
        may_edit=await context.may("update", overview.namespace, overview.name),
        may_delete=await context.may("delete", overview.namespace, overview.name),
    )


@router.get("/experiments/{namespace}/{name}/compare")
async def compare(request: Request, view: View) -> Response:
    names = set(request.query_params.getlist("pick"))
    rows = [row for row in select(view, TrialFilter()) if row.name in names]
    return render(
        request,
        "compare.html",
        poll=_CALM_POLL if all(row.ended or row.state == PAUSED for row in rows) else _BUSY_POLL,
        experiment=overview_of(view),
        trials=rows[:_MOST_COMPARED],
        left_out=len(names) - len(rows[:_MOST_COMPARED]),
    )


@router.get("/trials/{namespace}/{name}")
async def trial(request: Request, context: Context, namespace: str, name: str) -> Response:
    stored = await context.get(TRIAL, namespace, name)
    detail = await context.trial_detail(stored)
    logs, log_error = [], None
    try:
        logs = await context.logs(stored)
    except (Rejected, ClusterError) as error:
        log_error = str(error)
    view = None
    if detail.experiment:
        with suppress(Missing, Forbidden):
            view = await context.view(namespace, detail.experiment)
    return render(
        request,
        "trial.html",
        poll=3 * _CALM_POLL if detail.ended else _BUSY_POLL,
        trial=detail,
        experiment=overview_of(view) if view else None,
        forms_to_copy=_forms(view.experiment if view else stored, detail.parameters, stored),
        stored=stored,
        logs=logs,
        log_error=log_error,
        is_local=context.services.backend.is_local,
        why_no_files=why_not_stored(stored),
    )


@router.get("/trials/{namespace}/{name}/log")
async def whole_log(context: Context, namespace: str, name: str) -> Response:
    logs = await context.logs(await context.get(TRIAL, namespace, name))
    return PlainTextResponse(
        "\n".join(f"==> {log.pod} <==\n{log.text}" for log in logs),
        headers={"Content-Disposition": f'attachment; filename="{name}.log"'},
    )


# Also here, where a failure is shown as a page.
router.get("/trials/{namespace}/{name}/download")(api.download_files)


def _tabs_for(objective: Objective) -> dict[str, str]:
    """Return the tabs that apply, the default first."""
    if objective.additional_objectives:
        return TABS
    others = {key: title for key, title in TABS.items() if key != "pareto"}
    has_two_axes = len(objective.deciding_metric_names) > 1
    return {"pareto": "Constraints", **others} if has_two_axes else others


def _forms(obj: Object, values: dict[str, str], trial: Object) -> dict[str, str]:
    """Return the values as JSON, flags and config files. `obj` is their Experiment or Trial."""
    obj = convert(obj).content or obj
    # A Trial declares no types and has no template: its values are literals, and get --NAME=VALUE.
    is_trial = obj["kind"] == TRIAL.name
    kinds = dict.fromkeys(values, literals.LITERAL) if is_trial else value_kinds(obj)
    forms = {"JSON": values_as_json(values, kinds, layout_of(obj)), "Flags": as_flags(obj, values)}
    return {label: text for label, text in (forms | config_files_of_trial(trial)).items() if text}
