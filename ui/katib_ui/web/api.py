"""The JSON API. Its docstrings are the descriptions in openapi.json."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from katib_api.kube.objects import name_of, uid_of
from katib_api.models.kinds import EXPERIMENT, TRIAL, Object
from katib_api.results import editing, export, resuming
from katib_api.results.files import notes_on, printable, split_unsafe
from katib_api.results.overview import overview_of
from katib_api.results.query import TrialFilter, TrialQuery, page_of, select
from katib_api.results.schemas import (
    Curve,
    ExperimentSummary,
    Importance,
    Log,
    Overview,
    TrialChanges,
    TrialDetail,
    TrialPage,
)
from katib_ui import drafts
from katib_ui.schemas import Budget, Draft, Error, TrialFile, TrialFiles, Verdict
from katib_ui.web.context import Context, View
from katib_ui.web.downloads import download

router = APIRouter(
    prefix="/api/v1",
    responses={"4XX": {"model": Error}, "5XX": {"model": Error}},
    generate_unique_id_function=lambda route: route.name,
)

_EXPERIMENT = "/experiments/{namespace}/{name}"
_TRIAL = "/trials/{namespace}/{name}"


class ExportQuery(TrialFilter):
    format: Literal["csv", "json"] = "csv"
    sort: str = "number"


@router.get("/experiments")
async def list_experiments(context: Context, namespace: str = "") -> list[ExperimentSummary]:
    """The Experiments that you may see, the newest first."""
    return await context.summaries(namespace)


@router.post("/experiments", status_code=201)
async def create_experiment(context: Context, draft: Draft) -> ExperimentSummary:
    """Create an Experiment. An invalid one gives 422, with every problem."""
    return await context.create(draft)


@router.post("/validate")
async def validate_experiment(context: Context, draft: Draft) -> Verdict:
    """What `katib validate` would say, and on one machine what `katib run` would add."""
    try:
        _, findings = await context.check(draft)
    except drafts.InvalidDraft as invalid:
        findings = invalid.findings
    return Verdict(is_valid=all(f.severity != "error" for f in findings), problems=findings)


@router.get(_EXPERIMENT)
async def get_experiment(view: View) -> Overview:
    """Its state, progress and best trial, with causes of failure, warnings and hints."""
    return overview_of(view)


@router.get(f"{_EXPERIMENT}/object")
async def get_experiment_object(context: Context, namespace: str, name: str) -> Object:
    """The Experiment as it is stored."""
    return await context.get(EXPERIMENT, namespace, name)


@router.delete(_EXPERIMENT, status_code=204)
async def delete_experiment(context: Context, namespace: str, name: str) -> None:
    """Delete it with its trials, their metrics and their logs."""
    await context.delete(namespace, name)


@router.patch(f"{_EXPERIMENT}/budget")
async def set_budget(
    context: Context, namespace: str, name: str, budget: Budget
) -> ExperimentSummary:
    """Change the limits. An Experiment that has ended goes on, or the error says what to raise."""
    return await context.set_budget(namespace, name, _changes(budget))


def _changes(budget: Budget | None) -> resuming.Budget:
    return budget.model_dump(by_alias=True, exclude_unset=True) if budget else {}


@router.post(f"{_EXPERIMENT}/suspend")
async def suspend_experiment(context: Context, namespace: str, name: str) -> ExperimentSummary:
    """Start no new trial. Those that run are left to finish."""
    return await context.edit(namespace, name, editing.suspend)


@router.post(f"{_EXPERIMENT}/resume")
async def resume_experiment(
    context: Context, namespace: str, name: str, budget: Budget | None = None
) -> ExperimentSummary:
    """Go on after a suspension, an interruption, a stop or a failure, with new limits if given."""
    return await context.resume(namespace, name, _changes(budget))


@router.post(f"{_EXPERIMENT}/stop")
async def stop_experiment(context: Context, namespace: str, name: str) -> ExperimentSummary:
    """Kill the running trials and end it. The results so far are kept."""
    return await context.edit(namespace, name, editing.stop)


@router.get(f"{_EXPERIMENT}/trials")
async def list_trials(view: View, query: Annotated[TrialQuery, Query()]) -> TrialPage:
    """One page of its trials."""
    return page_of(select(view, query), len(view.trials), query)


@router.get(f"{_EXPERIMENT}/changes")
async def list_trial_changes(
    view: View, since: Annotated[str, Query(max_length=40)] = ""
) -> TrialChanges:
    """All its trials, or only those that have changed since an earlier reply's cursor."""
    return view.trials.changes(since, is_idle=bool(view.idle))


@router.get(f"{_EXPERIMENT}/export", responses={200: {"content": {"text/csv": {}}}})
async def export_trials(view: View, query: Annotated[ExportQuery, Query()]) -> Response:
    """Its trials as a file, as `katib export` writes them."""
    rows, is_csv = select(view, query), query.format == "csv"
    name = name_of(view.experiment)
    return Response(
        export.as_csv(view, rows) if is_csv else export.as_json(view, rows),
        media_type="text/csv" if is_csv else "application/json",
        headers={"Content-Disposition": f'attachment; filename="{name}.{query.format}"'},
    )


@router.get(f"{_EXPERIMENT}/importance")
async def get_importance(context: Context, view: View) -> Importance:
    """How much each parameter decides which trials do well by the first objective."""
    return await context.services.importances.of(
        uid_of(view.experiment), view.columns, view.results
    )


@router.get(_TRIAL)
async def get_trial(context: Context, namespace: str, name: str) -> TrialDetail:
    """Its values, result, conditions, Events, replicas and attempts."""
    return await context.trial_detail(await context.get(TRIAL, namespace, name))


@router.get(f"{_TRIAL}/curves")
async def get_curves(context: Context, namespace: str, name: str) -> list[Curve]:
    """The points that count towards its result, also while it runs."""
    return await context.curves(await context.get(TRIAL, namespace, name))


@router.get(f"{_TRIAL}/logs")
async def get_logs(context: Context, namespace: str, name: str) -> list[Log]:
    """The end of each attempt's output, also after its pods are gone."""
    return await context.logs(await context.get(TRIAL, namespace, name))


@router.get(f"{_TRIAL}/files")
async def list_files(context: Context, namespace: str, name: str) -> TrialFiles:
    """Its files. On a cluster this starts a pod with your rights, and takes a few seconds."""
    trial = await context.get(TRIAL, namespace, name)
    async with context.open_files(trial) as source:
        listed = await source.files()
    files, left_out = split_unsafe(listed)
    shown = [
        TrialFile(path=printable(f.name), size=f.size, link=f.link and printable(f.link))
        for f in files
    ]
    return TrialFiles(files=shown, notes=[*notes_on(trial, listed), *left_out])


@router.get(f"{_TRIAL}/download", responses={200: {"content": {"application/octet-stream": {}}}})
async def download_files(context: Context, namespace: str, name: str, path: str = "") -> Response:
    """The file that is listed under `path`, or else all its files as a ZIP archive."""
    trial = await context.get(TRIAL, namespace, name)
    return await download(context.open_files(trial), trial, path)
