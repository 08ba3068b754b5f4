"""XGBoostJob: where the master's tracker is, and LightGBM's peers. It succeeds with its master."""

from collections.abc import Mapping
from typing import Any, get_args

from katib_api.jobs.job_kind import PodTemplate
from katib_api.jobs.training.base import LOOPBACK, LocalPort, Replica, TrainingJob
from katib_api.models.kinds import Kind
from katib_api.models.xgboostjob import ReplicaType, XGBoostJob


class XGBoostTrainingJob(TrainingJob):
    kind = Kind("kubeflow.org/v1", "XGBoostJob", "xgboostjobs")
    model = XGBoostJob
    specs_key = "xgbReplicaSpecs"
    replica_types = get_args(ReplicaType)
    master_types = deciding_types = ("Master",)
    container_name = "xgboost"
    port_name = "xgboostjob-port"
    default_port = 9999

    def variables(self, replica: Replica) -> dict[str, str]:
        (master,) = self.of_type("Master")
        variables = {
            "PYTHONUNBUFFERED": "1",
            "MASTER_ADDR": master.name,
            "MASTER_PORT": str(master.port),
            "WORLD_SIZE": str(len(self.replicas)),
            "RANK": str(0 if replica is master else replica.index + 1),
        }
        if workers := self.of_type("Worker"):
            variables["WORKER_ADDRS"] = ",".join(worker.name for worker in workers)
            variables["WORKER_PORT"] = str(workers[0].port)
        return variables

    @classmethod
    def reserved_variables(cls, spec: Any, templates: list[PodTemplate]) -> dict[str, str]:
        name_a_port = f"Give a port named {cls.port_name} instead."
        fixes = dict.fromkeys(("PYTHONUNBUFFERED", "MASTER_ADDR", "RANK"), "Remove it.")
        fixes |= {"MASTER_PORT": name_a_port, "WORLD_SIZE": "Set the replicas instead."}
        if any(pod.replica_type == "Worker" and pod.replicas for pod in templates):
            fixes |= {"WORKER_ADDRS": "Remove it.", "WORKER_PORT": name_a_port}
        return fixes

    @classmethod
    def local_variables(cls, variables: Mapping[str, str], port: LocalPort) -> dict[str, str]:
        local: dict[str, str] = {}
        if "MASTER_ADDR" in variables:
            local |= {"MASTER_ADDR": LOOPBACK, "MASTER_PORT": str(port("master"))}
        if workers := variables.get("WORKER_ADDRS"):
            # The variables have one port for all workers, so only one of them can listen on it.
            addresses = ",".join(LOOPBACK for _ in workers.split(","))
            local |= {"WORKER_ADDRS": addresses, "WORKER_PORT": str(port("worker"))}
        return local
