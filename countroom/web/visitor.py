"""Who is looking at a page, and whether a form came from one of ours.

A pass is `expiry.nonce.signature`, signed with the token that was given at sign-in. So it needs no storage, holds
on every server that has that token, dies when the token is changed, and is of no use to the JSON API.
"""

import hmac
import re
import secrets
import time
from typing import Annotated, Any
from urllib.parse import urlsplit

from fastapi import Depends, Form, HTTPException, Request
from msgspec import Struct

from countroom.server.access import Access, Role

COOKIE = "countroom"
PASS_SECONDS = 7 * 86_400
_PASS = re.compile(r"(([0-9]{1,12})\.[0-9a-f]{32})\.([0-9a-f]{64})")
_FOREIGN_FORM = "This form did not come from this dashboard, or is out of date."


class Visitor(Struct):
    role: Role
    form_key: str | None = None
    """Only the pages shown to this pass know this key. It is None unless the visitor is signed in."""

    @property
    def is_operator(self) -> bool:
        return self.role >= Role.OPERATOR


def new_pass(token: str) -> str:
    claim = f"{int(time.time()) + PASS_SECONDS}.{secrets.token_hex(16)}"
    return f"{claim}.{_sign(token, 'pass', claim)}"


def visitor_of(request: Request) -> Visitor:
    return holder_of(request.cookies.get(COOKIE, ""), request.app.state.context.access)


def holder_of(shown_pass: str, access: Access) -> Visitor:
    if (parts := _PASS.fullmatch(shown_pass)) and int(parts[2]) > time.time():
        for token in filter(None, (access.ops_token, access.read_token)):
            if hmac.compare_digest(parts[3], _sign(token, "pass", parts[1])):
                return Visitor(access.role_of(token), _sign(token, "form", parts[1]))
    return Visitor(access.public_role)


def _sign(token: str, purpose: str, claim: str) -> str:
    return hmac.new(token.encode(), f"{purpose} {claim}".encode(), "sha256").hexdigest()


def _needs(role: Role) -> Any:
    async def check(request: Request) -> None:
        visitor = visitor_of(request)
        if visitor.role < role:
            raise HTTPException(403, "This page needs the ops token.") if visitor.form_key else HTTPException(401)

    return Depends(check)


def is_from_our_page(request: Request) -> bool:
    """Checks where a request came from, since SameSite alone would let in a page on another port or subdomain."""
    if site := request.headers.get("sec-fetch-site"):
        return site in ("same-origin", "none")
    # Browsers send that header only over https and to localhost.
    hosts = request.headers.get("host"), urlsplit(request.app.state.context.current.config.public_url).netloc
    origin = request.headers.get("origin")
    return origin is None or origin.partition("://")[2] in hosts


async def _same_origin(request: Request) -> None:
    if not is_from_our_page(request):
        raise HTTPException(403, _FOREIGN_FORM)


READER, OPERATOR, SAME_ORIGIN = _needs(Role.READER), _needs(Role.OPERATOR), Depends(_same_origin)


async def _own_form(request: Request, _: Annotated[None, SAME_ORIGIN], form_key: Annotated[str, Form()] = "") -> None:
    expected = visitor_of(request).form_key
    if expected and not hmac.compare_digest(form_key.encode(errors="replace"), expected.encode()):
        raise HTTPException(403, _FOREIGN_FORM)


OWN_FORM = Depends(_own_form)
