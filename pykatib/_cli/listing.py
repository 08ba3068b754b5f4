"""`katib get`."""

from rich.table import Table

from katib_api.kube.objects import name_of, owner_uid
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import EXPERIMENT, PYTORCHJOB, TFJOB, Object
from katib_api.results.best import front_of, optimal_names, why_best_is_partial
from katib_api.results.columns import objective_of
from katib_api.results.trials import rows_of
from pykatib._cli import terminal
from pykatib._cli.status import state_of, trial_counts
from pykatib._cli.terminal import fitted_table, state_text, stderr, stdout, text, time_between
from pykatib._cli.trial_table import trial_table
from pykatib._client.client import Source
from pykatib._local.state_folder import BARE_JOB_KINDS


async def get(source: Source, name: str | None, *, as_json: bool) -> None:
    if name:
        experiment = await source.find(name, [EXPERIMENT])
        trials = await source.trials_of(experiment)
        objects = [experiment, *(trial.object for trial in trials)]
        rows = rows_of(experiment, trials, is_attended=source.is_attended(experiment))
        front = [row.name for row in front_of(experiment, rows)]
        table = trial_table(stdout, experiment, rows, {*(front or optimal_names(experiment))})
    else:
        objects = await source.list_of(EXPERIMENT)
        # A cluster's batch Jobs are mostly none of our business.
        for kind in BARE_JOB_KINDS if source.state_folder else (TFJOB, PYTORCHJOB):
            objects += [job for job in await source.list_of(kind) if not owner_uid(job)]
        table = _overview(source, objects)
    if as_json:
        terminal.print_json(terminal.as_list(objects))
    elif table.row_count:
        terminal.print_block(stdout, table)
        if table.caption:
            stderr.print(text("Pipe this into `less -S` to see it all.", "dim"))
    else:
        stderr.print(
            text(f"{name} has no trials yet." if name else f"Nothing in {source.description}.")
        )


def _overview(source: Source, objects: list[Object]) -> Table:
    headers = ["NAMESPACE", "NAME", "KIND", "STATE", "TRIALS", "BEST", "AGE"]
    rows = []
    for obj in objects:
        rows.append(
            [
                text(obj["metadata"]["namespace"]),
                text(name_of(obj)),
                text(obj["kind"]),
                state_text(state_of(obj, is_attended=source.is_attended(obj))[0]),
                text(_counts(source, obj)),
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
    value = value_at(obj, "status", "currentOptimalTrial", "objectiveValue")
    return f"{objective_of(obj).objective_metric_name}={value}{remark}" if value else ""


def _counts(source: Source, obj: Object) -> str:
    is_experiment = obj["kind"] == EXPERIMENT.name
    return trial_counts(obj, is_attended=source.is_attended(obj)) if is_experiment else ""
