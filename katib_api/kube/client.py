"""A Kubernetes cluster, through the official client's credentials and transport.

The client's typed API is left aside: its models cost many times the JSON they wrap, and its
watches neither ask for bookmarks nor report an expired version.
"""

import json
import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, urlencode
from urllib.request import getproxies

import aiohttp
from kubernetes.aio import client, config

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

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_PAGE_SIZE = 500
_LOG_TAIL_LINES = 5000
_LOG_CHUNK_BYTES = 1 << 17
_WATCH_SECONDS = 240
_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=30)
# The server ends a watch on time, so one that outlasts this has lost its connection.
_WATCH_TIMEOUT = aiohttp.ClientTimeout(total=_WATCH_SECONDS + 15, sock_connect=10)
# A quiet trainer and a lost connection look the same, and starting again costs little.
_FOLLOW_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=120)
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
        self, api: Any, kubeconfig: Any | None, identity: dict[str, str] | None = None
    ) -> None:
        self._api = api
        self._kubeconfig = kubeconfig
        # Headers that make requests someone else's.
        self._identity = identity or {}

    @classmethod
    @asynccontextmanager
    async def connect(cls, context: str | None = None) -> AsyncIterator[Self]:
        """Use the kubeconfig if one is asked for, else the pod's service account if in a pod."""
        settings = client.Configuration()
        # Watches and followed logs each hold a connection, and must not starve the requests.
        settings.connection_pool_maxsize = 0
        # Looking for a proxy costs each request two trips to another thread.
        settings.client_session_kwargs = {"trust_env": bool(getproxies())}
        kubeconfig = None
        path = os.environ.get("KUBECONFIG")
        try:
            if "KUBERNETES_SERVICE_HOST" in os.environ and not path and not context:
                config.load_incluster_config(settings)
            else:
                kubeconfig = await config.load_kube_config(path, context, settings)
            api = client.ApiClient(settings)
        except Exception as error:  # The loader passes on whatever its parsers raise.
            raise ClusterError(
                f"cannot load the Kubernetes configuration: {error}. Check KUBECONFIG and the "
                "context's name with `kubectl config get-contexts`"
            ) from error
        async with api:
            yield cls(api, kubeconfig)

    @property
    def default_namespace(self) -> str:
        """As for kubectl: the context's, or in a pod that of its service account."""
        if self._kubeconfig:
            return str(self._kubeconfig.current_context["context"].get("namespace", "default"))
        with suppress(OSError):
            return _OWN_NAMESPACE.read_text().strip() or "default"
        return "default"

    @property
    def has_client_certificate(self) -> bool:
        return bool(self._api.configuration.cert_file)

    def with_token(self, token: str) -> Self:
        """The same cluster, as the owner of `token`."""
        if self.has_client_certificate:
            raise Refused("the API server would heed our client certificate, and not the token")
        return type(self)(self._api, None, {"Authorization": f"Bearer {token}"})

    def impersonating(self, user: str) -> Self:
        return type(self)(self._api, self._kubeconfig, {"Impersonate-User": user})

    async def discover(self, api_version: str, kind_name: str) -> Kind:
        for resource in (await self._json("GET", _group_path(api_version)))["resources"]:
            is_subresource = "/" in resource["name"]
            if resource["kind"] == kind_name and resource["namespaced"] and not is_subresource:
                return Kind(api_version, kind_name, resource["name"])
        raise NotFound(f"{api_version} has no {kind_name}")

    async def get(self, kind: Kind, key: Key) -> Object | None:
        try:
            return _slim(kind, await self._json("GET", _path(kind, *key)))
        except NotFound:
            return None

    async def list(self, kind: Kind, selector: Selector = EVERYTHING) -> Listing:
        items = []
        query = {**_selection(selector), "limit": str(_PAGE_SIZE)}
        while True:
            page = await self._json("GET", _path(kind, selector.namespace), query)
            items += [_slim(kind, item) for item in page["items"] or []]
            if not page["metadata"].get("continue"):
                return Listing(items, int(page["metadata"]["resourceVersion"]))
            query["continue"] = page["metadata"]["continue"]

    async def watch(self, kind: Kind, selector: Selector, version: int) -> AsyncGenerator[Change]:
        query = {
            **_selection(selector),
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
                yield _change(kind, json.loads(line))

    async def create(self, kind: Kind, obj: Object) -> Object:
        path = _path(kind, obj["metadata"].get("namespace"))
        return _slim(kind, await self._json("POST", path, body=obj))

    async def update(self, kind: Kind, obj: Object) -> Object:
        return _slim(kind, await self._json("PUT", _path(kind, *Key.of(obj)), body=obj))

    async def update_status(self, kind: Kind, obj: Object) -> Object:
        return _slim(kind, await self._json("PUT", f"{_path(kind, *Key.of(obj))}/status", body=obj))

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
        """A loopback address that leads to a pod's port, as with `kubectl port-forward`."""
        url = f"{self._api.configuration.host}{_path(POD, *pod)}/portforward?ports={port}"
        settings = self._api.configuration
        async with aiohttp.ClientSession(trust_env=True) as session:
            try:
                tunnel = await session.ws_connect(
                    url,
                    headers=await self._headers(),
                    protocols=[PORT_FORWARD_PROTOCOL],
                    ssl=self._api.rest_client.ssl_context,
                    server_hostname=settings.tls_server_name,
                    proxy=settings.proxy,
                )
            except (aiohttp.ClientError, OSError) as error:
                raise ClusterError(
                    f"cannot forward a port of the pod {pod}: {getattr(error, 'status', error)}. "
                    "It takes the right to pods/portforward there"
                ) from error
            async with tunnel, relay_to(tunnel) as address:
                yield address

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
        host = self._api.configuration.host
        url = f"{host}{path}?{urlencode(query)}" if query else f"{host}{path}"
        try:
            response = await self._send(method, url, body, timeout)
            if response.status == 401 and self._kubeconfig:
                # The client never renews a token that came from an exec plugin.
                response.release()
                await self._kubeconfig.load_and_set(self._api.configuration)
                response = await self._send(method, url, body, timeout)
            async with response:
                if response.status >= 400:
                    raise _error(response.status, await response.text(errors="replace"))
                yield response
        except (aiohttp.ClientError, OSError) as error:
            detail = str(error) or "no answer in time"
            raise ClusterError(f"cannot reach the API server at {host}: {detail}") from error

    async def _send(
        self, method: str, url: str, body: Object | None, timeout: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        headers = await self._headers()
        reply = await self._api.call_api(method, url, headers, body, _request_timeout=timeout)
        response: aiohttp.ClientResponse = reply.response
        return response

    async def _headers(self) -> dict[str, str]:
        headers = {"User-Agent": "pykatib"}
        if token := await self._api.configuration.get_api_key_with_prefix("BearerToken"):
            headers["Authorization"] = token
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


def _selection(selector: Selector) -> dict[str, str]:
    labels = (
        name if value is None else f"{name}={value}" for name, value in selector.labels.items()
    )
    fields = (f"{name}={value}" for name, value in selector.fields.items())
    return {"labelSelector": ",".join(labels), "fieldSelector": ",".join(fields)}


def _slim(kind: Kind, obj: Object) -> Object:
    obj["metadata"].pop("managedFields", None)
    # The items of a list of built-in objects come without these.
    obj["apiVersion"], obj["kind"] = kind.api_version, kind.name
    return obj


def _change(kind: Kind, event: Object) -> Change:
    obj = event["object"]
    if event["type"] == "ERROR":
        raise _ERRORS.get(obj.get("code"), ClusterError)(obj.get("message", "the watch failed"))
    version = int(obj["metadata"]["resourceVersion"])
    if event["type"] == "BOOKMARK":
        return Change("bookmark", {}, version)
    return Change("deleted" if event["type"] == "DELETED" else "updated", _slim(kind, obj), version)


def _error(status: int, body: str) -> ClusterError:
    try:
        message = json.loads(body)["message"]
    except (ValueError, KeyError, TypeError):
        message = f"HTTP {status}: {body.strip()[:200]}"
    return _ERRORS.get(status, ClusterError)(message)
