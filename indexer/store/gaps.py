"""Blocks that no node would serve, and that are passed over unread. One incident names them all."""

from collections.abc import Iterable

from indexer.store import incidents
from indexer.store.database import Connection

Span = tuple[int, int]
"""A first and a last block."""

_KIND = "gap"
_MOST_NAMED = 10


def of_chain(connection: Connection, chain: int) -> list[Span]:
    query = "SELECT first_block, last_block FROM gaps WHERE chain = %s ORDER BY 1"
    return connection.execute(query, [chain]).fetchall()


def replace(connection: Connection, chain: int, spans: list[Span]) -> None:
    """The incident follows."""
    if spans == of_chain(connection, chain):
        return
    connection.execute("DELETE FROM gaps WHERE chain = %s", [chain])
    connection.cursor().executemany("INSERT INTO gaps VALUES (%s, %s, %s)", [(chain, *span) for span in spans])
    if spans:
        named = ", ".join(f"{first} to {last}" for first, last in spans[-_MOST_NAMED:])
        more = f" (and {len(spans) - _MOST_NAMED:,} earlier ranges)" * (len(spans) > _MOST_NAMED)
        detail = f"Blocks {named}{more} were skipped. Their bets are unchecked, and missing from all reports."
        incidents.raise_condition(connection, chain, None, _KIND, "warning", detail)
    elif incident := incidents.live(connection, chain, None, _KIND):
        incidents.clear_condition(connection, incident)


def merged(spans: Iterable[Span], within_blocks: int = 1) -> list[Span]:
    """Joins those that touch, or lie this near one another."""
    joined: list[Span] = []
    for first, last in sorted(spans):
        if joined and first <= joined[-1][1] + within_blocks:
            joined[-1] = joined[-1][0], max(joined[-1][1], last)
        else:
            joined.append((max(first, 0), last))
    return joined


def without(spans: Iterable[Span], holes: Iterable[Span]) -> list[Span]:
    left = list(spans)
    for start, end in holes:
        pieces = [piece for a, b in left for piece in ((a, min(b, start - 1)), (max(a, end + 1), b))]
        left = [(first, last) for first, last in pieces if first <= last]
    return left
