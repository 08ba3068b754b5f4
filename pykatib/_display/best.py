"""The best trial, or the Pareto front, as a block of text."""

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table

from katib_api.kube.objects import status_of
from katib_api.models.kinds import Object
from katib_api.results.baseline import describe_gain
from katib_api.results.best import recorded_best, why_best_is_partial
from katib_api.results.columns import columns_of, is_parameter
from katib_api.results.fields import objective_of, series_of
from katib_api.results.noise import describe_noise, estimate_of, in_brief, luck_of
from katib_api.results.ranking import Ranking
from katib_api.results.rows import row_of
from katib_api.results.schemas import TrialRow
from pykatib._display.status import series_line
from pykatib._display.terminal import fitted_table, text
from pykatib._display.trial_table import value_cell


def best_block(
    console: Console, experiment: Object, best: list[TrialRow] | None = None
) -> RenderableType | None:
    """Show `best`, or by default the trials that the status lists. None if there are none."""
    best = best or [row_of(trial, Ranking.of(experiment)) for trial in recorded_best(experiment)]
    if not best:
        return None
    if objective_of(experiment).additional_objectives:
        block = _front_block(console, experiment, best)
    else:
        estimate = estimate_of(experiment)
        row = best[0].model_copy(update={"value": in_brief(estimate)}) if estimate else best[0]
        block = trial_block("Best trial", experiment, row)
    why = why_best_is_partial(experiment)
    warning = [text(why, "yellow")] if why else []
    if noise := describe_noise(experiment):
        warning.append(text(noise, "yellow" if luck_of(experiment) else ""))
    gain = [text(sentence)] if (sentence := describe_gain(experiment)) else []
    return Group(block, *gain, *warning, *map(series_line, series_of(experiment)))


def trial_block(title: str, experiment: Object, row: TrialRow) -> RenderableType:
    results = _results(experiment, row).items()
    outcome = text(", ".join(f"{name} = {value}" for name, value in results), "bold")
    return Group(text(f"{title} {row.name}: ") + outcome, value_lines(row.parameters))


def value_lines(values: dict[str, str]) -> RenderableType:
    grid = Table.grid(padding=(0, 1))
    for _ in range(3):
        grid.add_column(overflow="fold")
    for name, value in values.items():
        grid.add_row(text(name), "=", text(value))
    return Padding.indent(grid, 2)


def _results(experiment: Object, row: TrialRow) -> dict[str, str]:
    objective = objective_of(experiment)
    values = {**row.metrics, objective.objective_metric_name: row.value}
    return {name: values.get(name) or "(missing)" for name in objective.deciding_metric_names}


def _front_block(console: Console, experiment: Object, front: list[TrialRow]) -> RenderableType:
    parameters = [column.name for column in columns_of(experiment, []) if is_parameter(column)]
    headers = ["TRIAL", *objective_of(experiment).deciding_metric_names, *parameters]
    lines = [
        [
            text(row.name),
            *(text(value, "bold") for value in _results(experiment, row).values()),
            *(value_cell(console, value) for value in map(row.parameters.get, parameters)),
        ]
        for row in front
    ]
    last_parameter_first = reversed(range(len(headers) - len(parameters), len(headers)))
    size = max(status_of(experiment).get("trialsParetoOptimal") or 0, len(front))
    title = f"Pareto front of {size} {'trial' if size == 1 else 'trials'}"
    if len(front) < size:
        title += f", of which `katib best` lists all, and these are {len(front)}"
    return Group(text(f"{title}:"), fitted_table(console, headers, lines, last_parameter_first))
