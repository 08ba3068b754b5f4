"""Finds whether other trials can write where a trial's metrics are read, and keeps them apart.

A mount of the trial's own would hide what the trainer reads beside its metrics, and one machine
has no mounts. So the trainer is given another path instead, wherever its job names the shared one.
"""

import json
import re
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from katib_api.jobs import pod_layout
from katib_api.models import labels
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.tuning import SharedPath

_PER_POD_VOLUMES = {"emptyDir", "ephemeral"}
_NOT_PART_OF_THE_SOURCE = ("path", "type", "readOnly")
_REFERENCE = re.compile(r"\$\(([^()]+)\)")
_PER_TRIAL_FIELD = re.compile(rf"metadata\.(name|uid)|.*(job-name|{re.escape(labels.TRIAL)})'\]")
_TRIALS_FOLDER = re.compile(rf"/\$[({{]?{pod_layout.TRIAL_NAME_VARIABLE}")


class Location(NamedTuple):
    """A path in a volume that several trials can mount."""

    # What holds the volume, such as a claim or a file server, as text that can be compared.
    source: str
    path: PurePosixPath
    # The trainer's mount of the volume.
    mount: Object

    @property
    def text(self) -> str:
        return f"{self.source} {self.path}"

    def overlaps(self, other: "Location") -> bool:
        is_nested = self.path.is_relative_to(other.path) or other.path.is_relative_to(self.path)
        return is_nested and self.source == other.source


def shared_location(
    spec: Object,
    trainer: Object,
    shared: SharedPath,
    namespace: str = "",
    also_shared: Collection[str] = (),
) -> Location | None:
    """Return where the collector's path lies, or None if each pod or trial has its own there.

    `also_shared` names the volumes that one folder stands in for, whatever the pod says they are.
    """
    mount = shared.mount_around(trainer.get("volumeMounts") or [])
    volume = next(
        (v for v in spec.get("volumes") or [] if mount and v["name"] == mount["name"]), None
    )
    if mount is None or volume is None:
        return None
    subpath = mount.get("subPath") or _expand(str(mount.get("subPathExpr") or ""), trainer)
    if subpath is None:
        return None
    path = PurePosixPath("/", str(subpath), shared.path.relative_to(mount["mountPath"]))
    if volume["name"] in also_shared:
        return Location(volume["name"], path, mount)
    kind, source = next(
        ((k, v) for k, v in volume.items() if isinstance(v, dict)), ("emptyDir", {})
    )
    if kind in _PER_POD_VOLUMES:
        return None
    fields = {key: value for key, value in source.items() if key not in _NOT_PART_OF_THE_SOURCE}
    identity = [kind, fields, namespace if kind == "persistentVolumeClaim" else ""]
    path = PurePosixPath("/", str(source.get("path") or ""), path.relative_to("/"))
    return Location(json.dumps(identity, sort_keys=True, default=str), path, mount)


def is_given(trainer: Object, shared: SharedPath) -> bool:
    """Return whether the trainer's command, arguments or variables name the collector's path."""
    path = _path_pattern(shared.path, with_contents=True)
    return any(
        path.search(text) or pod_layout.METRICS_FILE_VARIABLE in text for text in _texts(trainer)
    )


def can_be_given_another_file(trainer: Object, shared: SharedPath, location: Location) -> bool:
    """Return whether the trainer is given its metrics file, in a folder of the volume."""
    return is_given(trainer, shared) and shared.path != PurePosixPath(location.mount["mountPath"])


def names_the_trials_folder(container: Object) -> bool:
    """Return whether a container's job gives it a path that has the trial's name in it."""
    return any(map(_TRIALS_FOLDER.search, _texts(container)))


def give_own_path(
    spec: Object, shared: SharedPath, location: Location, trial: str
) -> PurePosixPath:
    """Put a path with the trial's name in place of the shared one in a pod, and return it."""
    path = shared.path
    own = path.with_suffix(f".{trial}{path.suffix}") if shared.is_file else path / trial
    # A whole volume may hold data too, so the paths below it stay as they are.
    pattern = _path_pattern(path, with_contents=path != PurePosixPath(location.mount["mountPath"]))

    def replace(text: str) -> str:
        def own_unless_named(found: re.Match[str]) -> str:
            is_named = trial in found["rest"] or _TRIALS_FOLDER.search(found["rest"])
            return found[0] if is_named else f"{own}{found['rest']}"

        return pattern.sub(own_unless_named, text)

    for container in (*(spec.get("initContainers") or []), *spec["containers"]):
        for field in ("command", "args"):
            if container.get(field):
                container[field] = [replace(word) for word in container[field]]
        for entry in container.get("env") or []:
            if entry.get("value"):
                entry["value"] = replace(entry["value"])
    return own


def _path_pattern(path: PurePosixPath, *, with_contents: bool) -> re.Pattern[str]:
    """Return a regex for the path by whole components, and not inside one like s3://bucket/logs."""
    rest = r"(?:/[^\s;,|&<>]*)?" if with_contents else r"/?(?![/$*{])"
    return re.compile(
        rf"(?:(?<=file://)|(?<![\w./~*)}}-])){re.escape(str(path))}(?P<rest>{rest})(?![\w./-])"
    )


def _texts(container: Object) -> Iterator[str]:
    values = (entry.get("value") or "" for entry in container.get("env") or [])
    return map(str, (*(container.get("command") or []), *(container.get("args") or []), *values))


def _expand(expression: str, trainer: Object) -> str | None:
    """Return a subPathExpr as the kubelet expands it, or None if that differs for each trial."""
    values: dict[str, str | None] = {pod_layout.TRIAL_NAME_VARIABLE: None}

    def expand(text: str) -> str | None:
        if any(values.get(name, "") is None for name in _REFERENCE.findall(text)):
            return None
        return _REFERENCE.sub(lambda found: values.get(found[1]) or found[0], text)

    for entry in trainer.get("env") or []:
        field = value_at(entry, "valueFrom", "fieldRef", "fieldPath")
        is_own = _PER_TRIAL_FIELD.fullmatch(str(field))
        values[entry["name"]] = None if is_own else expand(str(entry.get("value") or ""))
    return expand(expression)
