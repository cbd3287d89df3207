"""The book of one pool in one currency: its ledger, the history of that, and who holds it."""

from copy import deepcopy
from functools import partial

import msgspec
from msgspec import Struct

from verifier.books.archive import Reading
from verifier.books.book import Book
from verifier.books.checks.judge import Verdict
from verifier.books.contract import Contract
from verifier.books.findings import Finding
from verifier.books.memory import LEDGER
from verifier.books.pools.audit import loss_of
from verifier.books.pools.getters import Getters, has_shares, states_assets
from verifier.books.pools.ledger import Ledger, value_of
from verifier.books.pools.statement import FLOWS
from verifier.books.rows import BetRow, LedgerEntry, ShareMove
from verifier.evm.logs import MAX_LOG_INDEX, Header, Log, Position, moment_in
from verifier.rules import Balance, Pool

_BETS_PER_ENTRY = 256
"""A report replays at most this many bets to have the ledger at any block."""
_BEFORE_LOGS = -1
_STATED = b"stated:"
_CAPITAL_MOVES, _MOST_CAPITAL_MOVES, _EARLY_BLOCKS = b"capital moves:", 64, 1_000


class CapitalMove(Struct, array_like=True, order=True):
    position: Position
    holder: bytes
    assets: int
    """It is negative for a withdrawal."""
    pool_assets: int
    """The pool's assets with the moved amount in them: after a deposit, or before a withdrawal."""


