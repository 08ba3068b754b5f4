"""`katib best`."""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from rich.console import Group, RenderableType

from katib_api.kube.interface import Key
from katib_api.kube.objects import name_of
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.models.problems import nearest
from katib_api.results.best import why_best_is_partial, why_no_best
from katib_api.results.fields import series_of
from katib_api.results.noise import luck_of
from katib_api.results.schemas import TrialRow
from katib_api.results.states import has_ended
from katib_api.results.totals import optimal
from katib_api.results.trial_state import TrialState
from katib_api.results.view import ExperimentView
from katib_controller.local.folders import written_folders
from pykatib._client.client import Client
from pykatib._display import terminal
from pykatib._display.best import best_block, trial_block
from pykatib._display.status import headline, series_line
from pykatib._display.terminal import stderr, stdout, text, warn
from pykatib._errors import BadInput


async def print_best(
    client: Client,
    name: str,
    trial: str | None,
    form: str,
    job_name: str | None,
    fetch: Callable[[Client, str], Awaitable[bool]] | None = None,
) -> bool:
    """Print the best trial, the front or a chosen trial, and return whether there was one.

    With `fetch`, which copies a trial's files, it must have files too.
    """
    experiment = await client.find(name, [EXPERIMENT])
    view = ExperimentView(experiment, idle=client.idle_state(experiment))
    is_front = trial is None and bool(view.objective.additional_objectives)
    if is_front or trial is not None:  # Otherwise the status has it all, and Trials may be many.
        view = await client.view(experiment)
    found = view.best_trials if trial is None else [_chosen(view, trial)]
    if not found:
        stderr.print(text(why_no_best(experiment)))
        stderr.print(headline(experiment, view.idle))
        return False
    scored, first = experiment if trial is None else found[0].object, view.trials.row(found[0])
    if is_front and (fetch or form not in ("json", "text")):
        raise BadInput(
            f"{name} has several objectives, so the choice among its Pareto front is yours. See it "
            f"without {'--files' if fetch else '-o'}, and name a trial, as in --trial {first.name}."
        )
    if form == "json":
        series = [counted.to_json() for counted in series_of(scored)]
        records = [optimal(one, view.trials.ranking).to_json() for one in found]
        recorded = (trial is None and value_at(experiment, "status", "currentOptimalTrial")) or {}
        records[0] |= {key: recorded[key] for key in ("estimate", "luck") if key in recorded}
        records = [record | ({"series": series} if series else {}) for record in records]
        if not is_front and (baseline := value_at(experiment, "status", "baseline")):
            records[0]["baseline"] = baseline
        terminal.print_json(records if is_front else records[0])
    elif form == "text":
        block = best_block(stdout, experiment, view.best_rows) if trial is None else None
        terminal.print_block(stdout, block or _chosen_block(experiment, first))
        for line in () if is_front or fetch else files_lines(client, experiment, first.name):
            stderr.print(line)
    else:
        from pykatib._cli.winner import print_winner

        await print_winner(client, experiment, first, form, job_name)
    doubts = filter(None, [why_best_is_partial(experiment), luck_of(experiment)])
    for doubt in doubts if trial is None and form != "text" else ():
        warn(doubt)
    if trial is None and not has_ended(experiment):
        best = "Pareto front" if is_front else "best trial"
        warn(f"{name} has not ended, so this is only its {best} so far.")
    if fetch is None:
        return True
    return await fetch(replace(client, namespace=Key.of(experiment).namespace), first.name)


def files_lines(client: Client, obj: Object, trial: str) -> list[RenderableType]:
    """Say where a trial's files are. `obj` is the Trial or its Experiment."""
    key = Key(Key.of(obj).namespace, trial)
    if client.state_folder:
        places = list(map(str, written_folders(client.state_folder, key)))
    else:
        command = f"katib files {trial} --cluster -n {key.namespace}"
        stored = value_at(obj, "spec", "artifacts") or {}
        places = [command] if stored.get("claimName") or stored.get("url") else []
    return [text(f"Its files: {place}") for place in places]


def _chosen_block(experiment: Object, row: TrialRow) -> RenderableType:
    return Group(trial_block("Trial", experiment, row), *map(series_line, row.series))


def _chosen(view: ExperimentView, name: str) -> TrialState:
    """Return the trial of that name if it has a result, and warn if it is a poor choice."""
    trials = {trial.name: trial for trial in (*view.trials.in_order, *view.best_trials)}
    experiment = name_of(view.experiment)
    if name not in trials:
        meant = nearest(name, list(trials))
        fix = f"Did you mean {meant}?" if meant else f"`katib get {experiment}` lists them."
        raise BadInput(f"{experiment} has no trial named {name}. {fix}")
    trial, row = trials[name], view.trials.row(trials[name])
    if not (trial.is_result or row.violations):
        raise BadInput(f"{name} has no result: it is {trial.state}. Name another trial.")
    if row.violations:
        warn(f"{name} cannot be the best. {' '.join(row.violations)}")
    elif row.why_partial:
        warn(f"{name} has a partial result. {row.why_partial}")
    elif view.front and name not in view.front:
        warn(f"{name} is not on the Pareto front: another trial beats it.")
    return trial
