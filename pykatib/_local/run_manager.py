"""Runs several Experiments at once, and holds the state folder's lock only while any runs."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from typing import TextIO

from katib_api.config.reader import load_config
from katib_api.jobs.registry import pod_templates
from katib_api.kube.conditions import Cause
from katib_api.kube.interface import Key
from katib_api.kube.objects import name_of, uid_of
from katib_api.models.kinds import Object
from katib_api.results.states import INTERRUPTED, QUEUED, State, has_ended
from katib_controller.local.gpus import requested_gpus
from pykatib._local.following import Snapshot
from pykatib._local.plugins import NO_LOCAL_PLUGINS, LocalPlugins
from pykatib._local.runner import Runner
from pykatib._local.state_folder import FolderInUse, RunLocation, StateFolder
from pykatib._local.submission import RUNNABLE, job_in

log = logging.getLogger(__name__)

_LOCK_POLL_SECONDS = 0.5
_NOT_RUN = Cause("NoRunner", "Nothing is running it. Resume it here, or run its file again.")
_FOLDER_IN_USE = Cause(
    "StateFolderInUse",
    "Another `katib run` or `katib ui` is at work in this state folder. This starts after it.",
)


def plugins_at(location: RunLocation) -> LocalPlugins:
    """Return the plugins that the run's katib-config names. Raises UnreadableFile."""
    if location.config is None:
        return NO_LOCAL_PLUGINS
    return LocalPlugins(load_config(location.config).runtime, location.config.parent)


class RunManager:
    def __init__(self, state: StateFolder) -> None:
        self._state = state
        self._lock: TextIO | None = None
        self._release = ExitStack()
        self._holders = 0
        self._running: list[str] = []
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._one_runner = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._asked_again: set[str] = set()
        # The runs that are queued, or have broken off.
        self._idle: dict[str, State] = {}
        # Each run shares out the GPUs by itself, so runs that use them take turns.
        self._gpus = asyncio.Lock()
        self._gpu_user = ""

    @property
    def is_busy(self) -> bool:
        """Whether anything runs, or waits to, in the background."""
        return bool(self._tasks)

    def idle_state(self, uid: str) -> State | None:
        """Return the Experiment's state if neither this process nor another is running it."""
        if uid in self._idle:
            state = self._idle[uid]
            if state.name == QUEUED or uid not in self._state.running_uids():
                return state
        if uid in self._tasks or uid in self._state.running_uids():
            return None
        return State(INTERRUPTED, _NOT_RUN)

    def ensure_running(self, root: Object, location: RunLocation) -> None:
        """Run an Experiment in the background, as soon as the folder and the GPUs are free."""
        uid, is_stopped = uid_of(root), root["spec"].get("stop")
        earlier = self._tasks.get(uid)
        if earlier and earlier.done():
            earlier = None
        if earlier and is_stopped and uid in self._idle:
            earlier.cancel()  # To end, it need not wait for the GPUs.
        elif earlier:
            self._asked_again.add(uid)  # That run may be ending, and not have seen the edit.
            return
        elif uid in self._state.running_uids() and (is_stopped or not has_ended(root)):
            return
        self._idle.pop(uid, None)
        task = self._tasks[uid] = asyncio.create_task(self._run_in_background(root, location))
        task.add_done_callback(lambda _: self._tasks.get(uid) is task and self._tasks.pop(uid))

    async def cancel(self, uid: str) -> None:
        if task := self._tasks.get(uid):
            task.cancel()
            await asyncio.wait([task])
        self._idle.pop(uid, None)

    async def wait_until_idle(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks.values())

    async def aclose(self) -> None:
        """End the trainers of every run in the background. Nothing that has finished is lost."""
        await asyncio.gather(*map(self.cancel, list(self._tasks)))

    @contextmanager
    def locked(self, *, wait: bool = True) -> Iterator[TextIO]:
        """Hold the state folder's lock. Raises FolderInUse if another process has it."""
        if self._lock is None:
            self._lock = self._release.enter_context(self._state.lock(wait=wait))
        self._holders += 1
        try:
            yield self._lock
        finally:
            self._holders -= 1
            if not self._holders:
                self._lock = None
                self._release.close()

    async def run(
        self,
        root: Object,
        location: RunLocation,
        plugins: LocalPlugins,
        show: Callable[[Snapshot], None],
    ) -> Snapshot:
        uid = uid_of(root)
        self._state.record_location(uid, location)
        async with (
            self._one_runner[uid],
            self._folder_lock(uid) as lock,
            self._gpu_lock(root, plugins),
        ):
            with self._announced(uid, lock), self._state.cluster() as cluster:
                return await Runner(self._state, cluster, lock, plugins).run(root, location, show)

    async def _run_in_background(self, root: Object, location: RunLocation) -> None:
        uid = uid_of(root)
        try:
            while True:
                self._asked_again.discard(uid)
                await self.run(root, location, plugins_at(location), lambda _: None)
                if uid not in self._asked_again:
                    return
        except Exception as error:  # Whatever it is, the page must not go on saying Running.
            with suppress(Exception), self._state.cluster() as cluster:
                if not await cluster.get(RUNNABLE[root["kind"]], Key.of(root)):
                    return
            log.warning("%s has stopped running: %s", name_of(root), error)
            cause = Cause("RunnerFailed", f"Its run broke off: {error}")
            self._idle[uid] = State(INTERRUPTED, cause)

    @asynccontextmanager
    async def _folder_lock(self, uid: str) -> AsyncIterator[TextIO]:
        with ExitStack() as held:
            while True:
                try:
                    lock = held.enter_context(self.locked(wait=False))
                    break
                except FolderInUse:
                    with self._queued(uid, _FOLDER_IN_USE):
                        await asyncio.sleep(_LOCK_POLL_SECONDS)
            yield lock

    @asynccontextmanager
    async def _gpu_lock(self, root: Object, plugins: LocalPlugins) -> AsyncIterator[None]:
        specs = [found.template["spec"] for found in pod_templates(job_in(root, plugins))]
        if not any(map(requested_gpus, specs)) or root["spec"].get("stop"):
            yield
            return
        message = f"{self._gpu_user} has this machine's GPUs. This starts when that has ended."
        with self._queued(uid_of(root), Cause("GpusInUse", message)):
            await self._gpus.acquire()
        self._gpu_user = name_of(root)
        try:
            yield
        finally:
            self._gpus.release()

    @contextmanager
    def _queued(self, uid: str, cause: Cause) -> Iterator[None]:
        self._idle[uid] = State(QUEUED, cause)
        try:
            yield
        finally:
            self._idle.pop(uid, None)

    @contextmanager
    def _announced(self, uid: str, lock: TextIO) -> Iterator[None]:
        self._running.append(uid)
        self._state.record_running(lock, self._running)
        try:
            yield
        finally:
            self._running.remove(uid)
            self._state.record_running(lock, self._running)
