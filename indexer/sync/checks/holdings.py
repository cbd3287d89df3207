"""Reads what the house holds, to hold it against what it owes, and against the assets that its pools report."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from msgspec import Struct

from indexer.node import questions
from indexer.node.client import Node
from indexer.store.spans import Span
from indexer.sync.checks.check import Job, Occasional, Round
from indexer.sync.review import NEAR_BLOCKS, Reviewer, Suspicion, Unlogged, read_spans
from indexer.sync.writer import Writer
from verifier.books import solvency
from verifier.books.checks.cash.accounts import totals_of
from verifier.books.debts import owed_by_creditor
from verifier.books.derive import Deriver
from verifier.books.pools.book import PoolBook
from verifier.evm.abi import BALANCE_OF
from verifier.evm.evidence import Kind, Question
from verifier.evm.logs import Log
from verifier.evm.tokens import NATIVE

_SAMPLES = 16
"""About this many blocks, spread over a pool's history, are tried for one in which its balance covered its assets."""


def balance_at(node: Node, holder: bytes, currency: bytes, block_number: int) -> int | None:
    question = Question(Kind.BALANCE, holder, block_number)
    if currency != NATIVE:
        question = Question(Kind.CALL, currency + BALANCE_OF.call_data(holder), block_number)
    reply = questions.once(node)(question)
    return int.from_bytes(reply[:32]) if reply else None


def total_balance_at(node: Node, holders: Iterable[bytes], currency: bytes, block_number: int) -> int | None:
    """Sums the holders' balances, or returns None if any cannot be read."""
    balances = [balance_at(node, each, currency, block_number) for each in holders]
    return None if None in balances else sum(filter(None, balances))


class _Owing(Struct):
    """What the house owes in one currency."""

    currency: bytes
    contract: bytes
    """This is the contract that owes most."""
    amount: int
    reported: int
    """This is the shortfall that was last found."""
    holders: Sequence[bytes]
    """The likeliest holder comes first, since they are read only until they cover the amount."""

    def held(self, node: Node, block_number: int) -> int | None:
        held = 0
        for holder in self.holders:
            if (balance := balance_at(node, holder, self.currency, block_number)) is None:
                return None
            if (held := held + balance) >= self.amount:
                return held
        # A node that lacks the state may say 0, and then it shows no code either.
        return held if node.code(self.contract, block_number) else None

    def is_news(self, held: int | None) -> bool:
        """A shortfall is reported when it appears, and again only when it has doubled or is gone."""
        shortfall = None if held is None else max(self.amount - held, 0)
        return shortfall is not None and (shortfall > 2 * self.reported or (self.reported > 0 and not shortfall))


class Solvency(Occasional):
    duty = "solvency"

    def make_job(self, reviewer: Reviewer, round_: Round) -> Job | None:
        cursor, node = reviewer.writer.segment.indexed_block, self._node
        if not (owings := list(_owings(reviewer.writer.deriver))):
            return None

        def job() -> Suspicion:
            found = list(_news(owings, node, cursor))
            blocks = [(cursor - NEAR_BLOCKS, cursor)] if found else []
            return Suspicion(blocks=blocks, may_be_unlogged=bool(found), unlogged=found)

        return job


def shortfalls_at(deriver: Deriver, node: Node, block_number: int) -> list[Unlogged]:
    return list(_news(_owings(deriver), node, block_number))


def is_disproved(log: Log, house: Sequence[bytes], node: Node) -> bool:
    """Says whether the node now shows enough, in the block of a reading that showed too little."""
    currency, held, due = solvency.figures_of(log)
    holders = house if log.topics == solvency.HOLDINGS else [log.address]
    return held < due <= sum(balance_at(node, each, currency, log.block_number) or 0 for each in holders)


def _news(owings: Iterable[_Owing], node: Node, block_number: int) -> Iterator[Unlogged]:
    for each in owings:
        held = each.held(node, block_number)
        if each.is_news(held) and held == each.held(node, block_number):  # A second reading must agree.
            data = solvency.reading(each.currency, held or 0, each.amount)
            yield Unlogged(node.header(block_number), each.contract, solvency.HOLDINGS, data)


