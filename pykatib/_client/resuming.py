"""Resumes a stored Experiment, for `katib resume` and `Run.resume`."""

from typing import NamedTuple

from katib_api.kube.objects import name_of, uid_of
from katib_api.models.option_names import option
from katib_api.results import editing, resuming
from katib_api.results.states import has_ended
from katib_api.results.view import ExperimentView
from pykatib._client.client import Client
from pykatib._errors import BadInput
from pykatib._local.code_version import ExperimentCode
from pykatib._local.state_folder import StateFolder

_FIELDS = {
    "max_trials": "maxTrialCount",
    "max_failed_trials": "maxFailedTrialCount",
    "max_seconds": "activeDeadlineSeconds",
    "goal": "goal",
}


class NewLimits(NamedTuple):
    """None leaves a limit as it is."""

    max_trials: int | None
    max_failed_trials: int | None
    max_seconds: int | None
    goal: float | None


async def resume(
    client: Client, view: ExperimentView, limits: NewLimits, allow_changed_code: bool
) -> ExperimentView:
    """Ask an Experiment to go on, and return it as edited. An error leaves it as it was."""
    editing.refuse_study(view.experiment)
    budget = {_FIELDS[name]: value for name, value in limits._asdict().items() if value is not None}
    options = {
        field: option(f"--{name.replace('_', '-')}", in_python=f"{name}=")
        for name, field in _FIELDS.items()
    }
    edit = resuming.resume(view.trials, budget, options)
    edit(view.experiment)  # A limit is named before a change of code, which matters only then.
    code = _code_to_run(client, view)
    if code and not allow_changed_code:
        code.check()
    edited = await editing.apply(client.cluster, view.experiment, edit, resuming.new_request())
    if code and allow_changed_code:
        code.accept_changes()
    return ExperimentView(edited, view.trials, view.idle)


def _code_to_run(client: Client, view: ExperimentView) -> ExperimentCode | None:
    """Return the code of a local Experiment that needs a new run, where it last ran."""
    stored = view.experiment
    if client.state_folder is None or not (view.idle or has_ended(stored)):
        return None
    location = StateFolder(client.state_folder).location_of(uid_of(stored))
    if location is None or not location.folder.is_dir():
        why = f"{location.folder} is gone" if location else "that folder is not known"
        raise BadInput(
            f"{name_of(stored)} goes on in the folder where it last ran, but {why}. "
            "Start it as you did before."
        )
    unstopped = {**stored, "spec": {**stored["spec"], "stop": False}}
    return ExperimentCode(client.state_folder, unstopped, location.folder)
