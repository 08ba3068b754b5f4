"""`katib suspend`, `stop`, `delete` and `export`."""

from katib_api.kube.objects import owner_uid
from katib_api.models.kinds import EXPERIMENT
from katib_api.results import editing, export
from pykatib._client.client import Client
from pykatib._display.terminal import print_data, stderr, text
from pykatib._errors import BadInput
from pykatib._local.state_folder import StateFolder

# What to say while a process is running the Experiment, and while none is.
_OUTCOMES: dict[editing.Edit, tuple[str, str]] = {
    editing.suspend: (
        "is suspended. Running trials are left to finish, and no new one starts.",
        "is marked as suspended. Nothing is running it, so no trial was about to start.",
    ),
    editing.stop: (
        "is stopping. Its running trials are killed, and its results are kept.",
        "is marked as stopped. Nothing is running it, so it still shows as Interrupted.",
    ),
}


async def change(client: Client, name: str, edit: editing.Edit) -> None:
    edited = await editing.apply(client.cluster, await client.find(name, [EXPERIMENT]), edit)
    if_running, if_idle = _OUTCOMES[edit]
    stderr.print(text(f"{name} {if_idle if client.idle_state(edited) else if_running}"))


async def delete(client: Client, name: str) -> None:
    kinds = [EXPERIMENT, *client.job_kinds]
    obj = await client.find(name, kinds)
    if owner_uid(obj) and obj["kind"] != EXPERIMENT.name:
        raise BadInput(f"{name} is part of something larger, such as an Experiment. Delete that.")
    if client.state_folder:
        from pykatib._local.removal import remove
        from pykatib._packaging.embedding import discard_unused

        state = StateFolder(client.state_folder)
        await remove(state, client.cluster, obj)
        with state.exclusive():
            await discard_unused(state.path, client.cluster)
    else:
        await client.cluster.delete(next(k for k in kinds if k.name == obj["kind"]), obj)
    rest = (
        ", with its trials, their metrics and their logs" if obj["kind"] == EXPERIMENT.name else ""
    )
    stderr.print(text(f"{obj['kind']} {name} is deleted{rest}."))


async def print_export(client: Client, name: str, *, as_json: bool) -> None:
    view = await client.find_view(name)
    print_data((export.as_json if as_json else export.as_csv)(view, view.rows))
