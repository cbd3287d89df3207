"""Ties a download to the page that offered it.

Naming the page's last block is not enough, since the pool's reading at that block is dropped once the chain moves on.
So the link carries the page's figures, signed with the ops token: it needs no storage, and holds on every server.
"""

import base64
import hmac
import zlib

import msgspec

from countroom.pools.lines import BET_RESULTS
from countroom.pools.statement import restated
from countroom.reports.session import Session, report
from countroom.reports.shapes import Json
from verifier.books.pools.statement import FLOWS
from verifier.errors import InputError

_RELOAD = "Reload the statement's page, and download it again."


def pin(result: Json, key: str) -> str:
    packed = base64.urlsafe_b64encode(zlib.compress(msgspec.json.encode(result), 9)).decode().rstrip("=")
    return f"{packed}.{_sign(packed, key)}"


@report
def unpin(session: Session, pinned: str, key: str) -> Json:
    packed, _, signature = pinned.rpartition(".")
    if not hmac.compare_digest(signature.encode(errors="replace"), _sign(packed, key).encode()):
        raise InputError(f"This link is damaged, or older than the server's token. {_RELOAD}")
    result: Json = msgspec.json.decode(zlib.decompress(base64.urlsafe_b64decode(packed + "==")))
    if not all(_still_holds(session, result["address"], entry) for entry in result["pools"]):
        raise InputError(f"A reorg or a change of rules has replaced the figures of that page. {_RELOAD}")
    return result


def _still_holds(session: Session, address: str, entry: Json) -> bool:
    return list(map(_basis, restated(session, address, entry))) == [_basis(entry)]


def _basis(entry: Json) -> list[object]:
    """Returns the figures that depend neither on a reading of the pool nor on who is looking."""
    return [sum(int(entry[line]) for line in BET_RESULTS), *(entry[key] for key in (*FLOWS, "rules", "to_block"))]


def _sign(packed: str, key: str) -> str:
    return hmac.new(key.encode(), f"statement {packed}".encode(errors="replace"), "sha256").hexdigest()[:32]
