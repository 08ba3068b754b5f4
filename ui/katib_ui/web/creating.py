"""The page on which an Experiment is written, and the calls that only it makes."""

from typing import Any

from fastapi import APIRouter, Request, Response

from katib_api import algorithms
from katib_api.files.yaml_writer import dump_documents
from katib_api.results.fields import initial_trial_count
from katib_api.results.schemas import Schema
from katib_ui import drafts, form, form_job
from katib_ui.schemas import Draft, Finding
from katib_ui.web.context import Context
from katib_ui.web.rendering import render

router = APIRouter(include_in_schema=False)


class FormDraft(Draft):
    """A draft as the page sends it. With `fields`, `yaml` is what the form was filled from."""

    fields: form.Form | None = None


class FieldFinding(Finding):
    beside: str | None


class Preview(Schema):
    # None if the form cannot be turned into one.
    yaml: str | None
    problems: list[FieldFinding]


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
        may_create=context.services.authenticator.takes_kubernetes_tokens
        or await context.may("create", None),
        text=text,
        **_form_context(text),
    )


@router.post("/new-form")
async def as_form(request: Request, context: Context, draft: Draft) -> Response:
    return render(request, "form.html", **_form_context(draft.yaml))


@router.post("/new-preview")
async def preview(context: Context, writing: FormDraft) -> Preview:
    text, content = None, {}
    try:
        content = drafts.read(writing.yaml).content
        written = form.apply(writing.fields, content) if writing.fields else content
        # A document that the form has not changed keeps its comments.
        text = writing.yaml if written == content else dump_documents([written])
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
    return Preview(yaml=text, problems=placed)


def _form_context(text: str) -> dict[str, Any]:
    content = drafts.read(text).content
    return {
        "form": form.form_of(content),
        "algorithms": {
            name: list(spec.settings.model_fields) for name, spec in algorithms.ALGORITHMS.items()
        },
        "initial_trials": initial_trial_count(content),
        "job_kinds": form_job.KIND_NAMES,
    }
