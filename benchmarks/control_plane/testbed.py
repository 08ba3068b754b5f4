"""Gives a benchmark its own namespace, and reads the installation's resource usage."""

import asyncio
import json
import secrets
import subprocess
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from katib_api.kube.cache import Cache
from katib_api.kube.client import KubernetesCluster
from katib_api.kube.interface import Key, Selector
from katib_api.kube.objects import name_of, true_condition
from katib_api.models.kinds import EXPERIMENT, POD, Kind, Object

_KUBEFLOW = "kubeflow"
_WRITES = ("POST", "PUT", "PATCH", "APPLY", "DELETE")
_CONTROLLERS = ("katib-controller", "training-operator")
_METRICS_PORT = 8080
_BENCHMARK_LABEL = "benchmark.pykatib.example/namespace=true"
_INJECTION_LABEL = "katib.kubeflow.org/metrics-collector-injection=enabled"


class Usage(NamedTuple):
    cpu_seconds: float
    # Of the largest process.
    mebibytes: float


@dataclass(frozen=True)
class Testbed:
    cluster: KubernetesCluster
    namespace: str
    experiments: Cache
    tasks: asyncio.TaskGroup
    _background: list[asyncio.Task[None]]

    async def watch(self, kind: Kind, listener: Callable[[Object], None]) -> None:
        cache = Cache(self.cluster, kind, Selector(self.namespace))
        cache.on_change(listener)
        await cache.load()
        self._background.append(self.tasks.create_task(cache.run()))

    async def apply(self, *objects: Object) -> None:
        listing = {"apiVersion": "v1", "kind": "List", "items": objects}
        await kubectl("apply", f"--namespace={self.namespace}", "-f-", stdin=json.dumps(listing))

    async def succeeded(self, name: str) -> float:
        """Wait for an Experiment to succeed, and return the time at which that was seen."""
        changed = asyncio.Event()
        self.experiments.on_change(lambda obj: changed.set() if name_of(obj) == name else None)
        while True:
            experiment = self.experiments.get(Key(self.namespace, name)) or {}
            if true_condition(experiment, "Succeeded"):
                return time.time()
            if failure := true_condition(experiment, "Failed"):
                raise RuntimeError(f"The Experiment {name} has failed: {failure['message']}")
            await changed.wait()
            changed.clear()

    async def pods_of(self, *deployments: str) -> list[Key]:
        pods = (await self.cluster.list(POD, Selector(_KUBEFLOW))).items
        ready = (pod for pod in pods if true_condition(pod, "Ready"))
        return [Key.of(pod) for pod in ready if name_of(pod).startswith(deployments)]

    async def controllers_usage(self) -> Usage:
        cpu, memory = 0.0, 0.0
        for pod in await self.pods_of(*_CONTROLLERS):
            path = f"/api/v1/namespaces/{_KUBEFLOW}/pods/{pod.name}:{_METRICS_PORT}/proxy/metrics"
            cpu += sum(v for _, v in await _samples(path, "process_cpu_seconds_total"))
            memory = max(
                memory, *(v for _, v in await _samples(path, "process_resident_memory_bytes"))
            )
        return Usage(cpu, memory / 2**20)


@asynccontextmanager
async def fresh_testbed() -> AsyncIterator[Testbed]:
    # What an earlier run has left is a load of its own until it is gone.
    await kubectl("delete", "namespace", f"--selector={_BENCHMARK_LABEL}", "--ignore-not-found")
    namespace = f"benchmark-{secrets.token_hex(3)}"
    await kubectl("create", "namespace", namespace)
    await kubectl("label", "namespace", namespace, _INJECTION_LABEL, _BENCHMARK_LABEL)
    await kubectl("wait", f"--namespace={namespace}", "--for=create", "serviceaccount/default")
    try:
        async with KubernetesCluster.connect() as cluster, asyncio.TaskGroup() as tasks:
            experiments = Cache(cluster, EXPERIMENT, Selector(namespace))
            background = [tasks.create_task(experiments.run())]
            yield Testbed(cluster, namespace, experiments, tasks, background)
            for task in background:
                task.cancel()
    finally:
        await kubectl("delete", "namespace", namespace, "--wait=false")


async def api_writes() -> Counter[str]:
    """Return the API server's writes since its start, by resource."""
    writes: Counter[str] = Counter()
    for sample_labels, value in await _samples("/metrics", "apiserver_request_total"):
        if sample_labels["verb"] in _WRITES:
            writes[sample_labels["resource"]] += int(value)
    return writes


async def kubectl(*arguments: str, stdin: str | None = None) -> str:
    def run() -> str:
        command = ["kubectl", *arguments]
        return subprocess.check_output(command, input=stdin, text=True)

    return await asyncio.to_thread(run)


async def _samples(path: str, name: str) -> list[tuple[dict[str, str], float]]:
    lines = (await kubectl("get", "--raw", path)).splitlines(keepends=True)
    families = text_string_to_metric_families("".join(x for x in lines if x.startswith(name)))
    return [(sample.labels, sample.value) for family in families for sample in family.samples]
