"""Signing in and out."""

from fastapi import APIRouter, Request, Response

from katib_api.results.schemas import Schema
from katib_ui.web.context import cookie_name, services_of
from katib_ui.web.rendering import render

router = APIRouter(include_in_schema=False)


class Token(Schema):
    token: str


@router.get("/sign-in")
async def sign_in(request: Request) -> Response:
    return render(request, "sign_in.html", message="")


@router.post("/session")
async def open_session(request: Request, given: Token) -> Response:
    return await with_session(request, given.token.strip(), Response(status_code=204))


@router.delete("/session")
async def close_session(request: Request) -> Response:
    services_of(request).authenticator.close_session(request.cookies.get(cookie_name(request), ""))
    response = Response(status_code=204)
    response.set_cookie(cookie_name(request), max_age=0, path=None)
    return response


async def with_session(request: Request, token: str, response: Response) -> Response:
    # With no path, the browser keeps the cookie to the folder that it knows the UI under.
    response.set_cookie(
        cookie_name(request),
        await services_of(request).authenticator.open_session(token),
        path=None,
        httponly=True,
        samesite="lax",
        secure=request.headers.get("origin", "").startswith("https:"),
    )
    return response
