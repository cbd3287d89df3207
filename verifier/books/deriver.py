"""Turns one chain's logs, in order, into bets, findings and ledger entries. It does no I/O but through its Source."""

import struct
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from itertools import islice
from typing import Any

from verifier.books.bankroll import READ_BALANCE, Bankroll
from verifier.books.book import Book
from verifier.books.game_book import RATES_AGREE, GameBook
from verifier.books.memory import Memory
from verifier.books.records import Batch, BetPlace, Contract, Placement
from verifier.books.routes import Route
from verifier.books.source import Source
from verifier.books.vault import Vault
from verifier.books.vaults import Vaults
from verifier.books.verdict import Fault
from verifier.errors import InputError, suggestion
from verifier.evm.abi import Function
from verifier.evm.decoding import Layouts
from verifier.evm.logs import FIRST_OWN_INDEX, NOT_HEX, Header, Log, Logs, Position, first_and_last, in_chunks
from verifier.rules import Game, Pool, Rule
from verifier.rules.blueprint import RuleError, marked_listeners
from verifier.rules.code import where
from verifier.rules.cursor import Cursor, source_failures
from verifier.rules.rule import Listener

VERSION = 6
"""Raise it when the same logs would give other rows: every database then derives again."""
DAY = 86_400
UNRECOGNISED_AFTER = 10
"""Transactions in a row in which a contract emitted only unknown events."""
SILENT_END = b"ended with no event".ljust(32)
"""The topic of a log that we write ourselves, for a bet whose contract closed it in silence."""
SILENT_PLACE = struct.Struct(">qii")
"""That log's data: the bet's place."""
_LAST_BLOCK, _UNKNOWN_RUN = b"last block", b"unknown:"
_FIRST_DRY_RUN_CHUNKS = 8
_TIES = ("_binding", "_cursor", "_open_bets", "_vrf_words")
"""A rule's attributes that are the engine's."""


class ContractError(InputError):
    """The settings of one contract do not fit. The message begins with the key."""

    def __init__(self, contract: Contract, error: InputError) -> None:
        super().__init__(f"kind: {error}" if isinstance(error, RuleError) else str(error))
        self.contract = contract


