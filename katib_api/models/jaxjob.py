"""The JAXJob resource."""

from typing import Annotated, Literal

from pydantic import Field

from katib_api.models.base import Model, ObjectMeta
from katib_api.models.training import JobStatus, ReplicaSpec, TrainingSpec
from katib_api.models.values import AnySpelling

ReplicaType = Literal["Worker"]


class JAXJobSpec(TrainingSpec):
    jax_replica_specs: dict[Annotated[ReplicaType, AnySpelling()], ReplicaSpec] = Field(
        description="The pods to run, under the one replica type, Worker. The main container of "
        "each is the one named jax, or its only one."
    )


class JAXJob(Model):
    """A JAX training job: workers that find their coordinator, worker 0, through variables."""

    api_version: Literal["kubeflow.org/v1"] = "kubeflow.org/v1"
    kind: Literal["JAXJob"] = "JAXJob"
    metadata: ObjectMeta = Field(description="The name, from which its pods' names are made.")
    spec: JAXJobSpec = Field(description="The replicas, and the rules they run under.")
    status: JobStatus = Field(default_factory=JobStatus, description="The state of its pods.")
