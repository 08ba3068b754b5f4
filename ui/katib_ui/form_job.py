"""The form's fields for a trial's job. A job with several kinds of pod is edited only as YAML."""

import shlex
from collections.abc import Mapping
from typing import Any

from katib_api.jobs.registry import FRAMEWORKS, PodTemplate, main_container, pod_templates
from katib_api.jobs.template import PLACEHOLDER
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import JOB, Kind, Object
from katib_api.models.problems import FieldPath
from katib_ui.drafts import InvalidDraft
from katib_ui.schemas import Finding

_GPU = "nvidia.com/gpu"
# For each kind: its main container's name, and the key of its replica specs. The form shows one
# pod template, so it offers the kinds that can consist of workers alone.
_KINDS: dict[str, tuple[Kind, str, str | None]] = {
    JOB.name: (JOB, "trainer", None),
    **{
        name: (framework.kind, framework.container_name, framework.specs_key)
        for name, framework in FRAMEWORKS.items()
        if "Worker" in framework.deciding_types
    },
}
KIND_NAMES = tuple(_KINDS)
_RULES_OF_A_KIND = ("primaryPodLabels", "successCondition", "failureCondition")


def fields_of(template: Any) -> dict[str, str]:
    """Return the form's fields for a template's job, or none if the form cannot show it."""
    if not (found := _only_trainer(template)):
        return {}
    pods, container = found
    words = [*(container.get("command") or []), *(container.get("args") or [])]
    return {
        "kind": template["trialSpec"]["kind"],
        "workers": str(pods.replicas),
        "image": str(container.get("image") or ""),
        "gpus": str(value_at(container, "resources", "limits", _GPU) or ""),
        "command": " ".join(_quoted(str(word)) for word in words),
    }


def apply(template: Object, changed: Mapping[str, str]) -> None:
    """Write the form's changed fields into the template."""
    found = _only_trainer(template)
    assert found, "the form showed it"
    pods, container = found
    if "image" in changed:
        container["image"] = changed["image"]
    if "command" in changed:
        # With only args, the image's own entry point stays.
        key = "args" if container.get("args") and not container.get("command") else "command"
        container.pop("args", None)
        container[key] = _words(changed["command"], ("spec", "trialTemplate", "trialSpec"))
    if "gpus" in changed:
        resources = container["resources"] = container.get("resources") or {}
        limits = resources["limits"] = resources.get("limits") or {}
        limits[_GPU] = _number(changed["gpus"] or "0")
        (resources.get("requests") or {}).pop(_GPU, None)
    if changed.get("kind") in _KINDS:
        _change_kind(template, changed["kind"], pods, container)
    if "workers" in changed and template["trialSpec"]["kind"] != JOB.name:
        (pods,) = pod_templates(template["trialSpec"])
        value_at(template["trialSpec"], *pods.path[:-1])["replicas"] = _number(changed["workers"])


def field_at(path: FieldPath, template: Any) -> str | None:
    """Return the form's field for a path within the template."""
    if not _only_trainer(template):
        return None
    marks = {"image": "image", "replicas": "workers", _GPU: "gpus"}
    marks |= dict.fromkeys(("command", "args", "trialParameters"), "command")
    return next((marks[key] for key in path if key in marks), "command")


def _only_trainer(template: Any) -> tuple[PodTemplate, Object] | None:
    job = value_at(template, "trialSpec")
    if not isinstance(job, dict) or job.get("kind") not in KIND_NAMES:
        return None
    found = pod_templates(job)
    name = template.get("primaryContainerName") or _KINDS[job["kind"]][1]
    container = main_container(found[0].template, name) if len(found) == 1 else None
    if container is None:
        return None
    lists = [container.get(key) for key in ("command", "args")]
    maps = [value_at(container, "resources", *at) for at in ((), ("limits",), ("requests",))]
    is_well_formed = all(isinstance(part, list | None) for part in lists) and all(
        isinstance(part, dict | None) for part in maps
    )
    return (found[0], container) if is_well_formed else None


def _change_kind(template: Object, name: str, pods: PodTemplate, container: Object) -> None:
    kind, container["name"], replicas_key = _KINDS[name]
    template["primaryContainerName"] = container["name"]
    for rule in _RULES_OF_A_KIND:
        template.pop(rule, None)
    spec: Object = {"template": pods.template}
    if replicas_key:
        pods.template["spec"].pop("restartPolicy", None)
        spec = {
            replicas_key: {"Worker": {"replicas": pods.replicas, "restartPolicy": "Never", **spec}}
        }
    else:
        pods.template["spec"]["restartPolicy"] = "Never"
    template["trialSpec"] |= {"apiVersion": kind.api_version, "kind": name, "spec": spec}


def _quoted(word: str) -> str:
    """Quote a word as for a shell, except that a placeholder needs no quotes."""
    plain = PLACEHOLDER.sub(lambda found: found[1], word)
    return word if shlex.quote(plain) == plain else shlex.quote(word)


def _words(command: str, path: FieldPath) -> list[str]:
    try:
        return shlex.split(command.replace("\\\n", " "))
    except ValueError:
        message = "has a quote that is not closed, or ends in a backslash. Quote it as in a shell."
        finding = Finding(severity="error", line=None, path=[*path], field="", message=message)
        raise InvalidDraft([finding]) from None


def _number(text: str) -> int | str:
    return int(text) if text.isdecimal() and len(text) < 10 else text
