"""Builds the pod and the Service of one replica."""

from copy import deepcopy

from katib_api.jobs.training.base import Replica, TrainingJob
from katib_api.kube.objects import owner_reference
from katib_api.models import labels
from katib_api.models.kinds import POD, SERVICE, Kind, Object
from katib_controller.pods.collector_injection import drop_collector_unless_primary

_IDENTITY = (labels.OPERATOR_NAME, labels.JOB_NAME, labels.REPLICA_TYPE, labels.REPLICA_INDEX)


def replica_pod(job: TrainingJob, replica: Replica) -> Object:
    template = deepcopy(replica.template)
    pod = _child(POD, job, replica, _old_labels(job, replica) | replica.labels, template["spec"])
    if annotations := (template.get("metadata") or {}).get("annotations"):
        pod["metadata"]["annotations"] = annotations
    spec = pod["spec"]
    policy = replica.restart_policy
    spec["restartPolicy"] = "Never" if policy == "ExitCode" else policy
    main = _main(spec, replica)
    main["ports"] = _ports(job, replica)
    # Brings a failed trainer's last output into the pod's status, where diagnosis reads it.
    main.setdefault("terminationMessagePolicy", "FallbackToLogsOnError")
    entries = [{"name": name, "value": value} for name, value in job.variables(replica).items()]
    for container in spec["containers"] if job.sets_variables_in_all_containers else [main]:
        if entries:
            container["env"] = [*(container.get("env") or []), *entries]
    drop_collector_unless_primary(pod)
    return pod


def replica_service(job: TrainingJob, replica: Replica) -> Object:
    identity = {label: replica.labels[label] for label in _IDENTITY}
    ports = [
        {
            "name": port.get("name") or f"port-{port['containerPort']}",
            "port": port["containerPort"],
            "protocol": port.get("protocol") or "TCP",
        }
        for port in _ports(job, replica)
    ]
    spec = {
        "clusterIP": "None",
        # Peers must find each other in order to become ready.
        "publishNotReadyAddresses": True,
        "selector": identity,
        "ports": ports,
    }
    return _child(SERVICE, job, replica, _old_labels(job, replica) | identity, spec)


def _old_labels(job: TrainingJob, replica: Replica) -> dict[str, str]:
    """Return the labels that earlier operators set, on which users' tools may still select."""
    framework = job.kind.name.lower().removesuffix("job")
    facts = {
        "job-name": job.name,
        "replica-type": replica.type.lower(),
        "replica-index": str(replica.index),
    }
    if role := replica.labels.get(labels.JOB_ROLE):
        facts["job-role"] = role
    return {
        "group-name": "kubeflow.org",
        "group_name": "kubeflow.org",
        f"{framework}_job_name": job.name,
        **facts,
        **{f"{framework}-{name}": value for name, value in facts.items()},
    }


def _ports(job: TrainingJob, replica: Replica) -> list[Object]:
    ports = deepcopy(_main(replica.template["spec"], replica).get("ports") or [])
    if not any(port["containerPort"] == replica.port for port in ports):
        ports.append({"name": job.port_name, "containerPort": replica.port})
    return ports


def _main(pod_spec: Object, replica: Replica) -> Object:
    containers: list[Object] = pod_spec["containers"]
    return next(c for c in containers if c["name"] == replica.main_container)


def _child(
    kind: Kind, job: TrainingJob, replica: Replica, child_labels: dict[str, str], spec: Object
) -> Object:
    return {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": {
            "namespace": job.namespace,
            "name": replica.name,
            "labels": dict(child_labels),
            "ownerReferences": [owner_reference(job.object)],
        },
        "spec": spec,
    }
