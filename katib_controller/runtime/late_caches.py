"""Caches that start when first needed, for kinds that a cluster may not have or let us read."""

import asyncio
from collections import defaultdict

from katib_api.kube.cache import Cache, Listener
from katib_api.kube.interface import Cluster, Selector

_Identity = tuple[str, str, str | None]


class LateCaches:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._caches: dict[_Identity, Cache] = {}
        self._starting: defaultdict[_Identity, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._loaded: asyncio.Queue[Cache] = asyncio.Queue()

    async def get(
        self, api_version: str, kind_name: str, selector: Selector, listener: Listener
    ) -> Cache:
        """Return a filled cache. The first call for a kind and namespace sets how it watches.

        Raises NotFound if the kind is not served, and Refused if it may not be read.
        """
        identity = api_version, kind_name, selector.namespace
        async with self._starting[identity]:
            if identity not in self._caches:
                kind = await self._cluster.discover(api_version, kind_name)
                cache = Cache(self._cluster, kind, selector)
                await cache.load()
                cache.on_change(listener)
                self._caches[identity] = cache
                self._loaded.put_nowait(cache)
        return self._caches[identity]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task((await self._loaded.get()).run())
