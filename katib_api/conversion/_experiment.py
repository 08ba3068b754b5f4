"""Converts v1alpha3 Experiments, and old jobs inside current Experiments and Trials."""

from typing import Any

from katib_api.conversion._go_template import GoTemplateError
from katib_api.conversion._raw_template import read_raw_template
from katib_api.conversion._record import Record, replace_key
from katib_api.conversion._training import upgrade_job
from katib_api.jobs.registry import job_kind
from katib_api.jobs.template import PLACEHOLDER
from katib_api.models.job_fields import dict_at, list_at, value_at
from katib_api.models.kinds import EXPERIMENT, OLD_VERSIONS, TRIAL, Kind, Object
from katib_api.models.problems import Problem, quote
from katib_api.models.values import INT32_MAX, as_text

_GO_TEMPLATE = ("spec", "trialTemplate", "goTemplate")
_RAW_TEMPLATE = (*_GO_TEMPLATE, "rawTemplate")
_TRIAL_SPEC = ("spec", "trialTemplate", "trialSpec")
_DEFAULT_SOURCE = {
    "configMapName": "trial-template",
    "configMapNamespace": "kubeflow",
    "templatePath": "defaultTrialTemplate.yaml",
}
_BY_HAND = "Write the job under trialTemplate.trialSpec, with ${trialParameters.NAME} placeholders."


def upgrade_experiment(experiment: Object, record: Record) -> None:
    if experiment.get("apiVersion") in OLD_VERSIONS[EXPERIMENT]:
        record.found_old(("apiVersion",), f"{experiment['apiVersion']} is an old version")
        experiment["apiVersion"] = EXPERIMENT.api_version
    if _is_too_old(experiment, EXPERIMENT, record):
        return
    if value_at(experiment, *_GO_TEMPLATE) is not None:
        record.found_old(_GO_TEMPLATE, "is how v1alpha3 described a job")
        _upgrade_go_template(experiment, record)
        _keep_v1alpha3_behaviour(experiment["spec"])
    elif isinstance(job := value_at(experiment, *_TRIAL_SPEC), dict):
        upgrade_job(job, record.under(*_TRIAL_SPEC))


def upgrade_trial(trial: Object, record: Record) -> None:
    job = value_at(trial, "spec", "runSpec")
    if not _is_too_old(trial, TRIAL, record) and isinstance(job, dict):
        upgrade_job(job, record.under("spec", "runSpec"))


def _is_too_old(obj: Object, kind: Kind, record: Record) -> bool:
    version = str(obj.get("apiVersion"))
    if not version.startswith("kubeflow.org/v1alpha"):
        return False
    message = f"{kind.name}s of {version} cannot be converted"
    record.report(Problem(("apiVersion",), message, f"Rewrite it for {kind.api_version}."))
    return True


def _upgrade_go_template(experiment: Object, record: Record) -> None:
    spec = experiment["spec"]
    if problem := _why_not_convertible(spec):
        record.report(problem)
        return
    if value_at(experiment, *_RAW_TEMPLATE) is None:
        _refer_to_config_map(spec["trialTemplate"], record)
        return
    names = [str(as_text(value_at(parameter, "name"))) for parameter in list_at(spec, "parameters")]
    text = value_at(experiment, *_RAW_TEMPLATE)
    try:
        found = read_raw_template(text, _own_name(experiment, text, record), names)
    except GoTemplateError as error:
        message = f"cannot be converted: {error}"
        fix = f"Correct it, or leave Go templates behind. {_BY_HAND}"
        record.report(Problem(_RAW_TEMPLATE, message, fix, text_line=error.line))
        return
    record.moved(_RAW_TEMPLATE, _TRIAL_SPEC, found.text_lines)
    upgrade_job(found.job, record.under(*_TRIAL_SPEC))
    primary = _primary_container_name(found.job)
    fields: Object = {"primaryContainerName": primary} if primary else {}
    fields |= {"trialParameters": found.trial_parameters(), "trialSpec": found.job}
    replace_key(spec["trialTemplate"], "goTemplate", fields)

    referenced = {entry["reference"] for entry in fields["trialParameters"]}
    for index, name in enumerate(names):
        if name not in referenced:
            message = f"the template never uses the value of {quote(name)}"
            fix = "Use its .Value in rawTemplate, or remove the parameter."
            record.report(Problem(("spec", "parameters", index, "name"), message, fix))


def _why_not_convertible(spec: dict[str, Any]) -> Problem | None:
    template = spec["trialTemplate"]
    if any(template.get(key) is not None for key in ("trialSpec", "configMap")):
        return Problem(_GO_TEMPLATE, "is a second template", "Remove one of the two.")
    if not isinstance(template["goTemplate"], dict):
        return Problem(_GO_TEMPLATE, "must be a mapping", "Put the text under rawTemplate.")
    if not isinstance(template["goTemplate"].get("rawTemplate"), str | None):
        return Problem(_RAW_TEMPLATE, "must be text", "Write it as a block, after a |.")
    if spec.get("nasConfig"):
        return Problem(_GO_TEMPLATE, "cannot be converted for an architecture search", _BY_HAND)
    return None


def _refer_to_config_map(template: dict[str, Any], record: Record) -> None:
    source = _DEFAULT_SOURCE | dict_at(template, "goTemplate", "templateSpec")
    replace_key(template, "goTemplate", {"configMap": source})
    record.moved((*_GO_TEMPLATE, "templateSpec"), ("spec", "trialTemplate", "configMap"))
    message = "keeps its text in a ConfigMap, which works but is not rewritten"
    fix = "To rewrite that too, copy it into rawTemplate first."
    record.report(Problem(_GO_TEMPLATE, message, fix, "warning"))


def _own_name(experiment: Object, text: str, record: Record) -> str:
    if name := value_at(experiment, "metadata", "name"):
        return str(name)
    prefix = str(value_at(experiment, "metadata", "generateName") or "").rstrip("-")
    if ".Experiment" in text:
        message = f"the name is not known yet, so .Experiment is converted to {quote(prefix)}"
        record.report(Problem(_RAW_TEMPLATE, message, "Give the Experiment a name.", "warning"))
    return prefix


def _primary_container_name(job: Object) -> Any:
    """Return the name of the container that v1alpha3 read: the framework's, or a Job's first."""
    kind = job_kind(job)
    if kind and kind.main_container_name:
        return kind.main_container_name
    first = value_at(job, "spec", "template", "spec", "containers", 0)
    if PLACEHOLDER.search(str(value_at(first, "name"))):
        first["name"] = "training-container"
    return value_at(first, "name")


def _keep_v1alpha3_behaviour(spec: dict[str, Any]) -> None:
    failures, most = spec.get("maxFailedTrialCount"), spec.get("maxTrialCount")
    most = most if type(most) is int and most > 0 else INT32_MAX
    # A v1alpha3 Experiment fails above this count, and a v1beta1 one at it.
    if type(failures) is int and failures >= 0:
        spec["maxFailedTrialCount"] = min(failures + 1, most)
    if type(parallel := spec.get("parallelTrialCount")) is int:
        spec["parallelTrialCount"] = min(parallel, most)
    spec["resumePolicy"] = spec.get("resumePolicy") or "LongRunning"
    collector = value_at(spec, "metricsCollectorSpec", "collector")
    if value_at(collector, "kind") == "None":
        collector["kind"] = "Push"
