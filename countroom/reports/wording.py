"""Sentences about a chain, a statement or a bet, for the command, the page and the files. It needs no database."""

from collections.abc import Iterator

from countroom.reports.lines import LOSS, TIMING_LOSS
from countroom.reports.shapes import Json, token_of
from verifier.evm.addresses import checksummed


def readable_time(time: str | None) -> str:
    return f"{time[:10]} {time[11:16]} UTC" if time else "an unknown time"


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
    return " ".join(notes) or None


def notes_at(bet: Json, round_number: int | None) -> list[str]:
    """What is wrong in one round or, with None, in no particular round."""
    return [mark["note"] for mark in bet["marks"] if mark["round"] == round_number]


def why_empty(result: Json) -> str:
    address = checksummed(result["address"])
    if result["missing"]:
        return f"countroom does not know whether {address} held shares in this period: the index does not cover it."
    return f"{address} held no shares in any indexed pool, up to the end of this period or the last final block."


def coverage_notes(chain: Json) -> Iterator[str]:
    """What a reader of any report should know of a chain, from its entry in `status`."""
    if (first := chain["recent_from_block"]) is not None:
        yield (
            f"History is loaded to block {chain['indexed_block']}, and new bets are checked from block {first} on. "
            "Fees, pools, fairness and statements end where the history does."
        )
    for gap in chain["gaps"]:
        yield f"Blocks {gap['from_block']} to {gap['to_block']} are skipped, and missing from all reports."
