"""Tells the DB manager, from the Kubernetes API, which namespace a caller's address is in."""

import asyncio
import threading
from collections import OrderedDict
from collections.abc import Coroutine, Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import TypeVar

from katib_api.kube.interface import Cluster, ClusterError, Selector
from katib_api.kube.objects import has_labels, labels_of
from katib_api.kube.pod_state import has_final_phase
from katib_api.kube.token_key import shared_signer
from katib_api.models.kinds import POD, Object
from katib_db_manager.access import Authorizer
from katib_db_manager.errors import DatabaseError, UnknownCaller

T = TypeVar("T")

# A quick trainer calls before the kubelet has said what address its pod has.
_TIMEOUT_SECONDS = 15
_POLL_SECONDS = 0.25
_CACHE_SECONDS = 60
# They call for others, so they must bring those others' tokens.
_OUR_SERVICES = {"app.kubernetes.io/part-of": "pykatib"}


class PodAddresses:
    def __init__(self, cluster: Cluster, only_namespace: str | None) -> None:
        self._cluster = cluster
        self._only = only_namespace
        # By connection, since an address soon goes to another pod. The oldest come first.
        self._cache: OrderedDict[tuple[str, str], tuple[float, str]] = OrderedDict()
        self._awaited: set[str] = set()

    async def namespace_at(self, host: str, port: str) -> str:
        """Return the namespace of the pod at that address. Raise UnknownCaller if none appears."""
        now = asyncio.get_running_loop().time()
        while self._cache and next(iter(self._cache.values()))[0] < now - _CACHE_SECONDS:
            self._cache.popitem(last=False)
        if cached := self._cache.get((host, port)):
            return cached[1]
        namespace = await self._look_up(host) or await self._wait_for_pod(host)
        self._cache[host, port] = now, namespace
        return namespace

    async def _wait_for_pod(self, host: str) -> str:
        # One wait for each address, or one unknown caller could hold all of the server's threads.
        if host not in self._awaited:
            self._awaited.add(host)
            try:
                for _ in range(int(_TIMEOUT_SECONDS / _POLL_SECONDS)):
                    await asyncio.sleep(_POLL_SECONDS)
                    if namespace := await self._look_up(host):
                        return namespace
            finally:
                self._awaited.remove(host)
        raise UnknownCaller(
            f"No pod that this installation serves has the address {host}. Call from a pod with "
            "no hostNetwork and no proxy in between, or through `kubectl port-forward`."
        )

    async def _look_up(self, host: str) -> str | None:
        selector = Selector(self._only, fields={"status.podIP": host})
        try:
            listing = await self._cluster.list(POD, selector)
        except ClusterError as error:
            raise DatabaseError(f"The caller's namespace cannot be looked up: {error}.") from error
        pods = list(filter(_may_be_calling, listing.items))
        if any(has_labels(labels_of(pod), _OUR_SERVICES) for pod in pods):
            raise UnknownCaller("pykatib's own services must bring a token.")
        namespaces = {pod["metadata"]["namespace"] for pod in pods}
        return namespaces.pop() if len(namespaces) == 1 else None


def _may_be_calling(pod: Object) -> bool:
    """Return whether the pod is alive and has an address of its own, which hostNetwork denies."""
    return not has_final_phase(pod) and not pod["spec"].get("hostNetwork")


@contextmanager
def cluster_gate(core_namespace: str, only_namespace: str | None) -> Iterator[Authorizer]:
    """Yield the DB manager's access check, backed by the Kubernetes API.

    The DB manager's threads block, so the client gets an event loop in a thread of its own.
    """
    from katib_api.kube.client import KubernetesCluster

    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    threading.Thread(target=loop.run_forever, name="kubernetes", daemon=True).start()

    def wait_for(work: Coroutine[None, None, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    try:
        cluster = wait_for(stack.enter_async_context(KubernetesCluster.connect()))
        addresses = PodAddresses(cluster, only_namespace)
        signer = wait_for(shared_signer(cluster, core_namespace))
        yield Authorizer(signer, lambda host, port: wait_for(addresses.namespace_at(host, port)))
    finally:
        wait_for(stack.aclose())
