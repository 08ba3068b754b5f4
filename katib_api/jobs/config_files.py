"""Gives a job's pods their config files, and reads those back.

A file's text is an annotation of the pod, which a downwardAPI volume shows as a file. So it takes
no object besides the job, no rights and no writable folder, and nothing in it is expanded.
"""

import posixpath
import re
from typing import Any, NamedTuple

from katib_api.jobs.registry import pod_templates
from katib_api.models.job_fields import dict_at, list_at
from katib_api.models.kinds import Object

VOLUME = "katib-config"
FOLDER = "/var/run/katib-config"
# Each is followed by the file's index, which is also its name in the volume.
_CONTENT, _PATH = "katib.kubeflow.org/config-content-", "katib.kubeflow.org/config-path-"


class RenderedFile(NamedTuple):
    path: str
    content: str


def add_config_file(job: Object, path: str, content: str) -> None:
    """Mount a file in every container of the job, and point their commands and env at it."""
    for found in pod_templates(job):
        name = str(len(files_of_pod(found.template)))
        metadata = found.template["metadata"] = dict_at(found.template, "metadata")
        notes = metadata["annotations"] = dict_at(metadata, "annotations")
        notes |= {_PATH + name: path, _CONTENT + name: content}
        items = [
            {"path": each, "fieldRef": {"fieldPath": f"metadata.annotations['{_CONTENT}{each}']"}}
            for each in files_of_pod(found.template)
        ]
        spec = found.template["spec"]
        others = [volume for volume in list_at(spec, "volumes") if volume.get("name") != VOLUME]
        spec["volumes"] = [*others, {"name": VOLUME, "downwardAPI": {"items": items}}]
        for container in containers_of(found.template):
            _mount(container, path, name)


def files_of_pod(pod: Object) -> dict[str, RenderedFile]:
    """Return the config files of a pod or a pod template, by their names in the volume."""
    notes = dict_at(pod, "metadata", "annotations")
    names = (key.removeprefix(_PATH) for key in notes if key.startswith(_PATH))
    return {n: RenderedFile(notes[_PATH + n], notes.get(_CONTENT + n, "")) for n in names}


def config_files_of_trial(trial: Object) -> dict[str, str]:
    """Return the text of each config file of a stored Trial, by path."""
    pods = (found.template for found in pod_templates(dict_at(trial, "spec", "runSpec")))
    return dict(file for pod in pods for file in files_of_pod(pod).values())


def containers_of(pod: Object) -> list[Object]:
    listed = (*list_at(pod, "spec", "initContainers"), *list_at(pod, "spec", "containers"))
    return [container for container in listed if isinstance(container, dict)]


def names_file(container: Object, path: str) -> bool:
    """Return whether the container's command, args or env holds the path."""
    return any(_mention(path).search(holder[key]) for holder, key in _texts(container))


def _mount(container: Object, path: str, name: str) -> None:
    target = posixpath.normpath(posixpath.join(container.get("workingDir") or "", path))
    # Over the image's own file, its neighbours are in reach. But a mount's path is absolute, and
    # the folder in which an image starts is not known.
    if not posixpath.isabs(target):
        target = f"{FOLDER}/{name}/{posixpath.basename(path)}"
    mount = {"name": VOLUME, "mountPath": target, "subPath": name, "readOnly": True}
    container["volumeMounts"] = [*list_at(container, "volumeMounts"), mount]
    for holder, key in _texts(container):
        holder[key] = _mention(path).sub(lambda _: target, holder[key])


def _mention(path: str) -> re.Pattern[str]:
    whole = re.escape(path.removeprefix("./"))
    return re.compile(rf"""(?<![^\s="',@<])(?:\./)?{whole}(?![^\s"',;&|)>])""")


def _texts(container: Object) -> list[tuple[Any, Any]]:
    """Return each text that the trainer is given, as its holder and its place there."""
    lists = (list_at(container, key) for key in ("command", "args"))
    places: list[tuple[Any, Any]] = [
        (words, index) for words in lists for index in range(len(words))
    ]
    places += [
        (e, "value") for e in list_at(container, "env") if isinstance(e, dict) and "value" in e
    ]
    return [(holder, key) for holder, key in places if isinstance(holder[key], str)]
