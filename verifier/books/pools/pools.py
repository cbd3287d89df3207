"""All of a chain's pools: which backs what, and the passing of blocks and days."""

from collections.abc import Callable, Sequence

from verifier.books.book import Book
from verifier.books.checks.cash.check import CashCheck
from verifier.books.checks.judge import Verdict
from verifier.books.contract import Contract
from verifier.books.memory import LEDGER
from verifier.books.pools.book import PoolBook
from verifier.books.pools.capital import Capital, Flow
from verifier.books.pools.getters import has_shares, states_assets
from verifier.books.pools.prospect import edge_of, prospect_of
from verifier.books.pools.risk import Risk
from verifier.books.rows import BetRow
from verifier.errors import InputError
from verifier.evm.addresses import checksummed
from verifier.evm.logs import DAY, Header, Log
from verifier.evm.tokens import NATIVE
from verifier.rules import Balance, Bet, Deposit, Expense, Loan, Owner, Pool, Reward, Shares, Withdrawal

READ_BALANCE = b"balance that was read".ljust(32)
"""The topic of a log that we write ourselves, for stated assets that fell with no event. It holds the new figure."""
_LAST_BLOCK, _STAKE_GAIN = b"last block", b"gain on stake:"


class Pools:
    def __init__(self, book: Book, cash: CashCheck | None) -> None:
        self.addresses: dict[bytes, tuple[Contract, Pool]] = {}
        self.books: dict[tuple[bytes, bytes], PoolBook] = {}
        """Each pool's book, by its contract and currency."""
        self.backers: dict[tuple[bytes, bytes | None], PoolBook] = {}
        """The pool that backs each game, by the game's address and the currency."""
        self.liabilities: list[Callable[[PoolBook], int]] = []
        """Each game adds a function that says what its open bets could win from a pool."""
        self.block = Header(*book.memory.get(_LAST_BLOCK, tuple[int, bytes, int], (-1, b"", 0)))
        """The last block that the books were told of."""
        self._book, self._cash = book, cash
        self._risks: dict[PoolBook, Risk] = {}
        self._stated: tuple[PoolBook, Log, Balance] | None = None
        """The last Balance, until it is known whether a followed game's settlement comes after it."""

    @property
    def with_getters(self) -> list[PoolBook]:
        """The pools whose assets are read by a getter, and not stated in their logs."""
        return [pool for pool in self.books.values() if not pool.states_assets]

    def add(self, contract: Contract, rule: Pool, games: Sequence[Contract]) -> None:
        """Adds a pool's contract, with a book for each configured currency.

        A pool that states its assets gets a book whenever a currency turns up, and its bets name it as their pool.
        """
        settings, prefix = contract.settings, LEDGER + contract.address
        self.addresses[contract.address] = contract, rule
        if states_assets(rule):
            for key in self._book.memory.entries:
                if key.startswith(prefix) and len(key) == len(prefix) + 20:
                    self.book_of(contract.address, key.removeprefix(prefix))
            return
        currencies = settings.currencies or ([settings.currency] if settings.currency else [])
        if not currencies:
            raise InputError(
                f'currency is missing. Give the token\'s address, or "{checksummed(NATIVE)}" for the coin.'
            )
        if len(currencies) == 1:
            rule.currency = currencies[0]
        for currency in currencies:
            pool = self.books[contract.address, currency] = PoolBook(contract, rule, currency, self._book)
            if rule.bears_results:
                self._back(pool, games)

    def _back(self, pool: PoolBook, games: Sequence[Contract]) -> None:
        followed, named = {game.address: game for game in games}, pool.contract.settings.games
        for game in followed if named is None else named:
            if game not in followed:
                raise InputError(f"games names {checksummed(game)}, which is not a game in this file.")
            pool.games.append(followed[game])
            if self.backers.setdefault((game, pool.currency), pool) is not pool:
                raise InputError("games must say which games each pool backs, since two pools share this currency.")

    def book_of(self, address: bytes, currency: bytes | None) -> PoolBook | None:
        pool = self.books.get((address, currency or b""))
        if not pool and currency and (found := self.addresses.get(address)) and states_assets(found[1]):
            self._book.archive.token(currency)
            pool = self.books[address, currency] = PoolBook(*found, currency, self._book)
            pool.on_block(self.block)
        return pool

    def backing(self, game: Contract, currency: bytes | None, named: bytes | None) -> PoolBook | None:
        """Returns the pool that bears a bet: the one that its rule `named`, or else the game's configured pool."""
        return (named and self.book_of(named, currency)) or self.backers.get((game.address, currency))

    @staticmethod
    def takes(rule: Pool, kind: type) -> bool:
        """Whether such a pool's handlers may return such a record."""
        if kind is Balance:
            return states_assets(rule)
        own_kinds = (Shares, Reward) if has_shares(rule) else (Owner,)
        return kind in (Deposit, Withdrawal, Loan, Expense) or kind in own_kinds

    def enter(self, contract: Contract, record: Flow | Owner | Balance, log: Log) -> None:
        self._audit_stated()
        if isinstance(record, Owner) and not record.currency:
            for each in self._books_of(contract):
                each.hand_over(log, record.holder)
        elif not (pool := self.book_of(contract.address, record.currency or contract.currency)):
            self._book.ignored["of a pool whose currency is not followed"] += 1
        elif isinstance(record, Balance):
            self._stated = pool, log, record
        elif isinstance(record, Owner):
            pool.hand_over(log, record.holder)
        else:
            Capital(pool, self._cash, self._liability).enter(record, log)

    def enter_reading(self, log: Log) -> None:
        """Enters a log with the topic READ_BALANCE."""
        self._audit_stated()
        if pool := self.book_of(log.address, log.data[:20]):
            pool.state(log, Balance(pool.currency, int.from_bytes(log.data[20:]), least_change=0))

    def enter_unread(self, contract: Contract, log: Log) -> None:
        """Enters a log of the pool's own that its rule could not read."""
        if self._cash:
            self._cash.unknown.append(log)
        self.allow_for(contract, log, None, None)

    def _books_of(self, contract: Contract) -> list[PoolBook]:
        return [pool for pool in self.books.values() if pool.contract is contract]

    def risk_of(self, pool: PoolBook) -> Risk:
        return self._risks.get(pool) or self._risks.setdefault(pool, Risk(pool))

    def _liability(self, pool: PoolBook) -> int:
        return sum(liability(pool) for liability in self.liabilities)

    def _audit_stated(self) -> None:
        """Audits the waiting `Balance`, if any.

        No followed game's settlement came after it, so it belongs to a bet that only the pool tells of.
        """
        if stated := self._stated:
            self._stated = None
            pool, log, balance = stated
            pool.state(log, balance)
            if balance.paid_out and self._cash:
                self._cash.expect_of_pool(pool.contract, log, pool.currency, None, balance.paid_out)

    def take_stake(self, game: Contract, bet: Bet, log: Log, amount: int) -> None:
        if pool := self.backing(game, bet.currency, bet.pool):
            pool.take_stake(log, amount)

    def book_gain(self, contract: Contract, log: Log, currency: bytes, gain: int, of_stake: Bet | None = None) -> None:
        """Books what the house gains or loses beside its bets' results.

        A gain on a stake waits until the bet is closed, unless the pool takes stakes at placement.
        """
        own = self.book_of(contract.address, currency) if contract.blueprint.is_pool else None
        pool = own or self.backing(contract, currency, of_stake.pool if of_stake else None)
        if not gain or not pool:
            return
        if of_stake and not pool.rule.takes_stakes_at_placement:
            key = _STAKE_GAIN + pool.key + repr(of_stake.log.position).encode()
            self._book.memory.put(key, self._book.memory.get(key, int, 0) + gain)
        else:
            self._audit_stated()
            pool.spend(log, -gain)

    def book_stake_gains(self, log: Log, bet: Bet) -> None:
        """Books the gains on a bet's stake that `book_gain` held back until the bet was closed."""
        for pool in self.books.values():
            key = _STAKE_GAIN + pool.key + repr(bet.log.position).encode()
            if key in self._book.memory.entries:
                pool.spend(log, -int(*self._book.memory.remove([key])))

    def book_bet(
        self, game: Contract, log: Log, row: BetRow, verdict: Verdict, named: bytes | None, staked: int | None
    ) -> PoolBook | None:
        """Enters a closed bet in the pool that bears it, and returns that pool, or None if there is none."""
        pool = self.backing(game, row.currency, named)
        if not pool or log.block_number < pool.contract.settings.start_block:
            return None
        stated = self._stated
        if stated and stated[0] is pool and stated[1].tx_hash == log.tx_hash and verdict.refunded is None:
            self._stated = None
        else:
            self._audit_stated()
            stated = None
        if (prospect := prospect_of(verdict, game)) and verdict.bet:
            row.spread, row.top_chance = prospect.spread, prospect.top_chance
            row.top_prize, row.rounds_placed = prospect.top_prize, verdict.bet.rounds
            if not game.books_edge_as_fee:
                row.edge = edge_of(verdict, prospect) or None
        pool.book_bet(log, row, verdict, staked, stated[1:] if stated else None)
        return pool

    def allow_for(self, game: Contract, log: Log, currency: bytes | None, most: int | None) -> None:
        """Tells the game's pools the most that a log can have cost beyond what was booked, if that is known.

        With no currency it may have cost any of them, but not one that could never have paid so much.
        """
        for pool in self._books_of(game) if game.blueprint.is_pool else ():
            pool.allow_for(log, most)
        for (address, own_currency), pool in self.backers.items():
            could_pay = currency or most is None or most <= pool.ledger.assets or not pool.are_assets_current
            if address == game.address and currency in (None, own_currency) and could_pay:
                pool.allow_for(log, most)

    def on_block(self, block: Header) -> bool:
        """Closes each day that ended before this block. Returns whether one did."""
        self._audit_stated()
        last, self.block = self.block, block
        midnight = first_midnight = (last.time // DAY + 1) * DAY
        while last.number >= 0 and midnight <= block.time and self.with_getters:
            found = self._book.archive.last_block_before(midnight, last, block)
            if found is None:
                break
            last, next_time = found
            for pool in self.books.values():
                pool.close_day(last)
            midnight = (next_time // DAY + 1) * DAY
        for pool in self.books.values():
            pool.on_block(block)
        return first_midnight <= block.time

    def finish_batch(self, end: Header | None, *, has_logs: bool) -> None:
        """Days are closed from the first log on, so that rows do not depend on where batches end."""
        self._audit_stated()
        is_new_day = False
        if end and self.block.number >= 0:
            is_new_day = self.on_block(end)
        elif end:
            for pool in self.books.values():
                pool.on_block(end)
        if self.with_getters and (has_logs or is_new_day):
            self._book.memory.put(_LAST_BLOCK, (self.block.number, b"", self.block.time))
        for pool in self.books.values():
            pool.save()
        for risk in self._risks.values():
            risk.save()
