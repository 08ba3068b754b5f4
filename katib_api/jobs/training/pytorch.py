"""PyTorchJob: the variables that torch.distributed and torchrun read, and its own fields."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, get_args

from katib_api.jobs.job_kind import PodTemplate
from katib_api.jobs.training.base import LOOPBACK, LocalPort, Replica, ReplicaStates, TrainingJob
from katib_api.kube.pod_state import PodState
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import PYTORCHJOB
from katib_api.models.lenient import parse_lenient
from katib_api.models.problems import Problem, quote
from katib_api.models.pytorchjob import (
    ElasticPolicy,
    PyTorchJob,
    PyTorchJobSpec,
    PyTorchReplicaSpec,
    ReplicaType,
)
from katib_api.models.values import as_text, fold

_PROCESS_COUNT = re.compile(r"auto|cpu|gpu|[1-9][0-9]{0,5}")
_FIRST_WORKER = re.compile(r"[a-z0-9-]+-worker-0:\d+")
_ALWAYS_SET = {
    "PYTHONUNBUFFERED": "Remove it.",
    "PET_NNODES": "Set the replicas, or elasticPolicy, instead.",
    "PET_NPROC_PER_NODE": "Set spec.nprocPerNode instead.",
}
_SET_WITH_A_MASTER = {
    **dict.fromkeys(("MASTER_ADDR", "PET_MASTER_ADDR", "RANK", "PET_NODE_RANK"), "Remove it."),
    "MASTER_PORT": "Give a port named pytorchjob-port instead.",
    "PET_MASTER_PORT": "Give a port named pytorchjob-port instead.",
    "WORLD_SIZE": "Set the replicas and spec.nprocPerNode instead.",
}
# With the field of elasticPolicy that each comes from.
_ELASTIC = {
    "PET_RDZV_ENDPOINT": "rdzvHost",
    "PET_RDZV_BACKEND": "rdzvBackend",
    "PET_RDZV_ID": "rdzvId",
    "PET_RDZV_CONF": "rdzvConf",
    "PET_MAX_RESTARTS": "maxRestarts",
    "PET_STANDALONE": "standalone",
}
_ALWAYS_ELASTIC = ("PET_RDZV_ENDPOINT", "PET_RDZV_BACKEND")


class TorchJob(TrainingJob):
    kind = PYTORCHJOB
    model = PyTorchJob
    spec: PyTorchJobSpec
    specs_key = "pytorchReplicaSpecs"
    replica_model = PyTorchReplicaSpec
    replica_types = deciding_types = get_args(ReplicaType)
    master_types = ("Master",)
    container_name = "pytorch"
    port_name = "pytorchjob-port"
    default_port = 23456
    is_scalable = True

    def variables(self, replica: Replica) -> dict[str, str]:
        variables = {"PYTHONUNBUFFERED": "1", "PET_NPROC_PER_NODE": self.spec.nproc_per_node}
        variables |= self._ranks(replica)
        variables["PET_NNODES"] = str(len(self.replicas))
        if self.spec.elastic_policy:
            variables |= self._rendezvous(self.spec.elastic_policy)
        return variables

    @classmethod
    def reserved_variables(cls, spec: Any, templates: list[PodTemplate]) -> dict[str, str]:
        fixes = dict(_ALWAYS_SET)
        if any(pod.replica_type == "Master" and pod.replicas for pod in templates):
            fixes |= _SET_WITH_A_MASTER
        if isinstance(elastic := value_at(spec, "elasticPolicy"), dict):
            for name, field in _ELASTIC.items():
                if name in _ALWAYS_ELASTIC or elastic.get(field) not in (None, [], ""):
                    fixes[name] = f"Set elasticPolicy.{field} instead."
        return fixes

    @classmethod
    def local_variables(cls, variables: Mapping[str, str], port: LocalPort) -> dict[str, str]:
        local = {}
        if "PET_MASTER_ADDR" in variables:
            for prefix in ("", "PET_"):
                local[f"{prefix}MASTER_ADDR"] = LOOPBACK
                local[f"{prefix}MASTER_PORT"] = str(port("master"))
        if _FIRST_WORKER.fullmatch(variables.get("PET_RDZV_ENDPOINT", "")):
            local["PET_RDZV_ENDPOINT"] = f"{LOOPBACK}:{port('rendezvous')}"
        return local

    @classmethod
    def check_spec(cls, spec: Any) -> Iterator[Problem]:
        processes = as_text(value_at(spec, "nprocPerNode"))
        if processes and not _PROCESS_COUNT.fullmatch(str(processes)):
            fix = "Write a number above 0, auto, cpu or gpu."
            yield Problem(("nprocPerNode",), f"cannot be {quote(processes)}", fix)
        if elastic := parse_lenient(ElasticPolicy, value_at(spec, "elasticPolicy")):
            problems = _check_elastic_policy(elastic, value_at(spec, cls.specs_key), processes)
            yield from (problem.under("elasticPolicy") for problem in problems)

    def has_succeeded(self, states: ReplicaStates) -> bool:
        succeeded = [states[replica] is PodState.SUCCEEDED for replica in self.deciding_replicas()]
        return any(succeeded) if self.spec.elastic_policy else all(succeeded)

    def _ranks(self, replica: Replica) -> dict[str, str]:
        if not (masters := self.of_type("Master")):
            return {}
        address, port = masters[0].name, str(masters[0].port)
        rank = str(0 if replica.type == "Master" else replica.index + 1)
        processes = int(self.spec.nproc_per_node) if self.spec.nproc_per_node.isdecimal() else 1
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


def _check_elastic_policy(
    policy: ElasticPolicy, replica_specs: Any, processes: Any
) -> Iterator[Problem]:
    if isinstance(replica_specs, dict) and "worker" not in map(fold, replica_specs):
        yield Problem((), "needs workers, and the job has none", "Add a Worker, or remove this.")
    low, high = policy.min_replicas, policy.max_replicas
    if low and high and low > high:
        yield Problem(("minReplicas",), f"{low} is above maxReplicas, {high}", "Swap the two.")
    if policy.n_proc_per_node and processes and processes != str(policy.n_proc_per_node):
        yield Problem(("nProcPerNode",), "differs from spec.nprocPerNode", "Remove it.")
    if policy.metrics:
        yield Problem(
            ("metrics",),
            "has no effect, because no autoscaler is made from it",
            "Create a HorizontalPodAutoscaler that scales this job.",
            "warning",
        )
