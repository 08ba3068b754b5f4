"""An Experiment that has been started: its state and its results."""

import asyncio
import os
import warnings
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from katib_api.kube.conditions import FAILED
from katib_api.kube.interface import Key
from katib_api.kube.objects import name_of, uid_of
from katib_api.models.kinds import EXPERIMENT, TRIAL, Object
from katib_api.models.option_names import python_option_names
from katib_api.models.study import is_study, why_not_run
from katib_api.results import editing
from katib_api.results.best import why_best_is_partial, why_no_best
from katib_api.results.compute import compute_of
from katib_api.results.export import Records
from katib_api.results.fields import series_of
from katib_api.results.importance import importance_of
from katib_api.results.noise import estimate_of, in_brief, luck_of
from katib_api.results.resuming import has_stayed_ended, has_unseen_change, how_to_go_on
from katib_api.results.trial_state import METRICS_UNAVAILABLE, TrialState
from katib_api.results.view import ExperimentView
from pykatib._api import pod_security
from pykatib._api.blocking import call
from pykatib._api.curves import as_name, check_metric, metric_names, read_points
from pykatib._api.dataframe import curves_frame, dataframe_of, import_pandas
from pykatib._api.plotting import PlotKind, figure_of
from pykatib._api.trial import Trial, best_trials_of, series_records, trials_of
from pykatib._api.waiting import is_over, wait_for_end
from pykatib._client.client import Client
from pykatib._client.resuming import NewLimits, resume
from pykatib._client.target import Target
from pykatib._display import terminal
from pykatib._display.best import best_block
from pykatib._display.compute import compute_lines
from pykatib._display.notebook import results_html
from pykatib._display.progress import progress_view
from pykatib._display.status import headline
from pykatib._display.terminal import stderr, text
from pykatib._errors import BadInput, Error
from pykatib._local import DEFAULT_STATE
from pykatib._local.following import Snapshot

if TYPE_CHECKING:
    import pandas
    from plotly.graph_objects import Figure

StrPath = str | os.PathLike[str]
Names = str | Iterable[str]
Trials = Trial | str | Iterable[Trial | str]

_LINES_OF_OUTPUT = 40


class ExperimentFailed(Error):
    """The Experiment ended as Failed. `run` has its trials, and any results."""

    __module__ = "pykatib"

    run: "Run"


