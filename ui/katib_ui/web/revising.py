"""The check and the API's call by which an Experiment gets a whole new spec."""

from typing import NamedTuple

from fastapi import APIRouter
from pydantic import Field

from katib_api.conversion import convert
from katib_api.files.documents import MAX_BYTES, Document
from katib_api.kube.objects import name_of
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.results import editing, revising
from katib_api.results.accepted import last_accepted
from katib_api.results.errors import WrongState
from katib_api.results.overview import summary_of
from katib_api.results.schemas import ExperimentSummary, Schema
from katib_api.results.successor import Successor
from katib_api.validation.edits import forbidden_edits
from katib_ui import drafts, revisions
from katib_ui.schemas import Draft, Finding
from katib_ui.web import api
from katib_ui.web.access import Right
from katib_ui.web.context import Context, RequestContext

router = APIRouter(
    prefix=api.router.prefix,
    responses=api.router.responses,
    generate_unique_id_function=api.router.generate_unique_id_function,
)


class Revision(Schema):
    yaml: str = Field(max_length=MAX_BYTES, description="The whole Experiment, as YAML or JSON.")
    generation: int | None = Field(
        default=None, description="The metadata.generation that was edited. Another gives 409."
    )


class CheckedRevision(NamedTuple):
    document: Document
    findings: list[Finding]
    # Offered if the edit is valid, and its results could not be compared with the earlier ones.
    successor: Successor | None


async def check(context: RequestContext, namespace: str, name: str, text: str) -> CheckedRevision:
    view = await context.view(namespace, name)
    document, findings = await context.check(Draft(yaml=text, origin=f"{namespace}/{name}"))
    if any(finding.severity == "error" for finding in findings):
        return CheckedRevision(document, findings, None)
    stored, written, successor = view.experiment, _current(document.content), None
    if not (problems := revisions.check_identity(stored, written)):
        accepted = await last_accepted(context.caller.cluster, stored)
        if problems := forbidden_edits(accepted, written):
            may_list = await context.may("list", namespace)
            taken = set(map(name_of, await context.experiments(namespace) if may_list else ()))
            successor = Successor.of({**stored, "spec": written["spec"]}, taken)
        else:
            problems = revisions.check_limits(stored, written, view.trials)
            problems = problems or revisions.check_stop(stored, written)
    return CheckedRevision(document, findings + drafts.findings(document, problems), successor)


@router.put("/experiments/{namespace}/{name}")
async def edit_experiment(
    context: Context, namespace: str, name: str, revision: Revision
) -> ExperimentSummary:
    """Replace its spec, and go on. An edit that is invalid or refused gives 422."""
    stored = await context.get(EXPERIMENT, namespace, name)
    await context.caller.require(Right("update", EXPERIMENT, namespace, name))
    document, findings, _ = await check(context, namespace, name, revision.yaml)
    if any(finding.severity == "error" for finding in findings):
        raise drafts.InvalidDraft(findings)
    written, backend = _current(document.content), context.services.backend

    def edit(current: Object) -> Object:
        if revision.generation not in (None, current["metadata"]["generation"]):
            raise WrongState(f"{name} has been edited meanwhile. Load this page again.")
        backend.check_runnable({**current, "spec": written["spec"]})
        return revising.spec_changes(current, written)

    notes = revising.annotation_changes(stored, written)
    backend.ensure_running(await editing.apply(context.caller.cluster, stored, edit, notes))
    return summary_of(await context.view(namespace, name))


def _current(written: Object) -> Object:
    return convert(written).content or written
