"""Measures the peak memory of saving, restoring and fetching one large file, on a real SeaweedFS.

Each step runs in a process of its own, as in a pod. The small file shows what does not grow.
"""

import asyncio
import filecmp
import multiprocessing
import os
import socket
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.figures import Table, Time
from katib_artifacts.bucket import Bucket
from katib_artifacts.mirror import Mirror
from katib_artifacts.server import serve
from katib_artifacts.snapshots import Snapshots

SIZES_MIB = 128, 2048
# The containers' limit is 256 MiB.
LIMIT_MIB = 160
NAME = "model.bin"

Step = Callable[..., None]


def snapshots(folder: Path) -> Snapshots:
    return Snapshots(Bucket("s3://models", folder.name, folder.parent / "secret"))


def save(folder: Path) -> None:
    mirror = Mirror(snapshots(folder), folder / "first", 0, "first")
    mirror.push(mirror.files(), [NAME])


def restore(folder: Path) -> None:
    Mirror(snapshots(folder), folder / "rerun", 1, "rerun").restore(None)


def send(folder: Path, listener: socket.socket) -> None:
    serve(snapshots(folder), listener.accept()[0])


def receive(folder: Path, port: int) -> None:
    from pykatib._client.fetching import fetch
    from pykatib._client.stored_files import connected_to

    async def copy() -> None:
        async with connected_to(f"127.0.0.1:{port}", "trial") as source:
            await fetch(source, await source.files(), folder / "fetched")

    asyncio.run(copy())


def measured(step: Step, *arguments: object) -> tuple[Time, float]:
    """Run a step, and return its time and this process's peak memory in MiB."""
    wall, cpu = time.monotonic(), time.process_time()
    step(*arguments)
    taken = Time(time.monotonic() - wall, time.process_time() - cpu)
    peak_kib = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return taken, int(peak_kib) / 1024


def measure(table: Table, folder: Path, mebibytes: int) -> None:
    original = folder / "first" / "files" / NAME
    original.parent.mkdir(parents=True)
    (folder / "rerun").mkdir()
    with original.open("wb") as file:
        file.writelines(os.urandom(1 << 20) for _ in range(mebibytes))
    fresh = multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(2, fresh, max_tasks_per_child=1) as pool,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        results = {
            "save": pool.submit(measured, save, folder).result(),
            "restore": pool.submit(measured, restore, folder).result(),
        }
        sending = pool.submit(measured, send, folder, listener)
        receiving = pool.submit(measured, receive, folder, listener.getsockname()[1])
        results |= {"fetch, the client": receiving.result(), "fetch, the pod": sending.result()}
    for copy in (folder / "rerun" / "files" / NAME, folder / "fetched" / NAME):
        if not filecmp.cmp(original, copy, shallow=False):
            raise SystemExit(f"{copy} differs from the original.")
    for name, (taken, peak) in results.items():
        table.add(f"A file of {mebibytes:,} MiB: {name}", taken, peak, "MiB", at_most=LIMIT_MIB)


def main() -> None:
    from tests.seaweedfs import running_seaweedfs

    with tempfile.TemporaryDirectory() as scratch:
        (secret := Path(scratch, "secret")).mkdir()
        with running_seaweedfs(Path(scratch)) as store, Table() as table:
            for key, value in store.secret.items():
                (secret / key).write_text(value)
            for mebibytes in SIZES_MIB:
                measure(table, Path(scratch, str(mebibytes)), mebibytes)


if __name__ == "__main__":
    main()