class Run:
    """An Experiment as it stood when last read. `wait`, `refresh` and `stop` read it again.

    It comes only from `tune`, `get`, `Experiment.run` or `Experiment.submit`.
    """

    def __init__(self, target: Target, experiment: Object) -> None:
        self._target = replace(target, namespace=Key.of(experiment).namespace)
        self._view = ExperimentView(experiment)

    def __repr__(self) -> str:
        front = self.front
        if self._view.objective.additional_objectives:
            found = f", a front of {len(front)}"
        else:
            value = in_brief(e) if (e := estimate_of(self._root)) else front and front[0].value
            found = f", best {value} with {front[0].parameters}" if front else ""
        found += " (partial)" if why_best_is_partial(self._root) else ""
        kind = type(self).__name__
        return f"<{kind} {self.name}: {self.state}, {len(self._view.trials)} trials{found}>"

    def _repr_html_(self) -> str:
        return results_html(self._view)

    @property
    def name(self) -> str:
        return name_of(self._root)

    @property
    def namespace(self) -> str:
        return Key.of(self._root).namespace

    @property
    def state(self) -> str:
        """As `katib get` shows it, such as Running, Waiting, Interrupted, Succeeded or Failed."""
        return self._view.state.name

    @property
    def message(self) -> str:
        """Why it is in that state."""
        return self._view.state.cause.message

    @property
    def trials(self) -> list[Trial]:
        """All trials, in order of creation."""
        return trials_of(self._target, self._view, self._view.rows)

    @property
    def series(self) -> list[dict[str, str]]:
        """What its trials are scored on, in the form of `Trial.series`."""
        return series_records(series_of(self._root))

    @property
    def best(self) -> Trial:
        """The best trial so far within the constraints. Raises Error while there is none.

        It is `partial` only while no trial has a full result. Under `noisy` its `value` is the mean
        of the `count` trials with its parameters, of which it did best.
        """
        if self._view.objective.additional_objectives:
            raise Error(
                f"{self.name} has several objectives, so no one trial is the best. Choose from "
                "`front`, which holds those that no other beats."
            )
        if front := self.front:
            return front[0]
        raise Error(f"{why_no_best(self._root)} It is {self.state}: {self.message}")

    @property
    def front(self) -> list[Trial]:
        """The trials within the constraints that no other beats, best by the first objective first.

        With one objective, that is `best` alone.
        """
        return best_trials_of(self._target, self._view)

    @property
    def compute(self) -> dict[str, float | None]:
        """The `seconds`, `gpu_hours` and `steps` that its trials have spent, without pauses.

        `saved_seconds`, `saved_gpu_hours` and `saved_steps` estimate what early stopping has saved.
        A figure that cannot be known is None.
        """
        return compute_of(self._view).model_dump()

    def to_records(self) -> list[dict[str, Any]]:
        """Return a dict for each trial, all with the same keys. An inactive parameter is None."""
        return [*map(Records(self._view).of, self._view.rows)]

    def to_dataframe(self) -> "pandas.DataFrame":
        """Return the records as a pandas DataFrame. An inactive parameter is pandas.NA."""
        return dataframe_of(self._view)

    def curves(
        self, metrics: Names | None = None, *, trials: Trials | None = None
    ) -> "pandas.DataFrame":
        """Return a row for each reported point, with its trial, metric, step, value and time.

        `metrics` and `trials` narrow it to one or several of each.
        """
        import_pandas("curves()", instead="Trial.curve()")
        chosen = list(self._view.trials.in_order) if trials is None else self._find(trials)
        names = None if metrics is None else [*map(as_name, _as_list(metrics))]
        # With the objective, whose curve tells which replica gave the result.
        wanted = [] if names is None else [self._view.objective.objective_metric_name, *names]
        found = call(self._target, lambda client: read_points(client, chosen, wanted))
        known = dict.fromkeys(chain(metric_names(self._view), *found))
        names = list(known) if names is None else names
        for name in names:
            check_metric(name, known, self.name)
        return curves_frame(
            (trial.name, name, curves.get(name, []))
            for trial, curves in zip(chosen, found, strict=True)
            for name in names
        )

    def importance(self) -> dict[str, float]:
        """Return each parameter's share in deciding which trials do well, the largest first.

        It warns if the shares may be chance, and is empty while there are too few results.
        """
        found = importance_of(self._view.columns, self._view.results)
        if found.note:
            warnings.warn(f"The importance in {self.name}: {found.note}", stacklevel=2)
        return found.shares

    def plot(
        self,
        kind: PlotKind = "history",
        *,
        metrics: Names | None = None,
        trials: Trials | None = None,
        log: bool = False,
    ) -> "Figure":
        """Return a plotly figure: history, parallel, curves, importance, slice or pareto.

        metrics: those that "curves" shows, or the two axes of "pareto".
        trials: those that "curves" shows, in place of the best and the running ones.
        log: put results on a log axis, if all are above 0.
        """
        names = None if metrics is None else [*map(as_name, _as_list(metrics))]
        chosen = None if trials is None else self._find(trials)
        return figure_of(self._target, self._view, kind, names, chosen, log)

    def logs(self, trial: Trial | str) -> str:
        """Return a trial's output, of all its pods and attempts."""
        name = trial if isinstance(trial, str) else trial.name
        return call(self._target, lambda client: _read_logs(client, name))

    def refresh(self) -> Self:
        """Read the Experiment and its trials again."""
        call(self._target, self._read)
        return self

    def stop(self) -> Self:
        """Kill the running trials and end it, as `katib stop` does. The results are kept."""

        async def stop(client: Client) -> None:
            await self._read(client)
            if not is_over(self._root):
                await editing.apply(client.cluster, self._root, editing.stop)
                await self._wait(client, None, progress=False)

        call(self._target, stop)
        return self

    def resume(
        self,
        *,
        max_trials: int | None = None,
        max_failed_trials: int | None = None,
        max_seconds: int | None = None,
        goal: float | None = None,
        allow_changed_code: bool = False,
        wait: bool = True,
        progress: bool = True,
    ) -> Self:
        """Go on after a suspension, a stop, a failure or any other end, and then `wait()`.

        The first four set new limits. Raises Error, naming what to raise, while one is reached.
        With `wait=False` it returns at once, and on this machine nothing runs until you wait.
        """
        limits = NewLimits(max_trials, max_failed_trials, max_seconds, goal)

        async def ask(client: Client) -> None:
            await self._read(client)
            self._view = await resume(client.refreshed(), self._view, limits, allow_changed_code)

        call(self._target, ask)
        return self.wait(progress=progress) if wait else self

    def wait(self, *, timeout: float | None = None, progress: bool = True) -> Self:
        """Wait until it has ended. On this machine, run it meanwhile unless something else does.

        Raises ExperimentFailed, or TimeoutError after `timeout` seconds. On a timeout or Ctrl-C a
        cluster goes on, and this machine stops its trainers. Either way, you can wait again.
        """
        before = self._root
        try:
            call(self._target, lambda client: self._wait(client, timeout, progress=progress))
        except KeyboardInterrupt:
            stderr.print(text(self._how_to_go_on()))
            raise
        failed = [t for t in self.trials if t.state in (FAILED, METRICS_UNAVAILABLE)]
        if self.state == FAILED:
            raise self._failure(failed)
        if has_unseen_change(before) and has_stayed_ended(before, self._root):
            news = f"{self.name} had ended, and the change has started no trial."
            warnings.warn(self._with_advice(news), stacklevel=2)
        if progress:
            terminal.print_block(stderr, headline(self._root))
            for line in compute_lines(self._view):
                stderr.print(text(line))
            if block := best_block(stderr, self._root):
                terminal.print_block(stderr, block)
        elif failed:
            count = f"{len(failed)} of the trials of {self.name} gave no result"
            warnings.warn(f"{count}. {failed[0].name}: {failed[0].message}", stacklevel=2)
        if not progress and (why := why_best_is_partial(self._root) or luck_of(self._root)):
            warnings.warn(f"{self.name}: {why}", stacklevel=2)
        return self

    @property
    def _root(self) -> Object:
        return self._view.experiment

    def _find(self, trials: Trials) -> list[TrialState]:
        found = {}
        for trial in _as_list(trials):
            name = trial.name if isinstance(trial, Trial) else trial
            if not (stored := isinstance(name, str) and self._view.trials.get(name)):
                fix = "Give some of its `trials`, or their names."
                raise BadInput(f"{self.name} has no trial {name!r:.80}. {fix}")
            found[name] = stored
        return list(found.values())

    async def _read(self, client: Client) -> None:
        current = await client.cluster.get(EXPERIMENT, Key.of(self._root))
        if current is None or uid_of(current) != uid_of(self._root):
            raise Error(f"Experiment {self.name} has been deleted.")
        self._view = await client.refreshed().view(current)

    async def _wait(self, client: Client, timeout: float | None, *, progress: bool) -> None:
        await self._read(client)
        if is_over(self._root):
            return
        if is_study(self._root):
            raise BadInput(why_not_run(self.name))
        with progress_view(self._root) if progress else nullcontext(lambda _: None) as show:

            async def show_the_end() -> None:
                await self._read(client)
                show(Snapshot(self._root, list(self._view.trials.in_order), idle=self._view.idle))

            try:
                async with asyncio.timeout(timeout):
                    await wait_for_end(client, self._root, show)
            except TimeoutError:
                await show_the_end()
                waited = f"{self.name} has not ended after {timeout} seconds."
                raise TimeoutError(f"{waited} {self._how_to_go_on()}") from None
            except asyncio.CancelledError:
                if client.state_folder:  # A cluster that does not answer must not hold up Ctrl-C.
                    await show_the_end()
                raise
            await show_the_end()

    def _with_advice(self, message: str) -> str:
        with python_option_names():
            return "\n".join([message, *how_to_go_on(self._root, self._view.trials)])

    def _failure(self, failed: list[Trial]) -> ExperimentFailed:
        message = self._with_advice(f"{self.name} has failed: {self.message}")
        with suppress(Error):
            if lines := failed and self.logs(failed[0]).splitlines()[-_LINES_OF_OUTPUT:]:
                output = text("\n".join(lines)).plain
                message += f"\n\nThe last output of {failed[0].name}:\n{output}"
        if "Permission denied" in message and pod_security.is_restricted(self._root):
            message += f"\n\n{pod_security.ADVICE}"
        failure = ExperimentFailed(message)
        failure.run = self
        return failure

    def _how_to_go_on(self) -> str:
        if not self._target.is_on_cluster:
            return f"What {self.name} has finished is kept: make the same call again to go on."
        place = f"cluster={self._target.context or True!r}, namespace={self.namespace!r}"
        return (
            f"It goes on running on the cluster. pykatib.get({self.name!r}, {place}) finds it "
            "again, to wait() for it or to stop() it."
        )


