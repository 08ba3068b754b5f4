"""Leader election: only the replica that holds a Lease reconciles.

No two clocks are compared. A candidate takes over once it has itself seen the Lease unchanged for
its whole duration, and a leader stops well before that, counting from when it *began* its last
renewal. The client library's election leaves a leader running after a connection error.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from katib_api.kube.interface import Cluster, ClusterError, Conflict, Key
from katib_api.kube.objects import version_of
from katib_api.models.kinds import Kind, Object

log = logging.getLogger(__name__)

LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")


@dataclass(frozen=True)
class Timing:
    """In seconds. The gap between the first two is what a write in flight has to land in."""

    lease_duration: int = 14
    renew_deadline: float = 9
    renew_period: float = 2
    retry_period: float = 0.5


class Leadership:
    def __init__(
        self,
        cluster: Cluster,
        key: Key,
        identity: str,
        timing: Timing | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._cluster = cluster
        self._key = key
        self._identity = identity
        self._timing = timing or Timing()
        self._clock = clock
        self._held_until = -float("inf")
        # The Lease's last version, and when it was first seen.
        self._seen: tuple[int, float] | None = None
        # Why the Lease cannot be read or written, if it cannot.
        self.trouble: str | None = "the Lease has not been read yet"

    def is_held(self) -> bool:
        return self._clock() < self._held_until

    async def acquire(self) -> None:
        while not await self._try(may_take_over=True):
            await asyncio.sleep(self._timing.retry_period)
        log.info("holding the Lease %s as %s", self._key, self._identity)

    async def keep(self) -> None:
        """Renew the Lease, and return when it can no longer be counted on."""
        pause = self._timing.renew_period
        while self.is_held():
            await asyncio.sleep(min(pause, self._held_until - self._clock()))
            # A lapse is final: another leader may have come and gone, unseen by our caches.
            is_renewed = self.is_held() and await self._try(may_take_over=False)
            pause = self._timing.renew_period if is_renewed else self._timing.retry_period
        log.warning(
            "lost the Lease %s: %s", self._key, self.trouble or "it was not renewed in time"
        )

    async def release(self) -> None:
        """Let another replica take over at once. Call it only after the last write has ended."""
        self._held_until = -float("inf")
        with suppress(ClusterError, TimeoutError):
            async with asyncio.timeout(self._timing.renew_period):
                lease = await self._cluster.get(LEASE, self._key)
                if lease and lease["spec"].get("holderIdentity") == self._identity:
                    spec = {**lease["spec"], "holderIdentity": ""}
                    await self._cluster.update(LEASE, {**lease, "spec": spec})

    async def _try(self, *, may_take_over: bool) -> bool:
        began = self._clock()
        timeout = self._timing.renew_deadline if may_take_over else self._held_until - began
        try:
            async with asyncio.timeout(timeout):
                is_ours = await self._claim(may_take_over=may_take_over)
        except Conflict:
            return False
        except (ClusterError, TimeoutError) as error:
            trouble = str(error) or "the API server does not answer"
            if trouble != self.trouble:
                log.warning("cannot use the Lease %s: %s", self._key, trouble)
            self.trouble = trouble
            return False
        self.trouble = None
        self._held_until = began + self._timing.renew_deadline if is_ours else -float("inf")
        return is_ours

    async def _claim(self, *, may_take_over: bool) -> bool:
        lease = await self._cluster.get(LEASE, self._key)
        spec = (lease or {}).get("spec") or {}
        was_ours = spec.get("holderIdentity") == self._identity
        if lease and (self._seen is None or self._seen[0] != version_of(lease)):
            self._seen = version_of(lease), self._clock()
        if not (was_ours or (may_take_over and self._is_free(lease))):
            return False
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if not was_ours:
            spec = {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec |= {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": self._timing.lease_duration,
            "renewTime": now,
        }
        if lease:
            await self._cluster.update(LEASE, {**lease, "spec": spec})
        else:
            metadata = {"namespace": self._key.namespace, "name": self._key.name}
            new = {"apiVersion": LEASE.api_version, "kind": LEASE.name, "metadata": metadata}
            await self._cluster.create(LEASE, {**new, "spec": spec})
        return True

    def _is_free(self, lease: Object | None) -> bool:
        """Whether it may be taken. One deleted under its holder is waited out like a lapsed one."""
        spec = (lease or {}).get("spec") or {}
        if self._seen is None or (lease and not spec.get("holderIdentity")):
            return True
        duration = max(spec.get("leaseDurationSeconds") or 0, self._timing.lease_duration)
        return self._clock() - self._seen[1] >= duration
