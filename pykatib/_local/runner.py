"""Wires the controller, the node and the two services together for one local run."""

import asyncio
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from pathlib import Path
from shlex import quote
from typing import TextIO

from katib_api.kinds import Object
from katib_controller.cluster.local.node import Node
from katib_controller.cluster.local.resume import forget_interrupted_work
from katib_controller.cluster.local.sandbox import Site
from katib_controller.cluster.local.store import JOB_KINDS, LocalCluster
from katib_controller.cluster.local.watchdog import Watchdog
from katib_controller.collector_injection import CollectorSettings
from katib_controller.controller import Controller, Settings
from metrics_collector.sidecar import Sidecar
from pykatib._local.following import Snapshot, follow
from pykatib._local.plugins import NO_LOCAL_PLUGINS, LocalPlugins
from pykatib._local.state_folder import StateFolder
from suggestion_services.server import serve as serve_suggestions


class Runner:
    def __init__(
        self,
        state: StateFolder,
        cluster: LocalCluster,
        lock: TextIO,
        plugins: LocalPlugins = NO_LOCAL_PLUGINS,
    ) -> None:
        self._plugins = plugins
        self._state = state
        self._cluster = cluster
        self._lock = lock

    async def run(
        self,
        root: Object,
        working_folder: Path,
        mounts: Mapping[str, Path],
        show: Callable[[Snapshot], None],
    ) -> Snapshot:
        """Run a stored object to its end. Cancelling ends the trainers and loses nothing."""
        self._cluster.confine_to(root)
        await forget_interrupted_work(self._cluster)
        self._cluster.compact()
        async with AsyncExitStack() as stack:
            db_manager = stack.enter_context(self._state.db_manager())
            suggestions = stack.enter_context(serve_suggestions())
            watchdog = Watchdog(held_files=[self._lock.fileno()])
            stack.callback(watchdog.close)
            starting = self._plugins.started(root, self._state.path, watchdog)
            runtime, plugin_guards = await stack.enter_async_context(starting)
            site = Site(stack.enter_context(_shell_safe(self._state.path)), working_folder, mounts)
            report = partial(db_manager.start_call, "/pykatib.v1.Results/Report")
            new_sidecar = partial(Sidecar.from_arguments, direct=report)
            node = Node(self._cluster, site, new_sidecar, watchdog)
            settings = Settings(
                suggestion_service=suggestions.address,
                collector=CollectorSettings(
                    image="pykatib", db_manager=db_manager.address, shared_volumes=frozenset(mounts)
                ),
                trial_resources=[(kind.api_version, kind.name) for kind in JOB_KINDS],
                runtime=runtime,
            )
            controller = Controller(self._cluster, settings)
            tasks = [
                following := asyncio.create_task(follow(self._cluster, root, show)),
                asyncio.create_task(self._state.guard(self._lock)),
                asyncio.create_task(self._cluster.guard()),
                *plugin_guards,
                asyncio.create_task(controller.run()),
                asyncio.create_task(node.run()),
            ]
            try:
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                if controller.ready.is_set() and following.done():
                    await controller.recorder.flush()
            finally:
                # The controller before the node, so that it takes no stopped trainer for a failure.
                for task in tasks:
                    task.cancel()
                    await asyncio.wait([task])
            for task in tasks:
                if not task.cancelled():
                    task.result()
            return following.result()


@contextmanager
def _shell_safe(folder: Path) -> Iterator[Path]:
    """A path to `folder` with no spaces or the like, since it is written into users' scripts."""
    if quote(str(folder)) == str(folder):
        yield folder
        return
    with tempfile.TemporaryDirectory(prefix="katib-") as scratch:
        link = Path(scratch, "state")
        link.symlink_to(folder)
        yield link
