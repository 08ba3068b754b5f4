"""A Trial's state, read from the stored object without the cost of parsing it."""

from dataclasses import dataclass
from datetime import datetime

from pydantic import ValidationError

from katib_api.kube.conditions import FAILED, LAST_WAITS, PAUSED, RUNNING, SUCCEEDED, WAITING, Cause
from katib_api.kube.objects import annotations_of, name_of, status_of
from katib_api.models import labels
from katib_api.models.conditional import Defaults
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Object
from katib_api.models.tuning import Objective
from katib_api.models.values import as_number
from katib_api.results import pareto
from katib_api.results.ranking import Ranking

PENDING = "Pending"
KILLED = "Killed"
EARLY_STOPPED = "EarlyStopped"
METRICS_UNAVAILABLE = "MetricsUnavailable"
FINAL_STATES = (KILLED, FAILED, SUCCEEDED, EARLY_STOPPED, METRICS_UNAVAILABLE)

DIVERGED = "Diverged"
NO_DEFAULTS = Defaults()

# Sorts Trials in order of creation. Those that Katib made have no number, and come first.
SortKey = tuple[int, str, str]


@dataclass(frozen=True, slots=True)
class TrialState:
    object: Object
    name: str
    number: int
    state: str
    # Why it ended, is paused, or it waits.
    cause: Cause | None
    objective_value: str | None
    # Only of a result, or a paused trial's so far, under several objectives or constraints.
    evaluation: pareto.Evaluation | None
    defaults: Defaults = NO_DEFAULTS

    @classmethod
    def of(cls, trial: Object, defaults: Defaults = NO_DEFAULTS) -> "TrialState":
        status = status_of(trial)
        true = {
            c.get("type"): c for c in status.get("conditions") or [] if c.get("status") == "True"
        }
        final = next((state for state in FINAL_STATES if state in true), None)
        if final == EARLY_STOPPED and RUNNING in true and not _has_values(status):
            final = None  # Katib has stopped it, and has not read its metrics.
        settled = final or (PAUSED if PAUSED in true else None)
        deciding = true.get(settled or WAITING)
        cause = Cause(deciding.get("reason", ""), deciding.get("message", "")) if deciding else None
        is_running = RUNNING in true and (cause is None or cause.reason in LAST_WAITS)
        number = annotations_of(trial).get(labels.TRIAL_NUMBER, "")
        return cls(
            object=trial,
            name=name_of(trial),
            number=int(number) if number.isdecimal() else 0,
            state=settled or (RUNNING if is_running else PENDING),
            cause=cause,
            objective_value=status.get("objectiveValue") or _observed_value(trial, final),
            evaluation=_evaluate(trial, settled),
            defaults=defaults,
        )

    @property
    def is_finished(self) -> bool:
        return self.state in FINAL_STATES

    @property
    def paused_at(self) -> int:
        """The step at which it was last paused, or 0."""
        return value_at(self.object, "status", "pause", "step") or 0

    @property
    def promotion(self) -> int | None:
        """A promoted trial's rank: the lowest takes the next free slot."""
        rank: int | None = value_at(self.object, "status", "pause", "promotion")
        return rank if self.state == PAUSED else None

    def seconds_run(self, now: datetime) -> float:
        """Return how long it has run in all, without the time for which it was paused."""
        status = status_of(self.object)
        earlier: int | None = status.get("earlierRunSeconds")
        # A short trial may end before it is seen to run.
        is_short = self.is_finished and earlier is None
        if not (began := status.get("runStartTime") or (is_short and status.get("startTime"))):
            return earlier or 0
        ended = datetime.fromisoformat(end) if (end := status.get("completionTime")) else now
        return (earlier or 0) + max((ended - datetime.fromisoformat(began)).total_seconds(), 0)

    @property
    def has_result(self) -> bool:
        return self.state in (SUCCEEDED, EARLY_STOPPED) and self.objective_value is not None

    @property
    def is_result(self) -> bool:
        """Whether it has a result within the constraints, with a value for each objective."""
        return self.has_result and not (self.evaluation and self.evaluation.costs is None)

    def tier(self, ranking: Ranking) -> float:
        assignments = self.assignments if ranking.resource else {}
        return ranking.tier(assignments, is_stopped=self.state in (EARLY_STOPPED, PAUSED))

    def why_partial(self, ranking: Ranking) -> str:
        if not self.has_result:
            return ""
        return ranking.why_partial(self.assignments, is_stopped=self.state == EARLY_STOPPED)

    @property
    def sort_key(self) -> SortKey:
        return self.number, self.object["metadata"].get("creationTimestamp", ""), self.name

    @property
    def score(self) -> float | None:
        """The objective's value, if it is a finite number."""
        return as_number(self.objective_value)

    @property
    def assignments(self) -> dict[str, str]:
        """Its values, with the defaults of the parameters that were added after it."""
        listed = value_at(self.object, "spec", "parameterAssignments") or []
        own = {str(item.get("name", "")): str(item.get("value", "")) for item in listed}
        return self.defaults.fill(own)

    @property
    def metrics(self) -> list[Object]:
        return _metrics(self.object)


def _metrics(trial: Object) -> list[Object]:
    return value_at(trial, "status", "observation", "metrics") or []


def _has_values(status: Object) -> bool:
    return bool(status.get("objectiveValue") or value_at(status, "observation", "metrics"))


def _objective_of_result(trial: Object, state: str | None) -> Objective | None:
    if state not in (SUCCEEDED, EARLY_STOPPED, PAUSED):
        return None
    try:
        return Objective.model_validate(trial["spec"].get("objective"))
    except ValidationError:
        return None


def _observed_value(trial: Object, final_state: str | None) -> str | None:
    """Return the objective's value for a Trial that Katib finished, which has no objectiveValue."""
    if (objective := _objective_of_result(trial, final_state)) is None:
        return None
    named = (m for m in _metrics(trial) if m.get("name") == objective.objective_metric_name)
    return pareto.metric_value(objective, next(named, {}))


def _evaluate(trial: Object, state: str | None) -> pareto.Evaluation | None:
    written = value_at(trial, "spec", "objective") or {}
    if not (written.get("additionalObjectives") or written.get("constraints")):
        return None
    objective = _objective_of_result(trial, state)
    return pareto.evaluate(objective, _metrics(trial)) if objective else None


def in_order(trials: list[Object]) -> list[TrialState]:
    return sorted(map(TrialState.of, trials), key=lambda trial: trial.sort_key)
