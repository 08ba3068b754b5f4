"""Prints each change of a migration and, outside a dry run, makes it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import TypeVar

from katib_api.kube.interface import Cluster, Conflict, Key, NotFound
from katib_api.kube.objects import uid_of
from katib_api.models.kinds import Kind, Object
from pykatib._errors import BadInput

T = TypeVar("T")

_TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class Executor:
    cluster: Cluster
    is_dry_run: bool
    say: Callable[[str], None]

    def begin(self, what: str) -> bool:
        """Print a step, and return whether to carry it out. `what` starts with a verb."""
        self.say(f"would {what}" if self.is_dry_run else what)
        return not self.is_dry_run

    async def delete(self, kind: Kind, obj: Object, why: str) -> None:
        name = str(Key.of(obj)).removeprefix("/")
        if self.begin(f"delete the {kind.name} {name}, {why}"):
            await self.cluster.delete(kind, obj)

    async def edit(
        self, kind: Kind, obj: Object, what: str | None, change: Callable[[Object], object]
    ) -> None:
        """Apply `change` to an object, retrying on conflicts. Do nothing if it changes nothing."""
        if _changed(obj, change) == obj or (what and not self.begin(what)) or self.is_dry_run:
            return
        current: Object | None = obj
        while current and uid_of(current) == uid_of(obj):
            try:
                await self.cluster.update(kind, _changed(current, change))
                return
            except (Conflict, NotFound):
                current = await self.cluster.get(kind, Key.of(obj))

    async def wait(self, for_what: str, fix: str, poll: Callable[[], Awaitable[T | None]]) -> T:
        """Call `poll` until it gives a value, and return that. Raise BadInput on a timeout."""
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        if not (found := await poll()):
            self.say(f"wait for {for_what}")
        while not found:
            if time.monotonic() > deadline:
                raise BadInput(
                    f"waited {_TIMEOUT_SECONDS} s for {for_what}. {fix}, and run this again."
                )
            await asyncio.sleep(0.5)
            found = await poll()
        return found


def _changed(obj: Object, change: Callable[[Object], object]) -> Object:
    copy = deepcopy(obj)
    change(copy)
    return copy
