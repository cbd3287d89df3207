"""What all of a chain's games and pools write to: the batch's rows and findings."""

from collections.abc import Collection, Iterable
from typing import Any, Protocol

from verifier.books.cash import Claim
from verifier.books.claims import check_claims
from verifier.books.memory import Memory
from verifier.books.records import Batch, BetRow, ClosedBet, Contract, Finding, Placement, finding
from verifier.books.runs import count_runs
from verifier.books.source import Source
from verifier.books.tallies import Tallies
from verifier.books.unpaired import Unpaired
from verifier.books.verdict import Fault
from verifier.evm.logs import Log
from verifier.evm.tokens import NATIVE


class PoolBook(Protocol):
    contract: Contract

    def settle(self, bet: ClosedBet) -> None: ...

    def assets(self, log: Log, *, should_read: bool) -> int | None:
        """Just before `log`: from the books, or from a reading, which also holds yield that no log shows."""

    def save(self) -> None:
        """Puts running state into the memory, at the end of a batch."""


class Book:
    def __init__(self, chain_id: int, source: Source, memory: Memory, house: Collection[bytes]) -> None:
        self.source = source
        self.memory = memory
        self.batch = Batch()
        self.pools: dict[bytes, PoolBook] = {}
        self.backers: dict[tuple[bytes, bytes | None], PoolBook] = {}
        """By game and currency."""
        self.is_recalling = False
        """Logs that were derived before are being read again, only to recall open bets and rules."""
        self.checks_cash = False
        # Only explain and try need each round's figures. Dropping them makes a sync 20% faster.
        self.keeps_bets = False
        self.opened: dict[int, Placement] = {}
        """Placed in this batch and still open, by identity."""
        self.tallies = Tallies(memory)
        self.unpaired = Unpaired(source, memory)
        self.unpaired.start_batch(self.batch.rows)
        self._chain_id = chain_id
        self._house = house
        self._claims: list[Claim] = []
        self._last_closed: ClosedBet | None = None

    def enter(self, bet: ClosedBet, status: str, pool_address: bytes | None = None) -> BetRow:
        last, self._last_closed = self._last_closed, bet
        if last and last.log is bet.log:
            bet.part = last.part + 1
        for fault in bet.verdict.faults:
            self.report(bet.contract, bet.log, fault, bet.player, bet.currency, bet.part)
        pool = None
        if self.pools and bet.currency and status != "refunded":
            pool = (
                self.pools.get(pool_address) if pool_address else self.backers.get((bet.contract.address, bet.currency))
            )
            if pool and bet.log.block_number < pool.contract.settings.start_block:
                pool = None
            elif pool:
                pool.settle(bet)
        row = bet.row(status, pool.contract.address if pool else None)
        self.batch.rows.append(row)
        if self.keeps_bets:
            self.batch.bets.append(bet)
        return row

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

    def claim_cash(
        self, contract: Contract, log: Log, currency: bytes | None, party: bytes | None, **amounts: Any
    ) -> None:
        if currency and party and currency != NATIVE:
            pool = self.backers.get((contract.address, currency))
            self._claims.append(Claim(contract, log, currency, party, pool.contract if pool else None, **amounts))

    def finish_batch(self) -> Batch:
        batch = self.batch
        if not self.is_recalling:
            for claim, fault in check_claims(self._claims, batch.rows, self.source, self._house):
                self.report(claim.contract, claim.log, fault, claim.party, claim.currency)
            batch.unverifiable_runs = count_runs(self.memory, batch.rows)
            self.tallies.save()
            for pool in self.pools.values():
                pool.save()
            self.source.note_closed(batch.rows)
        batch.opened = list(self.opened.values())
        self.batch, self.opened, self._claims, self._last_closed = Batch(), {}, [], None
        self.unpaired.start_batch(self.batch.rows)
        return batch
