"""Collects a batch's claims, gathers the evidence for them, and gives each bet its verdict on the cash."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

from verifier.books.cash.accruals import Accruals
from verifier.books.cash.balances import check_by_balances
from verifier.books.cash.claim import CashClaim, doubt
from verifier.books.cash.transaction import Comparison, Move, plainly_agrees
from verifier.books.memory import Memory
from verifier.books.records import CASH_FAILED, BetRow, Placement
from verifier.books.source import Source
from verifier.books.verdict import NO_PAYOUT
from verifier.evm.evidence import REFUSED, TRANSFER, Lookup, Search, Transfer, unpack_transfers
from verifier.evm.logs import Log
from verifier.evm.tokens import NATIVE

_STAKES = b"stakes in doubt"
_FEW = 2
"""Transactions, whose receipts cost no more calls than a search."""

Key = tuple[bytes, bytes]
"""A transaction and a currency."""
Groups = dict[Key, list[CashClaim]]


class Cashier:
    def __init__(self, source: Source, memory: Memory, house: Collection[bytes]) -> None:
        self.claims: list[CashClaim] = []
        self.accruals: dict[bytes, Accruals] = {}
        """By contract."""
        self.accrued: list[CashClaim] = []
        """Of pools' logs that credit fees. Each takes the verdict for the bet that comes after it."""
        self.awaiting: list[tuple[CashClaim, CashClaim]] = []
        """Each such bet, and its pool's claim."""
        self.unclaimed: list[tuple[Placement, BetRow]] = []
        """Bets that closed with no claim, and may still have to answer for their stakes."""
        self.unknown: list[Log] = []
        """Of the bets whose cash no claim covers."""
        self._source, self._memory, self._house = source, memory, frozenset(house)
        self._ends: Sequence[Log] = ()
        self._padded = tuple(sorted(address.rjust(32, b"\0") for address in house))
        self._stakes = memory.get(_STAKES, dict[str, str], {})
        """What did not pass of the open bets' stakes, by their place."""

    def start_batch(self, ends: Sequence[Log]) -> None:
        """`ends` are its first and last log."""
        self._ends = ends
        vars(self).pop("sees_coin", None)

    @cached_property
    def sees_coin(self) -> bool:
        """Most nodes can show nothing of the coin in old blocks, so a backfill saves making claims there."""
        first, last = self._ends[0].block_number, self._ends[-1]
        return self._source.may_have(Lookup.TRACE, first, (last.block_number, last.tx_hash)) or self._source.may_have(
            Lookup.BALANCE, first, (last.block_number, last.address)
        )

    def recall(self, placement: Placement) -> None:
        placement.cash = self._stakes.get(str(placement.place)) if self._stakes else None

    def finish_batch(self, closed: Sequence[Placement], opened: Iterable[Placement]) -> Iterator[CashClaim]:
        """Yields the claims that have a fault. `closed` were placed before this batch, and `opened` in it."""
        unknown_blocks = {log.block_number for log in self.unknown} if self.accruals else ()
        claims, accrued, awaiting = self.claims, self.accrued, self.awaiting
        if claims:
            self._check(claims)
        for accruals in self.accruals.values():
            accruals.check(unknown_blocks)
        for claim, pools in awaiting:
            claim.doubt, claim.fault, pools.fault = claim.doubt or pools.doubt, claim.fault or pools.fault, None
        self.claims, self.accrued, self.awaiting, self.unknown = [], [], [], []

        doubted = list(opened)
        for claim in claims:
            placement, row = claim.placement, claim.row
            if claim.fault:
                yield claim
            if placement and (claim.fault or claim.doubt) and placement.cash != CASH_FAILED:
                placement.cash = CASH_FAILED if claim.fault else placement.cash or claim.doubt
                doubted += [] if placement.is_closed else [placement]
            if row and placement:
                if placement.cash is None and row.cash_ok is None:
                    row.cash_ok = True
                    if row.reason == NO_PAYOUT and row.status == "unverifiable":
                        row.status, row.reason, row.amounts_ok = "verified", None, True
                elif placement.cash == CASH_FAILED:
                    _fail(row)
        for placement, row in self.unclaimed:
            if placement.cash == CASH_FAILED:
                _fail(row)
        self.unclaimed = []
        yield from (claim for claim in accrued if claim.fault)
        for placement in closed if self._stakes else ():
            self._stakes.pop(str(placement.place), None)
        self._stakes |= {str(placement.place): placement.cash for placement in doubted if placement.cash}
        self._memory.put(_STAKES, dict(sorted(self._stakes.items())))

    def _check(self, claims: Sequence[CashClaim]) -> None:
        coins = [claim for claim in claims if claim.currency == NATIVE]
        traces = self._traces(coins)
        unknown = {log.tx_hash for log in self.unknown}
        tokens = _grouped([claim for claim in claims if claim.currency != NATIVE])
        unproven = self._not_plain_by_range(tokens)
        traced = _grouped([claim for claim in coins if claim.log.tx_hash in traces])
        unproven |= {
            key: group
            for key, group in traced.items()
            if not plainly_agrees(group, _moves(traces[key[0]], NATIVE), self._house)
        }

        # A range may have left a log out, and shows only the house's own transfers: the receipt decides.
        wanted = [g[0].log for (tx, currency), g in unproven.items() if currency != NATIVE or _was_refused(traces[tx])]
        receipts = dict(zip((log.tx_hash for log in wanted), self._source.transfers(wanted), strict=True))
        untraced = {claim.log.tx_hash for claim in coins if claim.sent} - traces.keys() if wanted else set()
        for (tx_hash, currency), group in unproven.items():
            if receipts.get(tx_hash, []) is None:
                doubt(group, "the node has no receipt of its transaction")
                continue
            moves = _moves(_unwrapped(traces.get(tx_hash, []), receipts.get(tx_hash) or []), currency)
            # With no trace, a token that stands in for a refused payment of the coin cannot be told from others.
            Comparison(group, moves, self._house, has_unknown_bet=tx_hash in unknown or tx_hash in untraced).judge()

        blocks = {claim.log.block_number for claim in coins if claim.is_checked and claim.log.tx_hash not in traces}
        if blocks:
            untraced_coins = [claim for claim in coins if claim.log.block_number in blocks]
            check_by_balances(untraced_coins, self._source, self._house, {log.block_number for log in self.unknown})

    def _traces(self, coins: Sequence[CashClaim]) -> dict[bytes, list[Transfer]]:
        blocks = {claim.log.tx_hash: claim.log.block_number for claim in coins if claim.is_checked}
        replies = self._source.look_up(Lookup.TRACE, list(zip(blocks.values(), blocks, strict=True)))
        return {tx: unpack_transfers(reply) for tx, reply in zip(blocks, replies, strict=True) if reply is not None}

    def _not_plain_by_range(self, groups: Groups) -> Groups:
        """Those that the house's own `Transfer` logs do not plainly bear out."""
        if not groups:
            return {}
        has_receipt = self._source.stored_receipts([group[0].log for group in groups.values()])
        blocks: dict[bytes, list[int]] = {}
        for (tx_hash, token), group in groups.items():
            if tx_hash not in has_receipt:
                blocks.setdefault(token, []).append(group[0].log.block_number)
        moves: dict[Key, list[Move]] = {}
        unsearched: set[tuple[bytes, int]] = set()
        may_fetch = sum(map(len, blocks.values())) > _FEW
        for is_outward, topics in (True, ((TRANSFER,), self._padded)), (False, ((TRANSFER,), (), self._padded)):
            logs, missed = self._source.search(Search(topics), blocks, may_fetch=may_fetch)
            unsearched |= missed
            for log in logs:
                sender = log.topics[44:64]
                if len(log.topics) == 96 and len(log.data) == 32 and (sender in self._house) == is_outward:
                    move = sender, log.topics[76:], int.from_bytes(log.data)
                    moves.setdefault((log.tx_hash, log.address), []).append(move)
        return {
            key: group
            for key, group in groups.items()
            if key[0] in has_receipt
            or (unsearched and (key[1], group[0].log.block_number) in unsearched)
            or not self._agrees(group, moves.get(key, ()))
        }

    def _agrees(self, claims: Sequence[CashClaim], moves: Sequence[Move]) -> bool:
        if plainly_agrees(claims, moves, self._house):
            return True
        before = [(claim.doubt, claim.fault) for claim in claims]
        Comparison(claims, moves, self._house, has_unknown_bet=False).judge()
        agrees = before == [(claim.doubt, claim.fault) for claim in claims]
        for claim, (reason, fault) in zip(claims, before, strict=True):
            claim.doubt, claim.fault, claim.moved = reason, fault, None
        return agrees


