"""`katib describe`."""

from collections.abc import AsyncIterator, Iterable, Iterator

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table

from katib_api.kube.conditions import FAILED
from katib_api.kube.interface import Key
from katib_api.kube.objects import labels_of, name_of, status_of
from katib_api.kube.pod_state import container_statuses
from katib_api.models import labels
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import EXPERIMENT, TRIAL, Object
from katib_api.results.best import aim_in_words, constraints_in_words
from katib_api.results.columns import objective_of
from katib_api.results.plan import initial_trial_count, loans_to
from katib_api.results.pods import events_of, pods_of
from katib_api.results.series import series_of
from katib_api.results.totals import commonest_causes
from katib_api.results.trial_state import METRICS_UNAVAILABLE, TrialState
from pykatib._cli import terminal
from pykatib._cli.best import best_block, files_lines, value_lines
from pykatib._cli.status import headline, series_line, time_left, trial_counts
from pykatib._cli.terminal import new_table, stdout, text, time_between
from pykatib._client.client import Source
from pykatib._local.state_folder import BARE_JOB_KINDS

_MOST_EVENTS = 15


async def describe(source: Source, name: str) -> None:
    obj = await source.find(name, [EXPERIMENT, TRIAL, *BARE_JOB_KINDS])
    terminal.print_block(stdout, headline(obj, is_attended=source.is_attended(obj)))
    async for section in _sections(source, obj):
        stdout.print()
        for block in section:
            terminal.print_block(stdout, block)


async def _sections(source: Source, obj: Object) -> AsyncIterator[list[RenderableType]]:
    is_attended = source.is_attended(obj)
    warnings = list(status_of(obj).get("warnings") or [])
    sections: list[Iterable[RenderableType]] = []
    if obj["kind"] == EXPERIMENT.name:
        trials = await source.trials_of(obj)
        warnings += [w for trial in trials for w in status_of(trial.object).get("warnings") or []]
        best = best_block(stdout, obj)
        result = [best] if best else map(series_line, series_of(obj))
        sections += [_search(obj, is_attended), result, _failures(trials)]
    elif obj["kind"] == TRIAL.name:
        sections += [_titled("Values", value_lines(TrialState.of(obj).assignments)), _metrics(obj)]
        code = labels_of(obj).get(labels.CODE_VERSION)
        version: list[RenderableType] = [text(f"Its code: {code}")] if code else []
        sections += [map(series_line, series_of(obj)), version + files_lines(source, Key.of(obj))]
    if obj["kind"] != EXPERIMENT.name:
        sections.append(_pods(await pods_of(source.cluster, obj), is_attended))
    lines = [text(f"  {warning}", "yellow") for warning in list(dict.fromkeys(warnings))[:10]]
    sections += [_titled("Warnings", *lines), _events(await events_of(source.cluster, obj))]
    for section in map(list, sections):
        if section:
            yield section


def _titled(title: str, *blocks: RenderableType) -> list[RenderableType]:
    return [text(title, "bold"), *blocks] if blocks else []


def _titled_table(title: str, table: Table) -> list[RenderableType]:
    return _titled(title, Padding.indent(table, 2)) if table.row_count else []


def _search(experiment: Object, is_attended: bool) -> Iterator[RenderableType]:
    spec, status = experiment.get("spec") or {}, status_of(experiment)
    objective = objective_of(experiment)
    aim = aim_in_words(objective) + ("" if objective.goal is None else f", goal {objective.goal}")
    budget = f" of at most {spec['maxTrialCount']}" if spec.get("maxTrialCount") else ""
    counts = trial_counts(experiment, is_attended=is_attended)
    taken = time_between(status.get("startTime"), status.get("completionTime"))
    times = (taken if is_attended or "completionTime" in status else "", time_left(experiment))
    given = initial_trial_count(experiment)
    loans = (
        f"from {name}" if count is None else f"{count} from {name}"
        for name, count in loans_to(experiment).items()
    )
    facts = {
        "Namespace": experiment["metadata"]["namespace"],
        "Objective": aim if value_at(spec, "objective", "objectiveMetricName") else "",
        "Within": ", ".join(constraints_in_words(objective)),
        "Algorithm": value_at(spec, "algorithm", "algorithmName"),
        "Code": labels_of(experiment).get(labels.CODE_VERSION),
        "Begins": given and f"with the values given for {given} of its trials",
        "Borrows": ", ".join(loans),
        "Trials": f"{status.get('trials', 0)}{budget}: {counts}",
        "Time": "; ".join(filter(None, times)),
    }
    for label, value in facts.items():
        if value:
            yield text(f"{label:<11}", "bold") + text(str(value))


def _failures(trials: list[TrialState]) -> list[RenderableType]:
    failed = [trial for trial in trials if trial.state in (FAILED, METRICS_UNAVAILABLE)]
    causes = commonest_causes(failed, sum(trial.is_finished for trial in trials), most=5)
    return _titled("Failures", *(text(f"  {cause.message}", "red") for cause in causes))


def _metrics(trial: Object) -> list[RenderableType]:
    metrics = value_at(trial, "status", "observation", "metrics") or []
    columns = {"NAME": "name", "MIN": "min", "MAX": "max", "LATEST": "latest"}
    if any(metric.get("value") for metric in metrics):
        columns["AT THE OBJECTIVE'S STEP"] = "value"
    table = new_table(*columns)
    for metric in metrics:
        table.add_row(*(text(metric.get(key, "")) for key in columns.values()))
    return _titled_table("Metrics", table)


def _pods(pods: list[Object], is_attended: bool) -> list[RenderableType]:
    table = new_table("NAME", "PHASE", "RESTARTS")
    for pod in pods:
        restarts = sum(status.get("restartCount", 0) for status in container_statuses(pod))
        phase = status_of(pod).get("phase", "Pending")
        is_true = is_attended or phase in ("Succeeded", "Failed")
        table.add_row(text(name_of(pod)), phase if is_true else "Stopped", str(restarts))
    return _titled_table("Pods", table)


def _events(events: list[Object]) -> list[RenderableType]:
    table = new_table("AGE", "REASON", "MESSAGE")
    for event in events[-_MOST_EVENTS:]:
        style = "yellow" if event.get("type") == "Warning" else ""
        table.add_row(
            time_between(event.get("lastTimestamp") or event["metadata"]["creationTimestamp"]),
            text(event.get("reason", ""), style),
            text(event.get("message", "")),
        )
    return _titled_table("Events", table)
