"""Reads trials' curves from the DB manager."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Collection, Iterable, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import TYPE_CHECKING, TypeVar

from katib_api.kube.objects import uid_of
from katib_api.models.problems import choose_from
from katib_api.results.columns import is_parameter
from katib_api.results.curves import Point
from katib_api.results.schemas import Curve
from katib_api.results.trial_state import TrialState
from katib_api.results.view import ExperimentView
from pykatib._client.client import Client
from pykatib._errors import BadInput

if TYPE_CHECKING:
    from katib_api.results.db_client import DbClient

T = TypeVar("T")


async def read_points(
    client: Client, trials: Sequence[TrialState], metrics: Sequence[str]
) -> list[dict[str, list[Point]]]:
    """Return each trial's curves of `metrics`, or else of all, in full."""
    async with _opened(client) as db:
        return await _all(db.points(uid_of(t.object), t.score, metrics) for t in trials)


async def read_plotted(
    client: Client, trials: Sequence[TrialState], metrics: Sequence[str]
) -> list[list[Curve]]:
    """Return each trial's curves as the UI draws them."""
    async with _opened(client) as db:
        return await _all(
            db.curves(uid_of(t.object), metrics, is_finished=t.is_finished) for t in trials
        )


def metric_names(view: ExperimentView) -> list[str]:
    """Return the objective, and then all others that are listed or that some trial has."""
    return [column.name for column in view.columns if not is_parameter(column)]


def as_name(metric: object) -> str:
    if not isinstance(metric, str):
        raise BadInput(f"a metric's name is text, but is {metric!r:.60}.")
    return metric


def check_metric(metric: str, known: Collection[str], owner: str, what: str = "curve") -> None:
    if metric not in known:
        raise BadInput(f"{owner} has no {what} named {metric}. {choose_from(metric, known)}")


async def _all(readings: Iterable[Awaitable[T]]) -> list[T]:
    """Gather them. The first failure ends the others, or each would try to connect in turn."""
    tasks = [*map(asyncio.ensure_future, readings)]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


@asynccontextmanager
async def _opened(client: Client) -> AsyncIterator["DbClient"]:
    from katib_api.results.db_client import DbClient

    async with aclosing(DbClient(client.open_db_manager)) as db:
        yield db
