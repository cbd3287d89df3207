"""Trades a token for a cookie."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from countroom.server.context import Context, Ctx
from countroom.web.rendering import Page, redirect, render
from countroom.web.visitor import COOKIE, OWN_FORM, PASS_SECONDS, SAME_ORIGIN, new_pass

router = APIRouter(route_class=Page)
_LOCAL_PATH = re.compile(r"/(?!/)[\w/?=&%.+:,~-]*", re.ASCII)
"""Browsers read `//host` as another site, and also a backslash or a tab in place of either slash."""


@router.get("/sign-in")
async def form_or_link(request: Request, context: Ctx, token: str | None = None, next: str = "/") -> Response:
    return render(request, "sign_in.html", next=next) if token is None else _sign_in(request, context, token, next)


@router.post("/sign-in", dependencies=[SAME_ORIGIN])
async def submit(
    request: Request, context: Ctx, token: Annotated[str, Form()] = "", next: Annotated[str, Form()] = "/"
) -> Response:
    return _sign_in(request, context, token.strip(), next)


@router.post("/sign-out", dependencies=[OWN_FORM])
async def sign_out() -> Response:
    response = redirect("/sign-in")
    response.delete_cookie(COOKIE)
    return response


def _sign_in(request: Request, context: Context, token: str, destination: str) -> Response:
    if not context.access.role_of(token):
        return render(request, "sign_in.html", 401, next=destination, error="That is not a token of this server.")
    response = redirect(destination if _LOCAL_PATH.fullmatch(destination) else "/")
    is_https = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
    is_https |= context.current.config.public_url.startswith(f"https://{request.url.netloc}")
    # Lax, not Strict: the link in an alert is opened from another site.
    response.set_cookie(COOKIE, new_pass(token), PASS_SECONDS, secure=is_https, httponly=True, samesite="lax")
    return response
