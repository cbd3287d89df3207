"""Where protocols enter what they decode. Pairs settlements with their bets, and runs the checks common to all."""

from collections.abc import Callable, Collection
from fractions import Fraction
from typing import Any, Protocol

from verifier.books.cash import Claim
from verifier.books.claims import check_claims
from verifier.books.memory import Memory
from verifier.books.records import Batch, Bet, BetRow, Contract, Finding, Placement, finding
from verifier.books.runs import count_runs
from verifier.books.source import Source
from verifier.books.tallies import Tallies
from verifier.books.unpaired import Unpaired
from verifier.books.verdict import Amounts, Fault, Verdict, refund_fault
from verifier.evm.logs import Log
from verifier.evm.tokens import NATIVE
from verifier.odds.kelly import max_stake

LOOK_BACK_BLOCKS = 5_000
"""How far back to look again for a missing placement, where its settlement does not name the block."""
_AMBIGUOUS = "several bets with different terms share its id, and it does not fit the first"

Key = tuple[bytes, int, bytes | None]
"""A contract, a bet id, and the player if the id alone does not tell bets apart."""


class Pool(Protocol):
    contract: Contract

    def settle(self, bet: Bet) -> None: ...

    def assets(self, log: Log, *, should_read: bool) -> int | None:
        """Just before `log`: from the books, or from a reading, which also holds yield that no log shows."""


