"""The records that the views show. With their JSON names, they are the replies of the UI's API."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from katib_api.models.repeats import Estimate
from katib_api.models.tuning import CountedSeries, Direction
from katib_api.results.pareto import Costs


class Schema(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class Column(Schema):
    id: str = Field(description="`objective`, `p.NAME` for a parameter, `m.NAME` for a metric.")
    name: str
    scale: Literal["linear", "log", "category"] = "linear"
    is_integer: bool = False
    low: float | None = None
    high: float | None = None
    values: list[str] = Field(default_factory=list, description="Those that its parameter lists.")
    strategy: str | None = Field(
        default=None,
        description="Of a metric: min, max or latest. Null if it is taken at the objective's step.",
    )
    is_unlisted: bool = Field(
        default=False, description="A metric that trials report, and the objective does not list."
    )
    direction: Direction | None = Field(default=None, description="Of an objective.")
    least_allowed: float | None = Field(default=None, description="By a constraint.")
    most_allowed: float | None = Field(default=None, description="By a constraint.")
    when: str | None = Field(
        default=None, description="In words. A trial in which this does not hold has no value."
    )


class TrialRow(Schema):
    name: str
    number: int = Field(description="From 1 in order of creation; 0 if Katib made the Trial.")
    state: str
    message: str = Field(description="Why it waits, is paused, or did not succeed.")
    value: str | None = Field(
        description="The objective under its strategy, as in the status. If paused, that so far."
    )
    score: float | None = Field(description="That value, if it is a finite result.")
    violations: list[str] = Field(
        serialization_alias="shortfalls",
        description="Why its result cannot be the best: a constraint is broken, or a metric of a "
        "constraint or an objective is missing.",
    )
    why_partial: str = Field(
        default="", description="Set if it was stopped early, or ran on a lower rung of hyperband."
    )
    tier: float = Field(
        default=0,
        description="Higher for a less complete result. Only the lowest tier can hold the best.",
    )
    costs: Costs | None = Field(default=None, exclude=True)
    series: list[CountedSeries] = Field(default_factory=list, exclude=True)
    parameters: dict[str, str]
    metrics: dict[str, str] = Field(description="The value that counts of each other metric.")
    code_version: str | None = Field(default=None, description="On one machine, of what it ran.")
    is_repeat: bool = Field(default=False, description="Under noisy, it measures a leader.")
    created: str
    started: str | None
    ended: str | None
    run_started: str | None = Field(
        default=None, description="When its present or last run began. Null after a pause."
    )
    run_seconds: float = Field(
        default=0, description="How long it has run, less the present run and any pauses."
    )
    steps: int | None = Field(
        default=None, description="How often it had reported the objective, as it ended or paused."
    )
    was_paused: bool = Field(default=False, description="Now or earlier.")
    was_seen_running: bool = Field(default=False, exclude=True)
    gpus: int = Field(default=0, description="Of all its replicas together.")

    @property
    def is_feasible(self) -> bool | None:
        """Whether its result is within the constraints. None if it has no result."""
        return None if self.score is None else not self.violations

    @property
    def remarks(self) -> str:
        """Why it waits, why it did not succeed, or why its result is partial or not feasible."""
        return " ".join(filter(None, [self.message or self.why_partial, *self.violations]))

    @property
    def seconds(self) -> float | None:
        """How long it has run, without pauses. None while it runs, and before it has."""
        return self.run_seconds if self.started and not self.is_in_a_run else None

    @property
    def is_in_a_run(self) -> bool:
        return bool(self.run_started and not self.ended)

    def seconds_at(self, now: datetime) -> float:
        """Return how long it has run by now, without pauses."""
        began = datetime.fromisoformat(self.run_started or "") if self.is_in_a_run else now
        return self.run_seconds + max((now - began).total_seconds(), 0)


class TrialPage(Schema):
    trials: list[TrialRow]
    matching: int
    total: int
    page: int
    pages: int


class TrialChanges(Schema):
    cursor: str = Field(description="Pass it as `since` to get only later changes.")
    is_complete: bool = Field(description="These are all the trials: forget any others.")
    trials: list[TrialRow]


class Best(Schema):
    trial: str
    value: str | None = Field(description="Under a noisy objective, the estimate's mean.")
    parameters: dict[str, str]
    metrics: dict[str, str]
    estimate: Estimate | None = Field(default=None, description="Under a noisy objective.")
    noise: str = Field(default="", description="A remark on that, or on why it may be luck.")
    why_partial: str = Field(default="", description="Set while no trial has a full result.")


class ExperimentSummary(Schema):
    namespace: str
    name: str
    uid: str
    state: str
    reason: str
    message: str
    objective: str
    direction: Direction
    objectives: dict[str, Direction] = Field(description="All of them, that one first.")
    algorithm: str
    counts: dict[str, int] = Field(description="Trials by state.")
    finished: int
    max_trial_count: int | None
    best: Best | None = Field(description="Null with several objectives, which have a front.")
    front_size: int
    is_partial: bool = Field(description="The best, or the front, is of partial results.")
    history: list[float] = Field(
        description="The first objective's best value so far, at even steps."
    )
    created: str
    ended: str | None


class FailureGroup(Schema):
    message: str
    example: str = Field(description="The name of a trial that failed this way.")


class Compute(Schema):
    seconds: float = Field(description="How long the trials have run, added up, without pauses.")
    gpu_hours: float = Field(description="Each trial's hours times the GPUs of all its replicas.")
    steps: int | None = Field(
        default=None, description="Reports of the objective by the trials that have a value."
    )
    saved_seconds: float | None = Field(
        default=None,
        description="About how much longer the stopped trials would have run.",
    )
    saved_gpu_hours: float | None = None
    saved_steps: int | None = None


class Overview(ExperimentSummary):
    goal: float | None
    parallel_trial_count: int | None
    max_failed_trial_count: int | None
    active_deadline_seconds: int | None
    is_suspended: bool
    is_stopping: bool
    is_study: bool
    expected_end: str | None = Field(description="If trials go on at their recent pace.")
    deadline: str | None = Field(description="When its time budget is up.")
    constraints: list[str] = Field(description="In words.")
    infeasible: int = Field(description="How many results cannot be the best.")
    front: list[str] = Field(description="With several objectives, the Pareto-optimal trials.")
    series: list[CountedSeries] = Field(description="What its trials are scored on.")
    code_versions: int = Field(description="How many versions of the code its trials have run.")
    initial_trials: int
    borrowed_trials: dict[str, int | None] = Field(description="From each Experiment in warmStart.")
    columns: list[Column]
    failures: list[FailureGroup]
    warnings: list[str]
    hints: list[str]
    compute: Compute
    stopping_hint: str = Field(description="Set if long trials run without early stopping.")


class Importance(Schema):
    shares: dict[str, float] = Field(description="By parameter, largest first. They add up to 1.")
    trials: int = Field(description="How many results the model was given.")
    fit: float | None = Field(description="The model's R² on results that it had not seen.")
    note: str


class Curve(Schema):
    metric: str
    pod: str
    attempt: int = Field(description="The last in that pod. Earlier ones that count are joined.")
    has_steps: bool = Field(description="Otherwise x counts the reports, from 1.")
    x: list[int]
    y: list[float]
    count: int = Field(description="Points reported. A long curve keeps its peaks and dips.")
    not_finite: int = Field(description="Points left out: NaN, infinite or text.")


class Log(Schema):
    pod: str
    attempt: int | None = Field(description="Set where a pod's name has had several.")
    text: str
    truncated: bool


class Note(Schema):
    """A condition or an Event."""

    time: str | None
    kind: str
    reason: str
    message: str


class Replica(Schema):
    name: str
    phase: str
    node: str
    restarts: int


class Attempt(Schema):
    pod: str
    run: int
    number: int
    started: str | None
    exit_code: int | None


class TrialDetail(TrialRow):
    namespace: str
    experiment: str | None
    reason: str
    objective: str
    observation: list[dict[str, str]]
    series: list[CountedSeries]
    conditions: list[Note]
    events: list[Note]
    replicas: list[Replica]
    attempts: list[Attempt]
    warnings: list[str]
