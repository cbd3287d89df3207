"""The one search box: a transaction's hash, a wallet, a contract, or an incident's number."""

import re

from fastapi import APIRouter, Request, Response

from countroom.reports.shapes import token_of
from countroom.server.context import Ctx
from countroom.web.formats import pool_path
from countroom.web.rendering import Page, redirect, render
from countroom.web.roles import roles_of
from countroom.web.visitor import READER, visitor_of
from verifier.evm.addresses import to_hex

router = APIRouter(route_class=Page, dependencies=[READER])
_HEX = re.compile(r"(?<![0-9a-z])(?:0x)?([0-9a-f]{64}|[0-9a-f]{40})(?![0-9a-z])")
"""This finds a hash or an address by itself, among words, or in an explorer's link."""


@router.get("/search")
def search(request: Request, context: Ctx, q: str = "") -> Response:
    """Goes straight to the page, unless an address has several. Those pages say who may see them."""
    typed = q.strip().lower()
    if number := re.fullmatch(r"(?:incident)?\s*#?([0-9]{1,18})", typed):
        return redirect(f"/incidents/{int(number[1])}")
    if not (digits := max(_HEX.findall(typed), key=len, default="")):  # A hash says more than an address does.
        return render(request, "search.html", 400 if typed else 200, address=None, places=[])
    if len(digits) == 64:
        return redirect(f"/bets/0x{digits}")
    with context.session() as session:
        roles = roles_of(session, bytes.fromhex(digits), is_operator=visitor_of(request).is_operator)
    address = to_hex(bytes.fromhex(digits))
    places = []
    if roles.is_contract:
        places.append((f"/contracts/{address}", "Contract", "Its bets, findings and changes."))
    if roles.is_player:
        places.append((f"/players/{address}", "Player", "Their bets, and what they won or lost."))
    for pool in roles.pools:
        places.append((pool_path(pool), f"{token_of(pool).symbol} pool", f"On {pool['chain']}: earnings and holders."))
    if roles.is_lp:
        places.append((f"/lp?address={address}", "Liquidity provider", "Their statement."))
    if len(places) == 1:
        return redirect(places[0][0])
    return render(request, "search.html", 200 if places else 404, address=address, places=places)
