"""Reaches a cluster's DB manager: directly, or as a tenant, through a pod of one's own."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from katib_api.jobs.own_containers import own_container, own_pod
from katib_api.kube.core_namespace import core_namespace
from katib_api.kube.interface import ClusterError, Key, Refused, Selector
from katib_api.kube.objects import status_of
from katib_api.kube.public_info import PublicInfo, read_info
from katib_api.models import labels
from katib_api.models.kinds import POD, Object
from pykatib._client.temporary_pods import temporary_pod

if TYPE_CHECKING:
    from katib_api.kube.client import KubernetesCluster

_PORT = 6789


@asynccontextmanager
async def forward_db_manager(cluster: "KubernetesCluster") -> AsyncIterator[str]:
    """Yield an address for all namespaces' trials. It takes rights in pykatib's namespace."""
    namespace = core_namespace()
    selector = Selector(namespace, labels={labels.COMPONENT: "db-manager"})
    pods = (await cluster.list(POD, selector)).items
    pod = next((pod for pod in pods if status_of(pod).get("phase") == "Running"), None)
    if pod is None:
        raise ClusterError(
            f"no DB manager is running in the namespace {namespace}. If pykatib is installed in "
            "another, name it in KATIB_CORE_NAMESPACE"
        )
    async with cluster.forward(Key.of(pod), _PORT) as address:
        yield address


@asynccontextmanager
async def reach_db_manager(cluster: "KubernetesCluster", namespace: str) -> AsyncIterator[str]:
    """Yield an address at which at least this namespace's trials can be read."""
    async with AsyncExitStack() as stack:
        try:
            address = await stack.enter_async_context(forward_db_manager(cluster))
        except Refused:
            pod = _relay_pod(await read_info(cluster), namespace)
            address = await stack.enter_async_context(temporary_pod(cluster, pod, "relay"))
        yield address


def _relay_pod(info: PublicInfo, namespace: str) -> Object:
    container = own_container("relay", {}, {}, info.image, info.pull_policy)
    # The image's own user is not root, and a namespace may allow only certain others.
    del container["securityContext"]["runAsUser"]
    container["command"] = ["python3", "-m", "katib_db_manager.relay", info.db_manager]
    container["terminationMessagePolicy"] = "FallbackToLogsOnError"
    return own_pod(namespace, container, {"automountServiceAccountToken": False})
