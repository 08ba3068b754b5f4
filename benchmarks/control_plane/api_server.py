"""Measures how many writes the API server takes when nothing else is asked of it."""

import asyncio
import json
import time
from collections.abc import AsyncIterator

from benchmarks.control_plane import manifests
from benchmarks.control_plane.testbed import Testbed, kubectl
from katib_api.models.kinds import TFJOB, Kind, Object

_GROUP = "benchmark.pykatib.example"
_KIND = Kind(f"{_GROUP}/v1", "Sample", "samples")
_WRITERS = 50
_SECONDS = 15
_ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_VERSION = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": _ANYTHING}}
_DEFINITION: Object = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": f"{_KIND.plural}.{_GROUP}"},
    "spec": {
        "group": _GROUP,
        "scope": "Namespaced",
        "names": {"kind": _KIND.name, "plural": _KIND.plural},
        "versions": [_VERSION],
    },
}


async def measure(testbed: Testbed) -> AsyncIterator[str]:
    """Yield the rate of updates to a resource of a Trial's size, with no schema or watcher."""
    definition = f"crd/{_DEFINITION['metadata']['name']}"
    await kubectl("apply", "-f-", stdin=json.dumps(_DEFINITION))
    try:
        await kubectl("wait", "--for=condition=Established", definition)
        objects = await asyncio.gather(*(_create(testbed, number) for number in range(_WRITERS)))
        end = time.monotonic() + _SECONDS
        counts = await asyncio.gather(*(_update_until(testbed, obj, end) for obj in objects))
    finally:
        await kubectl("delete", definition)
    yield f"the API server takes {sum(counts) / _SECONDS:.0f} writes a second"


async def _create(testbed: Testbed, number: int) -> Object:
    metadata = {"namespace": testbed.namespace, "name": f"sample-{number}"}
    spec = manifests.instant("", TFJOB.name, 1, 1)["spec"]
    obj = {"apiVersion": _KIND.api_version, "kind": _KIND.name, "metadata": metadata, "spec": spec}
    return await testbed.cluster.create(_KIND, obj)


async def _update_until(testbed: Testbed, obj: Object, end: float) -> int:
    count = 0
    while time.monotonic() < end:
        count += 1
        obj = await testbed.cluster.update(_KIND, obj | {"status": {"count": count}})
    return count
