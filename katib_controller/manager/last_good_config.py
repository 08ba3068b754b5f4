"""Keeps a copy of the last valid katib-config, for a controller that finds a broken one.

Defaults would not do in its place: they allow other kinds of job, and run a built-in algorithm
where a plugin had its name. The copy is kept on the Lease, which the leader writes anyway.
"""

import asyncio
import logging
from contextlib import suppress
from pathlib import Path

from katib_api.config.reader import CONFIG_KEY, Config, load_config, parse_config
from katib_api.files.documents import UnreadableFile
from katib_api.kube.cache import Cache
from katib_api.kube.interface import Cluster, ClusterError, Conflict, Key, Selector
from katib_api.kube.objects import add_metadata, annotations_of
from katib_api.models.job_fields import value_at
from katib_api.models.kinds import CONFIG_MAP
from katib_controller.runtime.leadership import LEASE

log = logging.getLogger(__name__)

ANNOTATION = "katib.kubeflow.org/last-good-config"
# Each renewal of the Lease writes the copy again.
_MAX_BYTES = 32 << 10
_PAUSE_SECONDS = 1


async def read_copy(cluster: Cluster, lease: Key) -> Config | None:
    """Return the copy on the Lease, if there is one."""
    with suppress(ClusterError, UnreadableFile):
        text = value_at(await cluster.get(LEASE, lease), "metadata", "annotations", ANNOTATION)
        return parse_config(text or "", Path(ANNOTATION))
    return None


async def keep_copy(cluster: Cluster, lease: Key, config_map: Key) -> None:
    """Copy each valid edit of the ConfigMap to the Lease. The leader runs it until cancelled."""
    only_it = Selector(config_map.namespace, fields={"metadata.name": config_map.name})
    config_maps, edited = Cache(cluster, CONFIG_MAP, only_it), asyncio.Event()
    config_maps.on_change(lambda _: edited.set())
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(config_maps.run())
        while await edited.wait():
            edited.clear()
            text = value_at(config_maps.get(config_map), "data", CONFIG_KEY) or ""
            with suppress(UnreadableFile):  # LiveConfig reports it.
                parse_config(text, Path(CONFIG_KEY))
                await _write(cluster, lease, text if len(text.encode()) <= _MAX_BYTES else "")


async def until_fixed(path: Path) -> None:
    """Poll until the file is valid. No watch tells when the kubelet updates a mounted ConfigMap."""
    while True:
        with suppress(UnreadableFile):
            load_config(path)
            return
        await asyncio.sleep(_PAUSE_SECONDS)


async def _write(cluster: Cluster, lease: Key, text: str) -> None:
    while True:
        try:
            stored = await cluster.get(LEASE, lease)
            if stored and annotations_of(stored).get(ANNOTATION) != text:
                add_metadata(stored, "annotations", {ANNOTATION: text})
                await cluster.update(LEASE, stored)
            return
        except Conflict:
            pass  # With a renewal.
        except ClusterError as error:
            log.warning("cannot copy katib-config to the Lease %s: %s", lease, error)
        await asyncio.sleep(_PAUSE_SECONDS)
