"""The Experiment resource."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from katib_api.models.artifacts import Artifacts
from katib_api.models.base import Model, ObjectMeta, Status, optional
from katib_api.models.baseline import Baseline
from katib_api.models.config_files import ConfigFile
from katib_api.models.names import child_name
from katib_api.models.repeats import Estimate
from katib_api.models.tuning import (
    Algorithm,
    CountedSeries,
    EarlyStopping,
    MetricsCollector,
    Objective,
    Observation,
    ParameterAssignment,
    ResumePolicy,
    TrialRules,
)
from katib_api.models.values import AnySpelling, Count, Name, PositiveCount, Text

Distribution = Literal["uniform", "logUniform", "normal", "logNormal"]
ParameterType = Literal["int", "double", "discrete", "categorical"]
CommandMode = Literal["auto", "exact", "shell"]

_DISTRIBUTIONS = AnySpelling({"unknown": "uniform"}, in_list=True)
_PARAMETER_TYPES = AnySpelling({"float": "double", "integer": "int"})


class FeasibleSpace(Model):
    min: Text | None = optional("The lowest value of an int or a double.")
    max: Text | None = optional("The highest value, which may be tried.")
    step: Text | None = optional(
        "Only min plus a multiple of this is tried. Unless set, it is 1 for an int, and a double "
        "is continuous."
    )
    values: list[Text] | None = Field(
        default=None, alias="list", description="The values of a discrete or categorical parameter."
    )
    distribution: Annotated[Distribution, _DISTRIBUTIONS] = Field(
        default="uniform",
        description="How values are drawn between min and max. The log forms need a min above 0.",
    )


class When(Model):
    parameter: Name = Field(description="The name of the parameter that decides.")
    values: list[Text] = Field(description="Its values under which this one is active.")


class Parameter(Model):
    may_be_blank = ("default",)

    name: Name = Field(description="The name by which trialParameters refer to it.")
    parameter_type: Annotated[ParameterType, _PARAMETER_TYPES] = Field(
        description="int and double take a range; discrete and categorical take a list."
    )
    feasible_space: FeasibleSpace = Field(description="The values that may be tried.")
    when: When | None = optional(
        "Makes it conditional: it is searched only while another parameter is active and has one "
        "of the listed values."
    )
    default: Text | None = optional(
        "What its placeholder gets while it is inactive, and what the trials from before it was "
        "added count as having had. Required with when, and to add it to an Experiment that exists."
    )

    @model_validator(mode="before")
    @classmethod
    def _find_misplaced_list(cls, data: Any) -> Any:
        """Move values from `distribution`, where Katib's SDK puts them since 0.18, to `list`."""
        space = data.get("feasibleSpace") if isinstance(data, dict) else None
        if not isinstance(space, dict) or data.get("parameterType") != "categorical":
            return data
        if space.get("list") or not isinstance(space.get("distribution"), list):
            return data
        moved = {**space, "list": space["distribution"], "distribution": None}
        return {**data, "feasibleSpace": moved}


class GraphConfig(Model):
    num_layers: Count = Field(default=0, description="The number of layers.")
    input_sizes: list[Count] = Field(default_factory=list, description="The input's dimensions.")
    output_sizes: list[Count] = Field(default_factory=list, description="The output's dimensions.")


class Operation(Model):
    operation_type: Name = Field(description="The kind of layer, such as convolution.")
    parameters: list[Parameter] = Field(default_factory=list, description="Its choices.")


class NasConfig(Model):
    graph_config: GraphConfig = Field(
        default_factory=GraphConfig, description="The shape of the network."
    )
    operations: list[Operation] = Field(default_factory=list, description="What a layer may be.")


class TrialParameter(Model):
    name: Name = Field(description="The NAME of the placeholder ${trialParameters.NAME}.")
    description: Text | None = optional("A note for readers.")
    reference: Name = Field(
        description="What fills the placeholder: the name of a parameter, or ${trialSpec.X}, "
        "where X is Name, Namespace, Kind, APIVersion, Labels[key] or Annotations[key]."
    )


class TemplateSource(Model):
    config_map_name: Name = Field(description="The ConfigMap's name.")
    config_map_namespace: Text | None = optional(
        "The Experiment's namespace, as when this is unset, or the controller's if the ConfigMap "
        "has the label katib.kubeflow.org/component=trial-templates."
    )
    template_path: Name = Field(description="The key in its data that holds the job, as YAML.")


