"""Keeps TensorBoard's runs up to date with a job, which has no collector."""

import asyncio
from pathlib import Path

from katib_api.models.kinds import Object
from katib_api.results.states import has_ended
from pykatib._client.client import Client
from pykatib._export.job_events import find_event_files
from pykatib._export.job_output import ClusterOutput, LocalOutput, unused_name
from pykatib._export.live_data import LiveData
from pykatib._export.tensorboard_runs import Run


class LiveJob:
    def __init__(self, data: LiveData, client: Client) -> None:
        self._data = data
        self._state = state = client.state_folder
        self._output = LocalOutput(state) if state else ClusterOutput(client.cluster)
        # Each event file's run.
        self._files: dict[Path, str] = {}

    async def refresh(self, client: Client, job: Object) -> str:
        """Read what is new. Return what the user should know of it, if anything."""
        if self._state:
            await asyncio.to_thread(self._read_event_files, self._state, job)
        try:
            await self._output.refresh(job)
        finally:
            self._data.runs = {
                f"output of {pod}": Run(printed.started, curves)
                for pod, printed in self._output.printed.items()
                if (curves := printed.curves())
            }
        if self._data.runs or self._files:
            return ""
        so_far = "" if has_ended(job) else " so far"
        if self._state:
            return f"There is nothing to show{so_far}: it has no event file, and prints no metric."
        why = "its pods print no metric" if self._output.printed else "it has no pod with output"
        return f"There is nothing to show{so_far}: {why}, and its event files are not read."

    def close(self) -> None:
        self._output.close()

    def _read_event_files(self, state: Path, job: Object) -> None:
        # A run for each file, as a folder may also hold those of other jobs.
        for path, folder in find_event_files(state, job).items():
            if path not in self._files:
                self._files[path] = unused_name(folder, self._files.values())
                self._data.event_files.AddRun(str(path), self._files[path])
        self._data.event_files.Reload()
