"""TFJob: TF_CONFIG, and whose end is the job's end."""

import json
import os
from typing import Any

from katib_api.kube.pod_state import PodState
from katib_api.models.kinds import TFJOB, Object
from katib_api.models.tfjob import TFJob
from katib_api.validation import Checked, check_tfjob
from katib_controller.training.job import Replica, ReplicaStates, TrainingJob

_ENDED = (PodState.SUCCEEDED, PodState.FAILED)


class TensorFlowJob(TrainingJob):
    kind = TFJOB
    container_name = "tensorflow"
    port_name = "tfjob-port"
    default_port = 2222

    def __init__(self, obj: Object, model: TFJob) -> None:
        specs = {str(name): spec for name, spec in model.spec.tf_replica_specs.items()}
        super().__init__(obj, model.to_json(), specs, model.spec.run_policy)
        self._dynamic = model.spec.enable_dynamic_worker
        self._needs_all_workers = model.spec.success_policy == "AllWorkers"

    @classmethod
    def check(cls, obj: Object) -> Checked[TrainingJob]:
        checked = check_tfjob(obj)
        return Checked(cls(obj, checked.value) if checked.value else None, checked.problems)

    def add_environment(self, replica: Replica, pod_spec: Object) -> None:
        if len(self.replicas) == 1:
            return
        config: dict[str, Any] = {
            "cluster": self._cluster_seen_by(replica),
            "task": {"type": replica.type.lower(), "index": replica.index},
        }
        if not self._dynamic:
            config["environment"] = "cloud"
        entry = {"name": "TF_CONFIG", "value": json.dumps(config, separators=(",", ":"))}
        main = next(c for c in pod_spec["containers"] if c["name"] == replica.main_container)
        main["env"] = [*(main.get("env") or []), entry]

    def has_succeeded(self, states: ReplicaStates) -> bool:
        if chiefs := self.of_type("Chief", "Master"):
            return all(states[chief] is PodState.SUCCEEDED for chief in chiefs)
        workers = [states[worker] for worker in self.of_type("Worker")]
        if PodState.SUCCEEDED not in workers:
            return False
        if workers[0] is PodState.SUCCEEDED and not self._needs_all_workers:
            return True
        if self._dynamic:
            return all(self._is_over(worker, states) for worker in self.of_type("Worker"))
        return all(state is PodState.SUCCEEDED for state in workers)

    def can_do_without(self, replica: Replica, states: ReplicaStates) -> bool:
        if not self._dynamic or replica.type != "Worker":
            return False
        return not all(
            self._is_over(worker, states) and states[worker] is not PodState.SUCCEEDED
            for worker in self.of_type("Worker")
        )

    @staticmethod
    def _is_over(worker: Replica, states: ReplicaStates) -> bool:
        return states[worker] in _ENDED

    def _cluster_seen_by(self, replica: Replica) -> dict[str, Any]:
        cluster: dict[str, Any] = {}
        for replica_type in sorted(self.replica_types):
            if peers := self.of_type(replica_type):
                cluster[replica_type.lower()] = [self._address(peer) for peer in peers]
        # A chief is told of the workers that there are at its start: it may have to coordinate
        # them, and ParameterServerStrategy refuses a cluster with none.
        if self._dynamic and replica.type not in ("Chief", "Master"):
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
