"""Runs several Experiments at once, and follows those that another process is running."""

import asyncio
import logging
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from katib_api.config.reader import load_config
from katib_api.jobs.gpus import job_gpus
from katib_api.kube.conditions import Cause
from katib_api.kube.interface import Key
from katib_api.kube.objects import name_of, uid_of
from katib_api.models.kinds import Object
from katib_api.models.option_names import state_option
from katib_api.models.study import is_study, why_not_run
from katib_api.results.states import INTERRUPTED, State, has_ended
from katib_controller.local.file_lock import FileLock
from pykatib._errors import BadInput
from pykatib._local.following import Snapshot, follow, outcome
from pykatib._local.plugins import NO_LOCAL_PLUGINS, LocalPlugins
from pykatib._local.runner import Runner
from pykatib._local.state_folder import AlreadyRunning, RunLocation, StateFolder
from pykatib._local.submission import RUNNABLE, job_in

log = logging.getLogger(__name__)

_LOCK_POLL_SECONDS = 0.5
_NOT_RUN = Cause("NoRunner", "Nothing is running it. Resume it here, or run its file again.")


def plugins_at(location: RunLocation) -> LocalPlugins:
    """Return the plugins that the run's katib-config names. Raises UnreadableFile."""
    if location.config is None:
        return NO_LOCAL_PLUGINS
    return LocalPlugins(load_config(location.config).runtime, location.config.parent)


class RunManager:
    def __init__(self, state: StateFolder) -> None:
        self._state = state
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._asked_again: set[str] = set()
        # The runs that have broken off.
        self._idle: dict[str, State] = {}

    @property
    def is_busy(self) -> bool:
        """Whether anything runs in the background."""
        return bool(self._tasks)

    def idle_state(self, uid: str) -> State | None:
        """Return the Experiment's state if neither this process nor another is running it."""
        if uid in self._tasks or uid in self._state.running_uids():
            return None
        return self._idle.get(uid, State(INTERRUPTED, _NOT_RUN))

    def ensure_running(self, root: Object, location: RunLocation) -> None:
        """Run an Experiment in the background, unless another process is running it."""
        uid, is_stopped = uid_of(root), root["spec"].get("stop")
        if (earlier := self._tasks.get(uid)) and not earlier.done():
            self._asked_again.add(uid)  # That run may be ending, and not have seen the edit.
            return
        if uid in self._state.running_uids() and (is_stopped or not has_ended(root)):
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

    async def run(
        self,
        root: Object,
        location: RunLocation,
        plugins: LocalPlugins,
        show: Callable[[Snapshot], None],
    ) -> Snapshot:
        """Run an object to its end. If another runner has it, follow that until it stops."""
        if is_study(root):
            raise BadInput(why_not_run(name_of(root)))
        with ExitStack() as stack:
            cluster = stack.enter_context(self._state.cluster())
            cluster.confine_to(root)
            self._refuse_gpus_within_a_trial(root, plugins)
            if not (lock := self._try_lock(root, stack)):
                following = asyncio.create_task(follow(cluster, root, show))
                try:
                    while not (lock := self._try_lock(root, stack)):
                        await asyncio.wait([following], timeout=_LOCK_POLL_SECONDS)
                        if following.done():
                            return following.result()
                finally:
                    following.cancel()
                    await asyncio.gather(following, return_exceptions=True)
                if ended := await outcome(cluster, root):
                    show(ended)
                    return ended
            self._state.record_location(uid_of(root), location)
            return await Runner(self._state, cluster, lock, plugins).run(root, location, show)

    def _try_lock(self, root: Object, stack: ExitStack) -> FileLock | None:
        try:
            return stack.enter_context(self._state.running(uid_of(root), wait=False))
        except AlreadyRunning:
            return None

    async def _run_in_background(self, root: Object, location: RunLocation) -> None:
        uid = uid_of(root)
        try:
            with self._state.names() as take_name:
                take_name(Key.of(root))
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

    def _refuse_gpus_within_a_trial(self, root: Object, plugins: LocalPlugins) -> None:
        trial = os.environ.get("KATIB_TRIAL_DIR")
        is_nested = trial and Path(trial).resolve().is_relative_to(self._state.path.resolve())
        if is_nested and job_gpus(job_in(root, plugins)):
            raise BadInput(
                f"{name_of(root)} was started by a trial, and would wait for the GPUs that trials "
                f"hold. To use those of its trial, choose another folder with {state_option()}."
            )
