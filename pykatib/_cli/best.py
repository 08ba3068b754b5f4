"""`katib best`, and the last words of `katib run`."""

from collections.abc import Sequence

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table

from katib_api.kube.interface import Key
from katib_api.kube.objects import name_of, status_of
from katib_api.models.experiment import ExperimentStatus, OptimalTrial
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.models.problems import nearest
from katib_api.models.tuning import Objective
from katib_api.results.best import constraints_in_words, front_of, why_best_is_partial
from katib_api.results.columns import columns_of, is_parameter, objective_of
from katib_api.results.ranking import Ranking
from katib_api.results.series import series_of
from katib_api.results.states import has_ended
from katib_api.results.totals import optimal
from katib_api.results.trial_state import TrialState
from katib_api.results.trials import additional_metrics, row_of, rows_of
from katib_controller.local.folders import written_folders
from pykatib._cli import terminal
from pykatib._cli.status import headline, series_line
from pykatib._cli.terminal import fitted_table, stderr, stdout, text, warn
from pykatib._cli.trial_table import value_cell
from pykatib._client.client import Source
from pykatib._errors import BadInput


async def print_best(
    source: Source, name: str, trial: str | None, form: str, job_name: str | None
) -> bool:
    """Whether there was a trial to print."""
    experiment = await source.find(name, [EXPERIMENT])
    is_front = trial is None and bool(objective_of(experiment).additional_objectives)
    if trial is None:
        found, scored = await _optimal_trials(source, experiment), experiment
    else:
        chosen = _chosen(experiment, await source.trials_of(experiment), trial)
        found, scored = [optimal(chosen, Ranking.of(experiment))], chosen.object
    if not found:
        stderr.print(text(why_no_best(experiment)))
        stderr.print(headline(experiment, is_attended=source.is_attended(experiment)))
    elif form == "json":
        series = [counted.to_json() for counted in series_of(scored)]
        records = [one.to_json() | ({"series": series} if series else {}) for one in found]
        terminal.print_json(records if is_front else records[0])
    elif form == "text" and is_front:
        block = _front_block(stdout, experiment, found, len(found))
        terminal.print_block(stdout, Group(block, *_remarks(scored)))
    elif form == "text":
        title = "Best trial" if trial is None else "Trial"
        block = _trial_block(title, experiment, found[0])
        terminal.print_block(stdout, Group(block, *_remarks(scored)))
        for line in files_lines(source, Key.of(experiment)._replace(name=found[0].best_trial_name)):
            stderr.print(line)
    elif is_front:
        raise BadInput(
            f"{name} has several objectives, so the choice among its Pareto front is yours. See it "
            f"without -o, and name a trial, as in --trial {found[0].best_trial_name}."
        )
    else:
        from pykatib._cli.winner import print_winner

        await print_winner(source, experiment, found[0], form, job_name)
    if found and form != "text" and (why := why_best_is_partial(scored)):
        warn(why)
    if found and trial is None and not has_ended(experiment):
        best = "Pareto front" if is_front else "best trial"
        warn(f"{name} has not ended, so this is only its {best} so far.")
    return bool(found)


def best_block(console: Console, experiment: Object) -> RenderableType | None:
    status = ExperimentStatus.model_validate(status_of(experiment))
    if front := status.pareto_optimal_trials:
        block = _front_block(console, experiment, front, status.trials_pareto_optimal or len(front))
    elif best := status.current_optimal_trial:
        block = _trial_block("Best trial", experiment, best)
    else:
        return None
    return Group(block, *_remarks(experiment))


def files_lines(source: Source, trial: Key) -> list[RenderableType]:
    folders = written_folders(source.state_folder, trial) if source.state_folder else []
    return [text(f"Its files: {folder}") for folder in folders]


def why_no_best(experiment: Object) -> str:
    if outside := status_of(experiment).get("trialsOutsideConstraints"):
        limits = ", ".join(constraints_in_words(objective_of(experiment)))
        results = "its one result is" if outside == 1 else f"its {outside} results are"
        which = "full result" if status_of(experiment).get("trialsPartial") else "trial"
        return f"No {which} of {name_of(experiment)} is within {limits}: {results} outside."
    return f"No trial of {name_of(experiment)} has given a result."


