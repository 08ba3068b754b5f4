"""A `Cluster` wrapper that lists one namespace, and writes only while this replica leads."""

from collections.abc import AsyncGenerator, Callable
from dataclasses import replace
from datetime import datetime

from katib_api.kube.interface import (
    EVERYTHING,
    Change,
    Cluster,
    Conflict,
    Key,
    Listing,
    LogTail,
    Selector,
)
from katib_api.models.kinds import Kind, Object


class NotLeader(Conflict):
    """A write was attempted without the Lease. Like any conflict, it is not shown in a status."""


class ScopedCluster:
    def __init__(
        self, cluster: Cluster, namespace: str | None, may_write: Callable[[], bool]
    ) -> None:
        self._cluster = cluster
        self._namespace = namespace
        # Called at each write, because a paused process resumes before its timers fire.
        self._may_write = may_write

    async def discover(self, api_version: str, kind_name: str) -> Kind:
        return await self._cluster.discover(api_version, kind_name)

    async def get(self, kind: Kind, key: Key) -> Object | None:
        return await self._cluster.get(kind, key)

    async def list(self, kind: Kind, selector: Selector = EVERYTHING) -> Listing:
        return await self._cluster.list(kind, self._in_namespace(selector))

    def watch(self, kind: Kind, selector: Selector, version: int) -> AsyncGenerator[Change]:
        return self._cluster.watch(kind, self._in_namespace(selector), version)

    async def create(self, kind: Kind, obj: Object) -> Object:
        return await self._writer().create(kind, obj)

    async def update(self, kind: Kind, obj: Object) -> Object:
        return await self._writer().update(kind, obj)

    async def update_status(self, kind: Kind, obj: Object) -> Object:
        return await self._writer().update_status(kind, obj)

    async def delete(self, kind: Kind, obj: Object, *, force: bool = False) -> None:
        await self._writer().delete(kind, obj, force=force)

    async def read_log(self, pod: Key, container: str) -> LogTail | None:
        return await self._cluster.read_log(pod, container)

    def follow_log(self, pod: Key, container: str, since: datetime | None) -> AsyncGenerator[bytes]:
        return self._cluster.follow_log(pod, container, since)

    def _in_namespace(self, selector: Selector) -> Selector:
        return replace(selector, namespace=selector.namespace or self._namespace)

    def _writer(self) -> Cluster:
        if not self._may_write():
            raise NotLeader("this replica no longer holds the Lease")
        return self._cluster
