"""Puts the routes together, and answers every failure with a sentence."""

import asyncio
import gzip
from functools import cache
from importlib.metadata import distribution, version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Scope

from katib_api.files.documents import UnreadableFile
from katib_api.kube.interface import ClusterError, Conflict, Invalid, NotFound, Refused
from katib_api.results.errors import Missing, Rejected, Unavailable, WrongState
from katib_ui.drafts import InvalidDraft
from katib_ui.errors import Forbidden, NotSignedIn
from katib_ui.schemas import Error
from katib_ui.web import api, creating, pages, revising, sessions
from katib_ui.web.context import Services
from katib_ui.web.guard import OriginMiddleware
from katib_ui.web.rendering import REGIONS_HEADER, render

# The first that fits counts.
_STATUSES = {
    InvalidDraft | Invalid: 422,
    NotSignedIn: 401,
    Forbidden | Refused: 403,
    Missing | NotFound: 404,
    WrongState | Conflict: 409,
    Unavailable | UnreadableFile | OSError: 503,
    Rejected: 400,
    ClusterError: 502,
}


def create_app(services: Services) -> ASGIApp:
    app = FastAPI(
        title="pykatib",
        version="1",
        description="Authenticate with `Authorization: Bearer TOKEN`.",
        openapi_url="/api/v1/openapi.json",
        # These pages would load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.services = services
    for module in (api, revising, pages, creating, sessions):
        app.include_router(module.router)
    app.add_api_route("/healthz", _healthy, include_in_schema=False)
    app.add_api_route("/static/plotly.js", _plotly, include_in_schema=False)
    app.mount("/static", _RevalidatedFiles(directory=Path(__file__).parents[1] / "static"))
    for failure in (
        Rejected,
        ClusterError,
        UnreadableFile,
        OSError,
        HTTPException,
        RequestValidationError,
        Exception,
    ):
        app.add_exception_handler(failure, _explain)
    return OriginMiddleware(GZipMiddleware(app, compresslevel=2), services.origin_policy)


async def _healthy() -> Response:
    return Response("ok")


class _RevalidatedFiles(StaticFiles):
    """Static files that browsers must revalidate, so that no old script outlives an upgrade."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"
        return response


async def _plotly(request: Request) -> Response:
    headers = {"ETag": f'W/"{version("plotly")}"', "Cache-Control": "no-cache"}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    script = await asyncio.to_thread(_packed_plotly)
    if "gzip" in request.headers.get("accept-encoding", ""):
        headers |= {"Content-Encoding": "gzip", "Vary": "Accept-Encoding"}
    else:
        script = gzip.decompress(script)
    return Response(script, media_type="text/javascript", headers=headers)


@cache
def _packed_plotly() -> bytes:
    path = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    return gzip.compress(Path(str(path)).read_bytes(), compresslevel=4)


async def _explain(request: Request, failure: Exception) -> Response:
    status, message = _describe(failure)
    is_page = request.method == "GET" and not request.scope["path"].startswith("/api/")
    if is_page and REGIONS_HEADER not in request.headers:
        template = "sign_in.html" if isinstance(failure, NotSignedIn) else "error.html"
        return render(request, template, status=status, code=status, message=message)
    error = Error(
        message=message, problems=failure.findings if isinstance(failure, InvalidDraft) else []
    )
    headers = {"WWW-Authenticate": "Bearer"} if isinstance(failure, NotSignedIn) else None
    return JSONResponse(error.model_dump(by_alias=True), status, headers)


def _describe(failure: Exception) -> tuple[int, str]:
    for kinds, status in _STATUSES.items():
        if isinstance(failure, kinds):
            return status, str(failure)
    match failure:
        case RequestValidationError():
            lines = (f"{error['loc'][-1]}: {error['msg']}." for error in failure.errors())
            return 422, "\n".join(lines)
        case HTTPException():
            is_missing = failure.status_code == 404
            return failure.status_code, "There is no such page." if is_missing else failure.detail
    return 500, "The UI has run into a bug. Its output has the details."
