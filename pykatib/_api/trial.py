"""A trial, as the Python API returns it."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from katib_api.jobs.config_files import config_files_of_trial
from katib_api.kube.interface import Key
from katib_api.kube.objects import uid_of
from katib_api.models.declared import layout_of
from katib_api.models.kinds import TRIAL, Object
from katib_api.models.literals import Layout, nest
from katib_api.models.repeats import trial_seed
from katib_api.models.tuning import CountedSeries
from katib_api.results.curves import Point
from katib_api.results.export import as_metric, as_time
from katib_api.results.fields import objective_of
from katib_api.results.noise import describe_noise, estimate_of
from katib_api.results.schemas import TrialRow
from katib_api.results.trial_state import TrialState
from katib_api.results.values import typed_values, value_kinds
from katib_api.results.view import ExperimentView
from pykatib._api.blocking import call
from pykatib._api.curves import as_name, check_metric, read_points
from pykatib._client.client import Client
from pykatib._client.target import Target
from pykatib._errors import Error

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One run of the trainer. Only pykatib makes one: later versions may add fields."""

    # A user's pickle of it must open in later versions, wherever the class is defined by then.
    __module__ = "pykatib"

    name: str
    number: int
    """Its place in the order of creation, from 1. A best trial that has been deleted has 0."""
    state: str
    """Pending, Running, Paused or Interrupted; at the end Succeeded, EarlyStopped, Failed,
    MetricsUnavailable or Killed."""
    parameters: dict[str, Any]
    """Those that are active, nested as the space is, and with its constants."""
    value: float | None
    """The first objective, if the trial has a result. Of `best` under `noisy`, its point's mean."""
    feasible: bool | None
    """Whether that result is within the constraints, and has every objective. None without one."""
    metrics: dict[str, float | str]
    """The objectives and the other metrics; of a paused trial, so far. Some may be text."""
    # Only `best` gets the remark on noise, and is still equal to its entry in `trials`.
    message: str = field(compare=False)
    """Why it waits, is paused or did not succeed, or why its result is partial or not feasible."""
    started: datetime | None
    ended: datetime | None
    partial: bool = False
    """Whether its result is from a run that was stopped early, or on a lower rung of hyperband."""
    series: Sequence[Mapping[str, str]] = ()
    """For each metric read, the objective first: `metric`, the series' `name`, a sample `line`."""
    code_version: str | None = None
    """On this machine, a digest of the code that it ran."""
    seconds: float | None = None
    """How long it ran, without pauses. None while it runs."""
    steps: int | None = None
    """How often it had reported the objective, as it ended or was last paused."""
    seed: int | None = None
    """Its KATIB_TRIAL_SEED, which no other trial of the Experiment has."""
    repeat: bool = False
    """Whether, under `noisy`, it ran to measure a leader."""
    count: int | None = None
    """Of `best` under `noisy`, how many trials `value` is the mean of."""
    standard_error: float | None = None
    """Of that mean, from two trials on."""

    # Where it is stored. It is no field, so `==`, `repr` and `asdict` leave it out, and it holds
    # only plain values, so that a pickle of it needs none of our modules.
    _origin: ClassVar[Mapping[str, Any] | None] = None

    def curve(self, metric: str | None = None) -> list[Point]:
        """Return every point that it has reported of a metric, by default the objective.

        Each has a `step`, a `value` and a `time`. They are read at each call.
        """

        async def read(client: Client, trial: Object) -> list[Point]:
            state, listed = TrialState.of(trial), objective_of(trial).metric_names
            name = listed[0] if metric is None else as_name(metric)
            (curves,) = await read_points(client, [state], [listed[0], name])
            recorded = (each["name"] for each in state.metrics)
            check_metric(name, dict.fromkeys([*listed, *recorded, *curves]), self.name)
            return curves.get(name, [])

        return self._call(read)

    def files(self) -> Path:
        """Return a folder with a copy of its files, such as those that it saved in `trial_dir()`.

        A later call copies only what has changed, and undoes edits there.
        """
        from pykatib._client.files import cached_copy

        return self._call(cached_copy)

    def config_files(self) -> dict[str, str]:
        """Return the text of each config file that it was given, by path."""

        async def read(_: Client, trial: Object) -> dict[str, str]:
            return config_files_of_trial(trial)

        return self._call(read)

    def _call(self, action: Callable[[Client, Object], Awaitable[T]]) -> T:
        """Run an action on the stored Trial, in its state folder or cluster."""
        if (origin := self._origin) is None:
            raise Error(
                f"this copy of {self.name} does not know where it ran. Take the trial from "
                "pykatib.get(NAME).trials."
            )

        async def run(client: Client) -> T:
            trial = await client.cluster.get(TRIAL, Key(origin["namespace"], self.name))
            if trial is None or uid_of(trial) != origin["uid"]:
                raise Error(f"Trial {self.name} has been deleted from {client.description}.")
            return await action(client, trial)

        state = Path(origin["state"])
        return call(
            Target(state, origin["on_cluster"], origin["context"], origin["namespace"]), run
        )


def series_records(series: Iterable[CountedSeries]) -> list[dict[str, str]]:
    return [{"metric": one.metric, "name": one.name, "line": one.line or ""} for one in series]


def trials_of(target: Target, view: ExperimentView, rows: Iterable[TrialRow]) -> list[Trial]:
    factory = TrialFactory(target, view.experiment)
    return [factory.trial(row, view.trials.get(row.name)) for row in rows]


def best_trials_of(target: Target, view: ExperimentView) -> list[Trial]:
    """Return the best trial, with what is known of its noise, or the Pareto front."""
    trials = trials_of(target, view, view.best_rows)
    if trials and (remark := describe_noise(view.experiment)):
        vars(trials[0])["message"] = f"{trials[0].message} {remark}".lstrip()
    if trials and (estimate := estimate_of(view.experiment)):
        error = estimate.standard_error
        vars(trials[0]).update(value=estimate.mean, count=estimate.count, standard_error=error)
    return trials


class TrialFactory:
    """Makes the Trials of one Experiment from their rows."""

    def __init__(self, target: Target, experiment: Object) -> None:
        self._objective = objective_of(experiment).objective_metric_name
        self._kinds, self._layout = value_kinds(experiment), layout_of(experiment)
        self._place = {**vars(target), "state": str(target.state)}

    def trial(self, row: TrialRow, stored: TrialState | None) -> Trial:
        trial = _trial(row, self._objective, self._kinds, self._layout)
        vars(trial)["_origin"] = {**self._place, "uid": stored and uid_of(stored.object)}
        return trial


def _trial(row: TrialRow, objective: str, kinds: Mapping[str, str], layout: Layout) -> Trial:
    reported = {objective: row.value, **row.metrics}
    return Trial(
        name=row.name,
        number=row.number,
        state=row.state,
        parameters=nest(typed_values(row.parameters, kinds), layout),
        value=row.score,
        feasible=row.is_feasible,
        metrics={name: as_metric(text) for name, text in reported.items() if text},
        message=row.remarks,
        started=as_time(row.started),
        ended=as_time(row.ended),
        partial=bool(row.why_partial),
        seed=trial_seed(row.number) if row.number else None,
        repeat=row.is_repeat,
        series=series_records(row.series),
        code_version=row.code_version,
        seconds=row.seconds,
        steps=row.steps,
    )
