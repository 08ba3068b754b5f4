"""Creates an Experiment, here or on a cluster, or resumes the one that is there."""

import warnings
from functools import partial

from katib_api.kube.interface import Cluster, Key, Selector
from katib_api.kube.objects import name_of, uid_of
from katib_api.models.kinds import EXPERIMENT, TRIAL, Object
from katib_api.models.tuned_function import is_same_function
from katib_api.results import editing, revising
from katib_api.results.accepted import last_accepted
from katib_api.results.resuming import new_request
from katib_api.results.successor import Successor
from katib_api.validation.edits import forbidden_edits, is_same_search
from pykatib._api.added_parameters import with_earlier_values
from pykatib._api.pod_security import is_restricted, restricted
from pykatib._client.client import Client
from pykatib._errors import BadInput
from pykatib._local import submission
from pykatib._local.code_version import ChangedCode, ExperimentCode, unfinished_trials
from pykatib._local.state_folder import RunLocation, StateFolder, TakeName
from pykatib._packaging.embedding import digest_of, with_archive_of


async def create_or_resume(
    client: Client,
    written: Object,
    location: RunLocation | None = None,
    allow_changed_code: bool = False,
    *,
    restrict: bool = False,
    take_name: TakeName | None = None,
) -> Object:
    """Store an Experiment, or apply its edits to the stored one of that name, and return it.

    `location` is given only for this machine, and only there may the code change. With `restrict`,
    a new Experiment's pods are fitted to that Pod Security level.
    """
    obj = submission.as_stored(written)
    obj["metadata"]["namespace"] = client.namespace or obj["metadata"]["namespace"]
    is_same = partial(_is_same, client, obj, location, allow_changed_code)
    obj = await submission.named(client.cluster, obj, is_same, take_name)
    stored = await client.cluster.get(EXPERIMENT, Key.of(obj))
    if stored is None:
        return await client.cluster.create(EXPERIMENT, restricted(obj) if restrict else obj)

    editing.refuse_study(stored)
    accepted = await last_accepted(client.cluster, stored)
    obj = with_earlier_values(restricted(obj) if is_restricted(stored) else obj, accepted)
    if client.state_folder is None and digest_of(obj) and digest_of(obj) == digest_of(stored):
        obj = with_archive_of(obj, stored)  # Two archives of one function are not equal.
    obj = submission.with_stop_of(obj, stored)
    code = _code_of(client, stored, location)
    has_new_function = not is_same_function(accepted, obj)
    if not (code and allow_changed_code):
        await _refuse_changed_code(client, obj, code, has_new_function=has_new_function)
    if problems := await submission.resume_problems(client.cluster, obj, may_change_code=True):
        lines = [f"{name_of(obj)} exists in {client.description}, and cannot go on like this:"]
        lines += map(str, problems)
        if forbidden_edits(accepted, obj, may_change_code=True):
            lines.append(await _how_to_start_warm(client, obj))
        raise BadInput("\n".join(lines))
    if _ran_elsewhere(client, stored, location):
        warnings.warn(
            f"{name_of(obj)} last ran in another folder or with other mounts, and keeps the "
            "results that it had there. If the code or the data differ, use a new name.",
            stacklevel=2,
        )
    notes = revising.annotation_changes(stored, obj)
    if code and (has_new_function or (allow_changed_code and code.changed_files())):
        code.accept_changes(has_new_function=has_new_function)
        notes |= new_request()
    if has_new_function:
        await _give_function_to_trials(client.cluster, stored, obj)
    if obj["spec"] == stored["spec"] and not notes:
        return stored
    edit = partial(revising.spec_changes, written=obj)
    return await editing.apply(client.cluster, stored, edit, notes, may_change_code=True)


async def _refuse_changed_code(
    client: Client, obj: Object, code: ExperimentCode | None, *, has_new_function: bool
) -> None:
    try:
        if code:
            code.check()
    except ChangedCode as error:
        raise ChangedCode(f"{error}\n{await _how_to_start_warm(client, obj)}") from None
    if has_new_function:
        advice = await _how_to_start_warm(client, obj)
        together = " To rank them together, pass allow_changed_code=True." if code else ""
        raise BadInput(
            f"{name_of(obj)} was started with another function, or with other data, constants or "
            "modules, so its results would not be this one's. Use a new name. To go on with it as "
            f"it was, use pykatib.get(...).wait().{together}\n{advice}"
        )


async def _how_to_start_warm(client: Client, obj: Object) -> str:
    others = await client.cluster.list(EXPERIMENT, Selector(obj["metadata"]["namespace"]))
    return Successor.of(obj, set(map(name_of, others.items))).by_tune()


def _is_same(
    client: Client,
    obj: Object,
    location: RunLocation | None,
    allow_changed_code: bool,
    stored: Object,
) -> bool:
    if _ran_elsewhere(client, stored, location):
        return False
    fitted = restricted(obj) if is_restricted(stored) else obj
    if not is_same_search(stored, with_archive_of(fitted, stored)):
        return False
    code = _code_of(client, stored, location)
    has_changed = digest_of(stored) != digest_of(obj) or bool(code and code.changed_files())
    return allow_changed_code or not has_changed


def _code_of(client: Client, stored: Object, location: RunLocation | None) -> ExperimentCode | None:
    if location is None or client.state_folder is None:
        return None
    return ExperimentCode(client.state_folder, stored, location.folder)


async def _give_function_to_trials(cluster: Cluster, stored: Object, newest: Object) -> None:
    """Make an Experiment's interrupted Trials call another function."""
    for trial in await unfinished_trials(cluster, stored):
        holder = {"spec": {"trialTemplate": {"trialSpec": trial["spec"]["runSpec"]}}}
        job = with_archive_of(holder, newest)["spec"]["trialTemplate"]["trialSpec"]
        await cluster.update(TRIAL, {**trial, "spec": {**trial["spec"], "runSpec": job}})


def _ran_elsewhere(client: Client, stored: Object, location: RunLocation | None) -> bool:
    """Tell whether it last ran in another folder or with other mounts, and so maybe other code."""
    if location is None or client.state_folder is None:
        return False
    last = StateFolder(client.state_folder).location_of(uid_of(stored))
    return last is not None and (last.folder, last.mounts) != (location.folder, location.mounts)
