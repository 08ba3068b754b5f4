"""Reads and validates a user's files, and reports what is wrong in them."""

import shlex
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from katib_api.config.reader import Config, load_config
from katib_api.conversion.wandb import is_sweep
from katib_api.files.documents import Document, UnreadableFile, load_documents
from katib_api.models.experiment import Experiment, TemplateSource
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import CONFIG_MAP, EXPERIMENT
from katib_api.models.problems import Problem, nearest, quote
from katib_api.validation import CHECKS, NO_PLUGINS, PluginNames, check_object
from katib_api.validation.stored_templates import SOURCE, check_with_template
from pykatib._analysis.config_files import with_config_files
from pykatib._analysis.switches import check_switches
from pykatib._client.imports import imports_of
from pykatib._display.terminal import stderr, stdout, text
from pykatib._errors import BadInput


def read_config(path: Path | None) -> Config:
    try:
        config = load_config(path) if path else Config()
    except UnreadableFile as error:
        raise BadInput(str(error).replace(": error:", ":", 1)) from error
    for warning in config.warnings:
        stderr.print(text(warning, "yellow"))
    return config


def validate_files(paths: list[Path], plugins: PluginNames = NO_PLUGINS) -> bool:
    all_valid = True
    for path in paths:
        if valid_documents(path, plugins, for_a_cluster=True):
            stdout.print(text(f"{path}: ok"))
        else:
            all_valid = False
    return all_valid


def valid_documents(
    path: Path, plugins: PluginNames = NO_PLUGINS, *, for_a_cluster: bool = False
) -> list[Document]:
    """Report a file's problems, and return its objects of our kinds, or none if it has an error.

    A template that is in a ConfigMap of the same file comes written into its Experiment.
    """
    return valid_file(path, plugins, for_a_cluster=for_a_cluster)[0]


def valid_file(
    path: Path, plugins: PluginNames, *, for_a_cluster: bool = False
) -> tuple[list[Document], list[Document]]:
    """Return what `valid_documents` does, and the file's ConfigMaps."""
    try:
        documents = load_documents(path)
    except UnreadableFile as error:
        stderr.print(text(str(error), "red"))
        return [], []
    ours = [document for document in documents if _kind_of(document) in CHECKS]
    config_maps = [document for document in documents if _kind_of(document) == CONFIG_MAP.name]
    checked = [check_document(document, config_maps, plugins) for document in ours]
    imported = {entry.config_map_name for each in ours for entry in imports_of(each.content)}
    is_valid = True
    for document in documents:
        if document in ours:
            found = checked[ours.index(document)].problems
            problems = [*document.warnings, *found, *_name_clash(document, ours)]
        elif any(document is each.template for each in checked) or (
            document in config_maps and _name_of(document) in imported
        ):
            problems = []
        else:
            problems = [_foreign_kind(document, is_fatal=not ours)]
        if for_a_cluster:
            problems = [replace(p, severity="error") if p.fails_on_cluster else p for p in problems]
        is_valid &= report(document, problems)
    return [each.document for each in checked] if is_valid else [], config_maps


class CheckedDocument(NamedTuple):
    document: Document
    problems: list[Problem]
    # The ConfigMap that holds its template.
    template: Document | None = None


def check_document(
    document: Document, config_maps: list[Document], plugins: PluginNames
) -> CheckedDocument:
    """Check a document, with the config files and the template that it names written into it."""
    content, of_files = with_config_files(document.content, document.path.parent)
    checked = _check_with_config_maps(replace(document, content=content), config_maps, plugins)
    unread = [problem.path for problem in of_files if problem.severity == "error"]
    others = (problem for problem in checked.problems if problem.path not in unread)
    return checked._replace(problems=[*of_files, *others])


