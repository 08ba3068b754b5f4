"""An Experiment as the fields of a form.

The form edits a document and does not replace it: only a field that was changed is written, so
whatever the form has no field for is kept.
"""

import copy
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from katib_api.conversion import convert
from katib_api.jobs.template import PLACEHOLDER
from katib_api.models.experiment import Parameter
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.lenient import parse_lenient
from katib_api.models.problems import FieldPath
from katib_api.models.values import as_number
from katib_ui import form_job
from katib_ui.form_lists import NOTATIONS, items_of, text_of

_SPEC_PARAMETERS = ("spec", "parameters")
_TEMPLATE = ("spec", "trialTemplate")
_PATHS: dict[str, FieldPath] = {
    "name": ("metadata", "name"),
    "namespace": ("metadata", "namespace"),
    "direction": ("spec", "objective", "type"),
    "metric": ("spec", "objective", "objectiveMetricName"),
    "goal": ("spec", "objective", "goal"),
    "noisy": ("spec", "objective", "noisy"),
    "algorithm": ("spec", "algorithm", "algorithmName"),
    "earlyStopping": ("spec", "earlyStopping", "algorithmName"),
    "resumable": (*_TEMPLATE, "resumable"),
    "maxTrialCount": ("spec", "maxTrialCount"),
    "parallelTrialCount": ("spec", "parallelTrialCount"),
    "maxFailedTrialCount": ("spec", "maxFailedTrialCount"),
    "collector": ("spec", "metricsCollectorSpec", "collector", "kind"),
    "collectorPath": ("spec", "metricsCollectorSpec", "source", "fileSystemPath", "path"),
    "metrics": ("spec", "objective", "additionalMetricNames"),
    "objectives": ("spec", "objective", "additionalObjectives"),
    "constraints": ("spec", "objective", "constraints"),
    "settings": ("spec", "algorithm", "algorithmSettings"),
    "warmStart": ("spec", "warmStart", "experiments"),
}
_LISTS = ("metrics", "warmStart", "list", "parentValues")
_NUMBERS = ("goal", "maxTrialCount", "parallelTrialCount", "maxFailedTrialCount")
_PARAMETER_PATHS: dict[str, FieldPath] = {
    "name": ("name",),
    "type": ("parameterType",),
    "min": ("feasibleSpace", "min"),
    "max": ("feasibleSpace", "max"),
    "step": ("feasibleSpace", "step"),
    "distribution": ("feasibleSpace", "distribution"),
    "list": ("feasibleSpace", "list"),
    "parent": ("when", "parameter"),
    "parentValues": ("when", "values"),
    "default": ("default",),
}


class Form(BaseModel):
    fields: dict[str, str]
    # Each has `source`: its place among the document's parameters, or nothing if it is new.
    parameters: list[dict[str, str]]


def form_of(document: Object) -> Form:
    document = _current(document)
    fields = {name: text_of(value_at(document, *path)) for name, path in _PATHS.items()}
    for name, notation in NOTATIONS.items():
        objects = _listed(document, *_PATHS[name])
        fields[name] = text_of([item for obj in objects for item in notation.write(obj)])
    fields |= form_job.fields_of(value_at(document, *_TEMPLATE))
    parameters = enumerate(_listed(document, *_SPEC_PARAMETERS))
    return Form(
        fields=fields,
        parameters=[{**_parameter_fields(raw), "source": str(index)} for index, raw in parameters],
    )


def apply(form: Form, base: Object) -> Object:
    before = form_of(base)
    document = copy.deepcopy(_current(base))
    changed = {
        name: text.strip()
        for name, text in form.fields.items()
        if before.fields.get(name, text) != text
    }
    if "earlyStopping" in changed:
        _put(document, ("spec", "earlyStopping"), None)  # Its settings were the old one's.
    for name in changed.keys() & _PATHS.keys():
        _put(document, _PATHS[name], _value(name, changed[name]))
    if "collector" in changed:
        _put(document, ("spec", "metricsCollectorSpec", "source"), None)
        _put(document, _PATHS["collectorPath"], form.fields.get("collectorPath", "").strip())
    if changed.keys() & {"collector", "collectorPath"} and value_at(
        document, *_PATHS["collectorPath"]
    ):
        kind = {"File": "File", "TensorFlowEvent": "Directory"}.get(
            form.fields.get("collector", "")
        )
        _put(document, (*_PATHS["collectorPath"][:-1], "kind"), kind)
    old = {str(index): raw for index, raw in enumerate(_listed(document, *_SPEC_PARAMETERS))}
    parameters = [_parameter(row, old.get(row.get("source", ""))) for row in form.parameters]
    _put(document, _SPEC_PARAMETERS, parameters)
    if "command" in before.fields:
        template = value_at(document, *_TEMPLATE)
        form_job.apply(template, changed)
        _declare_placeholders(template, [row.get("name", "").strip() for row in form.parameters])
    return document


