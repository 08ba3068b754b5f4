"""The parts that all kinds of training job share."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from katib_api.models.base import Model, Status, optional
from katib_api.models.job_fields import normalise, value_at
from katib_api.models.values import AnySpelling, Count, NotBoolean, PositiveCount, Text

# What runPolicy.managedBy says of a job that is ours to run.
OWN_MANAGER = "kubeflow.org/training-operator"

RestartPolicy = Literal["Always", "OnFailure", "Never", "ExitCode"]
CleanPodPolicy = Annotated[Literal["None", "Running", "All"], AnySpelling()]

MAX_REPLICAS = 10_000


class ReplicaSpec(Model):
    replicas: Annotated[int, Field(ge=0, le=MAX_REPLICAS), NotBoolean] = Field(
        default=1, description="How many pods of this type run. Can be edited."
    )
    restart_policy: Annotated[RestartPolicy, AnySpelling()] = Field(
        default="Never",
        description="What follows a pod's failure. Never fails the job, OnFailure and Always "
        "restart the pod, and ExitCode restarts it only after a code of 128 or more. Unless "
        "set, the pod template's restartPolicy counts.",
    )
    template: Annotated[dict[str, Any], AfterValidator(normalise)] = Field(
        description="The pod template."
    )

    @model_validator(mode="after")
    def _inherit_restart_policy(self) -> Self:
        policy = value_at(self.template, "spec", "restartPolicy")
        if "restart_policy" not in self.model_fields_set and policy in get_args(RestartPolicy):
            self.restart_policy = policy
        return self


class SchedulingPolicy(Model):
    min_available: Count | None = optional("How many pods must be able to start together.")
    queue: Text | None = optional("The gang scheduler's queue.")
    min_resources: dict[str, Text] | None = optional(
        "The resources that must be free before any pod starts."
    )
    priority_class: Text | None = optional("The group's priority class.")
    schedule_timeout_seconds: Count | None = optional(
        "How long the scheduler waits for the whole group."
    )


class RunPolicy(Model):
    clean_pod_policy: CleanPodPolicy = Field(
        default="None", description="Which pods are deleted when the job ends."
    )
    ttl_seconds_after_finished: Count | None = optional(
        "The job is deleted this long after it ends."
    )
    active_deadline_seconds: PositiveCount | None = optional(
        "A job that runs longer than this fails."
    )
    backoff_limit: Count | None = optional("How many restarts are allowed before the job fails.")
    suspend: bool = Field(default=False, description="While true, the job has no pods.")
    managed_by: str | None = optional(
        "The controller that runs the job: kubeflow.org/training-operator (this one) or "
        "kueue.x-k8s.io/multikueue. Cannot be edited."
    )
    scheduling_policy: SchedulingPolicy | None = optional("Settings for a gang scheduler.")


class TrainingSpec(Model):
    run_policy: RunPolicy = Field(
        default_factory=RunPolicy, description="Limits and clean-up. Can be edited."
    )


class ReplicaStatus(Model):
    active: int | None = optional("The number of running pods.")
    succeeded: int | None = optional("The number of pods that succeeded.")
    failed: int | None = optional("The number of pods that failed.")
    selector: str | None = optional("A label selector for the pods, which an autoscaler reads.")


class ReplicaRestarts(Model):
    """The failures of one replica's earlier pods, which outlive those pods."""

    count: int = Field(description="How many there were.")
    disruptions: int = Field(default=0, description="How many more pods were lost to their node.")
    last_pod_uid: str = Field(description="The pod that failed last, so that it counts once.")
    last_failure_time: datetime = Field(description="When it failed; back-off runs from then.")


class JobStatus(Status):
    replica_statuses: dict[str, ReplicaStatus] = Field(
        default_factory=dict, description="Counts of pods, by replica type."
    )
    restarts: dict[str, ReplicaRestarts] | None = optional(
        "The failures of pods that were replaced, by replica."
    )
    succeeded_replicas: list[str] | None = optional(
        "Replicas that are done, and are not run again if their pods go."
    )
