"""Sentences that go with any report."""

from collections.abc import Iterator

from countroom.reports.shapes import Json


def coverage_notes(chain: Json) -> Iterator[str]:
    """What a reader of any report should know of a chain, from its entry in `status`."""
    if (first := chain["recent_from_block"]) is not None:
        yield (
            f"History is loaded to block {chain['indexed_block']}, and new bets are checked from block {first} on. "
            "Fees, pools, fairness and statements end where the history does."
        )
    for gap in chain["gaps"]:
        yield f"Blocks {gap['from_block']} to {gap['to_block']} are skipped, and missing from all reports."
