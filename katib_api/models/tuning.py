"""The parts that Experiments, Trials and Suggestions share."""

from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from katib_api.models.base import Model, optional
from katib_api.models.values import AnySpelling, Count, Name, Number, PositiveCount, Text

Direction = Literal["minimize", "maximize"]
Strategy = Literal["min", "max", "latest"]
ResumePolicy = Literal["Never", "LongRunning", "FromVolume"]
CollectorKind = Literal["StdOut", "File", "TensorFlowEvent", "PrometheusMetric", "Custom", "Push"]

_DIRECTIONS = AnySpelling(
    {"min": "minimize", "minimise": "minimize", "max": "maximize", "maximise": "maximize"}
)


class MetricStrategy(Model):
    name: Name = Field(description="The name of a metric.")
    value: Annotated[Strategy, AnySpelling()] = Field(
        description="Which of the values that a trial reports stands for the trial."
    )


class AdditionalObjective(Model):
    type: Annotated[Direction, _DIRECTIONS] = Field(
        description="Whether a lower or a higher value is better."
    )
    objective_metric_name: Name = Field(description="Another metric to optimise.")


class Constraint(Model):
    metric_name: Name = Field(description="The metric to hold within bounds.")
    min: Number | None = optional("The lowest value that is allowed.")
    max: Number | None = optional("The highest value that is allowed.")


class Objective(Model):
    type: Annotated[Direction, _DIRECTIONS] = Field(
        description="Whether a lower or a higher value is better."
    )
    goal: Number | None = optional(
        "The Experiment succeeds once a trial within the constraints reaches this value of "
        "objectiveMetricName."
    )
    objective_metric_name: Name = Field(
        description="The metric to optimise, named as the trainer reports it."
    )
    additional_metric_names: list[Name] = Field(
        default_factory=list, description="Other metrics to record."
    )
    metric_strategies: list[MetricStrategy] = Field(
        default_factory=list,
        description="How each metric's series becomes one value. Without an entry, the objective "
        "takes its best value, or that of the model which a callback keeps, and any other metric "
        "its value at that step.",
    )
    additional_objectives: list[AdditionalObjective] = Field(
        default_factory=list,
        description="More metrics to optimise. The result is then status.paretoOptimalTrials.",
    )
    constraints: list[Constraint] = Field(
        default_factory=list, description="Only a trial within all of these can be the best."
    )
    noisy: bool | None = optional(
        "Results vary from run to run. The end of the budget then goes to repeats of the leaders, "
        "each with its own KATIB_TRIAL_SEED, and the best is judged by the mean of its trials."
    )

    @property
    def is_compound(self) -> bool:
        return bool(self.additional_objectives or self.constraints)

    @property
    def directions(self) -> dict[str, Direction]:
        """The direction of each objective by its metric's name, the first objective first."""
        others = {other.objective_metric_name: other.type for other in self.additional_objectives}
        first = {self.objective_metric_name: self.type}
        return first | others | first

    @property
    def deciding_metric_names(self) -> list[str]:
        """The metrics of the objectives and constraints. A trial needs them all to be the best."""
        return list(dict.fromkeys([*self.directions, *(c.metric_name for c in self.constraints)]))

    @property
    def metric_names(self) -> list[str]:
        """Every metric to collect, the objective first."""
        return list(dict.fromkeys([*self.deciding_metric_names, *self.additional_metric_names]))

    def strategy(self, metric_name: str) -> Strategy:
        if chosen := next((s.value for s in self.metric_strategies if s.name == metric_name), None):
            return chosen
        direction = self.directions.get(metric_name)
        # Either extreme would pass or fail a trial on a value that it has since left behind.
        if direction is None and any(c.metric_name == metric_name for c in self.constraints):
            return "latest"
        return "min" if (direction or self.type) == "minimize" else "max"


class AlgorithmSetting(Model):
    name: Name = Field(description="The name of a setting, such as random_state.")
    value: Text = Field(description="The setting's value.")


