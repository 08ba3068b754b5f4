"""Runs the controller on Kubernetes, with its Lease, probes, metrics and a clean shutdown."""

import asyncio
import logging
import os
import secrets
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from katib_api.kube.client import KubernetesCluster
from katib_api.kube.interface import Cluster, ClusterError, Key
from katib_api.kube.public_info import PublicInfo
from katib_api.kube.scoped import ScopedCluster
from katib_api.kube.token_key import shared_signer
from katib_api.models.kinds import POD, Kind
from katib_api.rpc.serving import CannotListen
from katib_controller.manager.controller import Controller, Settings
from katib_controller.manager.kind_probe import KindProbe
from katib_controller.manager.last_good_config import keep_copy, read_copy, until_fixed
from katib_controller.manager.prometheus import Metrics
from katib_controller.manager.temporary_pods import serve_temporary_pods
from katib_controller.pods.collector_injection import CollectorSettings
from katib_controller.runtime.leadership import Leadership

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BrokenConfig:
    """A katib-config file that has a mistake."""

    path: Path
    mistake: str

    def __str__(self) -> str:
        return f"running on the last good katib-config until this is mended: {self.mistake}"


@dataclass(frozen=True)
class ProcessOptions:
    """How the controller's process runs: its ports, its Lease and its tokens."""

    host: str
    health_port: int
    metrics_port: int
    # With none, this must be the only controller.
    lease: Key | None = None
    # Whether the DB manager asks for tokens.
    signs_tokens: bool = False
    # The file that the settings would have come from.
    broken_config: BrokenConfig | None = None


class ControllerReplica:
    """Runs a controller for as long as it leads, and a fresh one each time that it does."""

    def __init__(
        self,
        cluster: Cluster,
        settings: Settings,
        leadership: Leadership | None,
        lease: Key | None = None,
        probe: KindProbe | None = None,
        public_info: PublicInfo | None = None,
    ) -> None:
        """A copy of the last good katib-config is kept on `lease`.

        Without a `probe`, every training kind is taken to be operable.
        """
        self._lease = lease
        self._probe = probe
        self._public_info = public_info
        self.metrics = Metrics()
        self._leadership = leadership
        may_write = leadership.is_held if leadership else lambda: True
        self._cluster = ScopedCluster(cluster, settings.namespace, may_write)
        self._settings = settings
        self._controller: Controller | None = None

    def why_not_ready(self) -> str | None:
        """Return why it is not ready, or None. A standby is ready if it could take over."""
        if self._leadership and self._leadership.trouble:
            return self._leadership.trouble
        if self._controller:
            return self._controller.why_not_ready()
        is_standby = self._leadership and not self._leadership.is_held()
        return None if is_standby else "still starting; if this lasts, the log says why"

    async def run(self) -> None:
        if self._leadership is None:
            await self._control()
            return
        try:
            while True:
                await self._leadership.acquire()
                async with asyncio.TaskGroup() as tasks:
                    controlling = tasks.create_task(self._control())
                    await self._leadership.keep()
                    controlling.cancel()
        finally:
            await self._leadership.release()

    async def _control(self) -> None:
        """Run a controller, and a new one whenever a kind that it skips becomes operable."""
        while True:
            skipped = await self._probe.unavailable() if self._probe else {}
            for kind, reason in skipped.items():
                log.warning("%ss are not operated: %s", kind.name, reason)
            async with asyncio.TaskGroup() as tasks:
                running = tasks.create_task(self._run_controller(list(skipped)))
                if self._probe and skipped:
                    await self._probe.until_available(list(skipped))
                    running.cancel()

    async def _run_controller(self, skipped_kinds: list[Kind]) -> None:
        settings, lease = replace(self._settings, skipped_kinds=skipped_kinds), self._lease
        config_map = settings.config_map
        # A standby has not followed the edits, and the latest may have a mistake.
        if lease and config_map and (kept := await read_copy(self._cluster, lease)):
            settings = replace(settings, runtime=kept.runtime)
        self._controller = Controller(self._cluster, settings)
        try:
            with self.metrics.observing(self._controller):
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._controller.sweeper.run())
                    if info := self._public_info:
                        home = settings.core_namespace
                        tasks.create_task(serve_temporary_pods(self._cluster, home, info))
                    if lease and config_map:
                        tasks.create_task(keep_copy(self._cluster, lease, config_map))
                    await self._controller.run()
        finally:
            self._controller = None


