"""Turns the text of a v1alpha3 `rawTemplate` into a job with placeholders."""

import re
from dataclasses import dataclass

from katib_api.conversion._go_template import GoTemplateError, Unknown, expand
from katib_api.files.yaml_nodes import BadYaml, parse, to_json
from katib_api.jobs.placeholder_marks import mark, with_placeholders
from katib_api.jobs.template import PLACEHOLDER
from katib_api.models.job_fields import value_at, walk, wants_text
from katib_api.models.kinds import JOB, PYTORCHJOB, TFJOB, Object
from katib_api.models.problems import FieldPath, quote

# All that v1alpha3 could run.
_KINDS = (JOB, TFJOB, PYTORCHJOB)
_METADATA_REFERENCES = {
    "trialName": "${trialSpec.Name}",
    "trialNamespace": "${trialSpec.Namespace}",
}


@dataclass(frozen=True)
class TemplateJob:
    job: Object
    references: dict[str, str]
    """What fills each placeholder that may be in the job."""
    text_lines: dict[FieldPath, int]

    def trial_parameters(self) -> list[dict[str, str]]:
        texts = (text for path, value in walk(self.job) for text in (*path[-1:], value))
        used = {name for t in texts if isinstance(t, str) for name in PLACEHOLDER.findall(t)}
        return [
            {"name": name, "reference": reference}
            for name, reference in self.references.items()
            if name in used
        ]


def read_raw_template(text: str, experiment_name: str, parameter_names: list[str]) -> TemplateJob:
    """Expand a Go template into a job with placeholders. Raises GoTemplateError."""
    parameters = _name_placeholders(parameter_names)
    data = {
        "Experiment": experiment_name,
        "Trial": Unknown(mark("trialName")),
        "NameSpace": Unknown(mark("trialNamespace")),
        "HyperParameters": [
            {"Name": p, "Value": Unknown(mark(name))} for name, p in parameters.items()
        ],
    }
    expanded, source_lines = expand(text, data)

    def source_line(line: int) -> int:
        return source_lines[min(line, len(source_lines)) - 1]

    try:
        roots = [root for root in parse(expanded) if not root.is_null]
    except BadYaml as error:
        raise GoTemplateError(source_line(error.line), error.cause) from None
    if len(roots) != 1 or not isinstance(roots[0].value, dict):
        raise GoTemplateError(1, "it does not describe one job")
    tree, nodes = to_json(roots[0], wants_text)
    lines = {path: source_line(node.line) for path, node in nodes.items()}
    job = with_placeholders(tree)
    _require_plain_kind(job, text, lines.get(("kind",), 1))
    _drop_identity(job)
    return TemplateJob(job, parameters | _METADATA_REFERENCES, lines)


def _name_placeholders(parameter_names: list[str]) -> dict[str, str]:
    """Map placeholder names to parameters. One named like an option, `--lr`, gets `lr`."""
    named: dict[str, str] = {}
    for parameter in parameter_names:
        name = word = re.sub(r"[^\w-]+", "_", parameter, flags=re.ASCII).strip("-_") or "value"
        number = len(named)
        while name in named or name in _METADATA_REFERENCES:
            number += 1
            name = f"{word}{number}"
        named[name] = parameter
    return named


def _require_plain_kind(job: Object, text: str, line: int) -> None:
    """Refuse a job whose kind is not written out in the template.

    The admission policy cannot expand a template. It asks whether the author may create each of
    these kinds that it finds with the same pattern, so no other kind may come out.
    """
    kind = next((kind for kind in _KINDS if kind.name == job.get("kind")), None)
    if kind is None:
        raise GoTemplateError(
            line, f"its kind, {quote(job.get('kind'))}, is none that v1alpha3 ran"
        )
    group = kind.api_version.split("/")[0]
    if not str(job.get("apiVersion")).startswith(f"{group}/"):
        raise GoTemplateError(line, f"a {kind.name} needs apiVersion: {kind.api_version}")
    if not re.search(rf"""kind["']? *: *["']?{kind.name}\b""", text, re.ASCII):
        raise GoTemplateError(line, f"kind: {kind.name} must be written out, on one line")


def _drop_identity(job: Object) -> None:
    """Remove the job's name and namespace, as it gets its Trial's."""
    if isinstance(metadata := value_at(job, "metadata"), dict):
        for key in ("name", "generateName", "namespace"):
            metadata.pop(key, None)
    if not metadata:
        job.pop("metadata", None)