def _check_with_config_maps(
    document: Document, config_maps: list[Document], plugins: PluginNames
) -> CheckedDocument:
    checked = check_object(document.content, plugins)
    is_experiment = isinstance(checked.value, Experiment)
    source = (
        checked.value.spec.trial_template.config_map if checked.value and is_experiment else None
    )
    folder = document.path.parent
    if source is None:
        switches = check_switches(document.content, folder) if is_experiment else ()
        return CheckedDocument(document, [*checked.problems, *switches])
    found = _find_config_map(source, _namespace_of(document), config_maps)
    if found is None:
        return CheckedDocument(document, [*checked.problems, _unseen(source, config_maps)])
    inlined, whole = check_with_template(document.content, source, found.content, plugins)
    problems = list(
        dict.fromkeys([*checked.problems, *whole.problems, *check_switches(inlined or {}, folder)])
    )
    return CheckedDocument(replace(document, content=inlined or document.content), problems, found)


def _find_config_map(
    source: TemplateSource, own_namespace: str, config_maps: list[Document]
) -> Document | None:
    """Return the ConfigMap that `kubectl apply` would leave under the template's name.

    One with no namespace could land in any.
    """
    wanted = source.config_map_namespace or own_namespace
    named = [found for found in reversed(config_maps) if _name_of(found) == source.config_map_name]
    there = [found for found in named if _namespace_of(found) == wanted]
    possible = [found for found in named if not (wanted and _namespace_of(found))]
    return next(iter(there + possible), None)


def _unseen(source: TemplateSource, config_maps: list[Document]) -> Problem:
    fix = "Add it to have it checked."
    if config_maps:
        present = ("/".join(filter(None, (_namespace_of(c), _name_of(c)))) for c in config_maps)
        fix += f" The file's ConfigMaps are: {', '.join(map(quote, present))}."
    message = f"{quote(source.config_map_name)} is not in this file, so its template is not checked"
    return Problem(SOURCE, message, fix, "warning")


def report(document: Document, problems: Iterable[Problem]) -> bool:
    """Print the problems in the file's order. False if one is an error."""
    in_order = sorted(problems, key=document.locate)
    for problem in in_order:
        style = "red" if problem.severity == "error" else "yellow"
        stderr.print(text(document.describe(problem), style))
    return not any(problem.severity == "error" for problem in in_order)


def _kind_of(document: Document) -> str:
    kind = document.content.get("kind")
    return kind if isinstance(kind, str) else ""


def _name_of(document: Document) -> str:
    return str(value_at(document.content, "metadata", "name") or "")


def _namespace_of(document: Document) -> str:
    return str(value_at(document.content, "metadata", "namespace") or "")


def _name_clash(document: Document, ours: list[Document]) -> list[Problem]:
    """Report a second object of one name, which would be taken for an edit of the first."""

    def identity(of: Document) -> tuple[object, ...]:
        return _kind_of(of), _namespace_of(of) or "default", _name_of(of)

    first = next(other for other in ours if identity(other) == identity(document))
    if first is document or not _name_of(document):
        return []
    message = f"an earlier {_kind_of(document)} in this file has the same name"
    return [Problem(("metadata", "name"), message, "Give each its own.")]


def _foreign_kind(document: Document, *, is_fatal: bool) -> Problem:
    kind = _kind_of(document)
    if is_sweep(document.content):
        fix = f"Run `katib convert {shlex.quote(str(document.path))} > experiment.yaml`."
        return Problem((), "this is a W&B sweep, which must be converted first", fix)
    if not kind:
        return Problem(("kind",), "is missing", f"Write kind: {EXPERIMENT.name}.")
    if kind != CONFIG_MAP.name and normalize("NFKC", kind).lower().strip(". ") == "configmap":
        return Problem(("kind",), f"{quote(kind)} is misspelt", f"Write kind: {CONFIG_MAP.name}.")
    if meant := nearest(normalize("NFKC", kind), CHECKS):
        return Problem(("kind",), f"{quote(kind)} is not a kind of ours", f"Write kind: {meant}.")
    if is_fatal:
        fix = f"Give a file with one of: {', '.join(CHECKS)}."
        return Problem(("kind",), f"{quote(kind)} is not a kind of ours", fix)
    return Problem(("kind",), f"this {kind} is skipped", "Only kubectl applies it.", "warning")
