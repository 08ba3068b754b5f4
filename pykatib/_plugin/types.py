"""The classes that `pykatib.plugin` exports."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Value = int | float | str
_Distribution = Literal["uniform", "logUniform", "normal", "logNormal"]
_State = Literal["pending", "running", "succeeded", "stopped", "failed", "killed"]


@dataclass(frozen=True)
class Int:
    """An integer parameter: `min`, `min` + `step`, and so on up to `max`."""

    name: str
    min: int
    max: int
    step: int = 1
    distribution: _Distribution = "uniform"


@dataclass(frozen=True)
class Double:
    """A number from `min` to `max`, or with a `step` only `min` plus a multiple of it."""

    name: str
    min: float
    max: float
    step: float | None = None
    distribution: _Distribution = "uniform"


@dataclass(frozen=True)
class Choice:
    """A discrete or categorical parameter, with its values as they were typed."""

    name: str
    values: Sequence[str]


Parameter = Int | Double | Choice


@dataclass(frozen=True, kw_only=True)
class Trial:
    name: str
    values: Mapping[str, Value]
    """An int for an `Int`, a float for a `Double` and a str for a `Choice`."""
    state: _State
    result: float | None = None
    """The objective's value, if the trial has succeeded or was stopped early and it is finite.

    A `Suggester` is never told that a stopped trial beat most of those that succeeded.
    """


@dataclass(frozen=True, kw_only=True)
class Experiment:
    name: str
    parameters: Sequence[Parameter]
    metric: str
    """The name of the objective."""
    maximize: bool
    settings: Mapping[str, str] = field(default_factory=dict)
    """This plugin's `algorithmSettings`."""
    trials: Sequence[Trial] = ()
    """Unfinished ones too."""
    parallel_trials: int = 1
    max_trials: int | None = None


@dataclass(frozen=True)
class Rule:
    """From its `start_step`th report on, stop a trial whose objective so far is worse than this."""

    cut_off: float
    start_step: int = 1


class InvalidSettings(Exception):
    """Fails the Experiment at once, with this message. Say what is wrong, and how to mend it."""


class Exhausted(Exception):
    """There are no more points. The Experiment ends when the trials so far have."""


class _Plugin:
    def check_settings(self, settings: Mapping[str, str]) -> None:
        """Optional: raise InvalidSettings to refuse them. It runs before every other call too."""


class Suggester(_Plugin, ABC):
    """The base class of a search algorithm."""

    @abstractmethod
    def suggest(self, experiment: Experiment, count: int) -> Iterable[Mapping[str, Value]]:
        """Return or yield points, each a value for every parameter. The first `count` are used."""


class Stopper(_Plugin, ABC):
    """The base class of an early-stopping algorithm."""

    @abstractmethod
    def rules(
        self, experiment: Experiment, curve: Callable[[Trial], Sequence[float]]
    ) -> Iterable[Rule]:
        """Return or yield the rules for the next trials.

        `curve(trial)` reads that trial's reports of the objective, with nan for any that is text.
        """
