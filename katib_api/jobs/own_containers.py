"""Builds pykatib's own containers and pods that run in a user's namespace."""

from copy import deepcopy

from katib_api.models.job_fields import value_at
from katib_api.models.kinds import POD, Object

RESOURCES = {
    "requests": {"cpu": "20m", "memory": "64Mi"},
    "limits": {"cpu": "1", "memory": "256Mi"},
}
_UNPRIVILEGED_USER = 65532


def own_container(
    name: str,
    spec: Object,
    trainer: Object,
    image: str,
    pull_policy: str = "IfNotPresent",
    *,
    reads_files: bool = False,
) -> Object:
    """Return a container that may run wherever `trainer` may, in a pod with `spec`."""
    return {
        "name": name,
        "image": image,
        "imagePullPolicy": pull_policy,
        "resources": deepcopy(RESOURCES),
        "securityContext": _security_context(spec, trainer, reads_files),
    }


def own_pod(namespace: str, container: Object, spec: Object) -> Object:
    """Return a pod, as yet without a name, that runs one container once."""
    return {
        "apiVersion": POD.api_version,
        "kind": POD.name,
        "metadata": {"namespace": namespace, "labels": {"sidecar.istio.io/inject": "false"}},
        "spec": {**spec, "containers": [container], "restartPolicy": "Never"},
    }


def _security_context(spec: Object, trainer: Object, reads_files: bool) -> Object:
    """Run as the trainer's user if the pod names it, and fit `restricted` if the trainer does.

    A trainer that may be root may give its files any owner and mode. Only root can read those.
    """
    given = {**(spec.get("securityContext") or {}), **(trainer.get("securityContext") or {})}
    user = given.get("runAsUser")
    if user is None:
        user = 0 if reads_files and not given.get("runAsNonRoot") else _UNPRIVILEGED_USER
    capabilities = {"drop": ["ALL"]}
    if reads_files and user == 0 and not value_at(given, "capabilities", "drop"):
        capabilities["add"] = ["DAC_OVERRIDE"]
    return {
        "runAsUser": user,
        "runAsNonRoot": user != 0,
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": capabilities,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
