"""The ConfigMap that tells every user how to run pykatib's pods. The manifests ship it empty."""

from typing import NamedTuple

from katib_api.kube.core_namespace import core_namespace
from katib_api.kube.interface import Cluster, ClusterError, Key, Refused
from katib_api.models.kinds import CONFIG_MAP

_NAME = "katib-info"
_KEYS = ("image", "imagePullPolicy", "dbManager")


class PublicInfo(NamedTuple):
    image: str
    pull_policy: str
    db_manager: str


async def publish_info(cluster: Cluster, namespace: str, info: PublicInfo) -> None:
    found = await cluster.get(CONFIG_MAP, Key(namespace, _NAME))
    if found is None:
        raise ClusterError(f"{namespace} has no ConfigMap {_NAME}. Apply the manifests again")
    if found.get("data") != (data := dict(zip(_KEYS, info, strict=True))):
        await cluster.update(CONFIG_MAP, {**found, "data": data})


async def read_info(cluster: Cluster) -> PublicInfo:
    namespace = core_namespace()
    try:
        found = await cluster.get(CONFIG_MAP, Key(namespace, _NAME))
    except Refused:
        found = None  # The Role that allows it comes with the ConfigMap.
    if found is None:
        raise ClusterError(
            f"the ConfigMap {namespace}/{_NAME} cannot be read. If pykatib is installed in another "
            "namespace, name it in KATIB_CORE_NAMESPACE; if it is an older release, upgrade it"
        )
    try:
        return PublicInfo(*(found.get("data", {})[key] for key in _KEYS))
    except KeyError:
        raise ClusterError(
            f"the ConfigMap {namespace}/{_NAME} is empty. Check that the controller is running"
        ) from None
