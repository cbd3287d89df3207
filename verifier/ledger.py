"""A pool's running books: what its bets earned, in total and per share."""

from msgspec import Struct, field

PARTS = ("fee_income", "luck", "settlement_errors", "unverified", "fee_income_booked")
"""The first four add up to a bet's effect on its pool. The last is a memo."""
SHARE_SCALE = 1 << 320
"""Per-share sums are scaled so far that flooring loses under a wei, for 2²⁵⁶ shares and 2⁶⁴ bets."""
RATIO_SCALE = 10**36

Booking = tuple[int, int, int]
"""A settlement's payout, LP fee, and the fees that leave the pool."""


def split_change(wagered: int, booked: Booking, due: Booking | None) -> tuple[int, int, int, int, int]:
    """A settled bet's effect on its pool, in the order of PARTS."""
    paid, lp_fee, other_fees = booked
    if due is None:
        return 0, 0, 0, wagered - paid - other_fees, 0
    paid_due, lp_fee_due, other_fees_due = due
    luck = wagered - (paid_due + lp_fee_due + other_fees_due)
    settlement_errors = (paid_due + other_fees_due) - (paid + other_fees)
    return lp_fee_due, luck, settlement_errors, 0, lp_fee


def _zeros() -> list[int]:
    return [0] * len(PARTS)


class Ledger(Struct):
    assets: int = 0
    """As last read from the pool, carried forward by the changes since."""
    supply: int = 0
    opening_supply: int = 0
    """Shares that were issued before the first log that we have."""
    explained: int = 0
    """The sum of every change in assets that a log accounts for."""
    bets: int = 0
    wagered: int = 0
    share_changes: int = 0
    totals: list[int] = field(default_factory=_zeros)
    per_share: list[int] = field(default_factory=_zeros)
    fee_yield: int = 0
    """The sum of each fee over the assets that earned it. This and the next three are scaled by RATIO_SCALE."""
    growth: int = RATIO_SCALE
    """What one unit left in the pool from the start has become."""
    peak_growth: int = RATIO_SCALE
    worst_drawdown: int = 0
    opened_at: int | None = None
    """When the pool first held assets."""

    def settle(self, wagered: int, booked: Booking, due: Booking | None) -> None:
        self.revalue(self.assets + self.count(wagered, booked, due))

    def count(self, wagered: int, booked: Booking, due: Booking | None) -> int:
        """Enters a bet in the sums, and returns the change in assets that it explains."""
        parts = split_change(wagered, booked, due)
        for index, part in enumerate(parts):
            if part:
                self.totals[index] += part
                if self.supply > 0:
                    self.per_share[index] += part * SHARE_SCALE // self.supply
        if self.assets > 0:
            self.fee_yield += parts[0] * RATIO_SCALE // self.assets
        change = sum(parts[:4])
        self.bets += 1
        self.wagered += wagered
        self.explained += change
        return change

    def fund(self, amount: int) -> None:
        """A deposit, or if negative a withdrawal: neither is a return."""
        self.assets += amount
        self.explained += amount

    def revalue(self, assets: int) -> None:
        if self.assets > 0:
            self.growth = self.growth * max(assets, 0) // self.assets
            if self.growth >= self.peak_growth:
                self.peak_growth = self.growth
            else:
                drawdown = RATIO_SCALE - self.growth * RATIO_SCALE // self.peak_growth
                self.worst_drawdown = max(self.worst_drawdown, drawdown)
        self.assets = assets


def value_of(shares: int, assets: int, supply: int) -> int:
    return shares * assets // supply if supply > 0 else 0
