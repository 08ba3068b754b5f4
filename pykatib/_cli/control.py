"""`katib suspend`, `resume`, `stop`, `delete` and `export`."""

from katib_api.kube.objects import owner_uid
from katib_api.models.kinds import EXPERIMENT, PYTORCHJOB, TFJOB
from katib_api.results import editing, export
from katib_api.results.best import verdicts
from katib_api.results.columns import columns_of
from katib_api.results.trials import rows_of
from pykatib._cli.terminal import print_data, stderr, text
from pykatib._client.client import Source
from pykatib._errors import BadInput
from pykatib._local.state_folder import BARE_JOB_KINDS, StateFolder

_TO_RUN = "run its file again, or press Resume in `katib ui`"
# What to say while something is at work on the Experiment, and while nothing is.
_OUTCOMES: dict[editing.Edit, tuple[str, str]] = {
    editing.suspend: (
        "is suspended. Running trials are left to finish, and no new one starts.",
        "is marked as suspended. Nothing is running it, so no trial was about to start.",
    ),
    editing.resume: (
        "goes on.",
        f"is not suspended, but nothing is running it, so no trial will start until you {_TO_RUN}.",
    ),
    editing.stop: (
        "is stopping. Its running trials are killed, and its results are kept.",
        "is marked as stopped, and no trial of it will start again. Nothing is running it, so it "
        f"shows as Interrupted until you {_TO_RUN}.",
    ),
}


async def change(source: Source, name: str, edit: editing.Edit) -> None:
    edited = await editing.apply(source.cluster, await source.find(name, [EXPERIMENT]), edit)
    attended, unattended = _OUTCOMES[edit]
    stderr.print(text(f"{name} {attended if source.is_attended(edited) else unattended}"))


async def delete(source: Source, name: str) -> None:
    # A cluster's batch Jobs are mostly none of our business.
    kinds = [EXPERIMENT, *(BARE_JOB_KINDS if source.state_folder else (TFJOB, PYTORCHJOB))]
    obj = await source.find(name, kinds)
    if owner_uid(obj) and obj["kind"] != EXPERIMENT.name:
        raise BadInput(f"{name} is part of something larger, such as an Experiment. Delete that.")
    if source.state_folder:
        from pykatib._local.removal import remove
        from pykatib._packaging.embedding import discard_unused

        await remove(StateFolder(source.state_folder), source.cluster, obj)
        await discard_unused(source.state_folder, source.cluster)
    else:
        await source.cluster.delete(next(k for k in kinds if k.name == obj["kind"]), obj)
    rest = (
        ", with its trials, their metrics and their logs" if obj["kind"] == EXPERIMENT.name else ""
    )
    stderr.print(text(f"{obj['kind']} {name} is deleted{rest}."))


async def print_export(source: Source, name: str, *, as_json: bool) -> None:
    experiment = await source.find(name, [EXPERIMENT])
    rows = rows_of(
        experiment, await source.trials_of(experiment), is_attended=source.is_attended(experiment)
    )
    columns, judged = columns_of(experiment, rows), verdicts(experiment, rows)
    print_data(export.as_json(rows, judged) if as_json else export.as_csv(rows, columns, judged))
