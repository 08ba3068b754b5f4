"""The `Cluster` interface on a Kubernetes API server, by plain HTTP requests.

The official client's typed API is not used: its models cost many times the JSON they wrap, and its
watches neither ask for bookmarks nor report an expired version.
"""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from functools import partial
from typing import Self
from urllib.parse import quote, urlencode
from urllib.request import getproxies

import aiohttp

from katib_api.kube.credentials import Credentials
from katib_api.kube.interface import (
    EVERYTHING,
    LOG_TAIL_BYTES,
    Change,
    ClusterError,
    Conflict,
    Expired,
    Invalid,
    Key,
    Listing,
    LogTail,
    NotFound,
    Refused,
    Selector,
)
from katib_api.kube.objects import timestamp
from katib_api.kube.port_forward import PORT_FORWARD_PROTOCOL, relay_to
from katib_api.models.kinds import POD, Kind, Object

_PAGE_SIZE = 500
_LOG_TAIL_LINES = 5000
_LOG_CHUNK_BYTES = 1 << 17
# A watch sends a whole object as one line, and aiohttp refuses lines above twice this size.
_READ_BUFFER_BYTES = 1 << 21
_WATCH_SECONDS = 240
_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=30)
# The server ends a watch on time, so one that outlasts this has lost its connection.
_WATCH_TIMEOUT = aiohttp.ClientTimeout(total=_WATCH_SECONDS + 15, sock_connect=10)
# A quiet trainer and a lost connection look the same, and starting again costs little.
_FOLLOW_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=120)
_EXEC_SECONDS = 120
# Each message from a command starts with one of these.
_STDOUT_CHANNEL, _STATUS_CHANNEL = b"\x01", b"\x03"
_ERRORS: dict[int, type[ClusterError]] = {
    400: Invalid,
    403: Refused,
    404: NotFound,
    409: Conflict,
    410: Expired,
    413: Invalid,
    422: Invalid,
}


