"""Serves the temporary pods that users start to read files and metrics.

It publishes the image that they run, and deletes those whose client died before it could.
"""

import asyncio
import logging
from datetime import UTC, datetime, timedelta
from functools import partial

from katib_api.kube.interface import Cluster, ClusterError, Selector
from katib_api.kube.objects import status_of
from katib_api.kube.public_info import PublicInfo, publish_info
from katib_api.models import labels
from katib_api.models.kinds import POD, Object

log = logging.getLogger(__name__)

_EVERY_SECONDS, _RETRY_SECONDS = 300, 10
# By then a client has read why its pod failed, or has stopped waiting for it to start.
_KEPT = {
    "Succeeded": timedelta(),
    "Failed": timedelta(minutes=1),
    "Pending": timedelta(minutes=10),
}


async def serve_temporary_pods(cluster: Cluster, home: str, info: PublicInfo) -> None:
    last_failure = ""
    while True:
        failure = ""
        for step in (partial(publish_info, cluster, home, info), partial(sweep, cluster)):
            try:
                await step()
            except ClusterError as error:
                failure = failure or str(error)
        if failure and failure != last_failure:
            log.warning("users' temporary pods cannot be served: %s", failure)
        last_failure = failure
        await asyncio.sleep(_RETRY_SECONDS if failure else _EVERY_SECONDS)


async def sweep(cluster: Cluster) -> None:
    for pod in (await cluster.list(POD, Selector(labels={labels.TEMPORARY: None}))).items:
        if _is_abandoned(pod):
            await cluster.delete(POD, pod)


def _is_abandoned(pod: Object) -> bool:
    kept = _KEPT.get(status_of(pod).get("phase", "Pending"))
    created = datetime.fromisoformat(pod["metadata"]["creationTimestamp"])
    return kept is not None and datetime.now(UTC) - created >= kept
