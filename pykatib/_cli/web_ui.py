"""`katib ui`, and the UI of `katib run --ui`."""

import asyncio
import logging
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import TYPE_CHECKING

from katib_api.kube.core_namespace import core_namespace
from katib_api.kube.token_key import shared_signer
from katib_api.rpc.serving import CannotListen
from katib_api.rpc.tokens import Grant, Signer
from katib_ui.backend import Backend
from katib_ui.web.access import KubernetesAuthenticator, LinkAuthenticator
from katib_ui.web.guard import OriginPolicy
from katib_ui.web.server import listen, serving
from pykatib._admin.log_format import log_to_stderr
from pykatib._client.client import on_cluster
from pykatib._client.stored_files import open_stored_files
from pykatib._client.target import Target
from pykatib._display.terminal import stderr, text
from pykatib._errors import BadInput
from pykatib._local.state_folder import StateFolder

if TYPE_CHECKING:
    from pykatib._local.run_manager import RunManager

_USUAL_PORT = 8080


@dataclass(frozen=True)
class Address:
    host: str = "127.0.0.1"
    # None for the usual one or, if that is taken, any.
    port: int | None = None
    allowed_hosts: tuple[str, ...] = ()

    def listen(self, usual_port: int = _USUAL_PORT) -> socket.socket:
        if self.port is None:
            with suppress(CannotListen):
                return listen(self.host, usual_port)
        return listen(self.host, self.port or 0)

    @property
    def origin_policy(self) -> OriginPolicy:
        return OriginPolicy(tuple(name.lower() for name in (self.host, *self.allowed_hosts)))


def serve_own(target: Target, address: Address, config: Path | None) -> None:
    """Serve the UI to one person, with that person's rights."""

    async def on_a_cluster() -> None:
        async with on_cluster(target) as client:
            label = f"{target.context or 'cluster'}: {client.namespace}"
            backend = Backend(
                client.cluster,
                client.open_db_manager,
                client.open_files,
                label,
                client.namespace,
                config,
            )
            async with _behind_a_link(backend, address):
                await until_stopped()

    async def on_this_machine() -> None:
        from pykatib._local.run_manager import RunManager
        from pykatib._local.suspending import suspend_between_writes

        suspend_between_writes()
        state = StateFolder(target.state)
        run_manager = RunManager(state)
        async with (
            aclosing(run_manager),
            local_ui(state, run_manager, config, address, target.namespace),
        ):
            await until_stopped()
            if run_manager.is_busy:
                stderr.print("Stopping. What has finished is kept, and the rest can be resumed.")

    logging.basicConfig(format="warning: %(message)s")
    asyncio.run(on_a_cluster() if target.is_on_cluster else on_this_machine())


@asynccontextmanager
async def local_ui(
    state: StateFolder,
    run_manager: "RunManager",
    config: Path | None,
    address: Address,
    namespace: str | None = None,
) -> AsyncIterator[None]:
    from pykatib._local.ui_backend import LocalBackend

    state.create()
    with state.cluster() as cluster:
        async with _behind_a_link(
            LocalBackend(state, cluster, run_manager, namespace, config), address
        ):
            yield


def serve_shared(
    address: Address,
    db_manager: str,
    proxies: list[str],
    config: Path | None,
    *,
    signs_tokens: bool,
) -> None:
    """Serve the UI to everybody on a cluster, each with their own rights."""
    from katib_api.kube.client import KubernetesCluster

    try:
        origin_policy = replace(address.origin_policy, proxies=tuple(map(ip_network, proxies)))
    except ValueError as error:
        raise BadInput(
            f"--trusted-proxy: {error}. Write it like 10.0.3.7 or 10.0.3.0/24."
        ) from error

    async def serve() -> None:
        async with KubernetesCluster.connect() as cluster:
            if cluster.has_client_certificate:
                raise BadInput(
                    "--in-cluster cannot use a client certificate, because every user would get "
                    "its rights. Use a service account, or --cluster for a UI of your own."
                )
            signer = await shared_signer(cluster, core_namespace()) if signs_tokens else Signer()
            token = signer.metadata(Grant("read"))
            backend = Backend(
                cluster, lambda: nullcontext(db_manager), open_stored_files, "", None, config, token
            )
            with address.listen() as listener:
                async with serving(
                    listener, backend, KubernetesAuthenticator(cluster), origin_policy
                ):
                    logging.getLogger(__name__).info("listening on %s", url_of(listener))
                    await until_stopped()

    log_to_stderr()
    asyncio.run(serve())


@asynccontextmanager
async def _behind_a_link(backend: Backend, address: Address) -> AsyncIterator[None]:
    with address.listen() as listener:
        is_private = ip_address(listener.getsockname()[0]).is_loopback and not address.allowed_hosts
        authenticator = LinkAuthenticator(backend.cluster, is_open_to_read=is_private)
        async with serving(listener, backend, authenticator, address.origin_policy):
            stderr.print(
                text("Open ") + text(f"{url_of(listener)}?token={authenticator.token}", "bold")
            )
            stderr.print(text("Whoever has this link can run programs as you.", "dim"))
            yield


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    host = "localhost" if ip_address(host).is_unspecified else f"[{host}]" if ":" in host else host
    return f"http://{host}:{port}/"


async def until_stopped() -> None:
    """Wait for a stop signal. A second one then ends the process at once."""
    loop, stopped = asyncio.get_running_loop(), asyncio.Event()
    stop_signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    heeded = [number for number in stop_signals if signal.getsignal(number) is not signal.SIG_IGN]
    for number in heeded:
        loop.add_signal_handler(number, stopped.set)
    await stopped.wait()
    for number in heeded:
        loop.remove_signal_handler(number)
        signal.signal(number, signal.SIG_DFL)
