"""A watched copy of one kind's objects, which also shows this process's own writes at once.

A plain informer lags behind the writes of its own controller, which then makes a child twice or
passes a budget. So writes go through the cache, and resource versions settle whether the reply
to a write or an event from the watch is the newer.

Cached objects are shared: callers copy before they change one.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import aclosing
from datetime import UTC, datetime, timedelta

from katib_api.kube.backoff import backoff
from katib_api.kube.interface import (
    EVERYTHING,
    Change,
    Cluster,
    ClusterError,
    Conflict,
    Expired,
    Key,
    Listing,
    Selector,
)
from katib_api.kube.objects import is_being_deleted, owner_uid, timestamp, uid_of, version_of
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import Kind, Object

log = logging.getLogger(__name__)

Listener = Callable[[Object], None]


class Cache:
    def __init__(
        self,
        cluster: Cluster,
        kind: Kind,
        selector: Selector = EVERYTHING,
        parent_of: Callable[[Object], str | None] = owner_uid,
    ) -> None:
        self.kind = kind
        self.synced = asyncio.Event()
        self._cluster = cluster
        self._selector = selector
        self._parent_of = parent_of
        self._objects: dict[Key, Object] = {}
        self._children: defaultdict[str | None, dict[Key, Object]] = defaultdict(dict)
        self._change_listeners: list[Listener] = []
        self._removal_listeners: list[Listener] = []
        # Every change up to this version is in the cache.
        self._version = 0

    def get(self, key: Key) -> Object | None:
        return self._objects.get(key)

    def all(self) -> list[Object]:
        return list(self._objects.values())

    def children(self, parent_uid: str) -> list[Object]:
        return list(self._children.get(parent_uid, {}).values())

    def has_children(self, parent_uid: str) -> bool:
        return parent_uid in self._children

    def on_change(self, listener: Listener) -> None:
        """Call `listener` with each object that is added, changed or deleted."""
        self._change_listeners.append(listener)
        self._removal_listeners.append(listener)

    def on_removal(self, listener: Listener) -> None:
        self._removal_listeners.append(listener)

    async def fetch(self, key: Key) -> Object | None:
        """Read an object from the cluster, and update the cache with it."""
        cached = self.get(key)
        obj = await self._cluster.get(self.kind, key)
        if obj is None and cached:
            self._mark_deleted(cached)
        return obj and self._record(obj)

    async def fetch_all(self, selector: Selector) -> list[Object]:
        """List from the cluster, and update the cache. `selector` must lie within the cache's."""
        return [self._record(obj) for obj in (await self._cluster.list(self.kind, selector)).items]

    async def create(self, obj: Object) -> Object:
        """Create `obj`, or return the existing object of that name. The caller checks its owner."""
        try:
            return self._record(await self._cluster.create(self.kind, obj))
        except Conflict:
            if existing := await self.fetch(Key.of(obj)):
                return existing
            raise

    async def update(self, obj: Object) -> Object:
        return self._record(await self._cluster.update(self.kind, obj))

    async def update_status(self, obj: Object) -> Object:
        return self._record(await self._cluster.update_status(self.kind, obj))

    async def delete(self, obj: Object, *, force: bool = False) -> None:
        await self._cluster.delete(self.kind, obj, force=force)
        self._mark_deleted(obj)

    async def load(self) -> None:
        self._replace_all(await self._cluster.list(self.kind, self._selector))

    async def run(self) -> None:
        """List and watch until cancelled, and list again after any error."""
        failures = 0
        listed = self.synced.is_set()
        while True:
            try:
                if not listed:
                    await self.load()
                    listed = True
                changes = self._cluster.watch(self.kind, self._selector, self._version)
                async with aclosing(changes):
                    async for change in changes:
                        self._apply(change)
                        failures = 0
            except Expired:
                listed = False
            except ClusterError as error:
                log.warning("cannot watch %s: %s", self.kind.plural, error)
                listed = False
            # Also after a clean end, so that a server that hangs up at once is not hammered.
            await asyncio.sleep(backoff(failures, longest=5))
            failures += 1

    def _replace_all(self, listing: Listing) -> None:
        listed = {Key.of(obj) for obj in listing.items}
        for key, cached in list(self._objects.items()):
            if key not in listed and version_of(cached) <= listing.version:
                self._remove(key)
        for obj in listing.items:
            self._put_if_newer(obj)
        self._version = listing.version
        self.synced.set()

    def _apply(self, change: Change) -> None:
        if change.version <= self._version:
            return
        self._version = change.version
        if change.type == "updated":
            self._put_if_newer(change.object)
        elif change.type == "deleted":
            cached = self.get(key := Key.of(change.object))
            if cached and version_of(cached) <= change.version:
                self._remove(key)

    def _mark_deleted(self, obj: Object) -> None:
        cached = self.get(Key.of(obj))
        if cached and uid_of(cached) == uid_of(obj) and not is_being_deleted(cached):
            # As the API server would. A pod is deleted by force if it stays long after this time.
            grace = value_at(cached, "spec", "terminationGracePeriodSeconds") or 0
            deadline = timestamp(datetime.now(UTC) + timedelta(seconds=grace))
            self._put(_with_deletion_timestamp(cached, deadline))

    def _record(self, obj: Object) -> Object:
        # Once the watch has passed a version, it may also have seen that object deleted.
        if version_of(obj) > self._version:
            self._put_if_newer(obj)
        return obj

    def _put_if_newer(self, obj: Object) -> None:
        cached = self.get(Key.of(obj))
        if cached is None or version_of(cached) < version_of(obj):
            self._put(obj)

    def _put(self, obj: Object) -> None:
        key = Key.of(obj)
        parent = self._parent_of(obj)
        if (cached := self.get(key)) and uid_of(cached) != uid_of(obj):
            self._remove(key)
        elif cached and self._parent_of(cached) != parent:
            self._unindex(cached)
            self._notify(self._change_listeners, cached)
        if cached and uid_of(cached) == uid_of(obj) and is_being_deleted(cached):
            # A late event from before the deletion must not bring the object back to life.
            obj = _with_deletion_timestamp(obj, cached["metadata"]["deletionTimestamp"])
        self._objects[key] = self._children[parent][key] = obj
        self._notify(self._change_listeners, obj)

    def _remove(self, key: Key) -> None:
        obj = self._objects.pop(key)
        self._unindex(obj)
        self._notify(self._removal_listeners, obj)

    def _unindex(self, obj: Object) -> None:
        parent = self._parent_of(obj)
        del self._children[parent][Key.of(obj)]
        if not self._children[parent]:
            del self._children[parent]

    @staticmethod
    def _notify(listeners: list[Listener], obj: Object) -> None:
        for listener in listeners:
            try:
                listener(obj)
            except Exception:  # One malformed object must not end the watch of all the others.
                log.exception("Cannot take in the %s %s", obj.get("kind"), Key.of(obj))


def _with_deletion_timestamp(obj: Object, time: str) -> Object:
    return {**obj, "metadata": {"deletionTimestamp": time, **obj["metadata"]}}
