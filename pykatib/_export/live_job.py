"""Keeps TensorBoard's runs up to date with a job, which has no collector."""

import asyncio
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, cast

from katib_api.kube.interface import ClusterError
from katib_api.models.kinds import Object
from katib_api.results.states import has_ended
from pykatib._client.client import Client
from pykatib._export.cluster_events import ClusterEvents
from pykatib._export.job_output import MOST_NAMES, ClusterOutput, LocalOutput, unused_name
from pykatib._export.live_data import LiveData
from pykatib._export.local_events import LocalEvents
from pykatib._export.tensorboard_runs import Run

if TYPE_CHECKING:
    from katib_api.kube.client import KubernetesCluster

# After a failure, as in an image with no shell.
_RETRY_SECONDS = 30
_PAUSE_SECONDS = 2


class LiveJob:
    def __init__(self, data: LiveData, client: Client) -> None:
        self._data = data
        state, cluster = client.state_folder, cast("KubernetesCluster", client.cluster)
        self._output = LocalOutput(state) if state else ClusterOutput(cluster)
        self._events = LocalEvents(state) if state else ClusterEvents(cluster)
        # Event files may take minutes to fetch and to load, which holds up nothing else.
        self._fetching: asyncio.Task[None] | None = None
        self._loading: threading.Thread | None = None
        self._next_fetch = 0.0
        # Why they could not be read, or None until that has been tried.
        self._fault: str | None = None
        self._had_ended = False
        # Each event file's run.
        self._runs: dict[Path, str] = {}

    async def refresh(self, client: Client, job: Object) -> str:
        """Read what is new. Return what the user should know of it, if anything."""
        await self._keep_fetching(job)
        self._keep_loading()
        try:
            await self._output.refresh(job)
        finally:
            self._data.runs = {
                f"output of {pod}": Run(printed.started, curves)
                for pod, printed in self._output.printed.items()
                if (curves := printed.curves())
            }
        if self._fault:
            return f"Its event files cannot be read: {self._fault}."
        logs = self._output.printed.values()
        if any(log.is_full for log in logs):
            return f"Its output has {MOST_NAMES} names with values. Any later ones are not shown."
        if self._data.runs or self._runs or self._fault is None:
            return ""
        output = "its output has no metric" if logs else "it has no pod with output"
        so_far = "" if self._had_ended and all(log.is_finished for log in logs) else " so far"
        return f"There is nothing to show{so_far}: no event file was found, and {output}."

    async def aclose(self) -> None:
        self._output.close()
        if self._fetching:
            self._fetching.cancel()
            await asyncio.wait([self._fetching])
        self._events.close()

    async def _keep_fetching(self, job: Object) -> None:
        if self._fetching and self._fetching.done():
            fetched, self._fetching = self._fetching, None
            fetched.result()
        if self._fetching is None and time.monotonic() >= self._next_fetch:
            self._fetching = asyncio.create_task(self._fetch(job))
            await asyncio.wait([self._fetching], timeout=0.5)

    async def _fetch(self, job: Object) -> None:
        began = time.monotonic()
        try:
            await self._events.refresh(job)
            self._fault = ""
        except ClusterError as error:
            self._fault = self._fault or str(error).rstrip(".")
        self._had_ended, now = has_ended(job), time.monotonic()
        self._next_fetch = now + max(_RETRY_SECONDS if self._fault else _PAUSE_SECONDS, now - began)

    def _keep_loading(self) -> None:
        # A run for each file, as a folder may also hold those of other jobs.
        for path, folder in self._events.files.items():
            if path not in self._runs:
                self._runs[path] = unused_name(folder, self._runs.values())
        if not (self._loading and self._loading.is_alive()):
            load = self._data.load_event_files
            self._loading = threading.Thread(target=load, args=[{**self._runs}], daemon=True)
            self._loading.start()
