"""A search whose trials the user's own loop runs: ask for values, and tell their result."""

import numbers
import threading
import traceback
import warnings
import weakref
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self, SupportsFloat, TypeVar, Unpack

from katib_api.kube.conditions import FAILED
from katib_api.kube.interface import Key
from katib_api.kube.objects import name_of
from katib_api.metrics.values import valid_utf8
from katib_api.models.kinds import Object
from katib_api.results.fields import objective_of
from katib_api.results.ranking import Ranking
from katib_api.results.rows import RowIndex, row_of
from katib_api.results.states import NOT_OPEN, has_ended
from katib_api.results.trial_state import DIVERGED, METRICS_UNAVAILABLE, TrialState
from katib_api.results.view import ExperimentView
from pykatib._api.errors import python_errors
from pykatib._api.experiment import checked_manifest
from pykatib._api.manifest import SearchOptions
from pykatib._api.run import Run, StrPath, target_of
from pykatib._api.space import FormattedSpace, Space
from pykatib._api.study_manifest import build_study, revise_study
from pykatib._api.trial import Trial, TrialFactory
from pykatib._api.warm_start import WarmStart
from pykatib._errors import BadInput, Error
from pykatib._in_trial.reporting import as_record
from pykatib._local import DEFAULT_STATE
from pykatib._local.state_folder import StateFolder
from pykatib._local.study.host import Action, SessionHost
from pykatib._local.study.opening import open_session
from pykatib._local.study.session import Failure, Session

T = TypeVar("T")

Result = SupportsFloat | Mapping[str, Any]

_WAKE_SECONDS = 0.2

# By state folder and name. A notebook's cell that runs again takes over from its last run.
_hosts = weakref.WeakValueDictionary[tuple[Path, Key], SessionHost]()


class NoMoreTrials(Error):
    """A Study has no trial left to give: its budget or its space is used up, or it has ended."""

    __module__ = "pykatib"


