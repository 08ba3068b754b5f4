"""Starts `katib`, times it and prints figures beside their targets, for the benchmarks of speed."""

import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

KATIB = [sys.executable, "-m", "pykatib"]


class Time(NamedTuple):
    """Wall time and CPU time, in seconds."""

    wall: float
    cpu: float


class Table:
    """Prints each figure beside its target. As a context manager, it exits 1 if one is missed."""

    def __init__(self) -> None:
        self._missed = 0

    def __enter__(self) -> "Table":
        print(f"{'':46}{'Wall s':>8}{'CPU s':>8}{'Figure':>20}  Target")
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._missed and not error_type:
            sys.exit(f"Targets missed: {self._missed}.")

    def add(
        self,
        name: str,
        taken: Time,
        figure: float,
        unit: str,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> None:
        target, is_met = "", True
        if at_least is not None:
            target, is_met = f"at least {at_least:,g}", figure >= at_least
        if at_most is not None:
            target, is_met = f"at most {at_most:,g}", figure <= at_most
        self._missed += not is_met
        times = f"{taken.wall:8.2f}{taken.cpu:8.2f}"
        shown = f"{figure:,.{0 if figure >= 100 else 2}f} {unit}"
        row = f"{name:46}{times}{shown:>20}  {target}{'' if is_met else ': MISSED'}"
        print(row.rstrip(), flush=True)


def median_run(times: list[Time]) -> Time:
    return sorted(times)[len(times) // 2]


@contextmanager
def byte_code_kept() -> Iterator[None]:
    """Let child processes cache byte code, as they would if pip had installed the package."""
    if not sys.dont_write_bytecode:
        yield
        return
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = folder
        yield


def cpu_seconds(pid: int) -> float:
    """Return the CPU time of a running process, without its children."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def timed(work: Callable[[], object]) -> Time:
    """Time `work`. The CPU time is that of the processes that it starts and waits for."""
    began, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    work()
    wall, after = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    return Time(wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
