"""Starts a pod in the user's namespace, with the user's rights, and forwards a port to it.

The pod ends when its one connection does. If its client dies, the controller deletes it. It has no
owner, since a pod that a Trial owns would be taken for a trainer's.
"""

import asyncio
import re
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from katib_api.kube.conditions import ORDINARY_WAITS, STARTING, Cause
from katib_api.kube.forwarded_port import PORT, READY
from katib_api.kube.interface import Cluster, ClusterError, Key, Refused
from katib_api.kube.objects import is_being_deleted, status_of
from katib_api.kube.pod_state import container_status, has_final_phase, termination
from katib_api.models import labels
from katib_api.models.kinds import POD, Object
from katib_api.results.pods import events_of
from katib_controller.pods import diagnosis
from pykatib._display.terminal import warn

if TYPE_CHECKING:
    from katib_api.kube.client import KubernetesCluster

_POLL_SECONDS = 0.2
# A node or a volume may come free. An image may be large.
_OBSTACLE_SECONDS, _START_SECONDS = 45, 300
_LONGEST_LIFE_SECONDS = 24 * 3600
_THE_POD = "the pod that would read them"
_MISSING_CLAIM = re.compile(r'persistentvolumeclaim "([^"]+)" not found')


@asynccontextmanager
async def temporary_pod(
    cluster: "KubernetesCluster", pod: Object, purpose: str
) -> AsyncIterator[str]:
    """Yield a loopback address that leads to the pod. Raise ClusterError if it does not start."""
    async with (
        started_pod(cluster, pod, purpose) as started,
        cluster.forward(Key.of(started), PORT) as address,
    ):
        yield address


@asynccontextmanager
async def started_pod(cluster: Cluster, pod: Object, purpose: str) -> AsyncIterator[Object]:
    """Create the pod, yield it once its log says READY, and then delete it."""
    metadata = pod["metadata"]
    metadata["name"] = f"katib-{purpose}-{secrets.token_hex(5)}"
    metadata["labels"] |= {labels.TEMPORARY: purpose}
    pod["spec"] |= {
        "activeDeadlineSeconds": _LONGEST_LIFE_SECONDS,
        "terminationGracePeriodSeconds": 1,
    }
    try:
        pod = await cluster.create(POD, pod)
    except Refused as error:
        raise Refused(_why_refused(metadata["namespace"], str(error))) from error
    try:
        await _until_listening(cluster, pod)
        yield pod
    finally:
        with suppress(ClusterError):
            await cluster.delete(POD, pod)


def _why_refused(namespace: str, refusal: str) -> str:
    if "cannot create resource" in refusal:
        return f"you may not create {_THE_POD}. It takes the edit role in {namespace}"
    detail = refusal.partition("is forbidden: ")[2] or refusal
    fix = ". Try again when the quota has room" if "exceeded quota" in detail else ""
    return f"{_THE_POD} is refused in {namespace}: {detail.rstrip('.')}{fix}"


async def _until_listening(cluster: Cluster, created: Object) -> None:
    key, container = Key.of(created), created["spec"]["containers"][0]["name"]
    began, told = time.monotonic(), set[str]()
    while True:
        pod = await cluster.get(POD, key)
        if pod is None or is_being_deleted(pod):
            raise ClusterError(f"the pod {key} was deleted before it started. Try again")
        if has_final_phase(pod):
            said = termination(container_status(pod, container)).get("message", "").strip()
            last_line = said.rpartition("\n")[2] or diagnosis.why_failed(pod, container)
            raise ClusterError(last_line.rstrip("."))
        if status_of(pod).get("phase") == "Running":
            log = await cluster.read_log(key, container)
            if log and READY.encode() in log.output:
                return
        cause, waited = await _why_waiting(cluster, pod), time.monotonic() - began
        if waited >= _patience(cause):
            raise ClusterError(cause.message.rstrip("."))
        if cause.reason not in told and cause.reason not in ORDINARY_WAITS:
            told.add(cause.reason)
            warn(f"waiting for {key}: {cause.message}")
        await asyncio.sleep(min(max(_POLL_SECONDS, waited / 20), 2))


async def _why_waiting(cluster: Cluster, pod: Object) -> Cause:
    warnings = [event for event in await events_of(cluster, pod) if event.get("type") == "Warning"]
    cause = diagnosis.why_waiting(pod, warnings, datetime.now(UTC), has_template=False)
    if cause is None or cause == diagnosis.PODS_STARTING:
        return Cause(STARTING, f"{_THE_POD} has started, but does not listen.")
    if claim := _MISSING_CLAIM.search(cause.message):
        message = f"there is no claim {claim[1]} in {Key.of(pod).namespace}. Create it again."
        return Cause(diagnosis.CONFIGURATION_ERROR, message)
    return Cause(cause.reason, cause.message.replace(diagnosis.who_is(pod), _THE_POD, 1))


def _patience(cause: Cause) -> float:
    if cause.reason in diagnosis.BLOCKED:
        return 0
    is_starting = cause.reason in (*ORDINARY_WAITS, "SlowStart")
    return _START_SECONDS if is_starting else _OBSTACLE_SECONDS
