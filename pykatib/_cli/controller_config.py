"""The katib-config that a controller starts with."""

import asyncio
from contextlib import suppress
from pathlib import Path

from katib_api.config.reader import Config
from katib_api.kube.client import KubernetesCluster
from katib_api.kube.interface import ClusterError, Key
from katib_controller.manager import last_good_config
from katib_controller.manager.in_cluster import BrokenConfig
from pykatib._client.documents import read_config
from pykatib._errors import BadInput


def controller_config(path: Path | None, lease: Key | None) -> tuple[Config, BrokenConfig | None]:
    """Return the file's config or, if it has a mistake, the last good one. Raises BadInput."""
    try:
        return read_config(path), None
    except BadInput as mistake:
        if path and lease and (kept := asyncio.run(_recall(lease))):
            return kept, BrokenConfig(path, str(mistake))
        raise


async def _recall(lease: Key) -> Config | None:
    with suppress(ClusterError):
        async with KubernetesCluster.connect() as cluster:
            return await last_good_config.read_copy(cluster, lease)
    return None
