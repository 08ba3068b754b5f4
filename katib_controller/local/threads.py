"""Shares this machine's cores between trainers, whose libraries would each take all of them."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

_OPENMP = "OMP_NUM_THREADS"
_VARIABLES = (
    _OPENMP,
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "LOKY_MAX_CPU_COUNT",
)
_LAUNCHERS = ("torchrun", "torch.distributed.")


def thread_limits(trainers: int, given: Mapping[str, str], argv: Sequence[str]) -> dict[str, str]:
    """Return the variables that limit a trainer to its share of the cores, among `trainers`."""
    # Most of the others would override the user's OMP_NUM_THREADS. torchrun sets its own.
    if given.get(_OPENMP) or any(name in word for name in _LAUNCHERS for word in argv):
        return {}
    share = str(max(usable_cores() // trainers, 1))
    return {name: share for name in _VARIABLES if not given.get(name)}


@cache
def usable_cores() -> int:
    """Return the cores that this process may run on, within its container's quota."""
    cores = os.cpu_count() or 1
    with suppress(AttributeError):  # Not on macOS.
        cores = len(os.sched_getaffinity(0))
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores
