"""`katib describe`."""

from collections.abc import Iterable, Iterator

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table

from katib_api.kube.objects import labels_of, name_of, status_of
from katib_api.models import labels
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import EXPERIMENT, TRIAL, Object
from katib_api.models.study import is_study
from katib_api.results.detail import event_notes, replica_of
from katib_api.results.fields import (
    describe_constraints,
    describe_objectives,
    initial_trial_count,
    objective_of,
    prior_trial_counts,
    series_of,
)
from katib_api.results.overview import failures_of, warnings_of
from katib_api.results.pods import events_of, pods_of
from katib_api.results.ranking import Ranking
from katib_api.results.rows import as_interrupted, row_of
from katib_api.results.states import State
from katib_api.results.trial_index import TrialIndex
from katib_api.results.trial_state import TrialState
from katib_api.results.view import ExperimentView
from pykatib._cli.best import files_lines
from pykatib._client.client import Client
from pykatib._display import terminal
from pykatib._display.best import best_block, value_lines
from pykatib._display.compute import compute_facts
from pykatib._display.status import headline, series_line, time_left, trial_counts, trial_time
from pykatib._display.terminal import new_table, stdout, text, time_between
from pykatib._local.state_folder import BARE_JOB_KINDS

_MOST_EVENTS = 15


async def describe(client: Client, name: str) -> None:
    obj = await client.find(name, [EXPERIMENT, TRIAL, *BARE_JOB_KINDS])
    terminal.print_block(stdout, headline(obj, client.idle_state(obj)))
    for section in filter(None, map(list, await _sections(client, obj))):
        stdout.print()
        for block in section:
            terminal.print_block(stdout, block)


async def _sections(client: Client, obj: Object) -> list[Iterable[RenderableType]]:
    idle, trials = client.idle_state(obj), TrialIndex()
    sections: list[Iterable[RenderableType]] = []
    if obj["kind"] == EXPERIMENT.name:
        view = await client.view(obj)
        trials = view.trials
        best = best_block(stdout, obj)
        result = [best] if best else map(series_line, series_of(obj))
        sections += [_search(view), result, _failures(trials)]
    elif obj["kind"] == TRIAL.name:
        sections += [_titled("Values", value_lines(TrialState.of(obj).assignments)), _metrics(obj)]
        code = labels_of(obj).get(labels.CODE_VERSION)
        version: list[RenderableType] = [text(f"Its code: {code}")] if code else []
        files = files_lines(client, obj, name_of(obj))
        sections += [map(series_line, series_of(obj)), _training(obj, idle) + version + files]
    if obj["kind"] != EXPERIMENT.name:
        sections.append(_pods(await pods_of(client.cluster, obj), idle))
    lines = [text(f"  {warning}", "yellow") for warning in warnings_of(obj, trials.in_order)]
    return [*sections, _titled("Warnings", *lines), _events(await events_of(client.cluster, obj))]


def _titled(title: str, *blocks: RenderableType) -> list[RenderableType]:
    return [text(title, "bold"), *blocks] if blocks else []


def _titled_table(title: str, table: Table) -> list[RenderableType]:
    return _titled(title, Padding.indent(table, 2)) if table.row_count else []


def _search(view: ExperimentView) -> Iterator[RenderableType]:
    experiment, idle = view.experiment, view.idle
    spec, status = experiment.get("spec") or {}, status_of(experiment)
    objective = objective_of(experiment)
    objectives = describe_objectives(objective) + (
        "" if objective.goal is None else f", goal {objective.goal}"
    )
    objectives += ", noisy" if objective.noisy else ""
    budget = f" of at most {spec['maxTrialCount']}" if spec.get("maxTrialCount") else ""
    counts = trial_counts(experiment, idle)
    taken = time_between(status.get("startTime"), status.get("completionTime"))
    times = (taken if not idle or "completionTime" in status else "", time_left(experiment))
    given = initial_trial_count(experiment)
    priors = (
        f"from {name}" if count is None else f"{count} from {name}"
        for name, count in prior_trial_counts(experiment).items()
    )
    stopping = value_at(spec, "earlyStopping", "algorithmName")
    facts = {
        "Namespace": experiment["metadata"]["namespace"],
        "Objective": objectives if value_at(spec, "objective", "objectiveMetricName") else "",
        "Within": ", ".join(describe_constraints(objective)),
        "Algorithm": value_at(spec, "algorithm", "algorithmName"),
        "Stopping": stopping and f"early, by {stopping}",
        "Run by": is_study(experiment) and "a loop in Python, as a pykatib.Study",
        "Code": labels_of(experiment).get(labels.CODE_VERSION),
        "Begins": given and f"with the values given for {given} of its trials",
        "Borrows": ", ".join(priors),
        "Trials": f"{status.get('trials', 0)}{budget}: {counts}",
        "Time": "; ".join(filter(None, times)),
        **compute_facts(view),
    }
    for label, value in facts.items():
        if value:
            yield text(f"{label:<11}", "bold") + text(str(value))


def _training(trial: Object, idle: State | None) -> list[RenderableType]:
    row = row_of(TrialState.of(trial), Ranking())
    row = as_interrupted(row) if idle else row
    if not row.started:
        return []
    pauses = " without pauses" if row.was_paused else ""
    steps = f", to step {row.steps:,}" if row.steps and not row.is_in_a_run else ""
    return [text(f"Its time: {trial_time(row)}{pauses}{steps}")]


def _failures(trials: TrialIndex) -> list[RenderableType]:
    return _titled("Failures", *(text(f"  {one.message}", "red") for one in failures_of(trials)))


def _metrics(trial: Object) -> list[RenderableType]:
    metrics = value_at(trial, "status", "observation", "metrics") or []
    columns = {"NAME": "name", "MIN": "min", "MAX": "max", "LATEST": "latest"}
    if any(metric.get("value") for metric in metrics):
        columns["AT THE OBJECTIVE'S STEP"] = "value"
    table = new_table(*columns)
    for metric in metrics:
        table.add_row(*(text(metric.get(key, "")) for key in columns.values()))
    return _titled_table("Metrics", table)


def _pods(pods: list[Object], idle: State | None) -> list[RenderableType]:
    table = new_table("NAME", "PHASE", "RESTARTS")
    for replica in (replica_of(pod, is_idle=bool(idle)) for pod in pods):
        table.add_row(text(replica.name), replica.phase, str(replica.restarts))
    return _titled_table("Pods", table)


def _events(events: list[Object]) -> list[RenderableType]:
    table = new_table("AGE", "REASON", "MESSAGE")
    for note in event_notes(events[-_MOST_EVENTS:]):
        style = "yellow" if note.kind == "Warning" else ""
        table.add_row(time_between(note.time), text(note.reason, style), text(note.message))
    return _titled_table("Events", table)
