"""The XGBoostJob resource."""

from typing import Annotated, Literal

from pydantic import Field

from katib_api.models.base import Model, ObjectMeta
from katib_api.models.training import JobStatus, ReplicaSpec, TrainingSpec
from katib_api.models.values import AnySpelling

ReplicaType = Literal["Master", "Worker"]


class XGBoostJobSpec(TrainingSpec):
    xgb_replica_specs: dict[Annotated[ReplicaType, AnySpelling()], ReplicaSpec] = Field(
        description="The pods to run, by replica type: one Master, and any number of Workers. The "
        "main container of each is the one named xgboost, or its only one."
    )


class XGBoostJob(Model):
    """An XGBoost or LightGBM training job: pods that find their master through variables."""

    api_version: Literal["kubeflow.org/v1"] = "kubeflow.org/v1"
    kind: Literal["XGBoostJob"] = "XGBoostJob"
    metadata: ObjectMeta = Field(description="The name, from which its pods' names are made.")
    spec: XGBoostJobSpec = Field(description="The replicas, and the rules they run under.")
    status: JobStatus = Field(default_factory=JobStatus, description="The state of its pods.")
