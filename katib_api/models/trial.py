"""The Trial resource."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from katib_api.models.artifacts import FilesStatus, TrialFolder
from katib_api.models.base import Model, ObjectMeta, Status, optional
from katib_api.models.kinds import Object
from katib_api.models.tuning import (
    CountedSeries,
    MetricsCollector,
    Objective,
    Observation,
    ParameterAssignment,
    StoppingRule,
    TrialRules,
)


class ParentTrial(Model):
    name: str = Field(description="The name of that Trial.")
    skipped: str | None = optional("Why this trial starts without its files after all.")
    objective_value: str | None = optional(
        "Under hyperband, its result, which counts as the first part of this trial's."
    )
    observation: Observation | None = optional("Under hyperband, what it reported.")
    series: list[CountedSeries] | None = optional("Under hyperband, where its values came from.")


class TrialSpec(TrialRules):
    objective: Objective = Field(description="The metrics to collect.")
    parameter_assignments: list[ParameterAssignment] = Field(
        default_factory=list, description="The values that are tried."
    )
    early_stopping_rules: list[StoppingRule] | None = optional(
        "The trial is stopped when every metric named here meets its rule."
    )
    run_spec: dict[str, Any] = Field(description="The job to run, with the values filled in.")
    retain_run: bool = Field(
        default=False, description="Keep the job and its pods after the trial has ended."
    )
    metrics_collector: MetricsCollector = Field(
        default_factory=MetricsCollector, description="How metrics are read from the job."
    )
    artifacts: TrialFolder | None = optional("Where its KATIB_TRIAL_DIR is kept on a cluster.")
    parent: ParentTrial | None = optional(
        "With resumable, the trial whose KATIB_TRIAL_DIR this one starts with a copy of."
    )
    scoring_rule: int | None = optional("Its Experiment's status.scoringRule. Unless set, it is 1.")


class Disruption(Model):
    message: str = Field(description="What happened.")
    pod_uid: str = Field(description="The pod that it happened to.")
    time: datetime = Field(description="When it was first seen.")


class Pause(Model):
    step: int = Field(description="How often it had reported the objective.")
    run: int = Field(description="The value of reruns then.")
    reason: str = Field(description="Why it was paused.")
    promotion: int | None = optional(
        "Set while it is to go on. Of such trials, the lowest takes the next free slot."
    )
    objective_value: str | None = optional("Once it has gone on, the result that it had then.")
    observation: Observation | None = optional("Once it has gone on, what it had reported then.")
    series: list[CountedSeries] | None = optional("Once it has gone on, where those came from.")


class TrialStatus(Status):
    observation: Observation | None = optional("What the job reported.")
    objective_value: str | None = optional("The objective metric under that metric's strategy.")
    steps: int | None = optional("How often it had reported the objective, at its end or pause.")
    series: list[CountedSeries] | None = optional(
        "Where each metric's values came from, the objective first."
    )
    warnings: list[str] | None = optional("What looks like a mistake but did not fail the trial.")
    files: FilesStatus | None = optional(
        "What has become of its files. Unset while it runs, and if it did not train to its end."
    )
    prune_time: datetime | None = optional("When the last of its Pruned files was deleted.")
    job_uid: str | None = optional("The UID of the job that runs it.")
    run_start_time: datetime | None = optional("When the job's pods were first seen running.")
    disruption: Disruption | None = optional(
        "The last pod lost to eviction or node loss. A failure soon after is rerun."
    )
    pod_uids: list[str] | None = optional(
        "The pods that another training operator has made, to count its restarts."
    )
    reruns: int = Field(default=0, description="How often the job has been made anew.")
    resume_times: list[datetime] | None = optional(
        "When it went on after each pause. These count in reruns, and not against retryLimit."
    )
    resume_fault: str | None = optional("Why a resume from its checkpoint seems to have failed.")
    pause: Pause | None = optional("Its latest pause, also once it has gone on.")
    earlier_run_seconds: int | None = optional(
        "How long it ran before runStartTime, in runs that a pause or a disruption ended."
    )


class Trial(Model):
    """One run of a training job with one value for each hyperparameter."""

    api_version: Literal["kubeflow.org/v1beta1"] = "kubeflow.org/v1beta1"
    kind: Literal["Trial"] = "Trial"
    metadata: ObjectMeta = Field(description="The name, which its job has too, and labels.")
    spec: TrialSpec = Field(description="What to run, and what to read from it.")
    status: TrialStatus = Field(default_factory=TrialStatus, description="Its state and result.")


def continued_trial(trial: Object) -> str | None:
    """Return the name of the trial whose files a stored Trial starts with."""
    parent = trial["spec"].get("parent") or {}
    return None if parent.get("skipped") else parent.get("name")
