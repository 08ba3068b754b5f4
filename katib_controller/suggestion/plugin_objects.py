"""Builds the Deployment, Service and volume of an Experiment's plugins, under Katib's names."""

import hashlib
import json
from copy import deepcopy

from katib_api.algorithms.parents import needs_checkpoints
from katib_api.config.runtime import Plugin, Storage
from katib_api.jobs import pod_layout
from katib_api.kube.objects import (
    add_metadata,
    annotations_of,
    labels_of,
    name_of,
    owner_reference,
    uid_of,
)
from katib_api.models import labels
from katib_api.models.experiment import Experiment
from katib_api.models.kinds import CLAIM, DEPLOYMENT, SERVICE, VOLUME, Kind, Object
from katib_api.models.names import child_name
from katib_controller.pods.container_resources import with_defaults

SUGGESTION_PORT = 6789
EARLY_STOPPING_PORT = 6788

# The container's name and the port's.
_NAMES = {
    SUGGESTION_PORT: ("suggestion", "suggestion-api"),
    EARLY_STOPPING_PORT: ("early-stopping", "earlystop-api"),
}
_RESOURCES = {
    "requests": {"cpu": "50m", "memory": "64Mi"},
    "limits": {"cpu": "1", "memory": "1Gi"},
}
_CLAIM_SPEC = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
# A plugin keeps nothing that it could save, and many ignore SIGTERM as the first process.
_GRACE_SECONDS = 5
_POD_DIGEST = "katib.kubeflow.org/pod-digest"


def object_name(experiment: Experiment) -> str:
    return child_name(experiment.metadata.name, experiment.spec.algorithm.algorithm_name)


def is_claim_the_store(experiment: Experiment) -> bool:
    """Return whether the Experiment's own claim stands in for the store that pbt needs."""
    spec, given = experiment.spec, experiment.spec.artifacts
    has_store = given and (given.claim_name or given.url)
    return spec.trial_template.resumable and needs_checkpoints(spec.algorithm) and not has_store


def new_deployment(
    suggestion: Object, name: str, plugins: dict[int, Plugin], *, has_claim: bool
) -> Object:
    """Return a Deployment with a container for each plugin. `plugins` are by port."""
    pod: Object = {
        "containers": [_container(port, plugin) for port, plugin in plugins.items()],
        "terminationGracePeriodSeconds": _GRACE_SECONDS,
    }
    if account := next((p.service_account for p in plugins.values() if p.service_account), None):
        pod["serviceAccountName"] = account
    if has_claim and (plugin := plugins.get(SUGGESTION_PORT)):
        volume = pod_layout.CHECKPOINT_VOLUME
        pod["volumes"] = [{"name": volume, "persistentVolumeClaim": {"claimName": name}}]
        mount = {"name": volume, "mountPath": plugin.volume_mount_path}
        pod["containers"][0].setdefault("volumeMounts", []).append(mount)
    selector = _selector(suggestion, name)
    metadata = {
        "labels": {**labels_of(suggestion), **selector, "sidecar.istio.io/inject": "false"},
        "annotations": annotations_of(suggestion),
    }
    spec = {
        "selector": {"matchLabels": selector},
        "strategy": {"type": "Recreate"},
        "template": {"metadata": metadata, "spec": pod},
    }
    deployment = _child(DEPLOYMENT, suggestion, name, spec)
    digest = hashlib.sha256(json.dumps(pod, sort_keys=True).encode()).hexdigest()
    add_metadata(deployment, "annotations", {_POD_DIGEST: digest[:16]})
    return deployment


def is_outdated(deployment: Object, wanted: Object) -> bool:
    return annotations_of(deployment).get(_POD_DIGEST) != annotations_of(wanted)[_POD_DIGEST]


def new_service(suggestion: Object, name: str, plugins: dict[int, Plugin]) -> Object:
    ports = [{"name": _NAMES[port][1], "port": port} for port in plugins]
    spec = {"selector": _selector(suggestion, name), "ports": ports}
    return _child(SERVICE, suggestion, name, spec)


def new_claim(suggestion: Object, name: str, storage: Storage) -> Object:
    return _child(CLAIM, suggestion, name, _CLAIM_SPEC | storage.claim_spec)


def new_volume(suggestion: Object, claim_name: str, storage: Storage) -> Object:
    """Return a PersistentVolume for the claim.

    Nothing owns it, so its name has the Suggestion's UID: an earlier one may have been left behind.
    """
    namespace = suggestion["metadata"]["namespace"]
    return {
        "apiVersion": VOLUME.api_version,
        "kind": VOLUME.name,
        "metadata": {
            "name": f"{claim_name}-{namespace}-{uid_of(suggestion)[:8]}",
            "labels": dict(storage.volume_labels),
        },
        "spec": {
            "persistentVolumeReclaimPolicy": "Delete",
            **(storage.volume_spec or {}),
            "claimRef": {"namespace": namespace, "name": claim_name},
        },
    }


def _container(port: int, plugin: Plugin) -> Object:
    name, port_name = _NAMES[port]
    given = deepcopy(plugin.container)
    others = [entry for entry in given.get("ports", ()) if entry["containerPort"] != port]
    return {
        "name": name,
        "imagePullPolicy": "IfNotPresent",
        "terminationMessagePolicy": "FallbackToLogsOnError",
        # Not by gRPC's health service, which Katib's SDK has no stubs for.
        "readinessProbe": {"tcpSocket": {"port": port}, "periodSeconds": 1},
        **given,
        "ports": [{"name": port_name, "containerPort": port}, *others],
        "resources": with_defaults(given.get("resources", {}), _RESOURCES),
    }


def _selector(suggestion: Object, name: str) -> dict[str, str]:
    own = name_of(suggestion)
    return {labels.EXPERIMENT: own, labels.SUGGESTION: own, labels.DEPLOYMENT: name}


def _child(kind: Kind, suggestion: Object, name: str, spec: Object) -> Object:
    return {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": {
            "namespace": suggestion["metadata"]["namespace"],
            "name": name,
            "labels": {**labels_of(suggestion), **_selector(suggestion, name)},
            "ownerReferences": [owner_reference(suggestion)],
        },
        "spec": spec,
    }
