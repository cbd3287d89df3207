"""A statement's lines, with their labels and the part that each plays in its sum."""

from countroom.reports.shapes import Json
from verifier.books.pools.ledger import PARTS
from verifier.books.pools.statement import FLOWS, LINES

_CLOSING = LINES.index("closing_value")
EARNINGS = tuple(line for line in LINES[1:_CLOSING] if line not in FLOWS)
"""These lines add up to the gain."""
BET_RESULTS = tuple(line for line in EARNINGS if line in PARTS)
MEMOS = LINES[_CLOSING + 1 :]
LOSS = "pool_balance_loss"
"""This is the part of `other` that a `pool_balance` finding explains."""
TIMING_LOSS = "timing_loss"
"""This is what `timing` findings cost the holder. It is within `luck`, or is a gain that they never got."""
SHARE_PRICE_LOSS = "share_price_loss"
"""This is the part of `other` that `share_price` findings cost the holder."""
LOSS_OF_FINDING = {"pool_balance": LOSS, "timing": TIMING_LOSS, "share_price": SHARE_PRICE_LOSS}
LOSS_LABEL = "of which lost from the pool"

LINE_LABELS = {
    "opening_value": "Opening value",
    "deposits": "Deposits",
    "withdrawals": "Withdrawals",
    "transfers_in": "Shares received",
    "transfers_out": "Shares sent",
    "fee_income": "Fee income",
    "luck": "Luck",
    "settlement_errors": "Settlement errors",
    "unverified": "Unverified bets",
    "other": "Other",
    "dust": "Dust",
    "closing_value": "Closing value",
    "fee_income_booked": "Memo: fees as booked",
    "edge_income": "Memo: edge in the odds",
}
"""The terminal and the dashboard show a statement's lines with these labels, in this order."""
LINE_SIGNS = dict.fromkeys(LINE_LABELS, "+") | {
    "opening_value": "",
    "withdrawals": "−",
    "transfers_out": "−",
    "closing_value": "=",
    "fee_income_booked": "",
    "edge_income": "",
}

PoolKey = tuple[str, str, str]


def by_pool(entries: list[Json]) -> dict[PoolKey, list[Json]]:
    grouped: dict[PoolKey, list[Json]] = {}
    for entry in entries:
        grouped.setdefault(pool_key(entry), []).append(entry)
    return grouped


def pool_key(entry: Json) -> PoolKey:
    """One contract can hold the pools of several tokens."""
    return entry["chain"], entry["pool"], entry["currency"]
