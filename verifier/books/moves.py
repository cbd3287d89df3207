"""Keeps one row for each log, holder and pool."""

from verifier.books.records import ShareMove
from verifier.books.statement import FLOWS


def add_move(moves: list[ShareMove], move: ShareMove) -> None:
    """One event can both take assets in and mint their shares, or pay a reward and a withdrawal."""
    for earlier in reversed(moves):
        if earlier.position != move.position:
            break
        if (earlier.pool, earlier.currency, earlier.holder) == (move.pool, move.currency, move.holder):
            earlier.shares += move.shares
            earlier.line = earlier.line or move.line
            if earlier.line and move.line:
                earlier.value += move.value * FLOWS[move.line] * FLOWS[earlier.line]
            return
    moves.append(move)


def handover(previous: bytes | None, owner: bytes, assets: int) -> list[tuple[bytes, int, str | None, int]]:
    """A pool with no shares counts as one share. Each move is a holder, shares, a statement's line and its value."""
    value = max(assets, 0)
    return [*([(previous, -1, "transfers_out", value)] if previous else []), (owner, 1, "transfers_in", value)]
