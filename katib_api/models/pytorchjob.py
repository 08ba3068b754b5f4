"""The PyTorchJob resource."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from katib_api.models.base import Model, ObjectMeta, optional
from katib_api.models.training import JobStatus, ReplicaSpec, RestartPolicy, TrainingSpec
from katib_api.models.values import AnySpelling, Count, Name, NotBoolean, PositiveCount, Text

ReplicaType = Literal["Master", "Worker"]


class PyTorchReplicaSpec(ReplicaSpec):
    restart_policy: Annotated[RestartPolicy, AnySpelling()] = Field(
        default="OnFailure", description=ReplicaSpec.model_fields["restart_policy"].description
    )


class RendezvousSetting(Model):
    key: Name = Field(description="The name of a setting, such as timeout.")
    value: Text = Field(description="The setting's value.")


class ElasticPolicy(Model):
    min_replicas: PositiveCount | None = optional(
        "The fewest nodes that training goes on with. Unless set, it is maxReplicas, or else the "
        "number of replicas."
    )
    max_replicas: PositiveCount | None = optional(
        "The most nodes that may join. Unless set, it is minReplicas, or else the number of "
        "replicas."
    )
    rdzv_backend: Annotated[Literal["c10d", "etcd", "etcd-v2"], AnySpelling()] = Field(
        default="c10d", description="How the nodes find each other."
    )
    rdzv_host: Text | None = optional("The host of the rendezvous. Unless set, it is worker 0.")
    rdzv_port: Annotated[int, Field(ge=1, le=65535), NotBoolean] | None = optional(
        "The port of the rendezvous. Unless set, it is the worker's."
    )
    rdzv_id: Text | None = optional("The name of the rendezvous.")
    rdzv_conf: list[RendezvousSetting] = Field(
        default_factory=list, description="Further settings of the rendezvous."
    )
    standalone: bool = Field(
        default=False, description="Let a single node hold a rendezvous of its own."
    )
    max_restarts: Count | None = optional("How often torchrun starts its processes again.")
    n_proc_per_node: PositiveCount | None = optional("The older place of spec.nprocPerNode.")
    metrics: list[dict[str, Any]] = Field(
        default_factory=list, description="Targets for a HorizontalPodAutoscaler."
    )


class PyTorchJobSpec(TrainingSpec):
    pytorch_replica_specs: dict[Annotated[ReplicaType, AnySpelling()], PyTorchReplicaSpec] = Field(
        description="The pods to run, by replica type: Master or Worker. The main container of "
        "each is the one named pytorch, or its only one."
    )
    nproc_per_node: Text = Field(
        default="auto",
        description="How many processes torchrun starts in each pod: a number, auto, cpu or gpu.",
    )
    elastic_policy: ElasticPolicy | None = optional(
        "Lets workers join and leave while the job runs."
    )

    @model_validator(mode="after")
    def _take_processes_from_elastic_policy(self) -> Self:
        count = self.elastic_policy.n_proc_per_node if self.elastic_policy else None
        if count and "nproc_per_node" not in self.model_fields_set:
            self.nproc_per_node = str(count)
        return self


class PyTorchJob(Model):
    """A PyTorch training job: pods that find each other through torch.distributed's variables."""

    api_version: Literal["kubeflow.org/v1"] = "kubeflow.org/v1"
    kind: Literal["PyTorchJob"] = "PyTorchJob"
    metadata: ObjectMeta = Field(description="The name, from which its pods' names are made.")
    spec: PyTorchJobSpec = Field(description="The replicas, and the rules they run under.")
    status: JobStatus = Field(default_factory=JobStatus, description="The state of its pods.")
