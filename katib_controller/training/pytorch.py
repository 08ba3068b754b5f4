"""PyTorchJob: the variables that torch.distributed and torchrun read, and the success rule."""

from katib_api.kube.pod_state import PodState
from katib_api.models import labels
from katib_api.models.kinds import PYTORCHJOB, Object
from katib_api.models.pytorchjob import ElasticPolicy, PyTorchJob
from katib_api.validation import Checked, check_pytorchjob
from katib_controller.training.job import Replica, ReplicaStates, TrainingJob


class TorchJob(TrainingJob):
    kind = PYTORCHJOB
    container_name = "pytorch"
    port_name = "pytorchjob-port"
    default_port = 23456

    def __init__(self, obj: Object, model: PyTorchJob) -> None:
        specs = {str(name): spec for name, spec in model.spec.pytorch_replica_specs.items()}
        super().__init__(obj, model.to_json(), specs, model.spec.run_policy)
        self._elastic = model.spec.elastic_policy
        self._processes = model.spec.nproc_per_node

    @classmethod
    def check(cls, obj: Object) -> Checked[TrainingJob]:
        checked = check_pytorchjob(obj)
        return Checked(cls(obj, checked.value) if checked.value else None, checked.problems)

    def add_environment(self, replica: Replica, pod_spec: Object) -> None:
        variables = {"PYTHONUNBUFFERED": "1", "PET_NPROC_PER_NODE": self._processes}
        variables |= self._ranks(replica)
        variables["PET_NNODES"] = str(len(self.replicas))
        if self._elastic:
            variables |= self._rendezvous(self._elastic)
        entries = [{"name": name, "value": value} for name, value in variables.items()]
        for container in pod_spec["containers"]:
            container["env"] = [*(container.get("env") or []), *entries]

    def has_succeeded(self, states: ReplicaStates) -> bool:
        deciders = self.of_type("Master") or self.of_type("Worker")
        succeeded = [states[replica] is PodState.SUCCEEDED for replica in deciders]
        return any(succeeded) if self._elastic else all(succeeded)

    def selector(self, replica_type: str) -> str:
        return f"{labels.JOB_NAME}={self.name},{labels.REPLICA_TYPE}={replica_type.lower()}"

    def _ranks(self, replica: Replica) -> dict[str, str]:
        if not (masters := self.of_type("Master")):
            return {}
        address, port = masters[0].name, str(masters[0].port)
        rank = str(0 if replica.type == "Master" else replica.index + 1)
        processes = int(self._processes) if self._processes.isdecimal() else 1
        return {
            "MASTER_ADDR": address,
            "PET_MASTER_ADDR": address,
            "MASTER_PORT": port,
            "PET_MASTER_PORT": port,
            "WORLD_SIZE": str(len(self.replicas) * processes),
            "RANK": rank,
            "PET_NODE_RANK": rank,
        }

    def _rendezvous(self, policy: ElasticPolicy) -> dict[str, str]:
        workers = self.of_type("Worker")
        # A master is a node too. Left out of the count, some replica would silently not train.
        fewest = policy.min_replicas or policy.max_replicas or len(self.replicas)
        most = policy.max_replicas or fewest
        host, port = policy.rdzv_host or workers[0].name, policy.rdzv_port or workers[0].port
        variables = {
            "PET_NNODES": f"{fewest}:{most}",
            "PET_RDZV_ENDPOINT": f"{host}:{port}",
            "PET_RDZV_BACKEND": policy.rdzv_backend,
            "PET_RDZV_ID": policy.rdzv_id,
            "PET_RDZV_CONF": ",".join(f"{c.key}={c.value}" for c in policy.rdzv_conf) or None,
            "PET_MAX_RESTARTS": policy.max_restarts,
            # torchrun takes the variable as a number, and an empty one is an error to it.
            "PET_STANDALONE": 1 if policy.standalone else None,
        }
        return {name: str(value) for name, value in variables.items() if value is not None}
