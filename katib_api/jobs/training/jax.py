"""JAXJob: the arguments of `jax.distributed.initialize`. It succeeds when all workers do."""

from collections.abc import Mapping
from typing import Any, get_args

from katib_api.jobs.job_kind import PodTemplate
from katib_api.jobs.training.base import LOOPBACK, LocalPort, Replica, TrainingJob
from katib_api.models.jaxjob import JAXJob, ReplicaType
from katib_api.models.kinds import Kind


class JaxTrainingJob(TrainingJob):
    kind = Kind("kubeflow.org/v1", "JAXJob", "jaxjobs")
    model = JAXJob
    specs_key = "jaxReplicaSpecs"
    replica_types = master_types = deciding_types = get_args(ReplicaType)
    container_name = "jax"
    port_name = "jaxjob-port"
    default_port = 6666
    is_scalable = True

    def variables(self, replica: Replica) -> dict[str, str]:
        coordinator = self.replicas[0]
        return {
            "PYTHONUNBUFFERED": "1",
            "COORDINATOR_ADDRESS": coordinator.name,
            "COORDINATOR_PORT": str(coordinator.port),
            "NUM_PROCESSES": str(len(self.replicas)),
            "PROCESS_ID": str(replica.index),
        }

    @classmethod
    def reserved_variables(cls, spec: Any, templates: list[PodTemplate]) -> dict[str, str]:
        return {
            **dict.fromkeys(
                ("PYTHONUNBUFFERED", "COORDINATOR_ADDRESS", "PROCESS_ID"), "Remove it."
            ),
            "COORDINATOR_PORT": f"Give a port named {cls.port_name} instead.",
            "NUM_PROCESSES": "Set the replicas instead.",
        }

    @classmethod
    def local_variables(cls, variables: Mapping[str, str], port: LocalPort) -> dict[str, str]:
        if "COORDINATOR_ADDRESS" not in variables:
            return {}
        return {"COORDINATOR_ADDRESS": LOOPBACK, "COORDINATOR_PORT": str(port("coordinator"))}
