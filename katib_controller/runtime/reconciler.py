"""The base class of the reconcilers.

A reconciler gets a key, reads the present state, and is safe to run twice. It never learns which
change woke it.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager, nullcontext
from datetime import UTC, datetime

from katib_api.kube import conditions
from katib_api.kube.cache import Cache
from katib_api.kube.interface import ClusterError, Key
from katib_api.kube.objects import is_being_deleted, owner_key, status_of
from katib_api.models.base import Status
from katib_api.models.kinds import Object
from katib_api.results.states import has_ended
from katib_controller.runtime.events import Recorder
from katib_controller.runtime.fair_scheduler import FairScheduler
from katib_controller.runtime.queue import WorkQueue

log = logging.getLogger(__name__)

Clock = Callable[[], datetime]

# The Event that announces any other type of condition is a warning.
_NORMAL_CONDITIONS = {
    conditions.PAUSED,
    conditions.RUNNING,
    conditions.SUCCEEDED,
    conditions.SUSPENDED,
    "Complete",
    "EarlyStopped",
    "Exhausted",
}


def system_clock() -> datetime:
    return datetime.now(UTC)


def earliest(moments: Iterable[datetime | None]) -> datetime | None:
    return min((moment for moment in moments if moment is not None), default=None)


class Reconciler(ABC):
    def __init__(self, objects: Cache, recorder: Recorder, clock: Clock) -> None:
        self._objects = objects
        self._recorder = recorder
        self._clock = clock
        self._started = self._now()
        self._needs_live_read: set[Key] = set()
        self.queue = WorkQueue(objects.kind.name, self._reconcile_key, self._record_error)
        objects.on_change(self._wake)

    @abstractmethod
    async def reconcile(self, obj: Object, now: datetime) -> datetime | None:
        """Reconcile one object, and return when to look again if nothing changes before then."""

    def use_scheduler(self, scheduler: FairScheduler) -> None:
        def slot(key: Key) -> AbstractAsyncContextManager[None]:
            obj = self._objects.get(key)
            return scheduler.slot_for(obj) if obj else nullcontext()

        self.queue.slot = slot

    def _now(self) -> datetime:
        """Return the time in whole seconds, as Kubernetes keeps times."""
        return self._clock().replace(microsecond=0)

    def _wake(self, obj: Object) -> None:
        self.queue.wake(Key.of(obj))

    def _wake_owner_on_change(self, children: Cache) -> None:
        children.on_change(self._wake_owner)

    def _wake_owner(self, child: Object) -> None:
        self.queue.wake(owner_key(child, self._objects.kind.name))

    async def _write_status(self, obj: Object, status: Status, cache: Cache | None = None) -> None:
        """Write the status if it changed, and then record an Event for what is new in it.

        `cache` is that of an object which is not of this reconciler's own kind.
        """
        old, new = status_of(obj), status.to_json()
        if new != old:
            await (cache or self._objects).update_status({**obj, "status": new})
            self._record_events(obj, old, new)

    def _record_events(self, obj: Object, old: Object, new: Object) -> None:
        known = {(c["type"], c["status"], c.get("reason")) for c in old.get("conditions") or []}
        for condition in new["conditions"]:
            kind, reason = condition["type"], condition["reason"]
            is_new = condition["status"] == "True" and (kind, "True", reason) not in known
            if is_new and kind != conditions.CREATED and reason not in conditions.ORDINARY_WAITS:
                log.info("%s %s: %s", obj["kind"], Key.of(obj), reason)
                is_bad = kind not in _NORMAL_CONDITIONS
                self._recorder.record(obj, reason, condition["message"], warning=is_bad)
        for message in new.get("warnings", []):
            if message not in old.get("warnings", []):
                self._recorder.record(obj, "Warning", message, warning=True)

    async def _reconcile_key(self, key: Key) -> float | None:
        if key in self._needs_live_read:
            # The last pass failed. Its write may have landed all the same, or met a newer object.
            await self._objects.fetch(key)
            self._needs_live_read.remove(key)
        obj = self._objects.get(key)
        if obj is None or is_being_deleted(obj):
            return None
        try:
            again = await self.reconcile(obj, self._now())
        except ClusterError:
            self._needs_live_read.add(key)
            raise
        if has_ended(self._objects.get(key) or obj) and not has_ended(obj):
            return 0  # To clean up. Its own write would wake it only later.
        return None if again is None else max((again - self._clock()).total_seconds(), 0.01)

    def _record_error(self, key: Key, error: Exception) -> None:
        if obj := self._objects.get(key):
            message = f"{type(error).__name__}: {error}"
            self._recorder.record(obj, "ReconcileError", message, warning=True)