class PoolBook:
    """Keeps the ledger and the share moves of any kind of pool. Pools differ in two ways.

    A pool has shares, or else an owner, who counts as the holder of its only share. And its assets are read by a
    getter, or else stated in its logs.
    """

    def __init__(self, contract: Contract, rule: Pool, currency: bytes, book: Book) -> None:
        self.contract, self.rule, self.currency, self.book = contract, rule, currency, book
        self.getters = Getters(rule, currency)
        self.has_shares, self.states_assets = has_shares(rule), states_assets(rule)
        self.games: list[Contract] = []
        """The games that the configuration says this pool backs."""
        self.key = LEDGER + contract.address + currency
        self.is_open = self.key in book.memory.entries
        self.ledger = book.memory.get(self.key, Ledger, Ledger())
        self.capital_moves = book.memory.get(_CAPITAL_MOVES + self.key, list[CapitalMove], [])
        """The latest deposits and withdrawals, in order."""
        self.history: dict[int, Ledger] | None = None
        """A caller may set this to a dictionary, which is then filled with the ledger before each block's logs."""
        self._block_opening = (-1, 0)
        """The current block, and `explained` before its logs."""
        self._supply_before = b"", 0
        self._entered_at: Position | None = None
        self._unentered: Log | None = None
        """The last log of this block that changed the ledger in a way that no report could replay."""
        self._closing_assets: int | None = None
        """What a record said that the pool holds at the end of this block."""

    @property
    def standing(self) -> Ledger:
        return deepcopy(self.ledger)

    @property
    def are_assets_current(self) -> bool:
        """Whether the ledger's assets are up to date. After a gap they are not, until the pool states them."""
        memory = self.book.memory
        return self.is_open and (not memory.is_after_gap or _STATED + self.key in memory.entries)

    def account_of(self, holder: bytes) -> bytes:
        """Returns the key for a holder's shares, which includes the currency if the contract has a pool for each."""
        return holder + self.currency if self.contract.settings.currencies else holder

    def reading(self, block_number: int) -> Reading | None:
        if self.states_assets:
            return None
        read = partial(self.getters.reading, block_number)
        return self.book.archive.pool_reading(self.contract.address, self.currency, block_number, read)

    def assets_before(self, log: Log) -> int | None:
        """Returns the assets just before a log, from a reading, which also holds the yield that no log shows."""
        before = self.reading(log.block_number - 1)
        return before[0] + self.ledger.explained - self._block_opening[1] if before else None

    def rule_errors(self, now: int) -> list[Finding]:
        """Returns the failure of the pool's getters as one finding at its start block, however often they failed."""
        check, start = self.getters.failure.check, moment_in(Header(self.contract.settings.start_block, b"", now))
        return [self.book.finding(self.contract, start, check.faults[0], None, self.currency)] if check else []

    # Time passes.

    def on_block(self, block: Header) -> None:
        """Ends the last block and begins this one. Call it before a block's logs, and at the end of a batch."""
        if not self.is_open and not self.states_assets and block.number >= self.contract.settings.start_block:
            self._open_at_start()
        if block.number != self._block_opening[0]:
            if self._unentered:
                self._end_block(self._unentered)
            self._block_opening = block.number, self.ledger.explained
            if self.history is not None:
                self.history[block.number] = self.standing

    def _open_at_start(self) -> None:
        """Opens the ledger. After a late start, what the pool already holds is its holders' opening value."""
        ledger, source, before = self.ledger, self.book.source, self.contract.settings.start_block - 1
        self.is_open = True
        self.book.archive.token(self.currency)
        if self.has_shares:
            self.book.archive.token(self.contract.address)  # For the decimals of its shares.
        if not source.starts_at_deployment(self.contract.address, before + 1):
            ledger.assets, ledger.supply = self.reading(before) or (0, 0)
            ledger.opening_supply = ledger.supply
            ledger.quote(ledger.assets, ledger.supply)
        if not self.has_shares and ledger.assets > 0:
            with self.rule._context.at_end_of(before):
                ledger.owner = self.getters.owner()
            if ledger.owner:
                self._add_move((before, MAX_LOG_INDEX), ledger.owner, 1)
        self.add_entry(moment_in(Header(before, b"", 0)))

    def _end_block(self, last_change: Log) -> None:
        """Writes one entry a block, however many of its logs stated the assets."""
        if self._closing_assets is not None:
            self._top_up(last_change, self._closing_assets)
        self.add_entry(last_change)
        self._unentered = self._closing_assets = None

    def close_day(self, last_block: Header) -> None:
        """Reads the pool and writes an entry. Call it after the logs of a UTC day's last block."""
        if self.states_assets or last_block.number < self.contract.settings.start_block:
            return
        self.on_block(last_block)
        ledger, end = self.ledger, moment_in(last_block)
        if reading := self.reading(last_block.number):
            if not self.has_shares and ledger.opened_at is not None:
                self._top_up(end, reading[0])
                ledger.revalue(reading[0])
            ledger.read_supply(reading[1])
            ledger.read(reading[0])
        self.add_entry(end)

    def save(self) -> None:
        if self._unentered:
            self._end_block(self._unentered)
        if self.is_open:
            self.book.memory.put(self.key, self.ledger)

    # Whose it is.

    def begin(self, log: Log) -> bool:
        """Readies the ledger for a log that changes it. Returns False while the pool's assets are not known."""
        ledger, settings = self.ledger, self.contract.settings
        if not self.is_open and self.states_assets:
            self.is_open = self.book.source.starts_at_deployment(self.contract.address, settings.start_block)
        if not self.is_open or log.block_number < settings.start_block:
            return False
        if ledger.opened_at is None:
            ledger.opened_at = log.block_time
            if not self.has_shares and not self.states_assets:
                self._find_capital(log)
        return True

    def _find_capital(self, log: Log) -> None:
        """At the first log of an owner's pool, finds whose it is and what they have put in."""
        ledger = self.ledger
        ledger.lacks_capital = not ledger.owner
        if not (owner := self.getters.owner()):
            return
        # The statement has a row for each log, so what came before this one is dated at the block's start.
        before = moment_in(Header(log.block_number, log.block_hash, log.block_time), _BEFORE_LOGS)
        reading = self.reading(log.block_number - 1)
        if ledger.owner:
            self.hand_over(before, owner)
        else:
            ledger.owner = owner
            self.move(before, owner, 1)
        if reading:
            self._top_up(before, reading[0])

    def find_owner(self, log: Log) -> None:
        """Asks who owns a pool that states its assets, unless that is known already."""
        if self.states_assets and not self.ledger.owner and (owner := self.getters.owner()):
            self.hand_over(log, owner)

    def hand_over(self, log: Log, owner: bytes) -> None:
        ledger = self.ledger
        if ledger.opened_at is not None and owner != ledger.owner and any(owner):
            previous, ledger.owner = ledger.owner, owner
            value = max(ledger.assets, 0)
            if previous:
                self.move(log, previous, -1, "transfers_out" if value else None, value)
            self.move(log, owner, 1, "transfers_in" if value else None, value)

    def _top_up(self, log: Log, assets: int) -> None:
        """Owners top up by plain transfer, so what the pool holds beyond its ledger is their deposit, and no return."""
        ledger = self.ledger
        surplus, ledger.lacks_capital = assets - ledger.assets, False
        if surplus > 0:
            ledger.assets = assets
            if ledger.owner:
                self.move(log, ledger.owner, 0, "deposits", surplus)

    def expect_at_block_end(self, log: Log, assets: int) -> None:
        self._unentered, self._closing_assets = log, assets

    def note_supply(self, log: Log) -> None:
        """Notes the supply before a mint or burn that has its own log, which may precede the log with its price."""
        if self._supply_before[0] != log.tx_hash:
            self._supply_before = log.tx_hash, self.ledger.supply

    def supply_before(self, log: Log) -> int:
        """Returns the supply that goes with the ledger's assets at a deposit or withdrawal, before its mint or burn."""
        (tx_hash, supply), self._supply_before = self._supply_before, (b"", 0)
        return supply if tx_hash == log.tx_hash else self.ledger.supply

    def note_capital(self, log: Log, holder: bytes, assets: int) -> None:
        """Remembers a deposit or withdrawal for the timing check.

        Call it before the ledger has the move. If there are too many, the largest are kept, so that dust cannot push
        one out.
        """
        if (whole := max(self.ledger.assets, self.ledger.assets + assets)) > 0 and assets:
            moves = [each for each in self.capital_moves if each.position[0] > log.block_number - _EARLY_BLOCKS]
            moves = sorted(moves, key=lambda each: abs(each.assets))[1 - _MOST_CAPITAL_MOVES :]
            self.capital_moves = [*sorted(moves), CapitalMove(log.position, holder, max(assets, -whole), whole)]
            self.book.memory.put(_CAPITAL_MOVES + self.key, self.capital_moves)

    # Bets.

    def take_stake(self, log: Log, amount: int) -> None:
        if self.rule.takes_stakes_at_placement and self.begin(log):
            self.ledger.take_stake(amount)
            self.add_entry(log)

    def book_bet(
        self, log: Log, row: BetRow, verdict: Verdict, staked: int | None, stated: tuple[Log, Balance] | None
    ) -> None:
        """Enters a closed bet in the ledger.

        `staked` is None if the placement was not seen. `stated` gives the pool's assets after the bet.
        """
        if not stated and not self.begin(log):
            return
        ledger, holds_stakes = self.ledger, self.rule.takes_stakes_at_placement
        if verdict.refunded is not None and not row.wagered and not stated:
            if holds_stakes:
                ledger.return_stake(verdict.refunded if staked is None else staked, verdict.refunded)
                self.add_entry(log)
            return
        row.pool = self.contract.address
        booked, due = verdict.booked.booking(), verdict.due.booking() if verdict.due else None
        if stated:
            change = ledger.count(row.wagered, booked, due, row.edge or 0, row.spread or 0)
            self.state(*stated, None if verdict.faults else change)
        else:
            held = 0
            if holds_stakes:
                held = row.wagered if staked is None else staked
            ledger.enter_bet(row.wagered, booked, due, row.edge or 0, row.spread or 0, held)
            # A bet's row does not say what the pool held of it, so reports could not replay such a bet.
            if held or ledger.bets % _BETS_PER_ENTRY == 0 or self._entered_at == log.position:
                self.add_entry(log)
        if self.states_assets:
            self._unentered = log
            if ledger.bets == 1:
                self.find_owner(log)

    def spend(self, log: Log, amount: int) -> None:
        """Books a cost that is no part of a bet's result. A negative amount is an income."""
        if self.begin(log):
            self.ledger.spend(amount)
            self.add_entry(log)

    def state(self, log: Log, balance: Balance, change: int | None = None) -> None:
        """Audits the assets that a log states. `change` is exact, and known only from a bet that can be believed."""
        ledger = self.ledger
        if self.are_assets_current and self.book.source.is_gapless:
            expected = ledger.assets + (balance.least_change if change is None else change)
            if balance.assets < expected and (
                fault := loss_of(expected, balance.assets, is_complete=self.contract.settings.complete)
            ):
                self.book.report(self.contract, log, fault, currency=self.currency)
        else:
            self.is_open = True
            self.book.memory.put(_STATED + self.key, True)
        if ledger.opened_at is None:
            ledger.opened_at = log.block_time
        ledger.revalue(balance.assets)
        self._unentered = log

    def allow_for(self, log: Log, most: int | None) -> None:
        """Notes the most that a log can have cost beyond what was booked. None says that nothing is known of that."""
        if self.is_open and log.block_number >= self.contract.settings.start_block:
            self.ledger.unbooked += most or 0
            self.ledger.unknown_logs += most is None
            self.add_entry(log)

    def value_of(self, shares: int) -> int:
        return value_of(shares, self.ledger.assets, self.ledger.supply)

    # Rows.

    def move(self, log: Log, holder: bytes, shares: int, line: str | None = None, value: int = 0) -> None:
        """Records a change in a holder's shares. `line` is the line of their statement to which `value` belongs."""
        self._add_move(log.position, holder, shares, line, value)
        if self.ledger.opening_supply:
            # A statement needs what the holder had before we began, and the node may not keep that for long.
            opening = self.contract.settings.start_block - 1
            read = partial(self.getters.shares, holder, opening)
            self.book.archive.note_opening_shares(self.contract.address, self.account_of(holder), opening, read)
        self.add_entry(log)

    def _add_move(
        self, position: Position, holder: bytes, shares: int, line: str | None = None, value: int = 0
    ) -> None:
        """Keeps one row for each log and holder. One event can both take assets in and mint their shares."""
        moves = self.book.batch.moves
        for earlier in reversed(moves):
            if earlier.position[0] != position[0]:
                break
            same = earlier.position, earlier.pool, earlier.currency, earlier.holder
            if same == (position, self.contract.address, self.currency, holder):
                earlier.shares += shares
                earlier.line = earlier.line or line
                if earlier.line and line:
                    earlier.value += value * FLOWS[line] * FLOWS[earlier.line]
                return
        moves.append(ShareMove(self.contract.address, holder, position, shares, line, value, self.currency))

    def add_entry(self, log: Log) -> None:
        pool, position, ledger = self.contract.address, log.position, self.ledger
        self._entered_at = position
        entry = LedgerEntry(pool, self.currency, position, log.block_time, ledger.assets, msgspec.json.encode(ledger))
        self.book.batch.ledger[pool, self.currency, position] = entry
