"""Trades a token for a cookie."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from countroom.server.context import Context, Ctx
from countroom.web.rendering import Page, redirect, render
from countroom.web.visitor import COOKIE, OWN_FORM, PASS_SECONDS, SAME_ORIGIN, holder_of, new_pass

router = APIRouter(route_class=Page)
Field = Annotated[str, Form()]
_LOCAL_PATH = re.compile(r"/(?!/)[\w/?=&%.+:,~-]*", re.ASCII)
"""Browsers read `//host` as another site, and also a backslash or a tab in place of either slash."""


@router.get("/sign-in")
async def form_or_link(request: Request, context: Ctx, token: str | None = None, next: str = "/") -> Response:
    if token is None:
        return render(request, "sign_in.html", next=next, note="")
    return _sign_in(request, context, token, next)


@router.post("/sign-in", dependencies=[SAME_ORIGIN])
async def submit(request: Request, context: Ctx, token: Field = "", next: Field = "/", note: Field = "") -> Response:
    return _sign_in(request, context, token.strip(), next, note)


@router.post("/sign-out", dependencies=[OWN_FORM])
async def sign_out() -> Response:
    response = redirect("/sign-in")
    response.delete_cookie(COOKIE)
    return response


def _sign_in(request: Request, context: Context, token: str, destination: str, note: str = "") -> Response:
    """`note` was typed into a form after the last sign-in had lapsed."""
    if not context.access.role_of(token):
        return render(
            request, "sign_in.html", 401, next=destination, note=note, error="That is not a token of this server."
        )
    given_pass = new_pass(token)
    if not _LOCAL_PATH.fullmatch(destination):
        destination = "/"
    response = redirect(destination)
    if note:
        response = render(
            request, "unsent.html", path=destination, note=note, visitor=holder_of(given_pass, context.access)
        )
    is_https = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
    is_https |= context.current.config.public_url.startswith(f"https://{request.url.netloc}")
    # Lax, not Strict: the link in an alert is opened from another site.
    response.set_cookie(COOKIE, given_pass, PASS_SECONDS, secure=is_https, httponly=True, samesite="lax")
    return response
