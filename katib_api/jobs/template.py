"""Turns an Experiment's template into one trial's job.

Values go into the parsed tree, once, so no value can change the job's structure or be taken for
a placeholder itself.
"""

import re
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from katib_api.jobs.config_files import add_config_file
from katib_api.jobs.registry import job_kind, main_container
from katib_api.jobs.shell_commands import (
    find_shell_syntax,
    is_switch,
    items_of,
    joined_command,
    quote_after,
    script_of,
    words_of,
)
from katib_api.models.conditional import with_defaults
from katib_api.models.experiment import (
    CommandMode,
    Experiment,
    Parameter,
    TrialParameter,
    TrialTemplate,
)
from katib_api.models.job_fields import dict_at, kubelet_expands, normalise, walk, wants_integer
from katib_api.models.kinds import Object
from katib_api.models.labels import PYTHON_LISTS
from katib_api.models.problems import FieldPath, field_name, quote
from katib_api.models.tuning import ParameterAssignment
from katib_api.models.values import with_decimal_points
from katib_api.trainer_config.entries import BadConfig
from katib_api.trainer_config.rendering import render_file

PLACEHOLDER = re.compile(r"\$\{trialParameters\.([^{}]*)\}")

_WHOLE_NUMBER = re.compile(r"\s*([+-]?\d{1,18})(\.0*)?\s*", re.ASCII)


class TemplateError(Exception):
    """The template and the values do not make a job. Trying again cannot help."""


def render_job(
    experiment: Experiment,
    trial_name: str,
    assignments: list[ParameterAssignment],
    *,
    began_earlier: bool = False,
) -> Object:
    """Return a trial's job. An Experiment that `began_earlier` keeps its values whole and bare."""
    template, parameters = experiment.spec.trial_template, experiment.spec.parameters
    namespace = experiment.metadata.namespace
    given = with_defaults(parameters, {a.name: a.value for a in assignments})
    python_lists = experiment.metadata.annotations.get(PYTHON_LISTS, "").split(",")
    references = metadata_references(template.trial_spec, trial_name, namespace)
    references |= as_passed(given, parameters, python_lists)
    values = {p.name: _resolve(p, references) for p in template.trial_parameters}
    job, lines = _join_commands(template)
    filler = _Filler(values, strict=True, lines=lines)
    if not began_earlier:
        by_name = {parameter.name: parameter for parameter in parameters}
        splittable = {
            p.name
            for p in template.trial_parameters
            if p.reference in by_name and may_split(job, p, by_name[p.reference], values[p.name])
        }
        fields = command_fields(job, template.command_mode, template.primary_container_name)
        filler = replace(filler, splittable=splittable, **fields._asdict())
    job = name_job(filler.substitute(job, ()), trial_name, namespace)
    # An empty default leaves a config file's own value.
    assigned = {a.name for a in assignments}
    texts = {name: text for name, text in references.items() if text or name in assigned}
    for file in template.config_files:
        try:
            add_config_file(job, file.path, render_file(file, texts, parameters, python_lists))
        except BadConfig as error:
            raise TemplateError(error.in_file(file.path)) from None
    return job


def as_passed(
    values: Mapping[str, str], parameters: Iterable[Parameter], python_lists: Container[str]
) -> dict[str, str]:
    """Return the values as a trainer gets them: with numbers that YAML 1.1 reads as numbers."""
    numeric = {p.name for p in parameters if p.parameter_type in ("double", "discrete")}
    return {
        name: with_decimal_points(text) if name in numeric or name in python_lists else text
        for name, text in values.items()
    }


def written_values(parameter: Parameter) -> list[str]:
    """Return the values that the user has written out for it."""
    default = [] if parameter.default is None else [parameter.default]
    return [*(parameter.feasible_space.values or ()), *default]


def may_split(job: Object, declared: TrialParameter, parameter: Parameter, value: str) -> bool:
    """Return whether the user wrote this value to be split. A plugin's own value never is."""
    written = written_values(parameter)
    if value not in written:
        return False
    if value or is_switch(written) or any(len(words_of(other)) > 1 for other in written):
        return True
    # Katib has no defaults, so an inactive parameter's keeps its place among the arguments.
    if value not in (parameter.feasible_space.values or ()):
        return False
    # In `--suffix ""`, the flag would be left without its value.
    own = re.escape(f"${{trialParameters.{declared.name}}}")
    lines = (" ".join(word for _, word in items_of(c)) for c in containers(job))
    return not any(re.search(rf"(?<!\S)--?[^\W\d][^\s=]* +{own}(?!\S)", line) for line in lines)


class CommandFields(NamedTuple):
    lines: frozenset[FieldPath]
    """The fields that a shell reads, in which values are quoted."""
    arguments: frozenset[FieldPath]
    """The items of a command that a value may turn into several, or none."""


def command_fields(job: Object, mode: CommandMode, primary_name: str | None) -> CommandFields:
    """Return the fields of a job in which a value is quoted or split."""
    lines, arguments = set(), set()
    for path, container in trainers(job, primary_name) if mode != "shell" else ():
        script = script_of(container)
        for field, item in items_of(container):
            # Katib's join gives a script no arguments, so those are ours, and stay whole.
            if script is None and mode == "auto":
                arguments.add((*path, *field))
            # A script that is nothing but a placeholder is meant to be code.
            elif field == script and not PLACEHOLDER.fullmatch(item.strip()):
                lines.add((*path, *field))
    return CommandFields(frozenset(lines), frozenset(arguments))


