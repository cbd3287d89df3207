"""One holder's roll-forward from opening to closing value."""

from collections.abc import Callable, Sequence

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
    ledger: Ledger
    """The pool just after that log."""


class Cut(Struct):
    """The pool at the end of a block."""

    block_number: int
    ledger: Ledger
    reading: tuple[int, int] | None
    """`totalAssets` and `totalSupply`, if they were read at this block."""

    def value_of(self, shares: int) -> int:
        return value_of(shares, *(self.reading or (self.ledger.assets, self.ledger.supply)))

    @property
    def unexplained(self) -> int:
        """Assets that no log accounts for: yield and donations, less thefts, and all from before the first log."""
        return (self.reading[0] if self.reading else self.ledger.assets) - self.ledger.explained


def earned(shares: int, opening: Ledger, moves: Sequence[Move], closing: Ledger) -> dict[str, int]:
    """The part of each of PARTS that falls to a holder who began with `shares`."""

    def part(index: int) -> int:
        return _accrued(lambda ledger: ledger.per_share[index], shares, opening, moves, closing)

    return {name: part(index) for index, name in enumerate(PARTS)}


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
    logs_explain_all = closing.unexplained == opening.unexplained
    is_dust = logs_explain_all and abs(remainder) <= _most_rounding(shares, opening.ledger, moves, closing.ledger)
    lines["dust" if is_dust else "other"] = remainder
    return lines | {"closing_shares": closing_shares}


def _most_rounding(shares: int, opening: Ledger, moves: Sequence[Move], closing: Ledger) -> int:
    """That of the statement's own lines, of the holder's moves, and their part in that of everyone else's."""
    own = sum(move.ledger.most_rounding for move in moves)
    others = _accrued(lambda ledger: ledger.rounding_per_share, shares, opening, moves, closing)
    return len(LINES) + own + others


def _accrued(
    per_share: Callable[[Ledger], int], shares: int, opening: Ledger, moves: Sequence[Move], closing: Ledger
) -> int:
    """Each lot of shares earns a running sum's rise from its arrival to the close, and one that left gives it back.

    The total is rounded once, to the nearest base unit.
    """
    end = per_share(closing)
    scaled = shares * (end - per_share(opening))
    scaled += sum(move.shares * (end - per_share(move.ledger)) for move in moves if move.shares)
    return (scaled + SHARE_SCALE // 2) // SHARE_SCALE
