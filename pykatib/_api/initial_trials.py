"""Lets a call keep the initial trials that have run, although its space no longer holds them."""

from dataclasses import dataclass
from typing import Self

from katib_api.kube.interface import Key
from katib_api.models.conditional import Defaults
from katib_api.models.declared import parameters_of
from katib_api.models.job_fields import list_at, value_at
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.models.problems import Problem
from katib_api.models.values import as_number
from katib_api.prior_trials.experiments import list_trials
from katib_api.validation import assumed_plugins, check_experiment
from pykatib._api.blocking import call
from pykatib._client.client import Client
from pykatib._client.target import Target
from pykatib._local.state_folder import StateFolder

Point = dict[str, str]

_FIELD = ("spec", "initialTrials")


@dataclass(frozen=True)
class ExcludedTrials:
    """The errors of a named Experiment's initial trials, each with its trial's values."""

    name: str = ""
    errors: tuple[tuple[Problem, Point], ...] = ()

    @classmethod
    def take_from(cls, manifest: Object) -> Self:
        """Remove the initial trials whose values are invalid, if nothing else is."""
        name, listed = value_at(manifest, "metadata", "name"), list_at(manifest, *_FIELD)
        if not (name and listed):
            return cls()
        errors = check_experiment(manifest, assumed_plugins(manifest)).errors
        if not all(error.path[:2] == _FIELD and error.path[3:] for error in errors):
            return cls()
        indexes = [int(error.path[2]) for error in errors]
        manifest["spec"]["initialTrials"] = [t for i, t in enumerate(listed) if i not in indexes]
        points = (
            {each["name"]: each["value"] for each in listed[index]["parameterAssignments"]}
            for index in indexes
        )
        return cls(name, tuple(zip(errors, points, strict=True)))

    def not_run_in(self, target: Target | None) -> list[Problem]:
        """Return the errors of those that no trial of the stored Experiment has had."""

        async def read(client: Client) -> list[Point]:
            key = Key(client.namespace or "default", self.name)
            if (stored := await client.cluster.get(EXPERIMENT, key)) is None:
                return []
            fill = Defaults.of(parameters_of(stored)).fill
            points = [trial.assignments for trial in await list_trials(client.cluster, stored)]
            return [*points, *map(fill, points)]

        tried: set[frozenset[tuple[str, float | str]]] = set()
        if self.errors and target and (target.is_on_cluster or StateFolder(target.state).exists):
            tried = set(map(_comparable, call(target, read)))
        return [error for error, point in self.errors if _comparable(point) not in tried]


def _comparable(point: Point) -> frozenset[tuple[str, float | str]]:
    return frozenset(
        (name, text if (number := as_number(text)) is None else number)
        for name, text in point.items()
    )
