"""Finds the GPUs of this machine, and how many of them a pod's job needs."""

import os
import subprocess
from functools import cache
from typing import NamedTuple

from katib_api.jobs.gpus import job_gpus
from katib_api.jobs.registry import BUILT_IN_KINDS
from katib_api.kube.interface import Cluster
from katib_api.kube.objects import owner_key
from katib_api.models.kinds import Object

_UUID_PREFIX = "GPU-"


class _Card(NamedTuple):
    uuid: str
    model: str


async def gpus_of_owner(cluster: Cluster, pod: Object) -> int:
    """Return how many GPUs the pod's job needs, or 0 if it has no job."""
    for kind in BUILT_IN_KINDS:
        if (key := owner_key(pod, kind.name)) and (job := await cluster.get(kind, key)):
            return job_gpus(job)
    return 0


def machine_gpus() -> list[str]:
    """Return the GPUs in CUDA_VISIBLE_DEVICES, or else all that are installed."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        # By UUID, because CUDA and nvidia-smi may number the cards differently.
        return [card.uuid for card in _installed_cards()]
    names = [name.strip() for name in visible.split(",") if name.strip() not in ("", "-1")]
    return list({identity_of(name): name for name in names}.values())


def identity_of(name: str) -> str:
    """Return the UUID of an entry of CUDA_VISIBLE_DEVICES, or the entry if that is not known."""
    cards = _installed_cards()
    if not name.isdecimal():
        return next((card.uuid for card in cards if card.uuid.startswith(name)), name)
    # CUDA puts the fastest cards first. Only among equal ones is that nvidia-smi's order.
    is_by_bus = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    is_same_order = is_by_bus or len({card.model for card in cards}) == 1
    return cards[int(name)].uuid if is_same_order and int(name) < len(cards) else str(int(name))


def may_be_same(one: str, other: str) -> bool:
    """Return whether two identities may be one card. A number that has no UUID may be any."""
    first, second = sorted((one, other))
    return one == other or (first.isdecimal() and second.startswith(_UUID_PREFIX))


@cache
def _installed_cards() -> list[_Card]:
    command = ["nvidia-smi", "--query-gpu=uuid,name", "--format=csv,noheader"]
    try:
        lines = subprocess.check_output(command, text=True, timeout=30).splitlines()
    except (OSError, subprocess.SubprocessError):
        return []
    return [_Card(*line.split(", ", 1)) for line in lines if line.startswith(_UUID_PREFIX)]
