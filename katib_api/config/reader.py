"""Reads Katib's `katib-config.yaml`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from katib_api.config.runtime import Runtime, check_runtime, read_runtime
from katib_api.files.documents import Document, UnreadableFile, load_documents, parse_documents
from katib_api.jobs.registry import BUILT_IN_KINDS
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import CONFIG_MAP
from katib_api.models.problems import FieldPath, Problem, quote
from katib_api.validation.shape import unknown_key, wrong_type

# Under which the ConfigMap holds the file.
CONFIG_KEY = "katib-config.yaml"

_KIND = "KatibConfig"
_DEFAULT_TRIAL_RESOURCES = tuple((k.api_version, k.name) for k in BUILT_IN_KINDS)
_CONTROLLER = ("init", "controller")
_TRIAL_RESOURCES = (*_CONTROLLER, "trialResources")
_RESOURCE = re.compile(r"([A-Za-z][A-Za-z0-9]*)\.(v[0-9][a-z0-9]*)(?:\.([a-z0-9][a-z0-9.-]*)?)?")

# A layout maps each key to the layout under it, to why it has no effect, or to None if it is read.
_NOT_NEEDED = "has no effect, because pykatib has no webhooks"
_ONE_CONTROLLER = "has no effect, because one controller runs at a time"
_LAYOUT: Mapping[str, Any] = {
    "apiVersion": None,
    "kind": None,
    "metadata": None,
    "init": {
        "certGenerator": _NOT_NEEDED,
        "controller": {
            "trialResources": None,
            "webhookPort": _NOT_NEEDED,
            "metricsAddr": None,
            "healthzAddr": None,
            "injectSecurityContext": "has no effect: the sidecar always runs as the trainer's user",
            "enableGRPCProbeInSuggestion": "has no effect: a plugin is ready when its port is open",
            "enableLeaderElection": _ONE_CONTROLLER,
            "leaderElectionID": _ONE_CONTROLLER,
            "experimentSuggestionName": "has no effect, because it chooses among Katib's own code",
        },
    },
    "runtime": {"suggestions": None, "earlyStoppings": None, "metricsCollectors": None},
}


@dataclass(frozen=True)
class Config:
    trial_resources: tuple[tuple[str, str], ...] = _DEFAULT_TRIAL_RESOURCES
    """The apiVersion and kind of each job that a trial may run."""
    runtime: Runtime = field(default_factory=Runtime)
    health_port: int = 18080
    metrics_port: int = 8080
    warnings: tuple[str, ...] = ()
    """One line, with file and line number, for each setting that has no effect."""


def load_config(path: Path) -> Config:
    """Read the file. Raises UnreadableFile for the first mistake."""
    return _read(*load_documents(path, f"a {_KIND}"))


def parse_config(text: str, path: Path) -> Config:
    return _read(*parse_documents(text, path, f"a {_KIND}"))


def _read(document: Document, *others: Document) -> Config:
    if others:
        raise _file_error(others[0], Problem((), "this is a second object", "Remove it."))
    if (kind := document.content.get("kind", _KIND)) != _KIND:
        fix = f"Write kind: {_KIND}."
        if kind == CONFIG_MAP.name:
            fix = f"Give the {_KIND} itself: in a ConfigMap, it is the text of katib-config.yaml."
        raise _file_error(document, Problem(("kind",), f"is {quote(kind)}", fix))
    runtime = document.content.get("runtime")
    problems = [
        *_check_layout(document.content, _LAYOUT, ()),
        *(problem.under("runtime") for problem in check_runtime(runtime)),
    ]
    if error := next((problem for problem in problems if problem.severity == "error"), None):
        raise _file_error(document, error)
    return Config(
        trial_resources=tuple(dict.fromkeys(_trial_resources(document)))
        or _DEFAULT_TRIAL_RESOURCES,
        runtime=read_runtime(runtime),
        health_port=_port(document, "healthzAddr") or Config.health_port,
        metrics_port=_port(document, "metricsAddr") or Config.metrics_port,
        warnings=tuple(map(document.describe, problems)),
    )


def _check_layout(value: Any, layout: Mapping[str, Any], path: FieldPath) -> Iterator[Problem]:
    if not isinstance(value, dict):
        yield wrong_type(path, value, "object")
        return
    for key, item in value.items():
        if key not in layout:
            yield unknown_key((*path, key), layout)
        elif item is None:
            continue
        elif isinstance(layout[key], dict):
            yield from _check_layout(item, layout[key], (*path, key))
        elif layout[key]:
            yield Problem((*path, key), layout[key], "It can stay in the file.", "warning")


def _trial_resources(document: Document) -> Iterator[tuple[str, str]]:
    entries = value_at(document.content, *_TRIAL_RESOURCES)
    if not isinstance(entries, list | None):
        raise _file_error(document, wrong_type(_TRIAL_RESOURCES, entries, "array"))
    for index, entry in enumerate(entries or ()):
        match = _RESOURCE.fullmatch(str(entry))
        if match is None:
            message = f"{quote(entry)} is not a kind, a version and a group"
            fix = "Write it like TFJob.v1.kubeflow.org, Job.v1.batch or Pod.v1."
            raise _file_error(document, Problem((*_TRIAL_RESOURCES, index), message, fix))
        kind, version, group = match.groups()
        yield f"{group}/{version}" if group else version, kind


def _port(document: Document, key: str) -> int | None:
    address = value_at(document.content, *_CONTROLLER, key)
    if address in (None, ""):
        return None
    port = str(address).rpartition(":")[2]
    if not re.fullmatch(r"[0-9]{1,5}", port) or int(port) > 65535:
        problem = Problem((*_CONTROLLER, key), f"{quote(address)} names no port", 'Write ":8080".')
        raise _file_error(document, problem)
    return int(port)


def _file_error(document: Document, problem: Problem) -> UnreadableFile:
    cause = f"{problem.field}: {problem.message}" if problem.path else problem.message
    return UnreadableFile(document.path, document.locate(problem), cause, problem.fix)