class Algorithm(Model):
    algorithm_name: Name = Field(
        description="The search algorithm, such as auto, random, tpe or hyperband, or a plugin's "
        "name."
    )
    algorithm_settings: list[AlgorithmSetting] = Field(
        default_factory=list, description="Settings of that algorithm."
    )

    @property
    def settings(self) -> dict[str, str]:
        return {setting.name: setting.value for setting in self.algorithm_settings}

    @property
    def checkpoint_folder(self) -> str | None:
        """Where a trainer finds the checkpoints that it inherits, under pbt or a plugin like it."""
        return self.settings.get("suggestion_trial_dir")


class EarlyStopping(Algorithm):
    algorithm_name: Name = Field(
        description="The early-stopping algorithm: auto, medianstop, asha, or a plugin's name."
    )


class StoppingRule(Model):
    name: Name = Field(description="The name of a metric.")
    value: Text = Field(description="The number that it is compared with.")
    comparison: Annotated[Literal["equal", "less", "greater"], AnySpelling()] = Field(
        description="How the metric stands to that number when the rule is met."
    )
    start_step: Count = Field(
        default=0, description="The rule applies once the metric has been reported this often."
    )


class ParameterAssignment(Model):
    name: Text = Field(description="The name of a parameter.")
    value: Text = Field(description="The parameter's value in this trial.")


class Metric(Model):
    name: str = Field(description="The name of the metric.")
    min: str = Field(default="unavailable", description="Its lowest finite value.")
    max: str = Field(default="unavailable", description="Its highest finite value.")
    latest: str = Field(default="unavailable", description="The value reported last.")
    value: str | None = optional(
        "Of a metric with no strategy of its own, its value at the step that gave the objective's. "
        "Of one that the objective does not list, or an objective whose model a callback keeps, "
        "its last. Where it is set, it stands for the trial."
    )


class CountedSeries(Model):
    metric: str = Field(description="The name of the metric.")
    name: str = Field(description="The series that counts for it, by the name that selects it.")
    line: str | None = optional("A line of output that has it, or where its event files lie.")
    kind: str | None = optional(
        "What it was measured on: validation, evaluation, test, unlabelled, training or fold. An "
        "Experiment's trials all have the same."
    )
    unit: str | None = optional("What follows its values, such as %.")
    strategy: Strategy | None = optional(
        "Is latest where a callback keeps the model, and the objective has no strategy of its own."
    )


class Observation(Model):
    metrics: list[Metric] = Field(
        default_factory=list,
        description="A summary of each metric that was asked for, and then of the others in a "
        "JSON metrics file.",
    )


class Collector(Model):
    kind: Annotated[CollectorKind, AnySpelling({"none": "Push"})] = Field(
        default="StdOut",
        description="StdOut reads the trainer's output, File a file that it writes, "
        "TensorFlowEvent its event files, and PrometheusMetric an endpoint that it serves. With "
        "Push the trainer reports by itself, and with Custom a container of yours does.",
    )
    custom_collector: dict[str, Any] | None = optional("The container of a Custom collector.")


class FileSystemPath(Model):
    path: str | None = optional(
        "An absolute path in the trainer's container. For TensorFlowEvent it is "
        "/var/log/katib/tfevent/ unless set, and for File /var/log/katib/metrics.log."
    )
    kind: Annotated[Literal["File", "Directory"], AnySpelling()] | None = optional(
        "What the path names. Event files need a Directory."
    )
    format: Annotated[Literal["TEXT", "JSON"], AnySpelling()] | None = optional(
        "The format of a File collector's file."
    )


class Filter(Model):
    metrics_format: list[str] = Field(
        default_factory=list,
        description="Regular expressions (RE2) that find metrics in a line of output: group 1 "
        "is the name and group 2 the value. Without any, common forms such as name=value and "
        "name: value are read.",
    )


class HttpHeader(Model):
    name: Name = Field(description="The header's name.")
    value: Text = Field(description="The header's value.")


class HttpGet(Model):
    port: Text = Field(default="8080", description="The number of the port.")
    path: str = Field(default="/metrics", description="The path to ask for.")
    host: str | None = optional("Only localhost or 127.0.0.1.")
    scheme: str | None = optional("Only HTTP.")
    http_headers: list[HttpHeader] = Field(default_factory=list, description="Headers to send.")