def get(
    name: str,
    *,
    cluster: bool | str = False,
    namespace: str | None = None,
    state: StrPath = DEFAULT_STATE,
) -> Run:
    """Return an Experiment that was started before, from Python, `katib run` or `kubectl`."""
    target = target_of(cluster, namespace, state)
    found = call(target, lambda client: client.find(name, [EXPERIMENT]))
    return Run(target, found).refresh()


def target_of(cluster: bool | str, namespace: str | None, state: StrPath) -> Target:
    if not isinstance(cluster, bool | str) or cluster == "":
        raise BadInput(f"cluster is {cluster!r}. Give True, False, or a kubectl context's name.")
    context = cluster if isinstance(cluster, str) else None
    return Target(path_of(state, "state"), bool(cluster), context, namespace)


def path_of(given: StrPath, argument: str) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise BadInput(f"{argument} must be a path, but is {given!r:.60}.")
    return Path(given).expanduser().absolute()


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


async def _read_logs(client: Client, trial: str) -> str:
    from pykatib._client.logs import read_logs

    logs = await read_logs(client, await client.find(trial, [TRIAL]))
    outputs = [log.tail.output.decode(errors="replace") for log in logs]
    if len(logs) == 1:
        return outputs[0]
    return "\n".join(f"==> {log.pod} <==\n{out}" for log, out in zip(logs, outputs, strict=True))