class Book:
    def __init__(self, chain_id: int, source: Source, memory: Memory, house: Collection[bytes]) -> None:
        self.source = source
        self.memory = memory
        self.batch = Batch()
        self.pools: dict[tuple[bytes, bytes], Pool] = {}
        """By game and currency."""
        self.is_replaying = False
        """Logs that were derived before are being read again, only to recall open bets and rules."""
        self.checks_cash = False
        self.keeps_bets = False
        """Whether a batch has each bet's whole working, beside its row. Letting go at once is a fifth faster."""
        self._chain_id = chain_id
        self._house = house
        self._open: dict[Key, list[Placement]] = {}
        self._opened: dict[int, Placement] = {}
        self.unpaired = Unpaired(source, memory)
        self.unpaired.start_batch(self.batch.rows)
        self._claims: list[Claim] = []
        self._tallies = Tallies(memory)

    def place(self, key: Key, placement: Placement) -> None:
        queue = self._open.setdefault(key, [])
        if queue and (
            queue[0].is_ambiguous or (queue[0].terms, queue[0].currency) != (placement.terms, placement.currency)
        ):
            for each in [placement] if queue[0].is_ambiguous else [*queue, placement]:
                each.is_ambiguous = True
        queue.append(placement)
        self._opened[id(placement)] = placement
        if self.checks_cash:
            contract, currency = placement.contract, placement.currency
            self.claim_cash(contract, placement.log, currency, placement.player, received=placement.staked)

    def open_bets(self) -> list[Placement]:
        return [placement for queue in self._open.values() for placement in queue]

    def take(self, key: Key) -> Placement | None:
        """The oldest open bet with this key, which is then closed."""
        queue = self._open.get(key)
        if queue is None:
            return None
        placement = queue.pop(0)
        if not queue:
            del self._open[key]
        if self._opened.pop(id(placement), None) is None:
            self.batch.closed.append(placement)
        return placement

    def settle(self, log: Log, placement: Placement, verdict: Verdict, *, fees_are_sent: bool = True) -> None:
        if placement.is_ambiguous and verdict.faults:
            verdict = Verdict(verdict.rounds, verdict.wagered, verdict.booked, reason=_AMBIGUOUS)
        contract, player, currency = placement.contract, placement.player, placement.currency
        bet = Bet(contract, log, placement.bet_id, player, currency, placement, verdict)
        row = self._enter(bet, verdict.status)
        if verdict.chances and verdict.rounds and not placement.is_ambiguous and self.source.is_gapless:
            for fault in self._tallies.count(bet, player, verdict.chances):
                self.report(contract, log, fault, player if fault.kind == "improbable" else None)
        if self.checks_cash and verdict.reason != _AMBIGUOUS:
            booked = verdict.booked
            payout = booked.payout + max(placement.staked - verdict.wagered, 0)
            fee = booked.outflow - booked.payout if fees_are_sent else 0
            self.claim_cash(contract, log, currency, player, sent_to_party=payout, fee_sent=fee, bet=bet, row=row)

    def refund(self, contract: Contract, log: Log, key: Key, player: bytes, amount: int, placed_at: int | None) -> None:
        placement = self.take(key)
        verdict = Verdict(0, 0, Amounts(0, {}))
        if placement is None:
            self.settle_unpaired(contract, log, key, player, None, verdict, placed_at, refunded=amount)
            return
        bet = Bet(contract, log, placement.bet_id, placement.player, placement.currency, placement, verdict)
        if (fault := refund_fault(placement.staked, amount)) and not placement.is_ambiguous:
            verdict.faults = [fault]
        self._enter(bet, "refunded")
        if self.checks_cash and not placement.is_ambiguous:
            self.claim_cash(contract, log, placement.currency, placement.player, sent_to_party=amount, bet=bet)

    def settle_unpaired(
        self,
        contract: Contract,
        log: Log,
        key: Key,
        player: bytes | None,
        currency: bytes | None,
        verdict: Verdict,
        placed_at: int | None,
        *,
        refunded: int | None = None,
    ) -> None:
        """`placed_at` is the placement's block, if the log names it."""
        _, bet_id, key_player = key
        cause = self.unpaired.cause(contract, log, bet_id, key_player, placed_at)
        verdict.reason = cause.reason
        if cause.earlier:
            player, currency = player or cause.earlier.player, currency or cause.earlier.currency
            verdict.wagered = verdict.rounds = 0  # The stake came in once, and is already counted.
        if cause.kind:
            paid = verdict.booked if refunded is None else Amounts(refunded, {})
            template = f"{'settled' if refunded is None else 'refunded'} {cause.what}, paying {{}}"
            losses = {"pool": paid.outflow} if paid.outflow > 0 else {}
            verdict.faults = [Fault(cause.kind, template, (paid.payout,), {"payout": 0}, paid.by_name(), losses)]
            last = log.block_number if placed_at is None else min(placed_at, log.block_number)
            self.batch.missing_placements.append((last - LOOK_BACK_BLOCKS if placed_at is None else last, last))
        status = "unverifiable" if refunded is None or cause.kind else "refunded"
        self._enter(Bet(contract, log, bet_id, player, currency, None, verdict), status)

    def _enter(self, bet: Bet, status: str) -> BetRow:
        for fault in bet.verdict.faults:
            self.report(bet.contract, bet.log, fault, bet.player, bet.currency)
        pool_address = None
        if self.pools and bet.currency and status != "refunded":
            pool = self.pools.get((bet.contract.address, bet.currency))
            if pool and bet.log.block_number >= pool.contract.settings.start_block:
                pool_address = pool.contract.address
                pool.settle(bet)
        row = bet.row(status, pool_address)
        self.batch.rows.append(row)
        if self.keeps_bets:
            self.batch.bets.append(bet)
        return row

    def report(
        self, contract: Contract, log: Log, fault: Fault, player: bytes | None = None, currency: bytes | None = None
    ) -> None:
        self.batch.findings.append(self.finding(contract, log, fault, player, currency))

    def finding(
        self, contract: Contract, log: Log, fault: Fault, player: bytes | None, currency: bytes | None
    ) -> Finding:
        return finding(self._chain_id, contract, log, fault, player, currency, self.source.token(currency))

    def check_stake(self, placement: Placement, stake: int, kelly: Fraction, factor_bps: int) -> None:
        contract, log = placement.contract, placement.log
        pool = self.pools.get((contract.address, placement.currency))
        if pool is None or self.is_replaying:
            return
        cap = 0
        for should_read in (False, True):
            assets = pool.assets(log, should_read=should_read)
            if assets is None or stake <= (cap := max_stake(assets, kelly, factor_bps)):
                return
        template = "took a stake of {} a round, where the pool's Kelly cap was {}"
        fault = Fault("over_max_bet", template, (stake, cap), {"stake": cap}, {"stake": stake})
        self.report(contract, log, fault, placement.player, placement.currency)

    def claim_cash(self, contract: Contract, log: Log, currency: bytes, party: bytes, **amounts: Any) -> None:
        if currency != NATIVE:
            pool = self.pools.get((contract.address, currency))
            self._claims.append(Claim(contract, log, currency, party, pool.contract if pool else None, **amounts))

    def finish_batch(self, save: Callable[[], None]) -> Batch:
        """`save` puts the protocols' own running state into the memory."""
        batch = self.batch
        if not self.is_replaying:
            for claim, fault in check_claims(self._claims, batch.rows, self.source, self._house):
                self.report(claim.contract, claim.log, fault, claim.party, claim.currency)
            batch.unverifiable_runs = count_runs(self.memory, batch.rows)
            self._tallies.save()
            save()
            self.source.note_closed(batch.rows)
        batch.opened = list(self._opened.values())
        self.batch, self._opened, self._claims = Batch(), {}, []
        self.unpaired.start_batch(self.batch.rows)
        return batch
