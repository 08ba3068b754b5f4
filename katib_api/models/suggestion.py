"""The Suggestion resource."""

from typing import Literal

from pydantic import Field

from katib_api.models.base import Model, ObjectMeta, Status, optional
from katib_api.models.tuning import (
    Algorithm,
    AlgorithmSetting,
    EarlyStopping,
    ParameterAssignment,
    ResumePolicy,
    StoppingRule,
)
from katib_api.models.values import Count


class SuggestionSpec(Model):
    algorithm: Algorithm = Field(description="The Experiment's algorithm.")
    early_stopping: EarlyStopping | None = optional("The Experiment's early stopping.")
    requests: Count = Field(default=0, description="How many points were asked for, in all.")
    resume_policy: ResumePolicy = Field(
        default="Never", description="The Experiment's resume policy."
    )
    accepted_experiment: str | None = optional(
        "The last version of the Experiment that the controller accepted, as JSON. An edit is "
        "compared with it."
    )


class TrialAssignment(Model):
    name: str = Field(description="The name that the Trial gets.")
    number: int = Field(default=0, description="Its place among the Experiment's Trials, from 1.")
    parameter_assignments: list[ParameterAssignment] = Field(
        default_factory=list, description="The values it is given."
    )
    labels: dict[str, str] | None = optional("The algorithm's labels for it.")
    early_stopping_rules: list[StoppingRule] | None = optional(
        "An early-stopping plugin's rules for it."
    )


class SuggestionStatus(Status):
    suggestion_count: int = Field(default=0, description="How many points were given, in all.")
    space_size: int | None = optional("How many points there are, once all have been given out.")
    algorithm_settings: list[AlgorithmSetting] | None = optional(
        "Settings that a plugin has returned, and is sent again."
    )
    suggestions: list[TrialAssignment] = Field(
        default_factory=list, description="The points that have not yet become Trials."
    )
    fitted_noise: float | None = optional(
        "The deviation of the noise that a model last found in the results, or 0 for none."
    )
    reopen_count: int | None = optional("The Experiment's reopenCount that this status reflects.")
    search_digest: str | None = optional(
        "A digest of the parameters and the algorithm that this status is about."
    )
    suggested_before_edit: int | None = optional(
        "The last trial number that was given out before those were last edited."
    )
    initial_trials_left: list[int] | None = optional(
        "The indexes of the initialTrials that had not been tried by then."
    )


class Suggestion(Model):
    """The points that an Experiment's algorithm has proposed. The controller writes it."""

    api_version: Literal["kubeflow.org/v1beta1"] = "kubeflow.org/v1beta1"
    kind: Literal["Suggestion"] = "Suggestion"
    metadata: ObjectMeta = Field(description="It has the name of its Experiment.")
    spec: SuggestionSpec = Field(description="What the algorithm is asked for.")
    status: SuggestionStatus = Field(
        default_factory=SuggestionStatus, description="What the algorithm has answered."
    )
