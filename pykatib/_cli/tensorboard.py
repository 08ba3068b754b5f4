"""`katib tensorboard`."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from ipaddress import ip_address

from katib_api.kube.interface import ClusterError, Key
from katib_api.kube.objects import name_of, uid_of
from katib_api.models.kinds import EXPERIMENT, Kind, Object
from katib_api.results.db_client import DbClient
from katib_api.results.errors import Unavailable
from katib_db_manager.errors import DatabaseError
from pykatib._cli.web_ui import Address, until_stopped, url_of
from pykatib._client.client import Client
from pykatib._display.terminal import stderr, text, warn
from pykatib._export.live_data import LiveData
from pykatib._export.live_experiment import LiveExperiment
from pykatib._export.live_job import LiveJob
from pykatib._export.live_server import START_PAGE, serving
from pykatib._local.state_folder import BARE_JOB_KINDS

# Reads what is new of the object, and returns what the user should know of it, if anything.
Refresh = Callable[[Client, Object], Awaitable[str]]

_USUAL_PORT = 6006
_PAUSE_SECONDS = 1
# A large Experiment is read again after this many times what the last reading took.
_REST_FACTOR = 2
_LONGEST_PAUSE_SECONDS = 15


async def serve(client: Client, name: str, address: Address) -> None:
    kinds = [EXPERIMENT, *BARE_JOB_KINDS]
    obj = await client.find(name, kinds)
    kind = next(kind for kind in kinds if kind.name == obj["kind"])
    title = f"{kind.name} {name}"
    data = LiveData(f"{title} in {client.description}")
    with (
        address.listen(_USUAL_PORT) as listener,
        serving(listener, data, title, address.origin_policy.knows),
    ):
        stopped = asyncio.create_task(until_stopped())
        await asyncio.sleep(0)  # Whoever has read the address may send a signal.
        stderr.print(text("Open ") + text(url_of(listener) + START_PAGE, "bold"))
        if not ip_address(listener.getsockname()[0]).is_loopback:
            warn("TensorBoard has no login: whoever can reach this address can read the results.")
        following = asyncio.create_task(_follow(client, kind, obj, data))
        await asyncio.wait([stopped, following], return_when=asyncio.FIRST_COMPLETED)
        if following.cancel():
            await asyncio.wait([following])
        else:
            following.result()


async def _follow(client: Client, kind: Kind, obj: Object, data: LiveData) -> None:
    """Refresh the data for ever. An outage leaves it as it was, and is reported once."""
    name, remark, failures = name_of(obj), "", 0
    async with _refresher(client, obj, data) as refresh:
        while True:
            began, said = time.monotonic(), remark
            try:
                found = await client.cluster.get(kind, Key.of(obj))
                if found and (kind == EXPERIMENT or uid_of(found) == uid_of(obj)):
                    remark = await refresh(client.refreshed(), found)
                else:
                    remark = "It has been deleted. TensorBoard goes on showing what was read."
            except (ClusterError, Unavailable, DatabaseError, OSError) as error:
                if not failures:
                    cause = str(error).rstrip(".")
                    warn(f"{cause}. TensorBoard shows what was read, and catches up when it can.")
                failures += 1
            else:
                if failures:
                    stderr.print(text(f"{name} can be read again."))
                failures = 0
            if remark and remark != said:
                stderr.print(text(f"{name}: {remark}"))
            rest = max(_PAUSE_SECONDS, failures, _REST_FACTOR * (time.monotonic() - began))
            await asyncio.sleep(min(rest, _LONGEST_PAUSE_SECONDS))


@asynccontextmanager
async def _refresher(client: Client, obj: Object, data: LiveData) -> AsyncIterator[Refresh]:
    if obj["kind"] == EXPERIMENT.name:
        async with aclosing(DbClient(client.open_db_manager)) as db:
            yield LiveExperiment(data, db).refresh
    else:
        async with aclosing(LiveJob(data, client)) as job:
            yield job.refresh