class TrialTemplate(TrialRules):
    trial_spec: dict[str, Any] = Field(
        default_factory=dict,
        description="The job that each trial runs, with placeholders and without a name. "
        "Required, unless configMap is given.",
    )
    config_map: TemplateSource | None = optional(
        "Where the job is kept instead. Edits reach later trials."
    )
    trial_parameters: list[TrialParameter] = Field(
        default_factory=list, description="The placeholders that trialSpec uses."
    )
    config_files: list[ConfigFile] = Field(
        default_factory=list,
        description="The trainer's config files. Each trial gets a copy with its own values.",
    )
    command_mode: Annotated[CommandMode, AnySpelling()] = Field(
        default="auto",
        description="How the trainer's command and args are run. exact keeps each item as one "
        "argument. shell joins them with spaces for sh -c, as Katib does, and puts values in "
        "unquoted. auto splits a listed value into words as that shell would, and joins only a "
        "command that is plainly written for a shell, with a warning and with its values quoted.",
    )
    resumable: bool = Field(
        default=False,
        description="The trainer goes on from what it finds in KATIB_TRIAL_DIR. So the early "
        "stopping auto may pause it. Under hyperband and pbt, a trial starts with a copy of that "
        "folder from the trial that it continues.",
    )
    retain: bool = Field(
        default=False, description="Keep a trial's job and pods after the trial has ended."
    )


class InitialTrial(Model):
    parameter_assignments: list[ParameterAssignment] = Field(
        description="A value for each active parameter."
    )
    outside_space: bool | None = optional(
        "If true, its values may lie outside the parameters' ranges and lists."
    )


class TrialImport(Model):
    name: Name = Field(description="What messages and the status call these trials.")
    config_map_name: Text | None = optional(
        "The ConfigMap in this namespace whose one key holds them, as CSV. Unless set, it is the "
        "Experiment's name, a hyphen and this name."
    )

    def config_map_of(self, experiment_name: str) -> str:
        return self.config_map_name or child_name(experiment_name, self.name)


class WarmStart(Model):
    experiments: list[Name] = Field(
        default_factory=list, description="The names of earlier Experiments in this namespace."
    )
    imports: list[TrialImport] = Field(
        default_factory=list,
        description="Tables of trials from elsewhere, such as the CSV of katib export. The search "
        "waits until each can be read.",
    )

    @property
    def sources(self) -> list[str]:
        return [*self.experiments, *(each.name for each in self.imports)]


class ExperimentSpec(Model):
    objective: Objective = Field(description="The metric to optimise, and in which direction.")
    algorithm: Algorithm = Field(description="How the next values are chosen.")
    early_stopping: EarlyStopping | None = optional(
        "How trials that fall behind are told, to be stopped early."
    )
    parameters: list[Parameter] = Field(
        default_factory=list, description="The search space. Required, unless nasConfig is given."
    )
    nas_config: NasConfig | None = optional("An architecture search instead, which takes a plugin.")
    initial_trials: list[InitialTrial] = Field(
        default_factory=list,
        description="Points to try first, in this order. They count toward maxTrialCount. "
        "The best trial's gain is measured from the first.",
    )
    warm_start: WarmStart | None = optional(
        "Earlier trials that inform the search. They count toward neither the budget nor the best."
    )
    trial_template: TrialTemplate = Field(description="What each trial runs.")
    artifacts: Artifacts | None = optional(
        "Where each trial's KATIB_TRIAL_DIR is kept on a cluster, and how many trials keep theirs."
    )
    metrics_collector_spec: MetricsCollector = Field(
        default_factory=MetricsCollector, description="How metrics are read from a trial."
    )
    parallel_trial_count: PositiveCount = Field(
        default=3, description="How many trials run at once."
    )
    max_trial_count: PositiveCount | None = optional("The Experiment ends after this many trials.")
    max_failed_trial_count: Count | None = optional(
        "The Experiment fails once this many trials, and at least one, have failed or reported no "
        "objective."
    )
    max_consecutive_failed_trial_count: PositiveCount = Field(
        default=20,
        description="Without maxFailedTrialCount, the Experiment fails once this many trials "
        "in a row have failed. Resuming it starts a new row.",
    )
    resume_policy: Annotated[ResumePolicy, AnySpelling()] = Field(
        default="Never",
        description="Under LongRunning and FromVolume, an Experiment that has ended or failed goes "
        "on after an edit that leaves no limit reached.",
    )
    allow_duplicates: bool = Field(
        default=False, description="Let the same values be tried more than once."
    )
    suspend: bool = Field(default=False, description="Start no new trial; those that run go on.")
    stop: bool = Field(default=False, description="Kill the running trials and end the Experiment.")
    active_deadline_seconds: PositiveCount | None = optional(
        "The Experiment is stopped this long after its start."
    )


