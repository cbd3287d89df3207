"""A pool's running books: what its bets earned, in total and per share."""

from msgspec import Struct, field

PARTS = ("fee_income", "luck", "settlement_errors", "unverified", "fee_income_booked", "edge_income")
"""The first four add up to a bet's effect on its pool. The others are memos."""
SHARE_SCALE = 1 << 320
"""Per-share sums are scaled so far that flooring loses under a wei, for 2²⁵⁶ shares and 2⁶⁴ bets."""
RATIO_SCALE = 10**36
_DEAREST_DUST_SHARE = 1_000
"""If a share is worth more base units than this, as after an inflation attack, losing part of one is a real loss."""

Booking = tuple[int, int, int]
"""A settlement's payout, LP fee, and the fees that leave the pool."""


def split_change(wagered: int, booked: Booking, due: Booking | None, edge: int = 0) -> tuple[int, ...]:
    """A settled bet's effect on its pool, in the order of PARTS."""
    paid, lp_fee, other_fees = booked
    if due is None:
        return 0, 0, 0, wagered - paid - other_fees, 0, 0
    paid_due, lp_fee_due, other_fees_due = due
    luck = wagered - (paid_due + lp_fee_due + other_fees_due)
    settlement_errors = (paid_due + other_fees_due) - (paid + other_fees)
    return lp_fee_due + edge, luck - edge, settlement_errors, 0, lp_fee, edge


def _zeros() -> list[int]:
    return [0] * len(PARTS)