async def serve(settings: Settings, options: ProcessOptions) -> None:
    """Run until SIGTERM or SIGINT. With no image for the collector, this pod's is used."""
    serving = asyncio.create_task(_serve(settings, options))
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    if broken := options.broken_config:
        log.error("%s", broken)
        # Some settings are read only at the start, so the kubelet is to start us anew.
        waiting = asyncio.create_task(until_fixed(broken.path))
        waiting.add_done_callback(lambda _: serving.cancel())
    with suppress(asyncio.CancelledError):
        await serving
    log.info("stopped")


async def _serve(settings: Settings, options: ProcessOptions) -> None:
    async with KubernetesCluster.connect() as cluster:
        if not settings.collector.image:
            collector = await _with_own_image(cluster, settings.core_namespace, settings.collector)
            settings = replace(settings, collector=collector)
        if options.signs_tokens:
            signer = await shared_signer(cluster, settings.core_namespace)
            settings = replace(settings, collector=replace(settings.collector, signer=signer))
        # A container that restarts has its pod's name, and none of its predecessor's knowledge.
        identity = f"{os.environ.get('POD_NAME') or socket.gethostname()}_{secrets.token_hex(4)}"
        leadership = Leadership(cluster, options.lease, identity) if options.lease else None
        probe = KindProbe(cluster, settings.namespace) if settings.operate_training_jobs else None
        collector = settings.collector
        info = PublicInfo(collector.image, collector.image_pull_policy, collector.db_manager)
        replica = ControllerReplica(cluster, settings, leadership, options.lease, probe, info)
        probes = _probes(replica, options.broken_config)
        metrics = [web.get("/metrics", make_aiohttp_handler(replica.metrics.registry))]
        async with (
            _listening(probes, options.host, options.health_port),
            _listening(metrics, options.host, options.metrics_port),
        ):
            await replica.run()


@asynccontextmanager
async def _listening(routes: list[web.RouteDef], host: str, port: int) -> AsyncIterator[None]:
    application = web.Application()
    application.add_routes(routes)
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            fix = "Choose another host or port."
            raise CannotListen(f"{host}:{port}", error.strerror or str(error), fix) from error
        yield
    finally:
        await runner.cleanup()


async def _with_own_image(
    cluster: Cluster, home: str, given: CollectorSettings
) -> CollectorSettings:
    """Return the settings with this pod's image for the sidecar, whatever its name."""
    key = Key(home, os.environ.get("POD_NAME", ""))
    pod = await cluster.get(POD, key) if all(key) else None
    if pod is None:
        raise ClusterError(
            "the image for the metrics sidecar is not known outside a pod. Pass --collector-image"
        )
    containers = pod["spec"]["containers"]
    # A mesh may put its proxy first.
    own = next((c for c in containers if c["name"] == "katib-controller"), containers[0])
    return replace(given, image=own["image"], image_pull_policy=own["imagePullPolicy"])


def _probes(replica: ControllerReplica, broken_config: BrokenConfig | None) -> list[web.RouteDef]:
    async def alive(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        # A rollout must not pass for done while the edit that it is for has no effect.
        why_not = broken_config or replica.why_not_ready()
        return web.Response(status=503 if why_not else 200, text=f"{why_not or 'ok'}\n")

    return [web.get("/healthz", alive), web.get("/readyz", ready)]
