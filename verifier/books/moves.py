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
