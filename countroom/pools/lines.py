"""A statement's lines, by the part that they play in its sum."""

from countroom.reports.shapes import Json
from verifier.books.pools.ledger import PARTS
from verifier.books.pools.statement import FLOWS, LINES

_CLOSING = LINES.index("closing_value")
EARNINGS = tuple(line for line in LINES[1:_CLOSING] if line not in FLOWS)
"""They add up to the gain."""
BET_RESULTS = tuple(line for line in EARNINGS if line in PARTS)
MEMOS = LINES[_CLOSING + 1 :]
LOSS = "pool_balance_loss"
"""The part of `other` that a `pool_balance` finding explains."""
TIMING_LOSS = "timing_loss"
"""What `timing` findings cost the holder. It is within `luck`, or is a gain that they never got."""
LOSS_LABEL = "of which lost from the pool"

PoolKey = tuple[str, str, str]


def by_pool(entries: list[Json]) -> dict[PoolKey, list[Json]]:
    grouped: dict[PoolKey, list[Json]] = {}
    for entry in entries:
        grouped.setdefault(pool_key(entry), []).append(entry)
    return grouped


def pool_key(entry: Json) -> PoolKey:
    """One contract can hold the pools of several tokens."""
    return entry["chain"], entry["pool"], entry["currency"]
