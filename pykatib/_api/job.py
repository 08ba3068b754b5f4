"""Builds the job that each trial of `tune` runs, around its trainer's container."""

import numbers
import re
from collections.abc import Container, Mapping
from copy import deepcopy
from pathlib import PurePosixPath
from typing import Any

from katib_api.jobs.registry import FRAMEWORKS
from katib_api.models.kinds import JOB, Object
from katib_api.validation.metadata import is_object_name
from pykatib._errors import BadInput

# The type of each kind's first replica, which reports the metrics.
_FIRST_REPLICA = {"TFJob": "Worker", "PyTorchJob": "Master"}
_POD_FIELDS = {
    "service_account": "serviceAccountName",
    "node_selector": "nodeSelector",
    "tolerations": "tolerations",
    "security_context": "securityContext",
}


def job_around(container: Object, options: Mapping[str, Any]) -> Object:
    """Return a batch Job, or with `job_kind` a training job in which each worker runs the same."""
    volumes, mounts = _volumes(options.get("volumes", {}))
    container = container | ({"volumeMounts": mounts} if mounts else {})
    pod = {field: options[name] for name, field in _POD_FIELDS.items() if options.get(name)}
    pod |= {"volumes": volumes} if volumes else {}
    metadata = {"metadata": {"labels": options["labels"]}} if options.get("labels") else {}
    kind, workers = options.get("job_kind", JOB.name), options.get("workers", 1)
    _check_workers(kind, workers)
    _check_placement(options.get("tolerations", []), options.get("node_selector", {}))
    # What raised once will raise again. An evicted trial is rerun all the same.
    if kind == JOB.name:
        template = {
            **metadata,
            "spec": {"restartPolicy": "Never", "containers": [container], **pod},
        }
        spec = {"backoffLimit": 0, "template": template}
        return {"apiVersion": JOB.api_version, "kind": kind, **metadata, "spec": spec}
    framework = FRAMEWORKS[kind]
    containers = [container | {"name": framework.container_name}]
    template = {**metadata, "spec": {"containers": containers, **pod}}
    counts = {_FIRST_REPLICA[kind]: 1}
    counts["Worker"] = counts.get("Worker", 0) + workers - 1
    replicas = {
        name: {"replicas": count, "restartPolicy": "Never", "template": deepcopy(template)}
        for name, count in counts.items()
        if count
    }
    spec = {framework.specs_key: replicas}
    return {"apiVersion": framework.kind.api_version, "kind": kind, **metadata, "spec": spec}


def _check_workers(kind: Any, workers: Any) -> None:
    if kind not in (JOB.name, *_FIRST_REPLICA):
        raise BadInput(f'job_kind is {kind!r:.60}. Give "Job", "TFJob" or "PyTorchJob".')
    if not isinstance(workers, numbers.Integral) or int(workers) < 1:
        raise BadInput(f"workers must be a whole number from 1, but is {workers!r:.60}.")
    if workers != 1 and kind == JOB.name:
        raise BadInput(
            'workers train one trial together, which takes job_kind="TFJob" or "PyTorchJob". '
            "To run several trials at once, use parallel_trials."
        )


def _check_placement(tolerations: Any, node_selector: Mapping[str, Any]) -> None:
    is_list = isinstance(tolerations, list | tuple)
    if not (is_list and all(isinstance(each, Mapping) for each in tolerations)):
        example = '[{"key": "nvidia.com/gpu", "operator": "Exists"}]'
        raise BadInput(f"tolerations is {tolerations!r:.60}. Give a list of dicts: {example}.")
    for label, value in node_selector.items():
        if not isinstance(value, str):
            raise BadInput(f"node_selector has {value!r:.60} for {label}. A label's value is text.")


def _volumes(given: Mapping[Any, Any]) -> tuple[list[Object], list[Object]]:
    """Return the pod's volumes and the container's mounts, each named after its folder."""
    volumes: dict[str, Object] = {}
    mounts = []
    for folder, source in given.items():
        if not (path := PurePosixPath(str(folder))).is_absolute():
            raise BadInput(
                f"volumes has the key {folder!r:.60}. Each is the folder that the trainer sees, "
                'as in {"/data": "my-claim"}.'
            )
        if isinstance(source, str) and is_object_name(source):
            source = {"persistentVolumeClaim": {"claimName": source}}
        # Kubernetes takes a volume that has no source for an empty folder.
        if not (isinstance(source, Mapping) and _has_one_source(source)):
            raise BadInput(
                f"the volume at {path} is {source!r:.60}. Give a claim's name, or a volume's "
                'source as a dict, such as {"secret": {"secretName": "token"}}.'
            )
        name, fields = _volume_name(path, volumes), dict(source)
        mount = {key: fields.pop(key) for key in ("readOnly", "subPath") if key in fields}
        volumes[name] = fields | {"name": name}
        mounts.append({"name": name, "mountPath": str(path), **mount})
    return list(volumes.values()), mounts


def _has_one_source(volume: Mapping[str, Any]) -> bool:
    return sum(isinstance(field, Mapping) for field in volume.values()) == 1


def _volume_name(folder: PurePosixPath, taken: Container[str]) -> str:
    name = re.sub(r"[^a-z0-9]+", "-", str(folder).lower())[-50:].strip("-") or "volume"
    while name in taken:
        name += "-2"
    return name