class Ledger(Struct, omit_defaults=True):
    assets: int = 0
    """The assets as last read from the pool, carried forward by the changes since."""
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
    rounding_per_share: int = 0
    """The most that rounding others' deposits and withdrawals can have moved to or from a share. Scaled likewise."""
    luck_variance: int = 0
    """The sum of the bets' variances, in base units squared. It says how far luck may stray from zero."""
    fee_yield: int = 0
    """The sum of each fee over the assets that earned it. This and the next four are scaled by RATIO_SCALE."""
    growth: int = RATIO_SCALE
    """What one unit left in the pool from the start has become."""
    unit_shares: int = 0
    """The shares which that one unit holds, or 0 while the pool has none."""
    peak_growth: int = RATIO_SCALE
    worst_drawdown: int = 0
    opened_at: int | None = None
    """When the pool first held assets."""
    deposited: int = 0
    withdrawn: int = 0
    requested: int = 0
    """The part of `withdrawn` for which shares were burned, and no payment was seen."""
    loan_rounding: int = 0
    """The most that other vaults can have rounded away from what was lent to them."""
    unbooked: int = 0
    """The most that bets which could not be booked in full can have cost."""
    unknown_logs: int = 0
    """How many logs may have cost an amount of which nothing is known."""
    unlogged_burns: int = 0
    """Shares that the logs still show, and the pool's supply no longer does. `supply` is without them."""
    foundings: int = 0
    """How often the pool has gone from no shares to some."""
    founding_price: int = 0
    """A share's price at the last of those, less `gain_per_share` then. Scaled by SHARE_SCALE."""
    owner: bytes | None = None
    """The owner of a pool that has no shares. They count as the holder of its only one."""
    lacks_capital: bool = False
    """Whether what its owner put in is still unknown, so that no rate of return can be worked out."""

    def __post_init__(self) -> None:
        if len(self.totals) < len(PARTS):  # Written by an earlier release, and not yet derived again.
            self.totals.append(0)
            self.per_share.append(0)

    @property
    def all_shares(self) -> int:
        return 1 if self.owner else self.supply

    @property
    def gain_per_share(self) -> int:
        return sum(self.per_share[:4])

    def totals_by(self, reading: tuple[int, int] | None) -> tuple[int, int]:
        """Its assets and all its shares, from a reading if there is one."""
        assets, supply = reading or (self.assets, self.supply)
        return assets, 1 if self.owner else supply

    def accounts_for(self, supply: int) -> bool:
        """Whether the logs explain this supply. It can fall with no log, as locked profit is released, but not rise."""
        return supply <= self.supply + self.unlogged_burns

    @property
    def is_invested(self) -> bool:
        """Whether the pool has a rate of return. What is left in a vault after its last share is nobody's capital."""
        return self.assets > 0 and not self.lacks_capital and (self.supply > 0 or not self.share_changes)

    @property
    def most_rounding(self) -> int:
        """The most that one deposit or withdrawal is rounded by: a whole share, and a whole base unit."""
        return min(value_of(1, self.assets, self.supply), _DEAREST_DUST_SHARE) + 2

    def enter_bet(
        self, wagered: int, booked: Booking, due: Booking | None, edge: int = 0, spread: int = 0, held: int = 0
    ) -> None:
        """Enters a settled bet, and changes the assets by it. `held` is any stake that the pool took at placement."""
        released = self._share_out((0, -held)) if held else 0
        self.revalue(self.assets + released + self.count(wagered, booked, due, edge, spread))

    def count(self, wagered: int, booked: Booking, due: Booking | None, edge: int = 0, spread: int = 0) -> int:
        """Enters a bet in the sums, and returns the change in assets that it explains."""
        parts = split_change(wagered, booked, due, edge)
        if self.is_invested:
            self.fee_yield += parts[0] * RATIO_SCALE // self.assets
        self.bets += 1
        self.wagered += wagered
        self.luck_variance += spread * spread
        return self._share_out(parts)

    def take_stake(self, amount: int) -> None:
        """Adds a stake to the assets.

        It is in the share price at once, so it counts as luck until its bet is closed.
        """
        self.revalue(self.assets + self._share_out((0, amount)))

    def return_stake(self, staked: int, refunded: int) -> None:
        self.revalue(self.assets + self._share_out((0, -staked, staked - refunded)))

    def _share_out(self, parts: tuple[int, ...]) -> int:
        shares = self.all_shares
        for index, part in enumerate(parts):
            if part:
                self.totals[index] += part
                if shares > 0:
                    self.per_share[index] += part * SHARE_SCALE // shares
        change = sum(parts[:4])
        self.explained += change
        return change

    def fund(self, amount: int) -> None:
        """Adds a deposit or, if negative, a withdrawal. Neither counts as a return."""
        self.assets += amount
        self.explained += amount

    def deposit(self, amount: int) -> None:
        self.fund(amount)
        self.deposited += amount

    def withdraw(self, amount: int) -> None:
        self.fund(-amount)
        self.withdrawn += amount

    def spend(self, amount: int) -> None:
        """Books a cost that is no part of a bet's result."""
        self.explained -= amount
        self.revalue(self.assets - amount)

    def mint(self, shares: int) -> None:
        """Adds shares to the supply. A negative number burns them."""
        rounding = self.most_rounding
        self.supply += shares
        self.share_changes += 1
        if self.supply > 0:
            self.rounding_per_share += rounding * SHARE_SCALE // self.supply
        else:
            self.unit_shares = 0

    def quote(self, assets: int, shares: int) -> None:
        """Notes a price of shares. Returns are measured from the first, and from the first after the pool empties."""
        if assets and not self.unit_shares:
            self.unit_shares = self.growth * shares // assets
            if shares > 0:
                self.foundings += 1
                self.founding_price = _first_price(assets, shares) - self.gain_per_share

    def revalue(self, assets: int) -> None:
        if self.is_invested:
            self._grow_to(self.growth * max(assets, 0) // self.assets)
        self.assets = assets

    def read(self, assets: int) -> None:
        """Takes in `totalAssets`. Yield was earned by the capital of its own time, which only the share price knows."""
        if self.unit_shares and self.supply > 0:
            self._grow_to(value_of(self.unit_shares, assets, self.supply))
        self.assets = assets

    def read_supply(self, supply: int) -> None:
        if self.accounts_for(supply):
            self.supply, self.unlogged_burns = supply, self.supply + self.unlogged_burns - supply

    def _grow_to(self, growth: int) -> None:
        self.growth = growth
        if growth >= self.peak_growth:
            self.peak_growth = growth
        else:
            self.worst_drawdown = max(self.worst_drawdown, RATIO_SCALE - growth * RATIO_SCALE // self.peak_growth)


def _first_price(assets: int, shares: int) -> int:
    """Returns the opening share price.

    Vaults open at a power of ten, so a first deposit that paid a little more than one is taken to have paid an entry
    fee.
    """
    paid = assets * SHARE_SCALE // shares
    power = len(str(assets)) - len(str(shares))
    prices = (SHARE_SCALE * 10 ** max(each, 0) // 10 ** max(-each, 0) for each in (power, power - 1))
    return next((price for price in prices if paid * 9 // 10 <= price <= paid), paid)


def value_of(shares: int, assets: int, supply: int) -> int:
    """Returns what shares are worth. It is never negative, though books that miss a pool's yield can be."""
    return shares * max(assets, 0) // supply if supply > 0 else 0
