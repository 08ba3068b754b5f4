"""Creates an Experiment, here or on a cluster, or resumes the one that is there."""

import warnings
from functools import partial

from katib_api.kube.interface import Cluster, Key
from katib_api.kube.objects import add_metadata, name_of, uid_of
from katib_api.models import labels
from katib_api.models.kinds import EXPERIMENT, TRIAL, Object
from katib_api.results import editing
from katib_api.validation.edits import forbidden_edits
from pykatib._api.pod_security import is_restricted, restricted
from pykatib._client.client import Client
from pykatib._errors import BadInput
from pykatib._local import submission
from pykatib._local.code_version import ExperimentCode, unfinished_trials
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

    code = _code_of(client, stored, location)
    has_new_function = digest_of(stored) != digest_of(obj)
    if code and not allow_changed_code:
        code.check()
    if has_new_function and not allow_changed_code:
        together = " To rank them together, pass allow_changed_code=True." if code else ""
        raise BadInput(
            f"{name_of(obj)} was started with another function, or with other data or modules, so "
            "its results would not be this one's. Use a new name. To go on with it as it was, "
            f"use pykatib.get(...).wait().{together}"
        )
    newest, obj = obj, _comparable(obj, stored, client)
    if stored["spec"].get("stop"):  # The call that started it must still give its results.
        obj["spec"] = {"stop": True, **obj["spec"]}
    if problems := await submission.resume_problems(client.cluster, obj):
        heading = f"{name_of(obj)} exists in {client.description}, and cannot go on like this:"
        raise BadInput("\n".join([heading, *map(str, problems)]))
    if _ran_elsewhere(client, stored, location):
        warnings.warn(
            f"{name_of(obj)} last ran in another folder or with other mounts, and keeps the "
            "results that it had there. If the code or the data differ, use a new name.",
            stacklevel=2,
        )
    if code and (has_new_function or (allow_changed_code and code.changed_files())):
        code.accept_changes(has_new_function=has_new_function)
        stored = await submission.request_resume(client.cluster, stored)
    if has_new_function:
        stored = await _with_function_of(client.cluster, stored, newest)
        obj = with_archive_of(obj, newest)
    changes = {key: obj["spec"].get(key) for key in stored["spec"] | obj["spec"]}
    if obj["spec"] == stored["spec"]:
        return stored
    return await editing.apply(client.cluster, stored, lambda _: changes)


def _is_same(
    client: Client,
    obj: Object,
    location: RunLocation | None,
    allow_changed_code: bool,
    stored: Object,
) -> bool:
    if _ran_elsewhere(client, stored, location):
        return False
    if forbidden_edits(stored, _comparable(obj, stored, client)):
        return False
    code = _code_of(client, stored, location)
    has_changed = digest_of(stored) != digest_of(obj) or bool(code and code.changed_files())
    return allow_changed_code or not has_changed


def _code_of(client: Client, stored: Object, location: RunLocation | None) -> ExperimentCode | None:
    if location is None or client.state_folder is None:
        return None
    return ExperimentCode(client.state_folder, stored, location.folder)


async def _with_function_of(cluster: Cluster, stored: Object, newest: Object) -> Object:
    """Make an Experiment, and its interrupted Trials, call another function."""
    for trial in await unfinished_trials(cluster, stored):
        holder = {"spec": {"trialTemplate": {"trialSpec": trial["spec"]["runSpec"]}}}
        job = with_archive_of(holder, newest)["spec"]["trialTemplate"]["trialSpec"]
        await cluster.update(TRIAL, {**trial, "spec": {**trial["spec"], "runSpec": job}})
    changed = with_archive_of(stored, newest)
    add_metadata(changed, "annotations", {labels.FUNCTION_DIGEST: digest_of(newest) or ""})
    return await cluster.update(EXPERIMENT, changed)


def _ran_elsewhere(client: Client, stored: Object, location: RunLocation | None) -> bool:
    """Tell whether it last ran in another folder or with other mounts, and so maybe other code."""
    if location is None or client.state_folder is None:
        return False
    last = StateFolder(client.state_folder).location_of(uid_of(stored))
    return last is not None and (last.folder, last.mounts) != (location.folder, location.mounts)


def _comparable(obj: Object, stored: Object, client: Client) -> Object:
    """Return `obj` with the stored function, which is compared by its digest, and its user."""
    obj = restricted(obj) if is_restricted(stored) else obj
    is_other = digest_of(obj) and (not client.state_folder or digest_of(obj) != digest_of(stored))
    return with_archive_of(obj, stored) if is_other else obj
