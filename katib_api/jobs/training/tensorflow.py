"""TFJob: its TF_CONFIG and its success rule."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any, get_args

from katib_api.jobs.job_kind import PodTemplate
from katib_api.jobs.training.base import LOOPBACK, LocalPort, Replica, ReplicaStates, TrainingJob
from katib_api.kube.pod_state import PodState
from katib_api.models.kinds import TFJOB
from katib_api.models.tfjob import ReplicaType, TFJob, TFJobSpec

_ENDED = (PodState.SUCCEEDED, PodState.FAILED)
_SERVICE_ADDRESS = re.compile(r"[a-z0-9-]+\.[a-z0-9-]+\.svc[a-z0-9.-]*:\d+")


class TensorFlowJob(TrainingJob):
    kind = TFJOB
    model = TFJob
    spec: TFJobSpec
    specs_key = "tfReplicaSpecs"
    replica_types = get_args(ReplicaType)
    master_types = deciding_types = ("Chief", "Master", "Worker")
    container_name = "tensorflow"
    port_name = "tfjob-port"
    default_port = 2222
    sets_variables_in_all_containers = False

    def variables(self, replica: Replica) -> dict[str, str]:
        if len(self.replicas) == 1:
            return {}
        config: dict[str, Any] = {
            "cluster": self._cluster_seen_by(replica),
            "task": {"type": replica.type.lower(), "index": replica.index},
        }
        if not self.spec.enable_dynamic_worker:
            config["environment"] = "cloud"
        return {"TF_CONFIG": json.dumps(config, separators=(",", ":"))}

    @classmethod
    def reserved_variables(cls, spec: Any, templates: list[PodTemplate]) -> dict[str, str]:
        has_peers = sum(pod.replicas for pod in templates) > 1
        return {"TF_CONFIG": "Remove it: each replica is given its own."} if has_peers else {}

    @classmethod
    def local_variables(cls, variables: Mapping[str, str], port: LocalPort) -> dict[str, str]:
        if not (config := variables.get("TF_CONFIG")):
            return {}
        return {"TF_CONFIG": _SERVICE_ADDRESS.sub(lambda m: f"{LOOPBACK}:{port(m[0])}", config)}

    def has_succeeded(self, states: ReplicaStates) -> bool:
        if chiefs := self.of_type("Chief", "Master"):
            return all(states[chief] is PodState.SUCCEEDED for chief in chiefs)
        workers = [states[worker] for worker in self.of_type("Worker")]
        if PodState.SUCCEEDED not in workers:
            return False
        if workers[0] is PodState.SUCCEEDED and self.spec.success_policy != "AllWorkers":
            return True
        if self.spec.enable_dynamic_worker:
            return all(state in _ENDED for state in workers)
        return all(state is PodState.SUCCEEDED for state in workers)

    def tolerates_failure(self, replica: Replica, states: ReplicaStates) -> bool:
        if not self.spec.enable_dynamic_worker or replica.type != "Worker":
            return False
        return any(states[worker] is not PodState.FAILED for worker in self.of_type("Worker"))

    def _cluster_seen_by(self, replica: Replica) -> dict[str, Any]:
        cluster: dict[str, Any] = {}
        for replica_type in sorted(self.replica_specs):
            if peers := self.of_type(replica_type):
                cluster[replica_type.lower()] = [self._address(peer) for peer in peers]
        # A chief is told of the workers that there are at its start: it may have to coordinate
        # them, and ParameterServerStrategy refuses a cluster with none.
        if self.spec.enable_dynamic_worker and replica.type not in ("Chief", "Master"):
            # Workers come and go, so each knows only itself among them, under its own index.
            cluster.pop("worker", None)
            if replica.type == "Worker":
                cluster["worker"] = {str(replica.index): self._address(replica)}
        return cluster

    def _address(self, replica: Replica) -> str:
        host = f"{replica.name}.{self.namespace}.svc"
        if domain := os.environ.get("CUSTOM_CLUSTER_DOMAIN"):
            host += f".{domain}"
        return f"{host}:{replica.port}"
