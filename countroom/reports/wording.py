"""Sentences about a chain or a bet, for the command and the page. It needs no database."""

from collections.abc import Iterator

from countroom.reports.shapes import Json


def readable_time(time: str | None) -> str:
    return f"{time[:10]} {time[11:16]} UTC" if time else "an unknown time"


def notes_at(bet: Json, round_number: int | None) -> list[str]:
    """Returns what is wrong in one round or, given None, in no particular round."""
    return [mark["note"] for mark in bet["marks"] if mark["round"] == round_number]


def coverage_notes(chain: Json) -> Iterator[str]:
    """Yields what a reader of any report should know about a chain, from its entry in `status`."""
    if (first := chain["recent_from_block"]) is not None:
        yield (
            f"History is loaded to block {chain['indexed_block']}, and new bets are checked from block {first} on. "
            "Fees, pools, fairness and statements end where the history does."
        )
    for gap in chain["gaps"]:
        yield f"Blocks {gap['from_block']} to {gap['to_block']} are skipped, and missing from all reports."
