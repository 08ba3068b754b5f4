"""Middleware against CSRF and DNS rebinding, by which other sites could reach the UI."""

from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from katib_api.files.documents import MAX_BYTES
from katib_api.models.problems import quote

PREFIX = "/katib"

_SAFE_METHODS = ("GET", "HEAD")
_MOST_BODY_BYTES = 3 * MAX_BYTES
_HEADERS = {
    # plotly writes style sheets into the page. With no other host to load from, they leak nothing.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class OriginPolicy:
    """The host names that the UI answers to, and the proxies that it trusts."""

    # Names that a browser may know us by, beside localhost and plain addresses.
    hosts: tuple[str, ...] = ()
    # Callers whose word is taken for who the user is.
    proxies: tuple[IPv4Network | IPv6Network, ...] = ()

    def is_proxy(self, scope: Scope) -> bool:
        if not self.proxies or not scope.get("client"):
            return False
        peer = ip_address(scope["client"][0])
        peer = (peer.ipv4_mapped if isinstance(peer, IPv6Address) else None) or peer
        return any(peer in network for network in self.proxies)

    def knows(self, host: str) -> bool:
        """Tell whether a host is allowed. DNS rebinding cannot forge an address or localhost."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in ("localhost", *self.hosts) or bool(ip_address(name))
        except ValueError:
            return False


class OriginMiddleware:
    def __init__(self, app: ASGIApp, origin_policy: OriginPolicy) -> None:
        self._app = app
        self._origin_policy = origin_policy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        # A proxy may or may not take the prefix off. All links are relative, so both work.
        if scope["path"].startswith(f"{PREFIX}/"):
            scope = {**scope, "path": scope["path"].removeprefix(PREFIX)}
        app = self._objection(scope) or self._app
        await app(scope, receive, send_with_headers)

    def _objection(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host, is_proxy = headers.get("host", ""), self._origin_policy.is_proxy(scope)
        if not is_proxy and not self._origin_policy.knows(host):
            fix = "Use localhost or an address, or start the UI with --allowed-host NAME."
            return _refusal(421, f"This UI does not answer to {quote(host)}. {fix}")
        own = {host, headers.get("x-forwarded-host")} if is_proxy else {host}
        origin = headers.get("origin")
        is_foreign = origin is not None and origin.partition("://")[2] not in own
        is_write = scope["method"] not in _SAFE_METHODS
        if is_foreign or (
            is_write and headers.get("sec-fetch-site") in ("cross-site", "same-site")
        ):
            fix = "A proxy in front of the UI must pass the Host header on."
            return _refusal(403, f"Requests from the pages of other sites are refused. {fix}")
        length = headers.get("content-length", "0")
        if "transfer-encoding" in headers:
            return _refusal(411, "Send the request with a Content-Length.")
        if not length.isdecimal() or int(length) > _MOST_BODY_BYTES:
            return _refusal(413, "The request is too large. An Experiment may have 1 MiB.")
        return RedirectResponse(f".{PREFIX}/") if scope["path"] == PREFIX else None


def _refusal(status: int, message: str) -> Response:
    return JSONResponse({"message": message, "problems": []}, status)
