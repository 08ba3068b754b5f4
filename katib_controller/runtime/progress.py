"""Lets a busy controller merge the status writes that only show progress.

Each write costs the API server more than a pass costs us, and wakes further passes. So past a
steady pace, a status with no other news waits in memory to go out with the next change. Passes go
on from the waiting status, so its times stay true. A restart loses it, and works it out again.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from katib_api.kube.cache import Cache
from katib_api.kube.conditions import CREATED, RUNNING, STARTING, SUGGESTING, WAITING
from katib_api.kube.interface import Key
from katib_api.kube.objects import status_of, uid_of
from katib_api.models.kinds import Object
from katib_controller.runtime.rate_limiter import RateLimiter

_LONGEST_HOLD = timedelta(seconds=3)
_A_SECOND = 2
_BURST = 50


@dataclass(frozen=True)
class _Held:
    stored: Object
    status: Object
    until: datetime


class Progress:
    def __init__(self, objects: Cache, fields: Collection[str]) -> None:
        """`fields` are those of the status that only show progress. With none, nothing is held."""
        self._fields = fields
        self._pace = RateLimiter(_A_SECOND, _BURST)
        self._held: dict[Key, _Held] = {}
        objects.on_removal(self.forget)

    def resume(self, obj: Object) -> Object:
        """The object with its waiting status, unless someone has written another meanwhile."""
        held = self._held.get(Key.of(obj))
        if held and (uid_of(held.stored), status_of(held.stored)) == (uid_of(obj), status_of(obj)):
            return {**obj, "status": held.status}
        self.forget(obj)
        return obj

    def stored_status(self, resumed: Object) -> Object:
        held = self._held.get(Key.of(resumed))
        return status_of(held.stored if held else resumed)

    def hold(self, resumed: Object, status: Object, now: datetime) -> bool:
        """False if `status` has to be written now."""
        held = self._held.get(Key.of(resumed))
        stored, until = (held.stored, held.until) if held else (resumed, now + _LONGEST_HOLD)
        if now >= until or not self._is_progress(status_of(stored), status):
            return False
        if not held and self._pace.admit():
            return False
        self._held[Key.of(resumed)] = _Held(stored, status, until)
        return True

    def due(self, key: Key, now: datetime) -> datetime | None:
        held = self._held.get(key)
        return held.until if held and held.until > now else None

    def forget(self, obj: Object) -> None:
        self._held.pop(Key.of(obj), None)

    def _is_progress(self, old: Object, new: Object) -> bool:
        may_wait = bool(self._fields) and "completionTime" not in new
        return may_wait and self._news(old) == self._news(new)

    def _news(self, status: Object) -> Object:
        news = {field: value for field, value in status.items() if field not in self._fields}
        news["conditions"] = [c for c in status.get("conditions") or [] if not _is_routine(c)]
        return news


def _is_routine(condition: Object) -> bool:
    if condition["type"] == WAITING:
        return condition.get("reason") in (STARTING, SUGGESTING)
    return condition["type"] in (CREATED, RUNNING) and condition["status"] == "True"