class Source(Model):
    file_system_path: FileSystemPath | None = optional("Where the trainer writes its metrics.")
    http_get: HttpGet | None = optional("The endpoint of a PrometheusMetric collector.")
    filter: Filter | None = optional("How metrics are found in text.")


class SharedPath(NamedTuple):
    path: PurePosixPath
    is_file: bool

    @property
    def folder(self) -> PurePosixPath:
        return self.path.parent if self.is_file else self.path

    def mount_around(self, mounts: list[dict[str, Any]]) -> dict[str, Any] | None:
        """Return the innermost of a container's mounts that holds the path."""
        around = [mount for mount in mounts if self.path.is_relative_to(mount["mountPath"])]
        return max(around, key=lambda mount: len(mount["mountPath"]), default=None)


class MetricsCollector(Model):
    collector: Collector = Field(default_factory=Collector, description="What reads the metrics.")
    source: Source | None = optional("Where and how it reads them.")

    @property
    def location(self) -> FileSystemPath:
        return (self.source.file_system_path if self.source else None) or FileSystemPath()

    @property
    def is_reported(self) -> bool:
        """Whether the metrics come through Katib's ReportObservationLog, with no sidecar."""
        return self.collector.kind in ("Push", "Custom")

    @property
    def custom(self) -> dict[str, Any] | None:
        """The user's own collector, if that is what collects."""
        return self.collector.custom_collector if self.collector.kind == "Custom" else None

    @property
    def endpoint(self) -> HttpGet | None:
        """The endpoint that the sidecar scrapes, if it scrapes."""
        if self.collector.kind != "PrometheusMetric":
            return None
        return (self.source.http_get if self.source else None) or HttpGet()

    @property
    def metrics_file(self) -> str | None:
        """The file that the sidecar follows, if it follows one."""
        if self.collector.kind != "File":
            return None
        return self.location.path or "/var/log/katib/metrics.log"

    @property
    def shared_path(self) -> SharedPath | None:
        """The file or folder that the trainer writes and the collector reads."""
        if file := self.metrics_file:
            return SharedPath(PurePosixPath(file), is_file=True)
        if self.collector.kind == "Custom" and (path := self.location.path):
            is_file = self.location.kind != "Directory" and not path.endswith("/")
            return SharedPath(PurePosixPath(path), is_file)
        folder = self.event_folder
        return SharedPath(PurePosixPath(folder), is_file=False) if folder else None

    @property
    def event_folder(self) -> str | None:
        """Where the trainer writes event files, if those are what is collected."""
        if self.collector.kind != "TensorFlowEvent":
            return None
        return self.location.path or "/var/log/katib/tfevent/"

    @property
    def filters(self) -> list[str]:
        return self.source.filter.metrics_format if self.source and self.source.filter else []


class TrialRules(Model):
    """How a trial's job is watched. An Experiment's template hands these to each Trial."""

    primary_container_name: Text | None = optional(
        "The container that trains and reports metrics. Unless set, it is the job's main "
        "container. A kind of job that pykatib does not know needs it."
    )
    primary_pod_labels: dict[str, Text] = Field(
        default_factory=dict,
        description="Metrics are read from the pods that have all these labels. Unless set, "
        "they are read from the chief, master or launcher, from worker 0 of a job that has none, "
        "and from every pod of a Job.",
    )
    success_condition: str | None = optional(
        "A GJSON path that finds an object in the job once it has succeeded. It has a default for "
        "a Job, a Pod and Kubeflow's jobs."
    )
    failure_condition: str | None = optional(
        "A GJSON path that finds an object in the job once it has failed. It has a default for a "
        "Job, a Pod and Kubeflow's jobs."
    )
    active_deadline_seconds: PositiveCount | None = optional(
        "A trial that runs longer than this fails."
    )
    start_deadline_seconds: PositiveCount = Field(
        default=900,
        description="A trial held this long by an image or configuration error fails. Time "
        "spent queued, unscheduled or pulling an image does not count.",
    )
    retry_limit: Count = Field(
        default=3,
        description="How often a trial is run again after an eviction or the loss of a node. "
        "These runs do not count as failures.",
    )