class Study(Run):
    """A search that your own loop drives. It reads like a Run, and is always current.

    >>> study = Study({"lr": Float(1e-4, 0.1, log=True)}, minimize="loss", max_trials=50)
    >>> for trial in study:
    ...     study.tell(trial, train(**trial.parameters))
    >>> study.best.parameters

    The options are those of `tune` that concern the search, but there is no limit on trials or
    failures unless you give one. With a `name` that is stored, it goes on from that history.
    """

    __module__ = "pykatib"

    def __init__(
        self,
        space: Space,
        *,
        namespace: str | None = None,
        state: StrPath = DEFAULT_STATE,
        **options: Unpack[SearchOptions],
    ) -> None:
        self._target = target_of(False, namespace or "default", state)
        formatted = FormattedSpace(space, for_function=True)
        manifest, self._defaults = build_study(formatted, options), formatted.keyword_defaults()
        manifest["metadata"]["namespace"] = self._target.namespace
        warm_start = WarmStart(options.get("warm_start"))
        manifest = checked_manifest(manifest, self._target)
        manifest, tables = warm_start.resolve(manifest, self._target)
        place = self._target.state.resolve(), Key.of(manifest)
        if earlier := _hosts.get(place):
            earlier.close(
                f"a newer Study has taken over {name_of(manifest)}. Use that one, or if it was "
                "refused, make this one again."
            )
        revise = partial(revise_study, tables=tables)
        self._host = SessionHost(open_session(StateFolder(self._target.state), manifest, revise))
        _hosts[place] = self._host
        weakref.finalize(self, self._host.close_soon)
        self._objects = _result_of(self._host.opened).objects
        experiment = self._objects.committed.experiment
        self._metrics = objective_of(experiment).metric_names
        self._factory = TrialFactory(self._target, experiment)
        self._ranking = Ranking.of(experiment)
        self._readers = _Readers()
        # What `refresh` has read since it was closed.
        self._snapshot: ExperimentView | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Trial]:
        """Ask for trials until there are no more."""
        with suppress(NoMoreTrials):
            while True:
                yield self.ask()

    def __reduce__(self) -> str:
        raise Error(
            "a Study cannot be copied or sent to another process. Ask and tell here, and send "
            "each trial's parameters to the workers."
        )

    def ask(self) -> Trial:
        """Return the next trial to run. Any that an earlier process left untold come first.

        Raises NoMoreTrials, or ExperimentFailed if the search has failed.
        """
        asking = self._host.submit(Session.ask)
        try:
            stored = _result_of(asking)
        except KeyboardInterrupt:
            self._host.submit(lambda session: _undo(session, asking))
            raise
        if stored is None:
            raise self._why_no_trial()
        trial = self._trial_of(stored)
        for name, default in self._defaults.items():
            trial.parameters.setdefault(name, default)
        return trial

    def tell(self, trial: Trial | int | str, result: Result | BaseException | None = ...) -> Trial:  # type: ignore[assignment]
        """Store a trial's result, and return the trial as it has ended.

        trial: one from `ask`, or its number or its name.
        result: a number, a dict of metrics, or for a failure the exception or None. Left out, the
            last values given to `report` count.
        """
        told: Mapping[str, Any] | Failure | None
        if result is None or isinstance(result, BaseException):
            told = _failure_of(result)
        else:
            told = None if result is ... else self._record_of(result)  # type: ignore[comparison-overlap]
        name = self._name_of(trial)
        ended = self._call(lambda session: session.tell(name, told))
        if ended.state == METRICS_UNAVAILABLE and ended.cause and ended.cause.reason != DIVERGED:
            warnings.warn(f"A trial gave no result. {ended.cause.message}", stacklevel=2)
        return self._trial_of(ended)

    def report(self, trial: Trial | int | str, result: Result, step: int | None = None) -> None:
        """Add a point to an open trial's curves: a value of the objective, or a dict of metrics."""
        name, record = self._name_of(trial), self._record_of(result, step)
        self._call(lambda session: session.report(name, record))

    def should_stop(self, trial: Trial | int | str) -> bool:
        """Tell whether an open trial has fallen behind, by the option `early_stopping`.

        If so, end its training and tell it. Its result is then partial.
        """
        name = self._name_of(trial)
        return self._call(lambda session: session.should_stop(name))

    def close(self) -> None:
        """Let go of the Study, as the end of this process does. Its results stay readable."""
        self._host.close(
            f"{self.name} is closed. To go on, make a Study with name={self.name!r} again."
        )

    def stop(self) -> Self:
        """End the search now. Open trials are Killed, and a Study of the same name may go on."""
        self._call(Session.stop)
        return self

    def refresh(self) -> Self:
        """Read it again if it is closed. An open Study is always current."""
        return self if self._host.is_open else super().refresh()

    @property
    def _view(self) -> ExperimentView:
        if self._snapshot:
            return self._snapshot
        committed, own = self._objects.committed, self._readers
        for trial in self._objects.trials_between(own.trial_writes, committed.trial_writes):
            own.index.put(trial)
        own.trial_writes = committed.trial_writes
        idle = None if self._host.is_open else NOT_OPEN
        return ExperimentView(committed.experiment, own.index, idle)

    @_view.setter
    def _view(self, view: ExperimentView) -> None:
        self._snapshot = None if self._host.is_open else view

    @property
    def _root(self) -> Object:
        return (self._snapshot or self._objects.committed).experiment

    def _call(self, action: Action[T]) -> T:
        return _result_of(self._host.submit(action))

    def _trial_of(self, stored: TrialState) -> Trial:
        return self._factory.trial(row_of(stored, self._ranking), stored)

    def _name_of(self, trial: Trial | int | str) -> str:
        if isinstance(trial, Trial | str):
            return trial if isinstance(trial, str) else trial.name
        if not isinstance(trial, numbers.Integral) or isinstance(trial, bool):
            raise BadInput(f"{trial!r:.60} is no trial. Give one from ask(), or its number.")
        trials = self._view.trials.in_order
        if not 1 <= trial <= len(trials):
            raise BadInput(f"{self.name} has no trial with the number {trial}. They count from 1.")
        return trials[trial - 1].name

    def _record_of(self, result: Result, step: int | None = None) -> dict[str, Any]:
        metrics = result if isinstance(result, Mapping) else {self._metrics[0]: result}
        try:
            return as_record(metrics if step is None else {**metrics, "step": step}, self._metrics)
        except TypeError as error:
            raise BadInput(f"{error}. Give a number, or a dict of metrics by name.") from None

    def _why_no_trial(self) -> Error:
        if self.state == FAILED:
            return self._failure([t for t in self.trials if t.state == FAILED])
        if has_ended(self._root):
            return NoMoreTrials(f"{self.name} has ended. {self.message}")
        return NoMoreTrials(
            f"{self.name} has given its last trial, and ends once all are told. If some were lost, "
            "make the Study again, and ask() gives them anew."
        )


class _Readers(threading.local):
    """Each thread reads from an index of its own, which no other thread's tell changes."""

    def __init__(self) -> None:
        self.index = RowIndex()
        self.trial_writes = 0


def _result_of(outcome: Future[T]) -> T:
    # A Ctrl-C that comes just as a wait starts does not end it, so no wait is long.
    while not outcome.done():
        with suppress(TimeoutError):
            outcome.exception(_WAKE_SECONDS)
    with python_errors():
        return outcome.result()


async def _undo(session: Session, asking: Future[TrialState | None]) -> None:
    if trial := asking.result():
        await session.take_back(trial.name)


def _failure_of(error: BaseException | None) -> Failure:
    if error is None:
        return Failure("It was told None in place of a result.")
    message = "".join(traceback.format_exception_only(error)).strip()
    # An exception's text may hold lone surrogates, as a file's name can.
    return Failure(valid_utf8(message), "".join(traceback.format_exception(error)))
