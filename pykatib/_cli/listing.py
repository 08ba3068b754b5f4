"""`katib get`."""

from rich.table import Table

from katib_api.kube.objects import name_of, owner_uid
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.results.best import recorded_best, why_best_is_partial
from katib_api.results.fields import objective_of
from katib_api.results.noise import describe_best, estimate_of, in_brief, luck_of
from katib_api.results.states import state_of
from pykatib._client.client import Client
from pykatib._display import terminal
from pykatib._display.compute import compute_lines
from pykatib._display.status import trial_counts
from pykatib._display.terminal import fitted_table, state_text, stderr, stdout, text, time_between
from pykatib._display.trial_table import trial_table


async def get(client: Client, name: str | None, *, as_json: bool) -> None:
    if name:
        view = await client.find_view(name)
        objects = [view.experiment, *(trial.object for trial in view.trials.in_order)]
        table = trial_table(stdout, view.experiment, view.rows, {t.name for t in view.best_trials})
    else:
        objects = await client.list_of(EXPERIMENT)
        for kind in client.job_kinds:
            objects += [job for job in await client.list_of(kind) if not owner_uid(job)]
        table = _overview(client, objects)
    if as_json:
        terminal.print_json(terminal.as_list(objects))
    elif table.row_count:
        terminal.print_block(stdout, table)
        if table.caption:
            stderr.print(text("Pipe this into `less -S` to see it all.", "dim"))
        # Beside the table, so that a program which reads it finds only trials.
        for line in filter(
            None, [describe_best(view.experiment), *compute_lines(view)] if name else ()
        ):
            stderr.print(text(line))
    else:
        stderr.print(
            text(f"{name} has no trials yet." if name else f"Nothing in {client.description}.")
        )


def _overview(client: Client, objects: list[Object]) -> Table:
    headers = ["NAMESPACE", "NAME", "KIND", "STATE", "TRIALS", "BEST", "AGE"]
    rows = []
    for obj in objects:
        idle = client.idle_state(obj)
        rows.append(
            [
                text(obj["metadata"]["namespace"]),
                text(name_of(obj)),
                text(obj["kind"]),
                state_text(state_of(obj, idle).name),
                text(trial_counts(obj, idle) if obj["kind"] == EXPERIMENT.name else ""),
                text(_best(obj)),
                text(time_between(obj["metadata"]["creationTimestamp"])),
            ]
        )
    spare = map(headers.index, ("NAMESPACE", "KIND", "AGE", "TRIALS"))
    return fitted_table(stdout, headers, rows, spare)


def _best(obj: Object) -> str:
    remark = " (partial)" if why_best_is_partial(obj) else ""
    if size := value_at(obj, "status", "trialsParetoOptimal"):
        return f"a front of {size}{remark}"
    remark += " (may be luck)" if luck_of(obj) else ""
    value = next((best.objective_value for best in recorded_best(obj)), None)
    value = in_brief(estimate) if (estimate := estimate_of(obj)) else value
    return f"{objective_of(obj).objective_metric_name}={value}{remark}" if value else ""
