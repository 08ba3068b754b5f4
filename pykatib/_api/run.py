"""An Experiment that has been started: how it stands, and what it has found."""

import asyncio
import os
import warnings
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from katib_api.kube.conditions import FAILED
from katib_api.kube.interface import Key
from katib_api.kube.objects import name_of, uid_of
from katib_api.models.kinds import EXPERIMENT, TRIAL, Object
from katib_api.models.tuning import Objective
from katib_api.results import editing
from katib_api.results.best import front_of, optimal_names, why_best_is_partial
from katib_api.results.columns import objective_of
from katib_api.results.schemas import TrialRow
from katib_api.results.series import series_of
from katib_api.results.trial_state import METRICS_UNAVAILABLE
from katib_api.results.trials import rows_of
from pykatib._api.blocking import call
from pykatib._api.table import Table
from pykatib._api.trial import Trial, series_records, trials_of
from pykatib._api.waiting import is_over, wait_for_end
from pykatib._cli import terminal
from pykatib._cli.best import best_block, why_no_best
from pykatib._cli.progress import progress_view
from pykatib._cli.status import headline, state_of
from pykatib._cli.terminal import stderr, text
from pykatib._client.client import Source, Where
from pykatib._errors import BadInput, Error
from pykatib._local import DEFAULT_STATE
from pykatib._local.following import Snapshot
from pykatib._local.state_folder import StateFolder

if TYPE_CHECKING:
    import pandas

StrPath = str | os.PathLike[str]

_LINES_OF_OUTPUT = 40


class ExperimentFailed(Error):
    """The Experiment ended as Failed. `run` has its trials, and any results."""

    __module__ = "pykatib"

    run: "Run"


