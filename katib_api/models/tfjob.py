"""The TFJob resource."""

from typing import Annotated, Literal

from pydantic import Field

from katib_api.models.base import Model, ObjectMeta
from katib_api.models.training import JobStatus, ReplicaSpec, TrainingSpec
from katib_api.models.values import AnySpelling

ReplicaType = Literal["Chief", "Master", "PS", "Worker", "Evaluator"]


class TFJobSpec(TrainingSpec):
    tf_replica_specs: dict[Annotated[ReplicaType, AnySpelling()], ReplicaSpec] = Field(
        description="The pods to run, by replica type: Chief, Master, PS, Worker or Evaluator. "
        "The main container of each is the one named tensorflow, or its only one."
    )
    success_policy: Annotated[Literal["", "AllWorkers"], AnySpelling()] = Field(
        default="",
        description="With no Chief or Master, the job succeeds when worker 0 does, or under "
        "AllWorkers when all workers do.",
    )
    enable_dynamic_worker: bool = Field(
        default=False,
        description="Give each worker a sparse TF_CONFIG, so that workers can come and go.",
    )


class TFJob(Model):
    """A TensorFlow training job: pods that find each other through TF_CONFIG."""

    api_version: Literal["kubeflow.org/v1"] = "kubeflow.org/v1"
    kind: Literal["TFJob"] = "TFJob"
    metadata: ObjectMeta = Field(description="The name, from which its pods' names are made.")
    spec: TFJobSpec = Field(description="The replicas, and the rules they run under.")
    status: JobStatus = Field(default_factory=JobStatus, description="The state of its pods.")
