"""Checks trial templates that are kept in a ConfigMap."""

import re
from dataclasses import replace

from katib_api.conversion import convert
from katib_api.files.yaml_nodes import BadYaml, parse, to_json
from katib_api.jobs.placeholder_marks import mark, with_placeholders
from katib_api.jobs.template import PLACEHOLDER
from katib_api.models.experiment import Experiment, TemplateSource
from katib_api.models.job_fields import dict_at, value_at, wants_text
from katib_api.models.kinds import Object
from katib_api.models.problems import Problem, choose_from, quote
from katib_api.validation import NO_PLUGINS, Checked, PluginNames, check_experiment

SOURCE = ("spec", "trialTemplate", "configMap")

_TEMPLATE = SOURCE[:-1]
_GO_ACTION = re.compile(r"\{\{[^{}]*\.(Trial|HyperParameters)\b")


def check_with_template(
    raw: Object, source: TemplateSource, config_map: Object, plugins: PluginNames = NO_PLUGINS
) -> tuple[Object | None, Checked[Experiment]]:
    """Return the valid Experiment `raw` with its template inlined, and the check of that."""
    inlined = _inline(raw, source, config_map)
    if isinstance(inlined, Problem):
        return None, Checked(None, [inlined])
    checked = check_experiment(inlined, plugins)
    problems = [_in_config_map(problem, source) for problem in checked.problems]
    return inlined if checked.value else None, Checked(checked.value, problems)


def _inline(raw: Object, source: TemplateSource, config_map: Object) -> Object | Problem:
    data = dict_at(config_map, "data")
    text = data.get(source.template_path)
    if not isinstance(text, str):
        keys = sorted(data)
        message = f"the ConfigMap {source.config_map_name} has no key {quote(source.template_path)}"
        fix = choose_from(source.template_path, keys) if keys else "Add the template to its data."
        return Problem((*SOURCE, "templatePath"), message, fix)
    experiment = convert(raw).content or raw
    spec = experiment["spec"]
    template = {key: value for key, value in spec["trialTemplate"].items() if key != SOURCE[-1]}
    if _GO_ACTION.search(text) and not template.get("trialParameters"):
        old = {**spec, "trialTemplate": {**template, "goTemplate": {"rawTemplate": text}}}
        converted = convert({**experiment, "spec": old})
        if converted.content is None:
            error = next(p for p in converted.problems if p.severity == "error")
            return _unreadable(source, error.text_line, error.message, error.fix)
        template = value_at(converted.content, *_TEMPLATE)
    else:
        try:
            template["trialSpec"] = _read_job(text)
        except BadYaml as error:
            return _unreadable(source, error.line, error.cause, error.fix)
    return {**experiment, "spec": {**spec, "trialTemplate": template}}


def _read_job(text: str) -> Object:
    marked = PLACEHOLDER.sub(lambda found: mark(found[1]), text)
    roots = [root for root in parse(marked.removeprefix("\ufeff")) if not root.is_null]
    if len(roots) != 1 or not isinstance(roots[0].value, dict):
        raise BadYaml(1, "this is not one job", "Start with the job's apiVersion and kind.")
    job: Object = with_placeholders(to_json(roots[0], wants_text)[0])
    return job


def _unreadable(source: TemplateSource, line: int | None, cause: str, fix: str) -> Problem:
    place = f"{source.template_path}:{line}" if line else source.template_path
    return Problem(SOURCE, f"{place}: {cause}", fix)


def _in_config_map(problem: Problem, source: TemplateSource) -> Problem:
    if problem.path[: len(SOURCE)] != (*_TEMPLATE, "trialSpec"):
        return problem
    field = replace(problem, path=problem.path[len(SOURCE) :]).field
    message = ": ".join(filter(None, (source.template_path, field, problem.message)))
    return replace(problem, path=SOURCE, message=message)