class OptimalTrial(Model):
    best_trial_name: str = Field(default="", description="The name of that Trial.")
    parameter_assignments: list[ParameterAssignment] = Field(
        default_factory=list, description="The values it was given."
    )
    observation: Observation = Field(default_factory=Observation, description="What it reported.")
    objective_value: str | None = optional(
        "Its objective metric under that metric's strategy. With noisy, the estimate's mean."
    )
    partial: str | None = optional(
        "Why its result is partial. Such a trial is the best only while no trial has a full result."
    )
    estimate: Estimate | None = optional(
        "With noisy, what all the trials with these values have shown. This one did best of them."
    )
    luck: str | None = optional("Without noisy, why it may be the best only by luck.")


def _count_of(trials: str) -> Any:
    return Field(default=0, description=f"The number of Trials {trials}.")


def _names_of(trials: str) -> Any:
    return optional(f"Names of Trials {trials}. A long list is cut short.")


class ExperimentStatus(Status):
    observed_generation: int | None = optional("The metadata.generation that this status reflects.")
    observed_resume_request: str | None = optional(
        "The value of the annotation katib.kubeflow.org/resume that this status reflects."
    )
    resumed_after_trial: int | None = optional(
        "The number of the newest Trial when that was set. Failures up to it are not in a row."
    )
    reopen_count: int | None = optional("How often it has gone on after an end.")
    current_optimal_trial: OptimalTrial | None = optional(
        "The best trial so far by objectiveMetricName, of those within the constraints."
    )
    baseline: Baseline | None = optional("The trial that ran the first of initialTrials.")
    pareto_optimal_trials: list[OptimalTrial] | None = optional(
        "With several objectives, the trials within the constraints that no other beats, the best "
        "by objectiveMetricName first. Of a long list, the ends and an even spread are kept."
    )
    trials_pareto_optimal: int | None = optional("The number of such Trials, listed or not.")
    trials_outside_constraints: int | None = optional(
        "With constraints, the number of Trials whose result breaks one."
    )
    trials_partial: int | None = optional(
        "The number of Trials whose result is partial: they were stopped early, or ran on a lower "
        "rung of hyperband. Where this is unset, they are ranked with the others."
    )
    series: list[CountedSeries] | None = optional(
        "The series that its trials are scored on, the objective's first."
    )
    scoring_rule: int | None = optional(
        "The version of the rules that score its trials, fixed when it begins. Unless set, it is 1."
    )
    fitted_noise: float | None = optional(
        "The deviation of the noise that a model last found in the results, or 0 for none."
    )
    borrowed_trials: dict[str, int] | None = optional(
        "How many trials are borrowed from each source in warmStart."
    )
    trials: int = _count_of("in any state")
    trials_pending: int = _count_of("that have not started")
    trials_running: int = _count_of("that are running")
    trials_paused: int = _count_of("that are paused, and may go on")
    trials_succeeded: int = _count_of("that succeeded")
    trials_failed: int = _count_of("that failed")
    trials_killed: int = _count_of("that were killed")
    trials_early_stopped: int = _count_of("that were stopped early")
    trial_metrics_unavailable: int = _count_of("that ended with no objective value")
    pending_trial_list: list[str] | None = _names_of("that have not started")
    running_trial_list: list[str] | None = _names_of("that are running")
    paused_trial_list: list[str] | None = _names_of("that are paused, and may go on")
    succeeded_trial_list: list[str] | None = _names_of("that succeeded")
    failed_trial_list: list[str] | None = _names_of("that failed")
    killed_trial_list: list[str] | None = _names_of("that were killed")
    early_stopped_trial_list: list[str] | None = _names_of("that were stopped early")
    metrics_unavailable_trial_list: list[str] | None = _names_of(
        "that ended with no objective value"
    )
    refused_edit: str | None = optional(
        "Why the latest spec is not acted on. No trial starts until it is undone or corrected."
    )
    warnings: list[str] | None = optional("What looks like a mistake but does not stop the search.")


class Experiment(Model):
    """A search for the hyperparameter values that give the best objective metric."""

    api_version: Literal["kubeflow.org/v1beta1"] = "kubeflow.org/v1beta1"
    kind: Literal["Experiment"] = "Experiment"
    metadata: ObjectMeta = Field(description="The name and labels. Trials inherit the labels.")
    spec: ExperimentSpec = Field(description="What to search, how, and for how long.")
    status: ExperimentStatus = Field(
        default_factory=ExperimentStatus, description="Progress, and the best trial so far."
    )
