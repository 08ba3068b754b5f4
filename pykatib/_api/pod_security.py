"""Makes the pods that `tune` sends to a cluster pass the `restricted` Pod Security level."""

from copy import deepcopy

from katib_api.jobs.registry import pod_templates
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object

# Most images run as root, so a user must be named. Those that have another mostly have this one.
_USER = 1000
ADVICE = (
    f"Its pods do not run as root, but as user {_USER} by default. Write to pykatib.trial_dir(), "
    'or start a new search with security_context={"runAsUser": 0} if the namespace allows root.'
)
_POD = {"runAsNonRoot": True, "runAsUser": _USER, "seccompProfile": {"type": "RuntimeDefault"}}
_CLAIM_OWNER = {"fsGroup": _USER, "fsGroupChangePolicy": "OnRootMismatch"}
_CONTAINER = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
# A user that the image does not know has / for a home, and models are downloaded to ~/.cache.
_CACHE = {"name": "katib-cache", "mountPath": "/.cache"}


def restricted(experiment: Object) -> Object:
    """Return a copy with what its pods lack for that level. Pods that ask for root stay as is."""
    if is_restricted(experiment):
        return experiment
    experiment = deepcopy(experiment)
    has_claim = value_at(experiment, "spec", "artifacts", "claimName")
    for pod in _pods(experiment):
        given = pod.get("securityContext") or {}
        contexts = [given, *(each.get("securityContext") or {} for each in _containers(pod))]
        if any(map(_may_be_root, contexts)):
            continue
        merged = deepcopy(_POD) | (_CLAIM_OWNER if has_claim else {}) | given
        pod["securityContext"] = {key: value for key, value in merged.items() if value is not None}
        for container in _containers(pod):
            own = container.get("securityContext") or {}
            container["securityContext"] = deepcopy(_CONTAINER) | own
        _provide_for_an_unknown_user(pod)
    return experiment


def is_restricted(experiment: Object) -> bool:
    """Return whether `restricted` has changed this Experiment."""
    volumes = (volume for pod in _pods(experiment) for volume in pod.get("volumes") or ())
    return any(volume.get("name") == _CACHE["name"] for volume in volumes)


def _may_be_root(context: Object) -> bool:
    is_root = context.get("runAsUser") == 0 or context.get("runAsNonRoot") is False
    return is_root or bool(context.get("privileged"))


def _provide_for_an_unknown_user(pod: Object) -> None:
    trainer = pod["containers"][0]
    pod["volumes"] = [*(pod.get("volumes") or ()), {"name": _CACHE["name"], "emptyDir": {}}]
    mounts = trainer.get("volumeMounts") or []
    if all(mount["mountPath"] != _CACHE["mountPath"] for mount in mounts):
        trainer["volumeMounts"] = [*mounts, dict(_CACHE)]
    # PyTorch calls getpass.getuser(), which fails without it.
    variables = trainer.get("env") or []
    if all(entry["name"] != "USER" for entry in variables):
        trainer["env"] = [*variables, {"name": "USER", "value": "trainer"}]


def _pods(experiment: Object) -> list[Object]:
    job = value_at(experiment, "spec", "trialTemplate", "trialSpec") or {}
    return [found.template["spec"] for found in pod_templates(job)]


def _containers(pod: Object) -> list[Object]:
    return [*(pod.get("initContainers") or ()), *pod["containers"]]