class Run:
    """An Experiment as it stood when last read. `wait`, `refresh` and `stop` read it again.

    It comes only from `tune`, `get`, `Experiment.run` or `Experiment.submit`.
    """

    def __init__(self, where: Where, experiment: Object) -> None:
        self._where = where
        self._snapshot = Snapshot(experiment, [])
        self._is_attended = True

    def __repr__(self) -> str:
        front = self.front
        if self._objective.additional_objectives:
            found = f", a front of {len(front)}"
        else:
            found = f", best {front[0].value} with {front[0].parameters}" if front else ""
        found += " (partial)" if why_best_is_partial(self._root) else ""
        return f"<Run {self.name}: {self.state}, {len(self._snapshot.trials)} trials{found}>"

    @property
    def name(self) -> str:
        return name_of(self._root)

    @property
    def namespace(self) -> str:
        return Key.of(self._root).namespace

    @property
    def state(self) -> str:
        """As `katib get` shows it, such as Running, Waiting, Interrupted, Succeeded or Failed."""
        return state_of(self._root, is_attended=self._is_attended)[0]

    @property
    def message(self) -> str:
        """Why it is in that state."""
        return state_of(self._root, is_attended=self._is_attended)[1].message

    @property
    def trials(self) -> list[Trial]:
        """In order of creation."""
        return trials_of(self._root, self._rows())

    @property
    def series(self) -> list[dict[str, str]]:
        """What its trials are scored on, in the form of `Trial.series`."""
        return series_records(series_of(self._root))

    @property
    def best(self) -> Trial:
        """The best trial so far within the constraints. Raises Error while there is none.

        It is `partial` only while no trial has a full result.
        """
        if self._objective.additional_objectives:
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
        rows, best = self._rows(), optimal_names(self._root)
        return trials_of(
            self._root, front_of(self._root, rows) or [r for r in rows if r.name in best]
        )

    def to_records(self) -> list[dict[str, Any]]:
        """A flat dict for each trial, all with the same keys. An inactive parameter is None."""
        return Table(self._root, self._rows()).records()

    def to_dataframe(self) -> "pandas.DataFrame":
        """The records, as a table of pandas. An inactive parameter is pandas.NA."""
        return Table(self._root, self._rows()).dataframe()

    def logs(self, trial: Trial | str) -> str:
        """A trial's output, of all its pods and attempts."""
        name = trial if isinstance(trial, str) else trial.name
        return call(self._where, lambda source: _read_logs(source, name))

    def refresh(self) -> Self:
        call(self._where, self._read)
        return self

    def stop(self) -> Self:
        """Kill the running trials and end for good, as `katib stop` does. The results are kept."""

        async def stop(source: Source) -> None:
            await self._read(source)
            if not is_over(self._root):
                await editing.apply(source.cluster, self._root, editing.stop)
                await self._wait(source, None, progress=False)

        call(self._where, stop)
        return self

    def wait(self, *, timeout: float | None = None, progress: bool = True) -> Self:
        """Wait until it has ended. On this machine, run it meanwhile unless something else does.

        Raises ExperimentFailed, or TimeoutError after `timeout` seconds. On a timeout or Ctrl-C a
        cluster goes on, and this machine stops its trainers. Either way, you can wait again.
        """
        try:
            call(self._where, lambda source: self._wait(source, timeout, progress=progress))
        except KeyboardInterrupt:
            stderr.print(text(self._how_to_go_on()))
            raise
        unlucky = [t for t in self.trials if t.state in (FAILED, METRICS_UNAVAILABLE)]
        if self.state == FAILED:
            raise self._failure(unlucky)
        if progress:
            terminal.print_block(stderr, headline(self._root))
            if block := best_block(stderr, self._root):
                terminal.print_block(stderr, block)
        elif unlucky:
            count = f"{len(unlucky)} of the trials of {self.name} gave no result"
            warnings.warn(f"{count}. {unlucky[0].name}: {unlucky[0].message}", stacklevel=2)
        if not progress and (why := why_best_is_partial(self._root)):
            warnings.warn(f"{self.name}: {why}", stacklevel=2)
        return self

    @property
    def _root(self) -> Object:
        return self._snapshot.root

    @property
    def _objective(self) -> Objective:
        return objective_of(self._root)

    def _rows(self) -> list[TrialRow]:
        return rows_of(self._root, self._snapshot.trials, is_attended=self._is_attended)

    async def _read(self, source: Source) -> None:
        current = await source.cluster.get(EXPERIMENT, Key.of(self._root))
        if current is None or uid_of(current) != uid_of(self._root):
            raise Error(f"Experiment {self.name} has been deleted.")
        self._snapshot = Snapshot(current, await source.trials_of(current))
        state = source.state_folder
        self._is_attended = not state or uid_of(current) in StateFolder(state).running_uids()

    async def _wait(self, source: Source, timeout: float | None, *, progress: bool) -> None:
        await self._read(source)
        if is_over(self._root):
            return
        with progress_view(self._root) if progress else nullcontext(lambda _: None) as show:
            try:
                async with asyncio.timeout(timeout):
                    await wait_for_end(source, self._root, show)
            except TimeoutError:
                await self._read(source)
                waited = f"{self.name} has not ended after {timeout} seconds."
                raise TimeoutError(f"{waited} {self._how_to_go_on()}") from None
            except asyncio.CancelledError:
                if source.state_folder:  # A cluster that does not answer must not hold up Ctrl-C.
                    await self._read(source)
                raise
            await self._read(source)
            show(self._snapshot)

    def _failure(self, unlucky: list[Trial]) -> ExperimentFailed:
        message = f"{self.name} has failed: {self.message}"
        with suppress(Error):
            if lines := unlucky and self.logs(unlucky[0]).splitlines()[-_LINES_OF_OUTPUT:]:
                output = text("\n".join(lines)).plain
                message += f"\n\nThe last output of {unlucky[0].name}:\n{output}"
        failure = ExperimentFailed(message)
        failure.run = self
        return failure

    def _how_to_go_on(self) -> str:
        if not self._where.is_on_cluster:
            return f"What {self.name} has finished is kept: make the same call again to go on."
        place = f"cluster={self._where.context or True!r}, namespace={self.namespace!r}"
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
    """An Experiment that was started before, from Python, `katib run` or `kubectl`."""
    where = where_of(cluster, namespace, state)
    found = call(where, lambda source: source.find(name, [EXPERIMENT]))
    return Run(where_of(cluster, Key.of(found).namespace, state), found).refresh()


def where_of(cluster: bool | str, namespace: str | None, state: StrPath) -> Where:
    if not isinstance(cluster, bool | str) or cluster == "":
        raise BadInput(f"cluster is {cluster!r}. Give True, False, or a kubectl context's name.")
    context = cluster if isinstance(cluster, str) else None
    return Where(path_of(state, "state"), bool(cluster), context, namespace)


def path_of(given: StrPath, argument: str) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise BadInput(f"{argument} must be a path, but is {given!r:.60}.")
    return Path(given).expanduser().absolute()


async def _read_logs(source: Source, trial: str) -> str:
    from pykatib._cli.logs import read_logs

    logs = await read_logs(source, await source.find(trial, [TRIAL]))
    outputs = [log.tail.output.decode(errors="replace") for log in logs]
    if len(logs) == 1:
        return outputs[0]
    return "\n".join(f"==> {log.pod} <==\n{out}" for log, out in zip(logs, outputs, strict=True))
