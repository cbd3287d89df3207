"""What all of a chain's games and pools write to: the batch's rows and findings."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from verifier.books.cash.cashier import Cashier
from verifier.books.cash.claim import CashClaim
from verifier.books.changes import Changes
from verifier.books.edge import edge_of
from verifier.books.memory import Memory
from verifier.books.records import Batch, BetRow, ClosedBet, Contract, Finding, Placement, finding
from verifier.books.source import Source
from verifier.books.tallies import Tallies
from verifier.books.unpaired_causes import Unpaired
from verifier.books.unverifiable_runs import count_runs
from verifier.books.verdict import Fault
from verifier.evm.logs import NO_HEADER, Log
from verifier.rules.cursor import Cursor


class PoolBook(Protocol):
    contract: Contract

    def book_bet(self, bet: ClosedBet) -> None: ...

    def assets(self, log: Log, *, should_read: bool) -> int | None:
        """Just before `log`: from the books, or from a reading, which also holds yield that no log shows."""

    def save(self) -> None:
        """Puts running state into the memory, at the end of a batch."""


class StakeTaker(Protocol):
    """A pool whose assets include the stakes of open bets."""

    def take_stake(self, log: Log, amount: int) -> None: ...

    def return_stake(self, refund: ClosedBet) -> None: ...


class Book:
    def __init__(
        self, chain_id: int, source: Source, memory: Memory, cursor: Cursor, contracts: Sequence[Contract]
    ) -> None:
        self.source = source
        self.memory = memory
        self.batch = Batch()
        self.pools: dict[bytes, PoolBook] = {}
        self.backers: dict[tuple[bytes, bytes | None], PoolBook] = {}
        self.stake_takers: dict[tuple[bytes, bytes | None], StakeTaker] = {}
        """Both by game and currency."""
        self.ignored: Counter[str] = Counter()
        """Logs that bear on no bet, by reason."""
        self.is_recalling = False
        """Logs that were derived before are being read again, only to recall open bets and rules."""
        self.batch_start, self.batch_end = NO_HEADER, -1
        """The block before the batch, and the number of its last."""
        self.cashier: Cashier | None = None
        if (
            source.is_gapless
            and not source.is_dry_run
            and any(not c.blueprint.is_pool and c.settings.check_transfers for c in contracts)
        ):
            house = {address for each in contracts for address in each.with_links}
            self.cashier = Cashier(source, memory, house)
        self.changes = Changes(self, cursor)
        self.liabilities: list[Callable[[bytes, bytes], int]] = []
        """For each game: what its open bets could win from a pool, in a currency."""
        # Only explain and try need each round's figures. Dropping them makes a sync 20% faster.
        self.keeps_bets = False
        self.opened: dict[int, Placement] = {}
        """Placed in this batch and still open, by identity."""
        self.tallies = Tallies(memory, self._report_alarm)
        self.unpaired = Unpaired(source, memory)
        self.unpaired.start_batch(self.batch.rows)
        self._chain_id = chain_id
        self._last_closed: ClosedBet | None = None

    def enter(
        self, bet: ClosedBet, status: str, pool_address: bytes | None = None, *, is_refund: bool = False
    ) -> BetRow:
        last, self._last_closed = self._last_closed, bet
        if last and last.log is bet.log:
            bet.part = last.part + 1
        for fault in bet.verdict.faults:
            self.report(bet.contract, bet.log, fault, bet.player, bet.currency, bet.part)
        pool = None
        if self.pools and bet.currency and not is_refund:
            pool = (
                self.pools.get(pool_address) if pool_address else self.backers.get((bet.contract.address, bet.currency))
            )
            if pool and bet.log.block_number < pool.contract.settings.start_block:
                pool = None
            elif pool:
                bet.edge = edge_of(bet)
                pool.book_bet(bet)
        elif self.stake_takers and (taker := self.stake_takers.get((bet.contract.address, bet.currency))):
            taker.return_stake(bet)
        row = bet.row(status, pool.contract.address if pool else None)
        self.batch.rows.append(row)
        if self.keeps_bets:
            self.batch.bets.append(bet)
        return row

    def pass_stake(self, placement: Placement, log: Log, amount: int) -> None:
        taker = self.stake_takers.get((placement.contract.address, placement.bet.currency))
        if taker and not self.is_recalling:
            taker.take_stake(log, amount)

    def report(
        self,
        contract: Contract,
        log: Log,
        fault: Fault,
        player: bytes | None = None,
        currency: bytes | None = None,
        part: int = 0,
    ) -> None:
        if not self.is_recalling:
            self.batch.findings.append(self.finding(contract, log, fault, player, currency, part))

    def finding(
        self, contract: Contract, log: Log, fault: Fault, player: bytes | None, currency: bytes | None, part: int = 0
    ) -> Finding:
        return finding(self._chain_id, contract, log, fault, player, currency, self.source.token(currency), part)

    def stuck(self, placements: Iterable[Placement], limit_seconds: int) -> list[Finding]:
        template = f"has not settled a bet of {{}} within {limit_seconds:,} s"
        return [
            self.finding(p.contract, p.log, Fault("stuck", template, (p.staked,)), p.bet.player, p.bet.currency, p.part)
            for p in placements
        ]

    def claim_for_pool(
        self, pool: Contract, log: Log, currency: bytes, party: bytes | None, *, received: int = 0, sent: int = 0
    ) -> None:
        """So that what a pool moves is not taken for the cash of a bet in the same transaction."""
        if self.cashier and not self.is_recalling:
            self.cashier.claims.append(CashClaim(pool, log, currency, party, pool, received, sent, is_checked=False))

    def check_withdrawal(self, pool: Contract, log: Log, currency: bytes, amount: int, left: int) -> None:
        """A pool that could never pay the largest prize is reported only if it is more than halved."""
        if self.source.is_gapless and not self.is_recalling:
            needed = sum(liability(pool.address, currency) for liability in self.liabilities)
            if left < needed and (needed <= left + amount or left < amount):
                template = "was left with {} by a withdrawal of {}, where its open bets could win {}"
                fault = Fault("admin", template, (left, amount, needed), {"assets": needed}, {"assets": left})
                self.report(pool, log, fault, currency=currency)

    def _report_alarm(self, placement: Placement, log: Log, fault: Fault) -> None:
        self.report(placement.contract, log, fault, placement.bet.player if fault.kind == "improbable" else None)

    def _report_cash(self, claim: CashClaim) -> None:
        assert claim.fault
        part = claim.row.part if claim.row else claim.placement.part if claim.placement else 0
        self.report(claim.contract, claim.log, claim.fault, claim.party, claim.currency, part)

    def finish_batch(self) -> Batch:
        batch = self.batch
        if not self.is_recalling:
            for pool in self.pools.values():
                pool.save()
            if self.cashier:
                batch.claims = self.cashier.claims if self.keeps_bets else []
                for claim in self.cashier.finish_batch(batch.closed, self.opened.values()):
                    self._report_cash(claim)
            batch.unverifiable_runs = count_runs(self.memory, batch.rows)
            self.tallies.save(self.source.resting_tallies)
            self.changes.save()
            self.source.note_closed(batch.rows)
        batch.opened = list(self.opened.values())
        self.batch, self.opened, self._last_closed = Batch(), {}, None
        self.unpaired.start_batch(self.batch.rows)
        return batch
