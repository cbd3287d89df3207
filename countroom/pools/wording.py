"""Sentences about a statement or a pool, for the command, the page and the files. It needs no database."""

from decimal import Decimal

from countroom.pools.lines import LOSS, SHARE_PRICE_LOSS, TIMING_LOSS
from countroom.reports.shapes import Json, token_of
from verifier.evm.addresses import checksummed
from verifier.evm.tokens import Token


def whole_price(share_price: str | None, pool: Json) -> str | None:
    """Converts a share price from base units for a base unit to tokens for a whole share."""
    if share_price is None:
        return None
    decimals = pool["decimals"] or 0
    return str(Decimal(share_price).scaleb((pool["share_decimals"] or decimals) - decimals))


def whole_shares(shares: str, pool: Json) -> str:
    return Token("", pool["share_decimals"] or 0).exact(int(shares))


def loss_note(entry: Json) -> str | None:
    token, notes = token_of(entry), []
    if loss := int(entry[LOSS] or 0):
        notes.append(
            "Loss: assets left the pool that no bet or withdrawal explains, as in a theft. "
            f"Your part, {token.exact(-loss)} {token.symbol}, is within “Other”. It is neither luck nor yield."
        )
    if loss := int(entry[TIMING_LOSS] or 0):
        notes.append(
            "Loss: somebody gained by acting when a bet's result could be known. "
            f"That left your “Luck” about {token.exact(-loss)} {token.symbol} lower than it would have been."
        )
    if loss := int(entry[SHARE_PRICE_LOSS] or 0):
        notes.append(
            "Loss: shares were bought or redeemed at a false price. "
            f"That cost you about {token.exact(-loss)} {token.symbol}, which is within “Other”."
        )
    return " ".join(notes) or None


def why_empty(result: Json) -> str:
    address = checksummed(result["address"])
    if result["missing"]:
        return f"countroom does not know whether {address} held shares in this period: the index does not cover it."
    return f"{address} held no shares in any indexed pool, up to the end of this period or the last final block."
