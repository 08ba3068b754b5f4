"""The `runtime` section of katib-config: plugins, and the resources of the metrics sidecar.

Katib's own file lists an image for each of its algorithms. Where ours takes that one's place, the
image is passed over, so that a team can bring its file along unchanged.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from katib_api.algorithms import ALGORITHMS
from katib_api.algorithms.early_stopping import STOPPERS
from katib_api.models.job_fields import normalise, value_at
from katib_api.models.kinds import Object
from katib_api.models.problems import Problem, quote
from katib_api.validation import PluginNames
from katib_api.validation.pods import check_container_fields
from katib_api.validation.shape import wrong_type

_KATIBS_IMAGE = re.compile(r"(.*/)?(kubeflowkatib|kubeflow/katib)/[^/]+")
_ENDPOINT = re.compile(r"([\w.-]+|\[[0-9a-fA-F:]+\]):(?P<port>[0-9]{1,5})", re.ASCII)
_SECTIONS: Mapping[str, Callable[[str], str | None]] = {
    "suggestions": ALGORITHMS.canonical_name,
    "earlyStoppings": STOPPERS.canonical_name,
}
_NAMED_BY = {**dict.fromkeys(_SECTIONS, "algorithmName"), "metricsCollectors": "kind"}
# What an entry may have beside the fields of a container.
_OWN_FIELDS: Mapping[str, tuple[type, str]] = {
    "algorithmName": (str, "string"),
    "endpoint": (str, "string"),
    "serviceAccountName": (str, "string"),
    "volumeMountPath": (str, "string"),
    "persistentVolumeClaimSpec": (dict, "object"),
    "persistentVolumeSpec": (dict, "object"),
    "persistentVolumeLabels": (dict, "object"),
}


@dataclass(frozen=True)
class Plugin:
    """A server that is there already, at `endpoint`, or one to start from `container`."""

    name: str
    endpoint: str | None = None
    container: Object = field(default_factory=dict)
    service_account: str | None = None
    volume_mount_path: str = "/opt/katib/data"


@dataclass(frozen=True)
class Storage:
    """The volume of an algorithm that has one."""

    claim_spec: Object = field(default_factory=dict)
    volume_spec: Object | None = None
    volume_labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Runtime:
    # These three are by the algorithm's name.
    suggestions: Mapping[str, Plugin] = field(default_factory=dict)
    early_stoppings: Mapping[str, Plugin] = field(default_factory=dict)
    storage: Mapping[str, Storage] = field(default_factory=dict)
    # By the kind of collector.
    sidecar_resources: Mapping[str, Object] = field(default_factory=dict)

    @property
    def plugin_names(self) -> PluginNames:
        return PluginNames(tuple(self.suggestions), tuple(self.early_stoppings))


def read_runtime(raw: Any) -> Runtime:
    """Return the parsed section, in which `check_runtime` must have found no error."""
    runtime = normalise(raw or {})
    # Of the entries that have one name, the last counts.
    for section, key in _NAMED_BY.items():
        runtime[section] = {entry[key]: entry for entry in runtime.get(section, ())}
    suggestions, early_stoppings = (
        {name: _plugin(e) for name, e in runtime[section].items() if _is_plugin(e, section)}
        for section in _SECTIONS
    )
    storage = {
        name: Storage(
            entry.get("persistentVolumeClaimSpec", {}),
            entry.get("persistentVolumeSpec"),
            normalise({"labels": entry.get("persistentVolumeLabels", {})})["labels"],
        )
        for name, entry in runtime["suggestions"].items()
    }
    collectors = runtime["metricsCollectors"].items()
    resources = {kind: entry["resources"] for kind, entry in collectors if "resources" in entry}
    return Runtime(suggestions, early_stoppings, storage, resources)


def check_runtime(raw: Any) -> Iterator[Problem]:
    for section in _NAMED_BY:
        entries = value_at(raw, section)
        if not isinstance(entries, list | None):
            yield wrong_type((section,), entries, "array")
            continue
        for index, entry in enumerate(entries or ()):
            if not isinstance(entry, dict):
                yield wrong_type((section, index), entry, "object")
                continue
            given = normalise(entry)
            found = _check_plugin(given, section) if section in _SECTIONS else _check_sidecar(given)
            yield from (problem.under(section, index) for problem in found)
        yield from _check_repeats(entries or [], section)


def _check_repeats(entries: list[Any], section: str) -> Iterator[Problem]:
    names = [value_at(entry, _NAMED_BY[section]) for entry in entries]
    last = {name: index for index, name in enumerate(names) if isinstance(name, str)}
    for index, name in enumerate(names):
        if isinstance(name, str) and last[name] != index:
            message = f"has no effect, because a later entry is for {quote(name)} too"
            yield Problem((section, index), message, "Remove one of the two.", "warning")


def _plugin(entry: Object) -> Plugin:
    return Plugin(
        name=entry["algorithmName"],
        endpoint=entry.get("endpoint"),
        container=_container_fields(entry),
        service_account=entry.get("serviceAccountName"),
        volume_mount_path=entry.get("volumeMountPath", Plugin.volume_mount_path),
    )


def _container_fields(entry: Object) -> Object:
    return {key: value for key, value in entry.items() if key not in _OWN_FIELDS}


def _is_plugin(entry: Object, section: str) -> bool:
    if entry.get("endpoint") or not _SECTIONS[section](entry["algorithmName"]):
        return True
    image = entry.get("image")
    return not _KATIBS_IMAGE.fullmatch(image) if image else bool(entry.get("command"))


def _check_plugin(entry: Object, section: str) -> Iterator[Problem]:
    type_problems = [
        wrong_type((key,), entry[key], type_name)
        for key, (wanted, type_name) in _OWN_FIELDS.items()
        if key in entry and not isinstance(entry[key], wanted)
    ]
    type_problems += check_container_fields(_container_fields(entry))
    yield from type_problems
    if any(problem.severity == "error" for problem in type_problems):
        return
    endpoint = entry.get("endpoint")
    if not entry.get("algorithmName"):
        yield Problem(("algorithmName",), "is missing", "Add the name that Experiments will use.")
    elif endpoint and entry.get("image"):
        yield Problem(("endpoint",), "cannot stand beside image", "Remove one of the two.")
    elif endpoint and not _is_address(endpoint):
        fix = "Write HOST:PORT, with no scheme, such as my-plugin.team:6789."
        yield Problem(("endpoint",), f"{quote(endpoint)} is not an address", fix)
    elif _is_plugin(entry, section) and not entry.keys() & {"endpoint", "image", "command"}:
        yield Problem(("image",), "is missing", "Give the plugin's image, or its endpoint.")


def _is_address(endpoint: str) -> bool:
    match = _ENDPOINT.fullmatch(endpoint)
    return match is not None and 0 < int(match["port"]) <= 65535


def _check_sidecar(entry: Object) -> Iterator[Problem]:
    if not isinstance(entry.get("kind"), str):
        yield Problem(("kind",), "is missing", "Name a collector, such as StdOut.")
    yield from check_container_fields({"resources": entry.get("resources", {})})
    if "image" in entry and not _KATIBS_IMAGE.fullmatch(str(entry["image"])):
        fix = "To run a collector of your own, give the Experiment a Custom one."
        yield Problem(("image",), "has no effect: the sidecar is pykatib's own", fix, "warning")
