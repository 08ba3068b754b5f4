"""The changes that can be made to an Experiment. Each only writes fields of its spec."""

from collections.abc import Callable, Mapping
from typing import Any

from katib_api.kube.interface import Cluster, Conflict, Key
from katib_api.kube.objects import name_of, status_of, uid_of
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.models.problems import Problem
from katib_api.models.study import is_study, why_not_run
from katib_api.results.accepted import last_accepted
from katib_api.results.errors import Missing, Rejected, WrongState
from katib_api.results.revising import with_annotations
from katib_api.results.states import has_ended, state_of
from katib_api.validation import check_object
from katib_api.validation.edits import forbidden_edits

# Returns the fields to write into the spec, where None removes one.
Edit = Callable[[Object], Mapping[str, Any]]

# The controller writes the status all the time, and each write is a conflict for us.
_TRIES = 30


def suspend(experiment: Object) -> Mapping[str, Any]:
    _require_unended(experiment)
    return {"suspend": True}


def stop(experiment: Object) -> Mapping[str, Any]:
    status = status_of(experiment)
    # Trials may outlast an Experiment that has reached its goal or its limit of failures.
    if not (status.get("trialsRunning") or status.get("trialsPending")):
        _require_unended(experiment)
    return {"stop": True}


async def apply(
    cluster: Cluster,
    experiment: Object,
    edit: Edit,
    annotations: Mapping[str, str | None] | None = None,
    *,
    may_change_code: bool = False,
) -> Object:
    """Validate and write an edit, again after each conflict, and return the edited object."""
    refuse_study(experiment)
    for _ in range(_TRIES):
        changes = edit(experiment)
        spec = {**experiment["spec"], **changes}
        edited = {
            **experiment,
            "spec": {
                k: value for k, value in spec.items() if value is not None or k not in changes
            },
        }
        edited = with_annotations(edited, annotations or {})
        _check(await last_accepted(cluster, experiment), experiment, edited, may_change_code)
        try:
            return await cluster.update(EXPERIMENT, edited)
        except Conflict:
            current = await cluster.get(EXPERIMENT, Key.of(experiment))
        if current is None or uid_of(current) != uid_of(experiment):
            raise Missing(f"{name_of(experiment)} has just been deleted.")
        experiment = current
    raise WrongState(f"{name_of(experiment)} keeps changing. Try again.")


def refuse_study(experiment: Object) -> None:
    """Raise WrongState for a Study, which only its own process may change or run."""
    if is_study(experiment):
        raise WrongState(why_not_run(name_of(experiment)))


def _check(accepted: Object, old: Object, new: Object, may_change_code: bool) -> None:
    """Raise Rejected for the problems that an edit adds, so that any Experiment can be stopped."""

    def problems(obj: Object) -> list[Problem]:
        errors = check_object(obj).errors
        return errors or forbidden_edits(accepted, obj, may_change_code=may_change_code)

    if found := problems(new):
        known = problems(old)
        if fresh := [problem for problem in found if problem not in known]:
            raise Rejected("\n".join(map(str, fresh)))


def _require_unended(experiment: Object) -> None:
    if has_ended(experiment):
        state, cause = state_of(experiment)
        raise WrongState(f"{name_of(experiment)} has already ended: {state} ({cause.reason}).")