def field_at(path: FieldPath, document: Object) -> str | None:
    """Return the field that a problem at `path` belongs beside, such as `parameters.0.min`."""
    match path:
        case ("spec", "parameters", int(index), *rest):
            inner = (name for name, at in _PARAMETER_PATHS.items() if tuple(rest[: len(at)]) == at)
            first = "parent" if rest == ["when"] else "min" if rest else "name"
            return f"parameters.{index}.{next(inner, first)}"
        case ("spec", "parameters"):
            return "parameters"
        case ("spec", "trialTemplate", *rest) if path != _PATHS["resumable"]:
            return form_job.field_at(tuple(rest), value_at(document, *_TEMPLATE))
    holding = (name for name, at in _PATHS.items() if path[: len(at)] == at)
    # Where a whole section is missing, its first field.
    held = (name for name, at in _PATHS.items() if len(path) > 1 and at[: len(path)] == path)
    return next(holding, None) or next(held, None)


def reword_for_form(message: str, path: Sequence[str | int], document: Object) -> str:
    """Reword a finding that names trialParameters, which the form writes by itself."""
    cause, _, fix = message.rpartition(". ")
    if "trialTemplate.trialParameters" not in fix:
        return message
    if tuple(path[:2]) != _SPEC_PARAMETERS:
        return f"{cause}. Use the name of a parameter."
    return f"{cause}. Put ${{trialParameters.{value_at(document, *path)}}} in the command."


def _current(document: Object) -> Object:
    return convert(document).content or document


def _listed(document: Object, *path: str | int) -> list[Any]:
    found = value_at(document, *path)
    return found if isinstance(found, list) else []


def _value(name: str, text: str) -> Any:
    """Parse a field's text. What does not parse is kept as it is, for validation to explain."""
    if name in _NUMBERS:
        with suppress(ValueError):
            return int(text)
        return text if as_number(text) is None else as_number(text)
    if name in ("resumable", "noisy"):
        return text == "true" or None
    if name in NOTATIONS:
        return NOTATIONS[name].read(items_of(text))
    return items_of(text) if name in _LISTS else text


def _put(holder: Object, path: FieldPath, value: Any) -> None:
    """Set a field. An empty value removes it, and any section that this leaves empty."""
    key = str(path[0])
    if len(path) > 1:
        inner = holder[key] if isinstance(holder.get(key), dict) else {}
        _put(inner, path[1:], value)
        value = inner
    if value in (None, "", [], {}):
        holder.pop(key, None)
    else:
        holder[key] = value


def _parameter_fields(raw: Any) -> dict[str, str]:
    parameter = parse_lenient(Parameter, raw)
    spelled = parameter.to_json() if parameter else raw
    return {name: text_of(value_at(spelled, *path)) for name, path in _PARAMETER_PATHS.items()}


def _parameter(row: dict[str, str], raw: Any) -> Object:
    parameter = raw if isinstance(raw, dict) else {}
    before = _parameter_fields(parameter)
    is_range = row.get("type") in ("int", "double")
    for name, path in _PARAMETER_PATHS.items():
        text = row.get(name, "")
        if path[0] == "feasibleSpace" and (name == "list") == is_range:
            _put(parameter, path, None)
        elif text != before[name]:
            _put(parameter, path, _value(name, text.strip()))
    if before["parent"] and not row.get("parent", "").strip():
        for key in ("when", "default"):
            parameter.pop(key, None)
    return parameter


def _declare_placeholders(template: Object, names: list[str]) -> None:
    """Keep trialParameters in step, so that `${trialParameters.NAME}` is all there is to write."""
    used = PLACEHOLDER.findall(str(template.get("trialSpec")))
    declared = [
        entry
        for entry in _listed(template, "trialParameters")
        if text_of(value_at(entry, "name")) in used
        and ((source := text_of(value_at(entry, "reference"))) in names or source.startswith("${"))
    ]
    known = {text_of(value_at(entry, "name")) for entry in declared}
    new = [name for name in dict.fromkeys(used) if name in names and name not in known]
    _put(template, ("trialParameters",), [*declared, *({"name": n, "reference": n} for n in new)])
