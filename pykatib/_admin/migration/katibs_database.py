"""Finds Katib's database from its DB manager's settings, and reaches it from outside a cluster."""

import asyncio
import base64
import re
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import sqlalchemy as sa

from katib_api.kube.interface import Cluster, Key
from katib_api.models.kinds import CONFIG_MAP, SECRET, SERVICE, Object
from katib_db_manager.database import parse_url
from katib_db_manager.errors import DatabaseError
from katib_db_manager.katib_table import KatibTable
from katib_db_manager.urls import database_url
from pykatib._admin.migration.inventory import Inventory, ready_pod

if TYPE_CHECKING:
    from katib_api.kube.client import KubernetesCluster

T = TypeVar("T")

_SERVICE_HOST = re.compile(r"([a-z][a-z0-9-]*)(?:\.([a-z0-9-]+)(?:\.svc(?:\..*)?)?)?")


@dataclass(frozen=True)
class TableReader:
    """Reads Katib's table in a thread, so that the event loop can keep its port forwarded."""

    table: KatibTable
    thread: ThreadPoolExecutor

    async def read(self, reading: Callable[[KatibTable], T]) -> T:
        return await asyncio.wrap_future(self.thread.submit(reading, self.table))


@asynccontextmanager
async def open_table(
    cluster: "KubernetesCluster", inventory: Inventory, given_url: str | None
) -> AsyncIterator[TableReader]:
    """Connect to Katib's table, through a port-forward if its host is a Service."""
    url = parse_url(given_url or await _configured_url(cluster, inventory))
    async with AsyncExitStack() as stack:
        thread = ThreadPoolExecutor(max_workers=1)
        stack.callback(thread.shutdown, wait=False)
        via = None
        if target := await _pod_behind(cluster, inventory.name, url):
            host, port = (await stack.enter_async_context(cluster.forward(*target))).split(":")
            via = host, int(port)
        table = await asyncio.wrap_future(thread.submit(KatibTable, url, via))
        # Not waited for: after an interruption, a query ends only as its tunnel closes.
        stack.callback(thread.submit, table.close)
        yield TableReader(table, thread)


async def _configured_url(cluster: Cluster, inventory: Inventory) -> str:
    namespace = inventory.name
    settings: dict[str, str] = {}
    if inventory.katibs_db_manager:
        container = inventory.katibs_db_manager["spec"]["template"]["spec"]["containers"][0]
        settings = await _environment(cluster, namespace, container)
    if not settings.get("DB_NAME"):
        raise DatabaseError(
            f"no DB manager of Katib's in the namespace {namespace} says where its database is."
        )
    return database_url(None, settings)


async def _environment(cluster: Cluster, namespace: str, container: Object) -> dict[str, str]:
    """Return a container's variables, with those from Secrets and ConfigMaps resolved."""

    async def entries(source: Object, secret_key: str, config_key: str) -> dict[str, str]:
        reference = source.get(secret_key) or source.get(config_key)
        if not reference:
            return {}
        kind = SECRET if secret_key in source else CONFIG_MAP
        holder = await cluster.get(kind, Key(namespace, reference["name"]))
        data: dict[str, str] = (holder or {}).get("data") or {}
        return {key: _decoded(value) if kind is SECRET else value for key, value in data.items()}

    settings: dict[str, str] = {}
    for source in container.get("envFrom") or []:
        found = await entries(source, "secretRef", "configMapRef")
        settings |= {source.get("prefix", "") + key: value for key, value in found.items()}
    for variable in container.get("env") or []:
        source = variable.get("valueFrom") or {}
        reference = source.get("secretKeyRef") or source.get("configMapKeyRef") or {}
        found = await entries(source, "secretKeyRef", "configMapKeyRef")
        if (value := variable.get("value", found.get(reference.get("key", "")))) is not None:
            settings[variable["name"]] = value
    return settings


def _decoded(value: str) -> str:
    return base64.b64decode(value).decode(errors="replace")


async def _pod_behind(cluster: Cluster, namespace: str, url: sa.URL) -> tuple[Key, int] | None:
    """Return the pod and port behind the URL's host, if that is a Service of the cluster."""
    host = _SERVICE_HOST.fullmatch(url.host or "")
    service = await cluster.get(SERVICE, Key(host[2] or namespace, host[1])) if host else None
    if service is None or not service["spec"].get("selector"):
        return None
    key = Key.of(service)
    pod = await ready_pod(cluster, key.namespace, service["spec"]["selector"])
    if pod is None:
        raise DatabaseError(f"the Service {key} of Katib's database has no pod that is ready.")
    wanted = url.port or (5432 if url.get_backend_name() == "postgresql" else 3306)
    ports = {port["port"]: port.get("targetPort") for port in service["spec"].get("ports") or []}
    named = {
        port["name"]: port["containerPort"]
        for container in pod["spec"]["containers"]
        for port in container.get("ports") or []
        if "name" in port
    }
    target = ports.get(wanted) or wanted
    return Key.of(pod), target if isinstance(target, int) else named.get(target, wanted)
