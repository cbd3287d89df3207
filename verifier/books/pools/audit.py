"""A pool's audit, which is law 2 between two readings: what it holds, against what its books say."""

from msgspec import Struct

from verifier.books.faults import Fault
from verifier.books.pools.ledger import SHARE_SCALE, Ledger

DEAREST_FEE = 10
"""An entry or exit fee is taken to be at most one part in this many."""
_GRAVE = 10
"""A fall of over one part in this many is critical in any pool, and nothing that is unknown excuses it."""
_UNBOOKED_CAVEAT = "Bets that could not be booked in full may explain a part of this."


def loss_of(
    expected: int, held: int, *, is_complete: bool, most_unbooked: int = 0, has_unknown: bool = False, where: str = ""
) -> Fault | None:
    """Returns the pool's loss as a fault, or None if it lacks no more than its ledger may have missed."""
    missing, grave_from = expected - held, expected // _GRAVE
    if missing <= most_unbooked + (grave_from if has_unknown else 0):
        return None
    # In a pool that backs other games too, their payouts look just like a theft.
    severity = "critical" if is_complete or missing > grave_from else "warning"
    return Fault(
        "pool_balance",
        f"holds {{}} where its ledger says {{}}{where}",
        (held, expected),
        expected={"assets": expected},
        actual={"assets": held},
        losses={"pool": missing},
        severity=severity,
        caveat=_UNBOOKED_CAVEAT if most_unbooked or has_unknown else None,
    )


class Reconciliation(Struct):
    """Tells a pool's ordinary working from a loss, from its ledger and its assets at the ends of two blocks."""

    before: Ledger
    after: Ledger
    assets_before: int
    assets: int
    is_one_block: bool

    @property
    def by_logs(self) -> int:
        """The assets that the pool should hold by the first reading and the logs since."""
        return self.assets_before + self.after.explained - self.before.explained

    @property
    def rounding(self) -> int:
        """The most that the deposits and withdrawals between the two readings can have been rounded by."""
        changes = self.after.share_changes - self.before.share_changes
        return changes * max(self.before.most_rounding, self.after.most_rounding)

    @property
    def expected(self) -> int:
        """What the logs leave in the pool, less any fee that those who came or went paid to someone else."""
        before, after, by_logs = self.before, self.after, self.by_logs
        turnover = after.deposited + after.withdrawn - before.deposited - before.withdrawn
        fair = self._at_fair_price() if turnover else None
        if fair is None or not 0 < by_logs - fair <= turnover // DEAREST_FEE:
            return by_logs
        if by_logs - fair <= self.rounding:  # There may be no fee, and then every base unit counts.
            return fair if self.assets >= fair else by_logs
        return fair - self.rounding if self.assets >= fair - self.rounding else fair

    @property
    def shortfall(self) -> int:
        missing = self.expected - self.assets
        return missing if missing > self.after.loan_rounding - self.before.loan_rounding else 0

    @property
    def unpaid(self) -> int:
        """Withdrawals whose assets stayed in the pool, as in a queue, and so may leave later with no log."""
        surplus = self.assets - self.by_logs
        withdrawn = self.after.withdrawn - self.before.withdrawn
        if surplus <= self.rounding or withdrawn <= 0:
            return 0
        # Over several blocks, yield alone can outweigh a withdrawal that was paid.
        if surplus >= withdrawn - self.rounding and (self.is_one_block or surplus <= withdrawn + self.rounding):
            return min(surplus, withdrawn)
        return min(surplus, self.after.requested - self.before.requested)

    def loss(self, unpaid: int, *, is_complete: bool, lacks_bets: bool, where: str) -> Fault | None:
        """Returns the pool's loss as a fault, if it has one.

        `unpaid` is what earlier withdrawals may still take. `lacks_bets` says that a game was not yet followed.
        """
        return loss_of(
            self.expected - unpaid,
            self.assets,
            is_complete=is_complete,
            most_unbooked=self.after.unbooked - self.before.unbooked,
            has_unknown=lacks_bets or self.after.unknown_logs > self.before.unknown_logs,
            where=where,
        )

    def _at_fair_price(self) -> int | None:
        """The assets at which a share is worth what it was, and what bets have added to it since."""
        before, after = self.before, self.after
        if after.foundings != before.foundings:
            price = after.founding_price + after.gain_per_share
        elif before.supply > 0:
            price = self.assets_before * SHARE_SCALE // before.supply + after.gain_per_share - before.gain_per_share
        else:
            return None
        supply = max(after.supply + after.unlogged_burns - before.unlogged_burns, 0)
        return -(-supply * price // SHARE_SCALE)
