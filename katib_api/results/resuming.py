"""A client's side of resuming an Experiment: the edits, and what stands in their way."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from typing import Any

from katib_api.kube.conditions import END_REACHED
from katib_api.kube.objects import annotations_of, name_of, status_of
from katib_api.models.experiment import ExperimentSpec, ExperimentStatus
from katib_api.models.kinds import Object
from katib_api.models.labels import RESUME_REQUEST
from katib_api.models.lenient import parse_lenient
from katib_api.models.option_names import option
from katib_api.models.study import is_study, why_not_run
from katib_api.results import limits
from katib_api.results.editing import Edit
from katib_api.results.errors import WrongState
from katib_api.results.limits import IN_A_ROW, Limit
from katib_api.results.states import has_ended, state_of
from katib_api.results.totals import Totals
from katib_api.results.trial_index import TrialIndex

# New limits by the names of their fields, where None removes one.
Budget = Mapping[str, float | None]


def new_request() -> dict[str, str]:
    """Return the annotation that asks to resume, after which earlier failures are not in a row."""
    return {RESUME_REQUEST: datetime.now(UTC).isoformat()}


def has_unseen_change(experiment: Object) -> bool:
    """Whether it has an edit or a request to resume that the controller has yet to see."""
    status = status_of(experiment)
    request = annotations_of(experiment).get(RESUME_REQUEST)
    generation = experiment["metadata"].get("generation")
    is_edited = status.get("observedGeneration") not in (None, generation)
    return is_edited or request not in (None, status.get("observedResumeRequest"))


def has_stayed_ended(before: Object, after: Object) -> bool:
    fields = ("completionTime", "reopenCount")
    old, new = status_of(before), status_of(after)
    return has_ended(before) and all(old.get(field) == new.get(field) for field in fields)


def limits_reached(experiment: Object, trials: TrialIndex) -> list[Limit]:
    """Return the limits of an ended Experiment's spec that leave no room for another trial."""
    spec = parse_lenient(ExperimentSpec, experiment["spec"])
    if spec is None or not has_ended(experiment):
        return []
    status = ExperimentStatus.model_validate(status_of(experiment))
    reached = list(limits.reached(spec, status, Totals(spec, trials, status), datetime.now(UTC)))
    if state_of(experiment).cause.reason == END_REACHED and not has_unseen_change(experiment):
        reached.append(limits.EXHAUSTED)
    return reached


def how_to_go_on(experiment: Object, trials: TrialIndex) -> list[str]:
    """Return lines that say what would reopen an ended Experiment."""
    if not (reached := limits_reached(experiment, trials)):
        resume = option("`katib resume`", in_python="`Run.resume()`")
        return [f"To try again, mend the cause and use {resume}."]
    never = [] if _may_reopen(experiment) else [limits.NEVER]
    return ["To go on:", *(f"  {limit}" for limit in (*reached, *never))]


def set_budget(trials: TrialIndex, budget: Budget) -> Edit:
    """Return an edit that sets limits. It raises WrongState if an Experiment would stay ended."""
    return lambda experiment: _with_room(experiment, trials, budget, (), {})


def resume(trials: TrialIndex, budget: Budget, options: Mapping[str, str] | None = None) -> Edit:
    """Return the edit that goes with `new_request`. It raises WrongState while a limit is reached.

    `options` has the flag or the argument that sets each limit, for that error.
    """
    changes = {"suspend": None, "stop": None, **budget}
    return lambda experiment: _with_room(experiment, trials, changes, [IN_A_ROW], options or {})


def _with_room(
    experiment: Object,
    trials: TrialIndex,
    given: Budget,
    ignored: Collection[str],
    options: Mapping[str, str],
) -> dict[str, Any]:
    if is_study(experiment):
        raise WrongState(why_not_run(name_of(experiment)))
    spec, changes = experiment["spec"], dict[str, Any](given)
    if "goal" in changes:
        changes["objective"] = _merged(spec["objective"], {"goal": changes.pop("goal")})
    if has_ended(experiment) and not _may_reopen(experiment):
        changes["resumePolicy"] = "LongRunning"
    lines = [
        f"{limit} Pass {options[limit.field]}." if limit.field in options else str(limit)
        for limit in limits_reached({**experiment, "spec": _merged(spec, changes)}, trials)
        if limit.field not in ignored
    ]
    if lines:
        raise WrongState("\n".join([f"{name_of(experiment)} cannot go on yet.", *lines]))
    return changes


def _may_reopen(experiment: Object) -> bool:
    spec = parse_lenient(ExperimentSpec, experiment["spec"])
    return spec is not None and spec.resume_policy != "Never"


def _merged(fields: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in {**fields, **changes}.items() if value is not None}
