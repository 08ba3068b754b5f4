"""Checks the chain from a parameter, through trialParameters, to a placeholder in the job."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import replace

from katib_api.jobs.registry import job_kind, pod_templates
from katib_api.jobs.template import PLACEHOLDER, metadata_references
from katib_api.models.experiment import TrialParameter
from katib_api.models.job_fields import walk
from katib_api.models.kinds import Object
from katib_api.models.problems import FieldPath, Problem, Severity, choose_from, nearest, quote

_MISWRITTEN = re.compile(r"[{($]\s?\.?trial_?Parameters?\.([\w.-]+)", re.IGNORECASE)
_METADATA_REFERENCE = re.compile(r"\$\{trialSpec\.[^{}]*\}")
_REPLACED = ("name", "generateName", "namespace")
_DECLARATIONS = ("trialTemplate", "trialParameters")


def check_placeholders(
    parameter_names: Mapping[int, str] | None,
    declared: Mapping[int, TrialParameter],
    job: Object,
    in_config_files: Container[str] = (),
) -> Iterator[Problem]:
    """Check that each placeholder is declared, and each parameter is used.

    The mappings are by index in their lists. Paths start at the Experiment's spec.
    An architecture search has no `parameter_names`: only its plugin knows what it assigns.
    """
    names = [parameter.name for parameter in declared.values()]
    used: set[str] = set()
    # Tekton and its like fill in $(...) themselves, so there it cannot be called a mistake.
    is_foreign = job_kind(job) is None and "$(trialParameters." in str(job)
    severity: Severity = "warning" if is_foreign else "error"
    for path, text in _texts(job):
        used.update(PLACEHOLDER.findall(text), _MISWRITTEN.findall(text))
        yield from _check_text(text, ("trialTemplate", "trialSpec", *path), names, severity)

    references = [*(parameter_names or {}).values(), *metadata_references(job, "", None)]
    seen = set()
    for index, parameter in declared.items():
        path = (*_DECLARATIONS, index)
        if parameter.name in seen:
            message = f"{quote(parameter.name)} is declared twice"
            yield Problem((*path, "name"), message, "Rename or remove one of the two.")
        elif parameter.name not in used:
            yield replace(_unused(parameter.name, (*path, "name")), severity=severity)
        seen.add(parameter.name)
        if parameter_names is not None and parameter.reference not in references:
            yield Problem(
                (*path, "reference"),
                f"{quote(parameter.reference)} is neither a parameter nor a field of trialSpec",
                choose_from(parameter.reference, references),
            )

    referenced = {parameter.reference for parameter in declared.values()}
    for index, name in (parameter_names or {}).items():
        if name not in referenced and name not in in_config_files:
            yield Problem(
                ("parameters", index, "name"),
                f"nothing refers to {quote(name)}, so its value would never reach the job",
                f"Add an entry with reference: {name} to trialTemplate.trialParameters"
                + (", or to the values of a config file." if in_config_files else "."),
            )


def check_values_arrive(
    declared: Iterable[TrialParameter], job: Object, ignored: Iterable[FieldPath]
) -> Iterator[Problem]:
    """Refuse a parameter whose every placeholder stands where no container is affected by it.

    `ignored` are fields of the job that have no effect. Other paths start at the Experiment's spec.
    """
    unused = {*ignored, ("status",), *(("metadata", key) for key in _REPLACED)}
    if templates := pod_templates(job):
        unused |= {pod.path for pod in templates if not pod.replicas}
        # Its annotations may be how another controller is told what to put into the pods.
        unused |= {("metadata", "labels")} if all(pod.path for pod in templates) else set()
    references = {p.name: p.reference for p in declared if not p.reference.startswith("${")}
    uses = defaultdict[str, list[tuple[FieldPath, str]]](list)
    for path, text in _texts(job):
        for name in filter(references.__contains__, PLACEHOLDER.findall(text)):
            uses[references[name]].append((path, name))
    for reference, occurrences in uses.items():
        if all(any(path[: len(field)] == field for field in unused) for path, _ in occurrences):
            path, name = occurrences[0]
            yield Problem(
                ("trialTemplate", "trialSpec", *path),
                f"{_placeholder(name)} reaches no container from here, so {quote(reference)} would "
                "make no difference to a trial",
                "Move it into the trainer's command, args or env, and check their indentation.",
            )


def check_kind_is_fixed(job: Object) -> Iterator[Problem]:
    """Refuse a placeholder in the job's kind, on which the author's permission is checked."""
    for key, value in job.items():
        is_kind = key in ("apiVersion", "kind")
        if PLACEHOLDER.search(str(value) if is_kind else key):
            message = "cannot hold a placeholder, because all trials run one kind of job"
            yield Problem(("trialTemplate", "trialSpec", key), message, "Write it out.")


def _texts(job: Object) -> Iterator[tuple[FieldPath, str]]:
    for path, value in walk(job):
        key = path[-1] if path else None
        yield from ((path, text) for text in (key, value) if isinstance(text, str))


def _check_text(
    text: str, path: FieldPath, declared: list[str], severity: Severity
) -> Iterator[Problem]:
    for name in PLACEHOLDER.findall(text):
        if name not in declared:
            match = nearest(name, declared)
            fix = "Declare it in trialTemplate.trialParameters."
            fix = f"Did you mean {_placeholder(match)}?" if match else fix
            yield Problem(path, f"{_placeholder(name)} is not declared", fix)
    for name in _MISWRITTEN.findall(PLACEHOLDER.sub("", text)):
        message = f"the placeholder for {quote(name)} is not in the form that is filled in"
        yield Problem(path, message, f"Write {_placeholder(name)}.", severity)
    for reference in _METADATA_REFERENCE.findall(text):
        yield Problem(
            path,
            f"{reference} works only as a reference",
            "Make it the reference of an entry in trialParameters, and use that placeholder.",
        )


def _unused(name: str, path: FieldPath) -> Problem:
    if "{" in name or "}" in name:
        return Problem(path, "cannot hold braces", "Write the bare name, such as learningRate.")
    message = f"trialSpec never uses {_placeholder(name)}"
    return Problem(path, message, "Use it in the job's command or env, or remove it.")


def _placeholder(name: str) -> str:
    return f"${{trialParameters.{name}}}"
