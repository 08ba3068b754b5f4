"""Finds the training kinds that this cluster does not let the controller operate.

A cluster may have a new image with older CRDs and RBAC, or leave one kind to another operator. The
right to write a kind's status is what tells operating it from running it as a trial.
"""

import asyncio
import logging
from contextlib import suppress

from katib_api.jobs.registry import TRAINING_KINDS
from katib_api.kube.backoff import backoff
from katib_api.kube.interface import Cluster, ClusterError, NotFound, Refused, Selector
from katib_api.kube.objects import status_of
from katib_api.models.kinds import Kind

log = logging.getLogger(__name__)

_REVIEW = Kind("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews")
_NO_SUCH_NAME = {"metadata.name": "-"}


class KindProbe:
    def __init__(self, cluster: Cluster, namespace: str | None, interval: float = 10) -> None:
        self._cluster = cluster
        self._namespace = namespace
        self._interval = interval

    async def unavailable(self) -> dict[Kind, str]:
        """Return each kind that cannot be operated, with the reason. Retry until that is known."""
        failures = 0
        while True:
            try:
                return {kind: why for kind in TRAINING_KINDS if (why := await self._why_not(kind))}
            except ClusterError as error:
                log.warning("cannot tell which training jobs may be operated: %s", error)
            await asyncio.sleep(backoff(failures, longest=5))
            failures += 1

    async def until_available(self, kinds: list[Kind]) -> None:
        """Return once one of these kinds can be operated."""
        while set(kinds) <= (await self.unavailable()).keys():
            await asyncio.sleep(self._interval)

    async def _why_not(self, kind: Kind) -> str | None:
        try:
            await self._cluster.list(kind, Selector(self._namespace, fields=_NO_SUCH_NAME))
        except NotFound:
            return "the cluster has no CRD for them"
        except Refused:
            return "the controller may not list them"
        attributes = {
            "verb": "update",
            "group": kind.api_version.rpartition("/")[0],
            "resource": kind.plural,
            "subresource": "status",
            "namespace": self._namespace or "",
        }
        review = {
            "apiVersion": _REVIEW.api_version,
            "kind": _REVIEW.name,
            "metadata": {},
            "spec": {"resourceAttributes": attributes},
        }
        # A hardened cluster may refuse the question itself.
        with suppress(Refused):
            if not status_of(await self._cluster.create(_REVIEW, review)).get("allowed"):
                return "the controller may not update their status"
        return None