def _fail(row: BetRow) -> None:
    row.cash_ok, row.status, row.has_finding = False, "mismatched", True


def _grouped(claims: Sequence[CashClaim]) -> Groups:
    groups: Groups = {}
    for claim in claims:
        groups.setdefault((claim.log.tx_hash, claim.currency), []).append(claim)
    return {key: group for key, group in groups.items() if group[0].is_checked or any(c.is_checked for c in group)}


def _moves(transfers: Sequence[Transfer], currency: bytes) -> list[Move]:
    return [transfer[1:] for transfer in transfers if transfer[0] == currency]


def _was_refused(trace: Sequence[Transfer]) -> bool:
    return any(transfer[0] == REFUSED for transfer in trace)


def _unwrapped(trace: Sequence[Transfer], receipt: Sequence[Transfer]) -> list[Transfer]:
    """A receiver who refuses the coin may be sent as much of its wrapped token. That counts as the coin."""
    transfers = [*trace, *receipt]
    for _, sender, receiver, amount in [transfer for transfer in trace if transfer[0] == REFUSED]:
        for token in {transfer[0] for transfer in receipt}:
            wrapping, payment = (NATIVE, sender, token, amount), (token, sender, receiver, amount)
            if wrapping in transfers and payment in transfers:
                transfers.remove(wrapping)
                transfers[transfers.index(payment)] = NATIVE, sender, receiver, amount
                break
    return transfers
