"""Runs the UI inside its caller's event loop."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager

import uvicorn

from katib_api.kube.cache import Cache
from katib_api.kube.interface import Selector
from katib_api.models.kinds import TRIAL
from katib_api.results.db_client import DbClient
from katib_api.results.rows import RowIndexes
from katib_api.rpc.serving import CannotListen
from katib_ui.backend import Backend
from katib_ui.web.access import Authenticator
from katib_ui.web.app import create_app
from katib_ui.web.context import Services
from katib_ui.web.guard import OriginPolicy


def listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server((str(address[0]), port), family=family)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number).lower() if number > 0 else "not a host name"
        raise CannotListen(f"{host}:{port}", cause, "Choose another --port or --host.") from error
    # Accepted sockets inherit it. Without it, a reply's body waits for the header's ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@asynccontextmanager
async def serving(
    listener: socket.socket,
    backend: Backend,
    authenticator: Authenticator,
    origin_policy: OriginPolicy,
) -> AsyncIterator[None]:
    trials = Cache(backend.cluster, TRIAL, Selector(backend.namespace))
    indexes = RowIndexes(trials)
    await trials.load()
    async with aclosing(DbClient(backend.open_db_manager, backend.db_token)) as db:
        config = uvicorn.Config(
            create_app(Services(backend, authenticator, origin_policy, indexes, db)),
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            # The peer's own address decides whether it is the proxy.
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=3,
        )
        server = _Server(config)
        watching = asyncio.create_task(trials.run())
        answering = asyncio.create_task(server.serve([listener]))
        try:
            yield
        finally:
            server.should_exit = True
            watching.cancel()
            await asyncio.wait([answering, watching])


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to the caller, which may have trainers to stop first."""
        yield
