"""The page on which an Experiment is written or edited, and the calls that only it makes."""

from typing import Any

from fastapi import APIRouter, Request, Response

from katib_api import algorithms
from katib_api.algorithms.early_stopping import AUTO, STOPPERS
from katib_api.files.yaml_writer import dump_documents
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.results.editing import refuse_study
from katib_api.results.fields import initial_trial_count
from katib_api.results.schemas import Schema
from katib_api.results.successor import Successor
from katib_ui import drafts, form, form_job, revisions
from katib_ui.schemas import Draft, Finding
from katib_ui.web import revising
from katib_ui.web.context import Context
from katib_ui.web.rendering import render

router = APIRouter(include_in_schema=False)


class FormDraft(Draft):
    """A draft as the page sends it. With `fields`, `yaml` is what the form was filled from."""

    fields: form.Form | None = None
    # Whether it is to replace its origin.
    is_edit: bool = False


class FieldFinding(Finding):
    beside: str | None


class Offer(Schema):
    """A new Experiment to start in place of an edit that is refused."""

    label: str
    yaml: str


class Preview(Schema):
    # None if the form cannot be turned into one.
    yaml: str | None
    problems: list[FieldFinding]
    successor: Offer | None = None


@router.get("/new")
async def new(request: Request, context: Context, origin: str = "", ns: str = "") -> Response:
    source = await context.origin(origin)
    if "/" in origin:
        text = dump_documents([await context.clone(*origin.split("/", 1))])
    else:
        text = drafts.examples()[origin].read_text() if origin else drafts.BLANK
        namespace = dump_documents([{"namespace": ns or context.default_namespace}])
        text = text.replace("\nmetadata:\n", f"\nmetadata:\n  {namespace}", 1)
    return render(
        request,
        "new.html",
        origin=origin,
        examples=drafts.examples(),
        folder=context.services.backend.folder_for(source),
        may_submit=context.services.authenticator.takes_kubernetes_tokens
        or await context.may("create", None),
        text=text,
        **_form_context(text),
    )


@router.get("/experiments/{namespace}/{name}/edit")
async def edit(request: Request, context: Context, namespace: str, name: str) -> Response:
    stored = await context.get(EXPERIMENT, namespace, name)
    refuse_study(stored)
    text = dump_documents([revisions.starting_point(stored)])
    return render(
        request,
        "new.html",
        origin=f"{namespace}/{name}",
        name=name,
        generation=stored["metadata"]["generation"],
        folder=context.services.backend.folder_for(stored),
        may_submit=await context.may("update", namespace, name),
        text=text,
        **_form_context(text, is_edit=True),
    )


@router.post("/new-form")
async def as_form(request: Request, context: Context, draft: FormDraft) -> Response:
    return render(request, "form.html", **_form_context(draft.yaml, is_edit=draft.is_edit))


@router.post("/new-preview")
async def preview(context: Context, writing: FormDraft) -> Preview:
    text, content, offer = None, {}, None
    try:
        content = drafts.read(writing.yaml).content
        written = form.apply(writing.fields, content) if writing.fields else content
        # A document that the form has not changed keeps its comments.
        text = writing.yaml if written == content else dump_documents([written])
        if writing.is_edit:
            namespace, _, name = (writing.origin or "").partition("/")
            document, findings, successor = await revising.check(context, namespace, name, text)
            offer = _offer(document.content, successor) if successor else None
        else:
            document, findings = await context.check(Draft(yaml=text, origin=writing.origin))
        content = document.content
    except drafts.InvalidDraft as invalid:
        findings = invalid.findings
    placed = [
        FieldFinding(**dict(f), beside=form.field_at(tuple(f.path), content)) for f in findings
    ]
    if writing.fields and "command" in writing.fields.fields:
        for problem in placed:
            problem.message = form.reword_for_form(problem.message, problem.path, content)
    return Preview(yaml=text, problems=placed, successor=offer)


def _offer(written: Object, successor: Successor) -> Offer:
    under = " under auto" if successor.replaced else ""
    label = f"Start as {successor.name}{under}, warm from this one"
    return Offer(label=label, yaml=dump_documents([revisions.as_successor(written, successor)]))


def _form_context(text: str, *, is_edit: bool = False) -> dict[str, Any]:
    content = drafts.read(text).content
    return {
        "is_edit": is_edit,
        "form": form.form_of(content),
        "algorithms": {
            name: list(spec.settings.model_fields) for name, spec in algorithms.ALGORITHMS.items()
        },
        "early_stoppings": {"": "none"}
        | {name: f"{name} (recommended)" if name == AUTO else name for name in STOPPERS},
        "initial_trials": initial_trial_count(content),
        "job_kinds": form_job.KIND_NAMES,
    }