class KubernetesCluster:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        credentials: Credentials,
        identity: dict[str, str] | None = None,
    ) -> None:
        self._session = session
        self._credentials = credentials
        # Headers that send each request as another user.
        self._identity = identity or {}

    @classmethod
    @asynccontextmanager
    async def connect(cls, context: str | None = None) -> AsyncIterator[Self]:
        """Connect with the kubeconfig, or in a pod that names none, with its service account."""
        credentials = await Credentials.load(context)
        async with aiohttp.ClientSession(
            # Watches and followed logs each hold a connection, and must not starve the requests.
            connector=aiohttp.TCPConnector(limit=0, ssl=credentials.ssl_context),
            # Looking for a proxy costs each request two trips to another thread.
            trust_env=bool(getproxies()),
            read_bufsize=_READ_BUFFER_BYTES,
        ) as session:
            yield cls(session, credentials)

    @property
    def default_namespace(self) -> str:
        """The namespace that kubectl would use: the context's, or the service account's."""
        return self._credentials.namespace

    @property
    def has_client_certificate(self) -> bool:
        return self._credentials.has_client_certificate

    def with_token(self, token: str) -> Self:
        """Return a client that authenticates with `token` instead of our credentials."""
        if self.has_client_certificate:
            raise Refused("the API server would heed our client certificate, and not the token")
        return type(self)(self._session, self._credentials, {"Authorization": f"Bearer {token}"})

    def impersonating(self, user: str) -> Self:
        return type(self)(self._session, self._credentials, {"Impersonate-User": user})

    async def discover(self, api_version: str, kind_name: str) -> Kind:
        for resource in (await self._json("GET", _group_path(api_version)))["resources"]:
            is_subresource = "/" in resource["name"]
            if resource["kind"] == kind_name and resource["namespaced"] and not is_subresource:
                return Kind(api_version, kind_name, resource["name"])
        raise NotFound(f"{api_version} has no {kind_name}")

    async def get(self, kind: Kind, key: Key) -> Object | None:
        try:
            return _normalize(kind, await self._json("GET", _path(kind, *key)))
        except NotFound:
            return None

    async def list(self, kind: Kind, selector: Selector = EVERYTHING) -> Listing:
        items = []
        query = {**_selector_query(selector), "limit": str(_PAGE_SIZE)}
        while True:
            page = await self._json("GET", _path(kind, selector.namespace), query)
            items += [_normalize(kind, item) for item in page["items"] or []]
            if not page["metadata"].get("continue"):
                return Listing(items, int(page["metadata"]["resourceVersion"]))
            query["continue"] = page["metadata"]["continue"]

    async def watch(self, kind: Kind, selector: Selector, version: int) -> AsyncGenerator[Change]:
        query = {
            **_selector_query(selector),
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": str(version),
            "timeoutSeconds": str(_WATCH_SECONDS),
        }
        path = _path(kind, selector.namespace)
        async with self._request("GET", path, query, timeout=_WATCH_TIMEOUT) as response:
            async for line in response.content:
                if not line.endswith(b"\n"):
                    return
                yield _parse_event(kind, json.loads(line))

    async def create(self, kind: Kind, obj: Object) -> Object:
        path = _path(kind, obj["metadata"].get("namespace"))
        return _normalize(kind, await self._json("POST", path, body=obj))

    async def update(self, kind: Kind, obj: Object) -> Object:
        return _normalize(kind, await self._json("PUT", _path(kind, *Key.of(obj)), body=obj))

    async def update_status(self, kind: Kind, obj: Object) -> Object:
        return _normalize(
            kind, await self._json("PUT", f"{_path(kind, *Key.of(obj))}/status", body=obj)
        )

    async def delete(self, kind: Kind, obj: Object, *, force: bool = False) -> None:
        options = {
            "gracePeriodSeconds": 0 if force else None,
            "preconditions": {"uid": obj["metadata"]["uid"]},
            "propagationPolicy": "Background",
        }
        with suppress(NotFound, Conflict):
            await self._json("DELETE", _path(kind, *Key.of(obj)), body=options)

    async def read_log(self, pod: Key, container: str) -> LogTail | None:
        query = {"container": container, "tailLines": str(_LOG_TAIL_LINES)}
        tail, size, lines = b"", 0, 0
        try:
            async with self._request("GET", f"{_path(POD, *pod)}/log", query) as response:
                async for chunk in response.content.iter_chunked(LOG_TAIL_BYTES):
                    tail = (tail + chunk)[-LOG_TAIL_BYTES:]
                    size, lines = size + len(chunk), lines + chunk.count(b"\n")
        except (NotFound, Invalid):
            return None
        return LogTail(tail, truncated=size > len(tail) or lines >= _LOG_TAIL_LINES)

    async def follow_log(
        self, pod: Key, container: str, since: datetime | None
    ) -> AsyncGenerator[bytes]:
        query = {"container": container, "follow": "true", "timestamps": "true"}
        if since:
            query["sinceTime"] = timestamp(since)
        path = f"{_path(POD, *pod)}/log"
        async with self._request("GET", path, query, timeout=_FOLLOW_TIMEOUT) as response:
            async for chunk in response.content.iter_chunked(_LOG_CHUNK_BYTES):
                yield chunk

    @asynccontextmanager
    async def forward(self, pod: Key, port: int) -> AsyncIterator[str]:
        """Yield a loopback address that leads to a pod's port, like `kubectl port-forward`."""
        tunnel = await self._tunnel(pod, "portforward", {"ports": port}, "forward a port of")
        async with tunnel, relay_to(tunnel) as address:
            yield address

    async def execute(self, pod: Key, container: str, command: Sequence[str]) -> bytes:
        """Run a command in a container and return its output, like `kubectl exec`."""
        query = {"container": container, "command": command, "stdout": "true"}
        channels: defaultdict[bytes, bytearray] = defaultdict(bytearray)
        with suppress(TimeoutError):
            async with (
                asyncio.timeout(_EXEC_SECONDS),
                await self._tunnel(pod, "exec", query, "run a command in") as tunnel,
            ):
                async for message in tunnel:
                    if message.type is aiohttp.WSMsgType.BINARY:
                        channels[message.data[:1]] += message.data[1:]
        outcome = json.loads(channels[_STATUS_CHANNEL] or "{}")
        if outcome.get("status") != "Success":
            cause = outcome.get("message", "no answer")
            raise ClusterError(f"cannot run {command[0]} in the pod {pod}: {cause}")
        return bytes(channels[_STDOUT_CHANNEL])

    async def _tunnel(
        self, pod: Key, subresource: str, query: Mapping[str, object], action: str
    ) -> aiohttp.ClientWebSocketResponse:
        path = f"{_path(POD, *pod)}/{subresource}?{urlencode(query, doseq=True)}"
        try:
            return await self._session.ws_connect(
                f"{self._credentials.host}{path}",
                headers=await self._headers(),
                protocols=[PORT_FORWARD_PROTOCOL],
                server_hostname=self._credentials.tls_server_name,
                proxy=self._credentials.proxy,
            )
        except (aiohttp.ClientError, OSError) as error:
            status = getattr(error, "status", None)
            raise (Refused if status == 403 else ClusterError)(
                f"cannot {action} the pod {pod}: {status or error}. "
                f"It takes the right to pods/{subresource} there"
            ) from error

    async def _json(
        self,
        method: str,
        path: str,
        query: dict[str, str] | None = None,
        body: Object | None = None,
    ) -> Object:
        async with self._request(method, path, query, body) as response:
            reply: Object = json.loads(await response.read())
            return reply

    @asynccontextmanager
    async def _request(
        self,
        method: str,
        path: str,
        query: dict[str, str] | None = None,
        body: Object | None = None,
        timeout: aiohttp.ClientTimeout = _REQUEST_TIMEOUT,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        host = self._credentials.host
        send = partial(
            self._session.request,
            method,
            f"{host}{path}?{urlencode(query)}" if query else f"{host}{path}",
            json=body,
            timeout=timeout,
            server_hostname=self._credentials.tls_server_name,
            proxy=self._credentials.proxy,
        )
        try:
            headers = await self._headers()
            response = await send(headers=headers)
            if response.status == 401 and "Authorization" not in self._identity:
                # A token may be revoked early, or come with no time of expiry.
                response.release()
                await self._credentials.reload(rejected=headers.get("Authorization"))
                response = await send(headers=await self._headers())
            async with response:
                if response.status >= 400:
                    raise _parse_error(response.status, await response.text(errors="replace"))
                yield response
        except (aiohttp.ClientError, OSError) as error:
            detail = str(error) or "no answer in time"
            raise ClusterError(f"cannot reach the API server at {host}: {detail}") from error

    async def _headers(self) -> dict[str, str]:
        headers = {"User-Agent": "pykatib"}
        if authorization := await self._credentials.authorization():
            headers["Authorization"] = authorization
        return headers | self._identity


def _group_path(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _path(kind: Kind, namespace: str | None, name: str | None = None) -> str:
    parts = [_group_path(kind.api_version)]
    if namespace:
        parts += ["namespaces", quote(namespace, safe="")]
    parts.append(kind.plural)
    if name:
        parts.append(quote(name, safe=""))
    return "/".join(parts)


def _selector_query(selector: Selector) -> dict[str, str]:
    labels = (
        name if value is None else f"{name}={value}" for name, value in selector.labels.items()
    )
    fields = (f"{name}={value}" for name, value in selector.fields.items())
    return {"labelSelector": ",".join(labels), "fieldSelector": ",".join(fields)}


def _normalize(kind: Kind, obj: Object) -> Object:
    obj["metadata"].pop("managedFields", None)
    # The items of a list of built-in objects come without these.
    obj["apiVersion"], obj["kind"] = kind.api_version, kind.name
    return obj


def _parse_event(kind: Kind, event: Object) -> Change:
    obj = event["object"]
    if event["type"] == "ERROR":
        raise _ERRORS.get(obj.get("code"), ClusterError)(obj.get("message", "the watch failed"))
    version = int(obj["metadata"]["resourceVersion"])
    if event["type"] == "BOOKMARK":
        return Change("bookmark", {}, version)
    return Change(
        "deleted" if event["type"] == "DELETED" else "updated", _normalize(kind, obj), version
    )


def _parse_error(status: int, body: str) -> ClusterError:
    try:
        message = json.loads(body)["message"]
    except (ValueError, KeyError, TypeError):
        message = f"HTTP {status}: {body.strip()[:200]}"
    return _ERRORS.get(status, ClusterError)(message)
