"""Stands in for the kubelet and the trainer: each new pod reports a value and succeeds at once."""

import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import grpc

from benchmarks.control_plane.manifests import CONTAINER, METRIC, NO_SCHEDULER
from benchmarks.control_plane.testbed import Testbed
from katib_api.kube.interface import Conflict, Key
from katib_api.kube.objects import labels_of, name_of, timestamp, uid_of
from katib_api.models import labels
from katib_api.models.kinds import POD, Object
from katib_api.rpc import api_pb2 as pb
from katib_api.rpc.api_pb2_grpc import DBManagerStub

if TYPE_CHECKING:
    from katib_api.rpc.api_pb2_grpc import DBManagerAsyncStub

_DB_MANAGER_PORT = 6789


@asynccontextmanager
async def fake_kubelet(testbed: Testbed) -> AsyncIterator[None]:
    (db_manager,) = await testbed.pods_of("katib-db-manager")
    async with (
        testbed.cluster.forward(db_manager, _DB_MANAGER_PORT) as address,
        grpc.aio.insecure_channel(address) as channel,
    ):
        stub = DBManagerStub(channel)
        seen: set[str] = set()

        def on_pod(pod: Object) -> None:
            if pod["spec"].get("schedulerName") == NO_SCHEDULER and uid_of(pod) not in seen:
                seen.add(uid_of(pod))
                testbed.tasks.create_task(_run(testbed, stub, pod))

        await testbed.watch(POD, on_pod)
        yield


async def _run(testbed: Testbed, stub: "DBManagerAsyncStub", pod: Object) -> None:
    now = timestamp(datetime.now(UTC))
    entry = pb.MetricLog(time_stamp=now, metric=pb.Metric(name=METRIC, value=str(random.random())))
    await stub.ReportObservationLog(
        pb.ReportObservationLogRequest(
            trial_name=labels_of(pod).get(labels.JOB_NAME, name_of(pod)),
            observation_log=pb.ObservationLog(metric_logs=[entry]),
        )
    )
    ended = {"exitCode": 0, "reason": "Completed", "startedAt": now, "finishedAt": now}
    container = {"name": CONTAINER, "image": "none", "state": {"terminated": ended}}
    status = {"phase": "Succeeded", "startTime": now, "containerStatuses": [container]}
    latest: Object | None = pod
    while latest:
        with suppress(Conflict):
            await testbed.cluster.update_status(POD, latest | {"status": latest["status"] | status})
            return
        latest = await testbed.cluster.get(POD, Key.of(pod))
