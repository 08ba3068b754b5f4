"""Brings a Suggestion's status in line with an Experiment whose search has been edited.

The Experiment's reconciler applies this too, to its own copy. So it never acts on values, or on a
verdict, from before an edit that the Suggestion's reconciler has yet to see.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from katib_api.kube import conditions
from katib_api.kube.conditions import FAILED, LAST_WAITS, WAITING
from katib_api.kube.objects import status_of
from katib_api.models.conditional import Defaults, active_parameters
from katib_api.models.experiment import ExperimentSpec, InitialTrial, Parameter
from katib_api.models.suggestion import SuggestionStatus
from katib_api.models.tuning import ParameterAssignment
from katib_api.models.values import as_number
from katib_api.results.states import INTERRUPTED
from katib_api.results.trial_index import TrialIndex
from katib_api.results.trial_state import PENDING, TrialState
from katib_api.validation.parameters import is_within

EXHAUSTED = "Exhausted"


def follow_edit(
    status: SuggestionStatus,
    spec: ExperimentSpec,
    digest: str,
    trials: TrialIndex,
    generation: int,
) -> None:
    """Drop what an edit has outdated: records outside the space, exhaustion and failure."""
    previous, status.search_digest = status.search_digest, digest
    if previous == digest or (previous is None and generation == 1):
        return
    status.suggested_before_edit = last_number(status, trials)
    unused = [record for record in status.suggestions if record.name not in trials]
    # So many were asked for ahead, and would use up the budget of the edited search.
    is_surplus = previous and len(unused) > spec.parallel_trial_count
    status.suggestions = [
        record
        for record in unused
        if not is_surplus and is_in_space(spec, _values(record.parameter_assignments))
    ]
    if status.holds(FAILED):
        status.completion_time = None
    for outdated in (EXHAUSTED, FAILED, WAITING):
        conditions.remove_condition(status, outdated)
    status.space_size = None
    if previous:
        status.algorithm_settings = None
    status.initial_trials_left = _untried_initial_trials(status, spec, trials)


def last_number(status: SuggestionStatus, trials: TrialIndex) -> int:
    """Return the highest trial number so far, also if the Suggestion was deleted meanwhile."""
    last_trial = trials.in_order[-1].number if trials else 0
    numbers = (record.number for record in status.suggestions)
    return max([status.suggestion_count, status.suggested_before_edit or 0, last_trial, *numbers])


def due_initial_trials(
    status: SuggestionStatus, spec: ExperimentSpec, trials: TrialIndex
) -> list[InitialTrial]:
    """Return the initial trials that have not been given out.

    The first numbers are theirs, or the first after the last edit. So each is given out once,
    whatever restarts in between.
    """
    listed = spec.initial_trials
    if status.suggested_before_edit is not None:
        listed = [listed[index] for index in status.initial_trials_left or ()]
    return listed[last_number(status, trials) - (status.suggested_before_edit or 0) :]


def unstarted_outside_space(
    status: SuggestionStatus, spec: ExperimentSpec, trials: TrialIndex
) -> list[TrialState]:
    """Return the Trials from before the last edit that still wait, with values that it excludes."""
    return [
        trial
        for trial in (trials.with_state(PENDING) if status.suggested_before_edit else ())
        if 0 < trial.number <= (status.suggested_before_edit or 0)
        and not status_of(trial.object).get("runStartTime")
        # It may have a checkpoint to go on from.
        and not (spec.trial_template.resumable and _has_run_before(trial))
        and not (trial.cause and trial.cause.reason in LAST_WAITS)
        and not is_in_space(spec, trial.assignments)
    ]


def _has_run_before(trial: TrialState) -> bool:
    status = status_of(trial.object)
    reasons = (condition.get("reason") for condition in status.get("conditions") or ())
    return bool(status.get("reruns")) or INTERRUPTED in reasons


def is_in_space(spec: ExperimentSpec, given: Mapping[str, str]) -> bool:
    """Return whether the values, with the defaults of those that they lack, are a point of it."""
    if spec.nas_config:
        return True
    values = Defaults.of(spec.parameters).fill(given)
    active = active_parameters(spec.parameters, values)
    # Hyperband sets how long to train by its own schedule.
    resource = spec.algorithm.settings.get("resource_name")
    return values.keys() == {parameter.name for parameter in active} and all(
        parameter.name == resource or _is_value_of(parameter, values[parameter.name])
        for parameter in active
    )


def _is_value_of(parameter: Parameter, text: str) -> bool:
    space = parameter.feasible_space
    if not is_within(parameter, text):
        return False
    # Not exactly, as a plugin may add steps up in doubles.
    steps = (float(text) - float(space.min or 0)) / float(space.step) if space.step else 0.0
    return abs(steps - round(steps)) < 1e-6


def _untried_initial_trials(
    status: SuggestionStatus, spec: ExperimentSpec, trials: TrialIndex
) -> list[int] | None:
    if not spec.initial_trials:
        return None
    defaults = Defaults.of(spec.parameters)

    def point(values: Mapping[str, str]) -> tuple[float | str | None, ...]:
        return _comparable(spec.parameters, defaults.fill(values))

    leaving = {trial.name for trial in unstarted_outside_space(status, spec, trials)}
    tried = Counter(point(t.assignments) for t in trials.in_order if t.name not in leaving)
    tried.update(point(_values(record.parameter_assignments)) for record in status.suggestions)
    untried = []
    for index, initial in enumerate(spec.initial_trials):
        tried[wanted := point(_values(initial.parameter_assignments))] -= 1
        if tried[wanted] < 0:
            untried.append(index)
    return untried or None


def _comparable(
    parameters: Sequence[Parameter], values: Mapping[str, str]
) -> tuple[float | str | None, ...]:
    texts = ((p, values.get(p.name)) for p in parameters)
    return tuple(
        text if p.parameter_type == "categorical" or (number := as_number(text)) is None else number
        for p, text in texts
    )


def _values(assignments: Iterable[ParameterAssignment]) -> dict[str, str]:
    return {assignment.name: assignment.value for assignment in assignments}