def _owings(deriver: Deriver) -> Iterator[_Owing]:
    """Yields what the house owes in each currency.

    Debts count only in a currency whose bankroll is followed, or in which a contract keeps accounts.
    """
    memory, minters = deriver.book.memory, {rule.address for rule in deriver.context.rules if rule.mints}
    by_currency = {currency: Counter({pool: 0}) for pool, currency in deriver.pools.books}
    for (contract, currency), total in totals_of(memory).items():
        by_currency.setdefault(currency, Counter())[contract] += total
    debts = Counter[bytes]()
    for (currency, _), amount in owed_by_creditor(memory.entries).items():
        debts[currency] += amount
    for currency, totals in by_currency.items():
        amount = sum(total for contract, total in totals.items() if contract not in minters) + debts[currency]
        reported, likeliest = solvency.reported_shortfall(memory, currency), [each for each, _ in totals.most_common()]
        if (amount or reported) and likeliest[0] in deriver.house:
            yield _Owing(currency, likeliest[0], amount, reported, [*dict.fromkeys([*likeliest, *deriver.house])])


class _Backing(Struct):
    """Compares a pool's balance with the assets that it reports."""

    pool: PoolBook
    node: Node
    is_known_to_differ: bool

    def balance(self, block_number: int) -> int | None:
        return total_balance_at(self.node, self.pool.contract.with_links, self.pool.currency, block_number)

    def at(self, block_number: int) -> tuple[int, int] | None:
        """Returns the balance and the assets, if both can be read and there are assets."""
        assets = self.pool.getters.assets(block_number, questions.once(self.node))
        balance = self.balance(block_number) if assets else None
        return None if not assets or balance is None else (balance, assets)

    def agrees(self, block_number: int) -> bool | None:
        both = self.at(block_number)
        return both and solvency.is_covered(*both)

    def last_agreed(self, blocks: range) -> int | None:
        """Finds a late block in which the balance covered the assets.

        The newest blocks are tried most closely, as a node may have the state of those alone.
        """
        steps = {*(2**power for power in range(_SAMPLES)), *range(0, len(blocks), len(blocks) // _SAMPLES + 1)}
        return next((blocks[-1 - n] for n in sorted(steps) if n < len(blocks) and self.agrees(blocks[-1 - n])), None)

    def news(self, unseen: range, now: tuple[int, int]) -> Iterator[tuple[int, int, int]]:
        """Yields a block, the balance and the assets, for a change that has not been reported.

        That is the block in which the balance fell below the assets, or the present one if they agree again.
        """
        if solvency.is_covered(*now):
            if self.is_known_to_differ:
                yield unseen.stop, *now
        elif not self.is_known_to_differ:
            agreed = unseen.start if self.agrees(unseen.start) else self.last_agreed(unseen)
            if agreed is not None:
                yield from self._fall(range(agreed + 1, unseen.stop + 1))

    def _fall(self, blocks: range) -> Iterator[tuple[int, int, int]]:
        block = blocks[min(bisect_left(blocks, True, key=lambda each: self.agrees(each) is False), len(blocks) - 1)]
        both, before = self.at(block), self.balance(block - 1)
        if both and not solvency.is_covered(*both) and (before is None or both[0] < before) and both == self.at(block):
            yield block, *both


class Backing(Occasional):
    """Checks a pool whose assets are its own bookkeeping, which a theft of its tokens would leave as they were."""

    duty = "backing of pools"

    def make_job(self, reviewer: Reviewer, round_: Round) -> Job | None:
        writer, segment, node = reviewer.writer, reviewer.writer.segment, self._node
        if not writer.deriver.pools.with_getters:
            return None
        memory, cursor, anchor = writer.deriver.book.memory, segment.indexed_block, reviewer.anchor()
        pools = [
            _Backing(pool, node, solvency.is_unbacked(memory, pool.contract.address, pool.currency))
            for pool in writer.deriver.copied_pools().with_getters
        ]

        def as_unlogged(pool: PoolBook, block: int, balance: int, assets: int) -> Unlogged:
            address = pool.contract.address
            has_event = any(map(any, read_spans(self._reader, {address: 0}, [(block, block)], anchor)))
            data = solvency.reading(pool.currency, balance, assets, has_event=has_event)
            return Unlogged(node.header(block), address, solvency.UNBACKED, data)

        def job() -> Suspicion:
            found, looked_at = list[Unlogged](), dict[str, Span]()
            for each in pools:
                key = f"backing of {each.pool.contract.address.hex()} in {each.pool.currency.hex()}"
                first = max(each.pool.contract.settings.start_block, segment.first_block, *segment.audited.get(key, ()))
                if first < cursor and (both := each.at(cursor)):
                    looked_at[key] = 0, cursor
                    found += [as_unlogged(each.pool, *news) for news in each.news(range(first, cursor), both)]
            return Suspicion(unlogged=found, report=partial(_note, looked_at) if looked_at else None)

        return job


def _note(looked_at: dict[str, Span], writer: Writer) -> None:
    writer.store.update(audited=writer.segment.audited | looked_at)