def fill_argument(item: str, values: Mapping[str, str], splittable: Container[str]) -> list[str]:
    """Return the arguments that an item of a command becomes, where Katib's shell splits values."""
    is_attached = not PLACEHOLDER.fullmatch(item)
    arguments = [""]
    for index, piece in enumerate(PLACEHOLDER.split(item)):
        words = [values[piece] if index % 2 else piece]
        if index % 2 and piece in splittable:
            words = words_of(words[0], is_attached=is_attached)
        if not (words or is_attached):
            return []
        arguments[-1:] = [arguments[-1] + "".join(words[:1]), *words[1:]]
    return arguments


def preview_job(trial_spec: Object, values: Mapping[str, str]) -> Object:
    """Return the job for these placeholder values, leaving in place whatever does not fit."""
    job: Object = _Filler(values, strict=False).substitute(trial_spec, ())
    return job


def name_job(job: Object, name: str, namespace: str | None) -> Object:
    """Return a normalised copy of a trial's job, under the trial's name."""
    job = normalise(job)
    metadata = job.setdefault("metadata", {})
    metadata.pop("generateName", None)
    metadata.pop("namespace", None)
    metadata["name"] = name
    if namespace:
        metadata["namespace"] = namespace
    return job


def trainers(job: Object, primary_name: str | None) -> Iterator[tuple[FieldPath, dict[str, Any]]]:
    """Yield the container that trains in each pod template, with its path."""
    if kind := job_kind(job):
        for pod in kind.pod_templates(job):
            if container := main_container(pod.template, primary_name or kind.main_container_name):
                index = pod.template["spec"]["containers"].index(container)
                yield (*pod.path, "spec", "containers", index), container


def containers(job: Object) -> list[dict[str, Any]]:
    """Return whatever has a command or args, in a job of any kind."""
    return [node for _, node in walk(job) if isinstance(node, dict) and items_of(node)]


def metadata_references(
    trial_spec: Object, trial_name: str, namespace: str | None
) -> dict[str, str]:
    """Return the value of each `${trialSpec.X}` that this template offers."""
    fields = {
        "Name": trial_name,
        "Namespace": namespace or "default",
        "Kind": trial_spec.get("kind", ""),
        "APIVersion": trial_spec.get("apiVersion", ""),
    }
    for group in ("Labels", "Annotations"):
        entries = normalise({"labels": dict_at(trial_spec, "metadata", group.lower())})["labels"]
        fields |= {f"{group}[{key}]": value for key, value in entries.items()}
    return {f"${{trialSpec.{key}}}": str(value) for key, value in fields.items()}


def _resolve(parameter: TrialParameter, references: Mapping[str, str]) -> str:
    if parameter.reference not in references:
        raise TemplateError(
            f"trial parameter {quote(parameter.name)} refers to {quote(parameter.reference)}, "
            "which has no value in this trial"
        )
    return references[parameter.reference]


def _join_commands(template: TrialTemplate) -> tuple[Object, frozenset[FieldPath]]:
    """Return the job with its commands joined as commandMode asks, and the paths of those lines."""
    job, mode = normalise(template.trial_spec), template.command_mode
    lines = set()
    for path, container in trainers(job, template.primary_container_name):
        wants_shell = mode == "shell" or (mode == "auto" and find_shell_syntax(container))
        if wants_shell and container.get("command"):
            container["command"] = joined_command(container)
            container.pop("args", None)
            lines.add((*path, "command", 2))
    return job, frozenset(lines if mode == "auto" else ())


@dataclass(frozen=True)
class _Filler:
    values: Mapping[str, str]
    strict: bool
    lines: frozenset[FieldPath] = frozenset()
    arguments: frozenset[FieldPath] = frozenset()
    splittable: Container[str] = ()

    def substitute(self, node: Any, path: FieldPath) -> Any:
        if isinstance(node, dict):
            return {self._fill(k, path): self.substitute(v, (*path, k)) for k, v in node.items()}
        if isinstance(node, list):
            return [new for at, item in enumerate(node) for new in self._items(item, (*path, at))]
        if not isinstance(node, str):
            return node
        text = self._fill(node, path)
        if not wants_integer(path):
            return text
        if number := _WHOLE_NUMBER.fullmatch(text):
            return int(number[1])
        if self.strict and text != node:
            raise TemplateError(f"{field_name(path)} needs a whole number, but got {quote(text)}")
        return text

    def _items(self, item: Any, path: FieldPath) -> list[Any]:
        filled = self.substitute(item, path)
        if path not in self.arguments or not isinstance(item, str):
            return [filled]
        escaped = {name: self.values[name].replace("$", "$$") for name in PLACEHOLDER.findall(item)}
        return fill_argument(item, escaped, self.splittable)

    def _fill(self, text: str, path: FieldPath) -> str:
        def value_of(placeholder: re.Match[str]) -> str:
            value = self.values.get(placeholder[1])
            if value is None and self.strict:
                field = field_name(path)
                raise TemplateError(f"{field} uses {placeholder[0]}, which is not declared")
            if value is None:
                return placeholder[0]
            if path in self.lines:
                line = text[: placeholder.start()]
                is_split, is_attached = placeholder[1] in self.splittable, bool(line[-1:].strip())
                words = words_of(value, is_attached=is_attached) if is_split else [value]
                value = quote_after(line, value, words)
            return value.replace("$", "$$") if kubelet_expands(path) else value

        return PLACEHOLDER.sub(value_of, text)
