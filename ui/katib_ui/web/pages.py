"""The pages that show Experiments and trials."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse

from katib_api.conversion import convert
from katib_api.kube.conditions import CREATED
from katib_api.kube.interface import ClusterError
from katib_api.kube.objects import status_of
from katib_api.models.kinds import TRIAL, Object
from katib_api.models.tuning import Objective
from katib_api.results import table
from katib_api.results.best import why_best_is_partial
from katib_api.results.columns import finite
from katib_api.results.detail import conditions_of, event_notes
from katib_api.results.errors import Forbidden, Missing, Rejected
from katib_api.results.export import values_as_json
from katib_api.results.pods import events_of
from katib_api.results.schemas import ExperimentSummary
from katib_api.results.shell_forms import as_flags
from katib_ui import drafts
from katib_ui.web.context import Context
from katib_ui.web.rendering import render
from katib_ui.web.sessions import with_session

router = APIRouter(include_in_schema=False)

VIEWS = {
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
    "best": lambda s: (s.objective, (finite(s.best.value) if s.best else None) or 0),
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
    """`ns` is what Kubeflow's dashboard passes, and `token` comes with the printed link."""
    if token and not context.services.gate.takes_kubernetes_tokens:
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
        is_local=context.services.backend.folder_for(None) is not None,
    )


@router.get("/experiments/{namespace}/{name}")
async def experiment(
    request: Request,
    context: Context,
    namespace: str,
    name: str,
    wanted: Annotated[table.TrialQuery, Query()],
) -> Response:
    study = await context.study(namespace, name)
    overview = context.overview(study)
    views, view = _views_for(study.objective), request.query_params.get("view", "")
    age = datetime.now(UTC) - datetime.fromisoformat(overview.created)
    events = []
    if view == "yaml":
        try:
            events = event_notes(await events_of(context.caller.cluster, study.experiment))
        except ClusterError as error:
            overview.warnings.append(f"Its Events cannot be read. {error}")
    return render(
        request,
        "experiment.html",
        poll=_CALM_POLL if overview.ended and not study.trials.unfinished() else _BUSY_POLL,
        experiment=overview,
        is_starting=overview.state == CREATED
        and (age < _START_TIME or bool(status_of(study.experiment))),
        written=drafts.as_written(study.experiment),
        forms_to_copy=_forms(study.experiment, overview.best.parameters) if overview.best else {},
        conditions=conditions_of(study.experiment),
        events=events,
        page=table.page_of(study.select(wanted), len(study.trials), wanted),
        wanted=wanted,
        why_partial=why_best_is_partial(study.experiment),
        champions=study.trials.champions(study.experiment),
        clauses=[(text, *table.split_clause(text, overview.columns)) for text in wanted.where],
        views=views,
        view=view if view in views else next(iter(views)),
        may_edit=await context.may("update", namespace, name),
        may_delete=await context.may("delete", namespace, name),
    )


@router.get("/experiments/{namespace}/{name}/compare")
async def compare(request: Request, context: Context, namespace: str, name: str) -> Response:
    study = await context.study(namespace, name)
    names = set(request.query_params.getlist("pick"))
    rows = [row for row in study.select(table.TrialFilter()) if row.name in names]
    return render(
        request,
        "compare.html",
        poll=_CALM_POLL if all(row.ended for row in rows) else _BUSY_POLL,
        experiment=context.overview(study),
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
    study = None
    if detail.experiment:
        with suppress(Missing, Forbidden):
            study = await context.study(namespace, detail.experiment)
    return render(
        request,
        "trial.html",
        poll=3 * _CALM_POLL if detail.ended else _BUSY_POLL,
        trial=detail,
        experiment=context.overview(study) if study else None,
        # A Trial has no template to take spellings from, so alone it gets --NAME=VALUE.
        forms_to_copy=_forms(study.experiment if study else stored, detail.parameters),
        stored=stored,
        logs=logs,
        log_error=log_error,
    )


@router.get("/trials/{namespace}/{name}/log")
async def whole_log(context: Context, namespace: str, name: str) -> Response:
    logs = await context.logs(await context.get(TRIAL, namespace, name))
    return PlainTextResponse(
        "\n".join(f"==> {log.pod} <==\n{log.text}" for log in logs),
        headers={"Content-Disposition": f'attachment; filename="{name}.log"'},
    )


def _views_for(objective: Objective) -> dict[str, str]:
    """The first is the default."""
    if objective.additional_objectives:
        return VIEWS
    others = {key: title for key, title in VIEWS.items() if key != "pareto"}
    has_two_axes = len(objective.deciding_metric_names) > 1
    return {"pareto": "Constraints", **others} if has_two_axes else others


def _forms(experiment: Object, values: dict[str, str]) -> dict[str, str]:
    experiment = convert(experiment).content or experiment
    return {"JSON": values_as_json(experiment, values), "Flags": as_flags(experiment, values)}
