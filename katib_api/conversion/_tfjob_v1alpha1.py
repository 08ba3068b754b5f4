"""Converts the v1alpha1 TFJob, whose replicas were a list."""

from typing import Any

from katib_api.conversion._record import Record, replace_key
from katib_api.jobs.registry import main_container
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import TFJOB, Object
from katib_api.models.problems import FieldPath, Problem, choose_from, quote

_TYPES = {"MASTER": "Master", "WORKER": "Worker", "PS": "PS"}
_DEFAULT_PORT = 2222
_DROPPED = {
    "tensorboard": ("a job no longer runs TensorBoard", "Start one with `katib tensorboard NAME`."),
    "tfImage": ("there is no default image now", "Give each container its image."),
}


def is_v1alpha1(job: Object) -> bool:
    is_tfjob = job.get("kind") in (TFJOB.name, "TfJob")
    return is_tfjob and isinstance(value_at(job, "spec", "replicaSpecs"), list)


def upgrade_v1alpha1(job: Object, record: Record) -> None:
    record.found_old(("spec", "replicaSpecs"), "is a list, as in v1alpha1", runs=False)
    job.update(apiVersion=TFJOB.api_version, kind=TFJOB.name)
    spec, record = job["spec"], record.under("spec")
    scheduler = spec.pop("schedulerName", None)
    replicas: dict[str, Any] = {}
    for index, replica in enumerate(spec["replicaSpecs"]):
        path = ("replicaSpecs", index)
        if mistake := _find_mistake(replica, replicas):
            record.report(mistake.under(*path))
            continue
        name = _TYPES[_type_of(replica)]
        replicas[name] = _upgrade_replica(replica, scheduler)
        record.moved(path, ("tfReplicaSpecs", name))
    replace_key(spec, "replicaSpecs", {"tfReplicaSpecs": replicas})

    if "cleanupPodPolicy" in spec:
        replace_key(spec, "cleanupPodPolicy", {"cleanPodPolicy": spec["cleanupPodPolicy"]})
        record.moved(("cleanupPodPolicy",), ("cleanPodPolicy",))
    # The operator wrote this into the spec, and put it in the names of pods.
    spec.pop("RuntimeId", None)
    for key, (reason, fix) in _DROPPED.items():
        if spec.pop(key, None):
            record.report(_dropped((key,), reason, fix))
    _drop_termination_policy(spec, "Master" if "Master" in replicas else "Worker", record)


def _type_of(replica: dict[str, Any]) -> str:
    return str(replica.get("tfReplicaType") or "MASTER").upper()


def _find_mistake(replica: Any, earlier: dict[str, Any]) -> Problem | None:
    if not isinstance(value_at(replica, "template", "spec"), dict):
        message = "has no pod, and there is no default parameter server now"
        return Problem(("template",), message, "Give it a pod template that runs your code.")
    written = _type_of(replica)
    if written not in _TYPES:
        message = f"cannot be {quote(written)}"
        return Problem(("tfReplicaType",), message, choose_from(written, _TYPES))
    if _TYPES[written] in earlier:
        return Problem(("tfReplicaType",), f"is a second {written}", "Merge the two.")
    return None


def _upgrade_replica(replica: dict[str, Any], scheduler: Any) -> dict[str, Any]:
    replica.pop("tfReplicaType", None)
    port = replica.pop("tfPort", None) or _DEFAULT_PORT
    template = replica["template"]
    pod = template["spec"]
    if policy := pod.pop("restartPolicy", None):
        replace_key(replica, "template", {"restartPolicy": policy, "template": template})
    if scheduler:
        pod.setdefault("schedulerName", scheduler)
    if container := main_container(template, "tensorflow"):
        container["name"] = "tensorflow"
        ports = container.get("ports") or []
        if port != _DEFAULT_PORT and isinstance(ports, list):
            container["ports"] = [*ports, {"name": "tfjob-port", "containerPort": port}]
    return replica


def _drop_termination_policy(spec: dict[str, Any], leader: str, record: Record) -> None:
    chief = value_at(spec.pop("terminationPolicy", None), "chief")
    name, index = value_at(chief, "replicaName"), value_at(chief, "replicaIndex")
    if chief and (str(name).upper() != leader.upper() or index):
        reason = f"the job now ends with {leader} 0"
        record.report(_dropped(("terminationPolicy",), reason, "Make that replica the Master."))


def _dropped(path: FieldPath, reason: str, fix: str) -> Problem:
    return Problem(path, f"is dropped, because {reason}", fix, "warning")