def value_lines(values: dict[str, str]) -> RenderableType:
    grid = Table.grid(padding=(0, 1))
    for _ in range(3):
        grid.add_column(overflow="fold")
    for name, value in values.items():
        grid.add_row(text(name), "=", text(value))
    return Padding.indent(grid, 2)


async def _optimal_trials(source: Source, experiment: Object) -> list[OptimalTrial]:
    status, objective = (
        ExperimentStatus.model_validate(status_of(experiment)),
        objective_of(experiment),
    )
    if not objective.additional_objectives:
        return [status.current_optimal_trial] if status.current_optimal_trial else []
    listed = status.pareto_optimal_trials or []
    if len(listed) >= (status.trials_pareto_optimal or 0):
        return listed
    trials = {trial.name: trial for trial in await source.trials_of(experiment)}
    whole = front_of(experiment, rows_of(experiment, trials.values()))
    ranking = Ranking.of(experiment)
    return max(listed, [optimal(trials[row.name], ranking) for row in whole], key=len)


def _chosen(experiment: Object, trials: list[TrialState], name: str) -> TrialState:
    """The user may take any trial that has a result, but is told if it is a poor choice."""
    trial = next((trial for trial in trials if trial.name == name), None)
    if trial is None:
        meant = nearest(name, [trial.name for trial in trials])
        fix = (
            f"Did you mean {meant}?" if meant else f"`katib get {name_of(experiment)}` lists them."
        )
        raise BadInput(f"{name_of(experiment)} has no trial named {name}. {fix}")
    row = row_of(trial, Ranking.of(experiment))
    if not (trial.is_result or row.shortfalls):
        raise BadInput(f"{name} has no result: it is {trial.state}. Name another trial.")
    front = [other.name for other in front_of(experiment, rows_of(experiment, trials))]
    if row.shortfalls:
        warn(f"{name} cannot be the best. {' '.join(row.shortfalls)}")
    elif row.why_partial:
        warn(f"{name} has a partial result. {row.why_partial}")
    elif front and name not in front:
        warn(f"{name} is not on the Pareto front: another trial beats it.")
    return trial


def _remarks(scored: Object) -> list[RenderableType]:
    """Return what a result is to be read with. `scored` is its Experiment, or its Trial."""
    why = why_best_is_partial(scored)
    return [*([text(why, "yellow")] if why else []), *map(series_line, series_of(scored))]


def _results(objective: Objective, trial: OptimalTrial) -> dict[str, str]:
    values = additional_metrics(objective, trial.to_json())
    values[objective.objective_metric_name] = str(trial.objective_value)
    return {name: values.get(name, "(missing)") for name in objective.deciding_metric_names}


def _values(trial: OptimalTrial) -> dict[str, str]:
    return {assignment.name: assignment.value for assignment in trial.parameter_assignments}


def _trial_block(title: str, experiment: Object, trial: OptimalTrial) -> RenderableType:
    results = _results(objective_of(experiment), trial).items()
    outcome = text(", ".join(f"{name} = {value}" for name, value in results), "bold")
    return Group(text(f"{title} {trial.best_trial_name}: ") + outcome, value_lines(_values(trial)))


def _front_block(
    console: Console, experiment: Object, front: Sequence[OptimalTrial], size: int
) -> RenderableType:
    objective = objective_of(experiment)
    parameters = [column.name for column in columns_of(experiment, []) if is_parameter(column)]
    headers = ["TRIAL", *objective.deciding_metric_names, *parameters]
    lines = [
        [
            text(trial.best_trial_name),
            *(text(value, "bold") for value in _results(objective, trial).values()),
            *(value_cell(console, value) for value in map(_values(trial).get, parameters)),
        ]
        for trial in front
    ]
    last_parameter_first = reversed(range(len(headers) - len(parameters), len(headers)))
    title = f"Pareto front of {size} {'trial' if size == 1 else 'trials'}"
    if len(front) < size:
        title += f", of which `katib best` lists all, and these are {len(front)}"
    return Group(text(f"{title}:"), fitted_table(console, headers, lines, last_parameter_first))
