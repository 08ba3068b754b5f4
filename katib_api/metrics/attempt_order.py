"""The order in which a trial's attempts took place."""

from collections.abc import Callable
from typing import TypeVar

from katib_api.rpc.results_pb2 import AttemptRef

_Item = TypeVar("_Item")


def oldest_first(items: list[_Item], ref_of: Callable[[_Item], AttemptRef]) -> list[_Item]:
    """Sort by run, pod and attempt number. Within a pod, the node's clock may be set back."""
    pod_start: dict[str, int] = {}
    for ref in sorted(map(ref_of, items), key=lambda ref: ref.number):
        pod_start.setdefault(ref.pod_uid, ref.start_micros)

    def order(item: _Item) -> tuple[int, int, str, int]:
        ref = ref_of(item)
        return ref.run, pod_start[ref.pod_uid], ref.pod_uid, ref.number

    return sorted(items, key=order)
