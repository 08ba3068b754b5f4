"""Objects as an API server would send them, for the functions that decide."""

from datetime import UTC, datetime, timedelta

from katib_api.kube.objects import timestamp
from katib_api.models import labels

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def later(seconds):
    return NOW + timedelta(seconds=seconds)


def stored(obj, name="j"):
    metadata = {"name": name, "namespace": "ns", "uid": f"uid-{name}", "resourceVersion": "1"}
    return obj | {"metadata": metadata | {"creationTimestamp": timestamp(NOW)}}


def pod(name="worker-0", phase="Running", *, state=None, policy="Never", container=None, **status):
    """`name` is the replica. `state` is the main container's, or an exit code."""
    if isinstance(state, int):
        state = {"terminated": {"exitCode": state}}
    main = {
        "name": "tensorflow",
        "image": "img",
        "state": state or {"running": {}},
        **(container or {}),
    }
    replica_type, index = name.split("-")
    found = stored({"kind": "Pod"}, f"j-{name}")
    found["metadata"]["labels"] = {labels.REPLICA_TYPE: replica_type, labels.REPLICA_INDEX: index}
    spec = {"name": "tensorflow", "terminationMessagePolicy": "FallbackToLogsOnError"}
    return found | {
        "spec": {"restartPolicy": policy, "containers": [spec]},
        "status": {"phase": phase, "containerStatuses": [main], **status},
    }


def exited(name, code, **fields):
    return pod(name, "Failed" if code else "Succeeded", state=code, **fields)


def evicted(name):
    return pod(name, "Failed", state=137, reason="Evicted", message="The node was low on memory.")


def being_deleted(obj):
    obj["metadata"]["deletionTimestamp"] = timestamp(NOW)
    return obj
