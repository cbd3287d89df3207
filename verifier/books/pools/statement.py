"""One holder's roll-forward from opening to closing value."""

from collections.abc import Sequence
from operator import mul

from msgspec import Struct

from verifier.books.pools.ledger import PARTS, SHARE_SCALE, Ledger, value_of

FLOWS = {"deposits": 1, "withdrawals": -1, "transfers_in": 1, "transfers_out": -1}
"""Each is stated as a positive amount, and counts towards the closing value with this sign."""
LINES = ("opening_value", *FLOWS, *PARTS[:4], "other", "dust", "closing_value", *PARTS[4:])
_ROUNDED_LINES = 13


class Move(Struct, gc=False):
    """A change in a holder's shares."""

    block_number: int
    shares: int
    ledger: Ledger
    """The pool just after that log."""


class Flow(Struct, gc=False):
    """Cash paid for shares, or the value of shares transferred."""

    block_number: int
    line: str
    value: int


class Cut(Struct):
    """The pool at the end of a block."""

    block_number: int
    ledger: Ledger
    reading: tuple[int, int] | None
    """`totalAssets` and `totalSupply`, if they were read at this block."""

    def value_of(self, shares: int) -> int:
        return value_of(shares, *self.ledger.totals_by(self.reading))

    @property
    def unexplained(self) -> int:
        """Assets that no log accounts for: yield and donations, less thefts, and all from before the first log."""
        return (self.reading[0] if self.reading else self.ledger.assets) - self.ledger.explained

    @property
    def unlogged_burns(self) -> int:
        """Shares that have left the supply with no log."""
        return self.ledger.unlogged_burns + (self.ledger.supply - self.reading[1] if self.reading else 0)


def earned(shares: int, opening: Ledger, moves: Sequence[Move], closing: Ledger) -> dict[str, int]:
    """The part of each of PARTS that falls to a holder who began with `shares`."""
    changes = _changes(shares, moves)
    sums = zip(opening.per_share, *(move.ledger.per_share for move in moves), closing.per_share, strict=True)
    return {part: _accrued(changes, per_share) for part, per_share in zip(PARTS, sums, strict=True)}


def roll_forward(
    shares: int, opening: Cut, moves: Sequence[Move], flows: Sequence[Flow], closing: Cut
) -> dict[str, int]:
    """Returns LINES, and `closing_shares`, for a holder who began with `shares`."""
    closing_shares = shares + sum(move.shares for move in moves)
    lines = dict.fromkeys(LINES, 0) | earned(shares, opening.ledger, moves, closing.ledger)
    lines["opening_value"] = opening.value_of(shares)
    lines["closing_value"] = closing.value_of(closing_shares)
    for flow in flows:
        lines[flow.line] += flow.value

    paid_in = sum(sign * lines[line] for line, sign in FLOWS.items())
    remainder = lines["closing_value"] - lines["opening_value"] - paid_in - sum(lines[part] for part in PARTS[:4])
    logs_explain_all = (closing.unexplained, closing.unlogged_burns) == (opening.unexplained, opening.unlogged_burns)
    is_dust = logs_explain_all and abs(remainder) <= _most_rounding(shares, opening.ledger, moves, closing.ledger)
    lines["dust" if is_dust else "other"] = remainder
    return lines | {"closing_shares": closing_shares}


def _most_rounding(shares: int, opening: Ledger, moves: Sequence[Move], closing: Ledger) -> int:
    """Returns the most that rounding can explain: in the statement's lines, the holder's moves, and others' moves."""
    ledgers = [opening, *(move.ledger for move in moves), closing]
    own = sum(move.ledger.most_rounding for move in moves)
    others = _accrued(_changes(shares, moves), [ledger.rounding_per_share for ledger in ledgers])
    return _ROUNDED_LINES + own + others


def _changes(shares: int, moves: Sequence[Move]) -> list[int]:
    """Returns the changes in a holder's shares, as if they bought in at the opening and sold out at the close."""
    changes = [shares, *(move.shares for move in moves)]
    return [*changes, -sum(changes)]


def _accrued(changes: Sequence[int], per_share: Sequence[int]) -> int:
    """Returns what the shares earned. Each earns the rise in a running sum while it is held. It rounds only once."""
    scaled: int = -sum(map(mul, changes, per_share))
    return (scaled + SHARE_SCALE // 2) // SHARE_SCALE