class Deriver:
    def __init__(
        self, chain_id: int, contracts: Sequence[Contract], source: Source, memory: Memory | None = None
    ) -> None:
        self._chain_id, self._contracts = chain_id, contracts
        self._memory = memory = memory or Memory()
        self.cursor = Cursor(source)
        self.book = Book(chain_id, source, memory, self.cursor, contracts)
        self.games: dict[bytes, GameBook] = {}
        self.vaults: list[Vault] = []
        self.bankrolls: dict[bytes, Bankroll] = {}
        """Those whose balances can also be read."""
        self.routes: dict[bytes, dict[bytes, list[Route]]] = {}
        """By address and topic. A known event that is of no concern has none."""
        self.ignored = self.book.ignored
        self.linked: list[tuple[Contract, bytes]] = []
        """The other contracts whose logs a rule needs, each after the contract of that rule."""
        self._by_address = {contract.address: contract for contract in contracts}
        self._link_contracts()
        self._linkers = {address: contract for contract, address in reversed(self.linked)}
        if source.is_gapless and not source.is_dry_run:
            self.cursor.on_reading = self._note_reading
        self._batch_end: Header | None = None
        self._dry_run_chunks = _FIRST_DRY_RUN_CHUNKS
        self._last_block = Header(*memory.get(_LAST_BLOCK, tuple[int, bytes, int], (-1, b"", 0)))
        runs = {address: memory.get(_UNKNOWN_RUN + address, int, 0) for address in self._by_address}
        self._unknown_runs = {address: run for address, run in runs.items() if run}
        self._last_unknown_tx = b""
        for game in self._games_that_hear(self.remembered_topics(only_needed=True)) if memory.is_after_gap else ():
            game.is_after_gap = RATES_AGREE + game.contract.address not in memory.entries

    def _link_contracts(self) -> None:
        cursor = self.cursor
        cursor.rules = [each.blueprint.rule(each.blueprint.bind(cursor, each.settings)) for each in self._contracts]
        for contract, rule in zip(self._contracts, cursor.rules, strict=True):
            try:
                self._add(contract, rule)
            except InputError as error:
                raise ContractError(contract, error) from None

    def _add(self, contract: Contract, rule: Rule) -> None:
        cursor, book, binding = self.cursor, self.book, rule._binding
        books: GameBook | Vaults | Bankroll
        if isinstance(rule, Game):
            books = self.games[contract.address] = GameBook(contract, rule, book, cursor)
            if rule.bankroll and contract.settings.currencies:
                self._add(contract, rule.bankroll(contract.blueprint.bind(cursor, contract.settings)))
            elif contract.settings.currencies:
                raise InputError("currencies applies only to a game whose rule has a bankroll. Remove it.")
            elif contract.settings.complete:
                raise InputError("complete does not apply to a game with no bankroll and currencies. Remove it.")
        elif isinstance(rule, Pool) and type(rule).assets is not Pool.assets:
            games = [each for each in self._contracts if not each.blueprint.is_pool]
            games = games if contract.blueprint.is_pool else [contract]
            books = book.pools[contract.address] = Vaults(contract, rule, book, cursor, games)
            self.vaults += books.vaults.values()
        else:
            assert isinstance(rule, Pool)
            books = book.pools[contract.address] = Bankroll(contract, rule, book, cursor)
            self.bankrolls |= {contract.address: books} if type(rule).holds is not Pool.holds else {}
        for link in binding.abis.keys() - {""} ^ contract.settings.links.keys():
            if link in binding.abis:
                raise InputError(
                    f'links.{link} is missing. Give that contract\'s address: links = {{ {link} = "0x..." }}'
                )
            raise InputError(f"links.{link} is no link of this rule. {suggestion(link, filter(None, binding.abis))}")
        try:
            rule.setup()
        except InputError:
            raise
        except Exception as error:
            raise RuleError(f"{where(rule.setup)}: {type(error).__name__}: {error}") from None
        for link, address in {**contract.settings.links, "": contract.address}.items():
            if not link or address not in self._by_address:
                cursor.abis[address] = binding.abis[link]
            for topic in binding.abis[link].by_topic:
                self.routes.setdefault(address, {}).setdefault(topic, [])
        self.linked += [
            (contract, address) for link, address in contract.settings.links.items() if contract.blueprint.hears(link)
        ]
        versions: dict[tuple[bytes, bytes, str], list[Listener]] = {}
        for each in sorted([*marked_listeners(rule, binding), *binding.listeners], key=lambda each: not each.remembers):
            versions.setdefault((each.address, each.event.topic, each.handler.__name__), []).append(each)
        for (address, topic, _), listeners in versions.items():
            self.routes[address].setdefault(topic, []).append(Route(listeners, rule, books, book, cursor))

    def _note_reading(self, reader: bytes, address: bytes, getter: Function, data: bytes, value: Any) -> None:
        self.book.changes.note_reading(self._by_address[reader], address, getter, data, value)

    def open_bets(self) -> list[Placement]:
        return [placement for game in self.games.values() for placement in game.open]

    def recall(self, logs: Sequence[Log], of_bets: Collection[Position], of_rules: Collection[Position]) -> None:
        """Handles again the logs of open bets and of remembered rules. `logs` has their whole transactions."""
        cursor, book = self.cursor, self.book
        book.is_recalling = True
        with source_failures():
            cursor.nearby = logs
            for log in logs:
                cursor.log = log
                for route in self.routes.get(log.address, _NONE).get(log.topics[:32], ()):
                    if log.position in (of_rules if route.remembers else () if route.is_a_pools else of_bets):
                        route.handle(log)
        book.finish_batch()
        book.is_recalling = False

    def layouts(self) -> Layouts:
        """Of the events that can be decoded ahead: those with one handler, in one version."""
        return {
            (address, topic): routes[0].layout
            for address, by_topic in self.routes.items()
            for topic, routes in by_topic.items()
            if len(routes) == 1 and routes[0].layout and not any("components" in each for each in routes[0].layout)
        }

    def remembered_topics(self, *, only_needed: bool = False) -> dict[bytes, set[bytes]]:
        """By address. The needed ones are those without whose history some rule goes wrong."""
        topics: dict[bytes, set[bytes]] = {}
        for rule in self.cursor.rules:
            for listener in marked_listeners(rule, rule._binding) if rule.needs_history or not only_needed else ():
                if listener.remembers:
                    topics.setdefault(listener.address, set()).add(listener.event.topic)
        return topics

    def doubt_rates(self, addresses: Collection[bytes], reason: str) -> None:
        """For when some of their remembered events were not read. A bet that then seems wrong is unverifiable."""
        for game in self._games_that_hear(addresses):
            game.missed = reason

    def _games_that_hear(self, addresses: Collection[bytes]) -> list[GameBook]:
        of_pools = any(address in addresses for address in self.book.pools)
        return [g for g in self.games.values() if of_pools or any(each in addresses for each in g.contract.with_links)]

    def overdue(self, now: int, limit_seconds: int) -> list[Placement]:
        """Open bets that wait for the casino, and not for their player."""
        games = [game for game in self.games.values() if not game.game.player_settles]
        return [p for game in games for p in game.open if p.log.block_time + limit_seconds <= now and not p.outcome]

    def keep_open(self, places: Collection[BetPlace]) -> None:
        for game in self.games.values():
            game.keep_open(places)

    def derive(self, logs: Logs, end: Header | None = None) -> Batch:
        """`logs` are whole blocks. `end` is the last block that they cover, if its header is known."""
        book = self.book
        with source_failures():
            self._frame_batch(logs, end)
            self._handle(self._chunks(logs))
            for game in self.games.values():
                if game.draws:
                    game.draws.finish_batch()
            is_new_day = False
            if end and self._last_block.number >= 0:
                is_new_day = self._on_block(end)
            elif end:  # Days are closed from the first log on, so that rows do not depend on where batches end.
                for vault in self.vaults:
                    vault.on_block(end)
        if self.vaults and (logs or is_new_day):
            self._memory.put(_LAST_BLOCK, (self._last_block.number, b"", self._last_block.time))
        with source_failures():
            batch = book.finish_batch()
        if logs and book.source.keeps_tallies:
            batch.resting_tallies = book.tallies.put_to_rest()
        if logs or self._memory.has_changed:
            batch.checkpoint = self._memory.checkpoint()
        return batch

    def _frame_batch(self, logs: Logs, end: Header | None) -> None:
        outer = first_and_last(logs)
        if self.book.cashier:
            self.book.cashier.start_batch(outer)
        ends = [Header(log.block_number, b"", log.block_time) for log in outer] + [end] * bool(end)
        if ends := list(filter(None, ends)):
            self.book.batch_start = self._batch_end or Header(ends[0].number - 1, b"", ends[0].time)
            self.book.batch_end, self._batch_end = ends[-1].number, ends[-1]

    def _chunks(self, logs: Logs) -> Iterator[Sequence[Log]]:
        """While the rules need the node for many bets, ever more logs get a dry run, to learn what they ask."""
        source, chunks = self.book.source, in_chunks(logs)
        for chunk in chunks:
            yield chunk
            is_wanted = source.is_asked_often
            while is_wanted and (run := list(islice(chunks, self._dry_run_chunks))):
                is_wanted = source.gather(partial(self._dry_run, run)) * 2 >= len(run)
                self._dry_run_chunks = min(self._dry_run_chunks * 4, 1_024) if is_wanted else _FIRST_DRY_RUN_CHUNKS
                yield from run

    def _dry_run(self, chunks: list[Sequence[Log]], source: Source) -> None:
        self.working_copy(source)._handle(chunks)

    def working_copy(self, source: Source) -> "Deriver":
        """With copies of the rules and the open bets, for work that must leave this one alone."""
        working_copy = Deriver(self._chain_id, self._contracts, source)
        pairs = list(zip(self.cursor.rules, working_copy.cursor.rules, strict=True))
        stand_ins: dict[int, object] = {id(rule): twin for rule, twin in pairs}
        with suppress(Exception):  # A rule may keep something that cannot be copied. It then asks one by one.
            for rule, twin in pairs:
                kept = {name: value for name, value in vars(rule).items() if name not in _TIES}
                vars(twin).update(deepcopy(kept, stand_ins))
        for address, game in self.games.items():
            working_copy.games[address].copy_from(game)
        return working_copy

    def _handle(self, chunks: Iterable[Sequence[Log]]) -> None:
        cursor, by_address, vaults, unknown_runs = self.cursor, self.routes, self.vaults, self._unknown_runs
        for chunk in chunks:
            cursor.nearby = chunk
            for log in chunk:
                if vaults and log.block_number != self._last_block.number:
                    self._on_block(Header(log.block_number, log.block_hash, log.block_time))
                cursor.log = log
                if routes := by_address.get(log.address, _NONE).get(log.topics[:32]):
                    if unknown_runs and unknown_runs.pop(log.address, 0):
                        self._memory.put(_UNKNOWN_RUN + log.address, 0)
                    for route in routes:
                        route.handle(log)
                else:
                    self._pass_over(log)

    def _on_block(self, block: Header) -> bool:
        """Closes each day that ended before this block. Returns whether there is more to remember than before."""
        last, self._last_block = self._last_block, block
        midnight = first_midnight = (last.time // DAY + 1) * DAY
        while last.number >= 0 and midnight <= block.time:
            found = self.book.source.last_block_before(midnight, last, block)
            if found is None:
                break
            last, next_time = found
            for vault in self.vaults:
                vault.close_day(last)
            midnight = (next_time // DAY + 1) * DAY
        for vault in self.vaults:
            vault.on_block(block)
        return first_midnight <= block.time

    def _pass_over(self, log: Log) -> None:
        contract = self._by_address.get(log.address)
        if (owner := contract or self._linkers.get(log.address)) and self.book.source.is_gapless:
            coordinator, game = self.book.changes.read_standard(owner, log), self.games.get(owner.address)
            if coordinator and game and game.vrf:
                game.vrf.add_coordinator(coordinator)
        if log.address not in self.routes:
            self.ignored["from contracts that are not followed"] += 1
        elif log.topics == SILENT_END and log.log_index >= FIRST_OWN_INDEX and log.address in self.games:
            game, place = self.games[log.address], SILENT_PLACE.unpack(log.data)
            for placement in [each for each in game.open if each.place == place]:
                game.close_if_ended(placement, log, log.block_number)
        elif log.topics == READ_BALANCE and log.log_index >= FIRST_OWN_INDEX and log.address in self.bankrolls:
            self.bankrolls[log.address].enter_reading(log)
        elif log.topics[:32] in self.routes[log.address] or not contract:
            self.ignored["known events that bear on no bet"] += 1
        else:
            self.ignored["events that are not in the contract's ABI"] += 1
            self._note_unknown(contract, log)

    def _note_unknown(self, contract: Contract, log: Log) -> None:
        if not log.topics and log.data.startswith(NOT_HEX):
            self.book.report(contract, log, Fault("undecodable", "has a log that is not in hexadecimal"))
        if log.tx_hash + log.address == self._last_unknown_tx:
            return
        self._last_unknown_tx = log.tx_hash + log.address
        run = self._unknown_runs[log.address] = self._unknown_runs.get(log.address, 0) + 1
        self._memory.put(_UNKNOWN_RUN + log.address, run)
        if run == UNRECOGNISED_AFTER:
            template = f"emitted only unknown events in {run} transactions in a row, as after an upgrade"
            self.book.report(contract, log, Fault("unrecognised", template))


_NONE: dict[bytes, list[Route]] = {}
