"""Wires the controller, the node and the two services together for one local run."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from shlex import quote

from katib_api.jobs.registry import BUILT_IN_KINDS, pod_templates
from katib_api.kube.interface import Key
from katib_api.kube.objects import name_of, uid_of
from katib_api.metrics.milestones import has_milestone
from katib_api.models.experiment import ExperimentSpec
from katib_api.models.kinds import EXPERIMENT, Object
from katib_api.rpc.direct import direct_channel
from katib_api.rpc.results_pb2 import ReportRequest
from katib_collector.connection import open_channel
from katib_collector.sidecar import Sidecar
from katib_controller.local.disk_space import DiskFull, is_disk_full
from katib_controller.local.file_lock import FileLock
from katib_controller.local.folders import code_folder
from katib_controller.local.node import Node
from katib_controller.local.peers import Peers, Usage
from katib_controller.local.resume import reset_interrupted_work
from katib_controller.local.sandbox import Site
from katib_controller.local.store import LocalCluster
from katib_controller.local.watchdog import Watchdog
from katib_controller.manager.controller import Controller, Settings
from katib_controller.pods.collector_injection import CollectorSettings
from katib_suggestion.server import serve as serve_suggestions
from pykatib._local.code_version import ExperimentCode, project_of, switch_to_version
from pykatib._local.following import Snapshot, follow
from pykatib._local.plugins import LocalPlugins
from pykatib._local.state_folder import RunLocation, StateFolder
from pykatib._local.submission import RUNNABLE

_DEFAULT_PARALLEL = ExperimentSpec.model_fields["parallel_trial_count"].default


class Runner:
    def __init__(
        self, state: StateFolder, cluster: LocalCluster, lock: FileLock, plugins: LocalPlugins
    ) -> None:
        self._plugins = plugins
        self._state = state
        self._cluster = cluster
        self._lock = lock
        self._root: Object = {}

    async def run(
        self, root: Object, location: RunLocation, show: Callable[[Snapshot], None]
    ) -> Snapshot:
        """Run a stored object to its end. Cancelling ends the trainers and loses nothing."""
        self._cluster.confine_to(root)
        await reset_interrupted_work(self._cluster, self._state.path)
        if self._state.running_uids() == [uid_of(root)]:  # Others would have to list all again.
            self._cluster.compact()
        self._root = await self._cluster.get(RUNNABLE[root["kind"]], Key.of(root)) or root

        def on_change(snapshot: Snapshot) -> None:
            self._root = snapshot.root
            self._plugins.check_edit(root, snapshot.root)
            show(snapshot)

        async with AsyncExitStack() as stack:
            peers = Peers(self._state.path, uid_of(root), name_of(root))
            stack.callback(peers.close)
            site = await stack.enter_async_context(self._site(location, peers))
            db_manager = stack.enter_context(self._state.db_manager())
            suggestions = stack.enter_context(serve_suggestions())
            watchdog = Watchdog(held_files=[self._lock.fileno()])
            stack.callback(watchdog.close)
            logs = code_folder(self._state.path, uid_of(root))
            starting = self._plugins.started(root, logs, watchdog)
            runtime, plugin_guards = await stack.enter_async_context(starting)
            loop = asyncio.get_running_loop()

            def on_stored(batch: ReportRequest) -> None:
                """Have a trial judged at once. On a cluster, the controller has to poll."""
                if has_milestone(batch):
                    trial = Key(batch.trial.namespace, batch.trial.name)
                    loop.call_soon_threadsafe(controller.early_stopping.queue.wake, trial)

            channel = stack.enter_context(open_channel(db_manager.address))
            shared = direct_channel(db_manager, channel, on_stored)
            new_sidecar = partial(Sidecar.from_arguments, shared_channel=shared)
            node = Node(self._cluster, site, new_sidecar, watchdog, peers)
            mounted = frozenset(location.mounts)
            settings = Settings(
                suggestion_service=suggestions.address,
                collector=CollectorSettings("pykatib", db_manager.address, shared_volumes=mounted),
                trial_resources=[(kind.api_version, kind.name) for kind in BUILT_IN_KINDS],
                runtime=runtime,
                delete_files=node.delete_files,
                own_servers=(suggestions, db_manager),
            )
            controller = Controller(self._cluster, settings)
            tasks = [
                following := asyncio.create_task(follow(self._cluster, root, on_change)),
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
            except asyncio.CancelledError:
                if site.workspaces:
                    site.workspaces.is_interrupted = True
                raise
            finally:
                # The controller before the node, so that it takes no stopped trainer for a failure.
                for task in tasks:
                    task.cancel()
                    await asyncio.wait([task])
            for task in tasks:
                if not task.cancelled():
                    task.result()
            await controller.pruning.finish(following.result().root)
            return following.result()

    @asynccontextmanager
    async def _site(self, location: RunLocation, peers: Peers) -> AsyncIterator[Site]:
        """Snapshot an Experiment's code, and yield where its pods run. Raises ChangedCode."""
        root = self._root
        with ExitStack() as stack:
            state = stack.enter_context(_shell_safe(self._state.path))
            site = Site(state, project_of(root, location.folder), location.mounts)
            if root["kind"] == EXPERIMENT.name and not root["spec"].get("stop"):
                try:
                    code = ExperimentCode(self._state.path, root, location.folder)
                    workspaces = stack.enter_context(code.frozen())
                except OSError as error:
                    if is_disk_full(error):
                        raise DiskFull(self._state.path, error.strerror) from error
                    raise
                await switch_to_version(self._state, self._cluster, root, workspaces.version)
                peers.publish(Usage(trainers=self._trainers_at_once()))

                def trainers() -> int:
                    return peers.count_trainers(self._trainers_at_once())

                site = replace(site, workspaces=workspaces, trainers=trainers)
            yield site

    def _trainers_at_once(self) -> int:
        spec = self._root["spec"]
        parallel = spec.get("parallelTrialCount") or _DEFAULT_PARALLEL
        counts = [parallel, spec.get("maxTrialCount")]
        replicas = sum(
            found.replicas for found in pod_templates(spec["trialTemplate"]["trialSpec"])
        )
        return max(min(int(count) for count in counts if count) * replicas, 1)


@contextmanager
def _shell_safe(folder: Path) -> Iterator[Path]:
    """Yield a path to `folder` that needs no quoting, since it is written into users' scripts."""
    if quote(str(folder)) == str(folder):
        yield folder
        return
    with tempfile.TemporaryDirectory(prefix="katib-") as scratch:
        link = Path(scratch, "state")
        link.symlink_to(folder)
        yield link
