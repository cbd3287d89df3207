"""One holder's roll-forward from opening to closing value."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from verifier.ledger import PARTS, SHARE_SCALE, Ledger, value_of

FLOWS = {"deposits": 1, "withdrawals": -1, "transfers_in": 1, "transfers_out": -1}
"""Each is stated as a positive amount, and counts towards the closing value with this sign."""
LINES = ("opening_value", *FLOWS, *PARTS[:4], "other", "dust", "closing_value", PARTS[4])


class Move(Struct):
    """A change in a holder's shares, or cash paid for some."""

    block_number: int
    shares: int
    line: str | None
    value: int
    per_share: list[int]
    """The pool's per-share sums at that log."""


class Cut(Struct):
    """The pool at the end of a block."""

    block_number: int
    ledger: Ledger
    reading: tuple[int, int] | None
    """`totalAssets` and `totalSupply`, if they were read at this block."""

    def value_of(self, shares: int) -> int:
        return value_of(shares, *(self.reading or (self.ledger.assets, self.ledger.supply)))


def earned(shares: int, opening: Ledger, moves: Iterable[Move], closing: Ledger) -> dict[str, int]:
    """The holder's part of each of PARTS, rounded once, to the nearest base unit."""
    scaled = [shares * (end - start) for start, end in zip(opening.per_share, closing.per_share, strict=True)]
    for move in moves:
        for index, (start, end) in enumerate(zip(move.per_share, closing.per_share, strict=True)):
            scaled[index] += move.shares * (end - start)
    return {part: (total + SHARE_SCALE // 2) // SHARE_SCALE for part, total in zip(PARTS, scaled, strict=True)}


def roll_forward(shares: int, opening: Cut, moves: Sequence[Move], closing: Cut) -> dict[str, int]:
    """Returns LINES, and `closing_shares`, for a holder who began with `shares`."""
    closing_shares = shares + sum(move.shares for move in moves)
    lines = dict.fromkeys(LINES, 0) | earned(shares, opening.ledger, moves, closing.ledger)
    lines["opening_value"] = opening.value_of(shares)
    lines["closing_value"] = closing.value_of(closing_shares)
    for move in moves:
        if move.line:
            lines[move.line] += move.value

    flows = sum(sign * lines[line] for line, sign in FLOWS.items())
    remainder = lines["closing_value"] - lines["opening_value"] - flows - sum(lines[part] for part in PARTS[:4])
    lines["dust" if abs(remainder) <= _most_rounding(opening, closing) else "other"] = remainder
    return lines | {"closing_shares": closing_shares}


def _most_rounding(opening: Cut, closing: Cut) -> int:
    """Each line is rounded once, and a vault rounds every deposit and withdrawal by up to a share or a base unit."""
    share_price = max(opening.value_of(1), closing.value_of(1)) + 1
    share_changes = closing.ledger.share_changes - opening.ledger.share_changes
    return len(LINES) + share_changes * share_price
