"""Takes a batch through every step: logs → records → pair → judge → post → rows. All I/O is through its Source."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from itertools import islice
from typing import Any

from verifier.books.book import Book
from verifier.books.contract import Contract
from verifier.books.game_book import GameBook
from verifier.books.memory import Memory
from verifier.books.pairing import OpenBets, Placement
from verifier.books.pools.pools import Pools
from verifier.books.rows import Batch
from verifier.books.source import DryRun, Source
from verifier.books.unhandled import Unhandled
from verifier.books.unread import UnreadLogs
from verifier.books.wiring import Wiring
from verifier.evm.abi import Function
from verifier.evm.decoding import Layouts
from verifier.evm.evidence import Ask
from verifier.evm.logs import FIRST_OWN_INDEX, NO_HEADER, Header, Log, Logs, Position, first_and_last, in_chunks
from verifier.rules import Rule
from verifier.rules.blueprint import marked_listeners
from verifier.rules.code import RULE_FAILURES
from verifier.rules.context import source_failures

VERSION = 12
"""Raise it when the same logs would give other rows: every database then derives again."""
_FIRST_DRY_RUN_CHUNKS = 8
_ENGINE_ATTRIBUTES = ("_binding", "_context", "_open_bets", "_delivered_words")
"""The engine sets these attributes of a rule, so a copy of the rule must keep its own."""
_READ_AT_START = b"read at start:"
_NO_ROUTES: dict[bytes, Any] = {}


class Deriver:
    """Turns one chain's logs, in order and with no gap among them, into bets, findings and ledger entries."""

    def __init__(
        self, chain_id: int, contracts: Sequence[Contract], source: Source, memory: Memory | None = None
    ) -> None:
        """Raises ContractError if a contract's settings do not fit its rule."""
        self._contracts = {contract.address: contract for contract in contracts}
        self.book = book = Book(chain_id, source, memory or Memory())
        self._wiring = wiring = Wiring(contracts, book, lambda contract: partial(self._pair_apart, contract))
        self.context, self.routes, self.games, self.pools = wiring.context, wiring.routes, wiring.games, wiring.pools
        self.house, self.handles = wiring.house, wiring.handles
        self._unhandled = Unhandled(contracts, wiring, book)
        self.context.starts = {each.address: each.settings.start_block for each in contracts}
        self.context.remembered = self.remembered_topics()
        self._batch_end: Header | None = None
        self._dry_run_chunks = _FIRST_DRY_RUN_CHUNKS
        if source.is_gapless and not source.is_dry_run:
            self.context.on_reading = self._note_reading
        if book.memory.is_after_gap:
            for game in self._games_that_hear(self.remembered_topics(only_needed=True)):
                game.poster.excuses.may_have_skipped_rates = True

    def derive(self, logs: Logs, end: Header | None = None) -> Batch:
        """Returns the rows of these whole blocks of logs. `end` is the header of the last block covered, if known."""
        with source_failures():
            self._start_batch(logs, end)
            self._handle(self._fetched_ahead(logs))
            return self._finish_batch(logs, end)

    def _handle(self, chunks: Iterable[Sequence[Log]]) -> None:
        """Each route runs a handler, and its game pairs, judges and posts the records that come of that."""
        context, by_address, pools, unhandled = self.context, self.routes, self.pools, self._unhandled
        has_pools = bool(pools.addresses) and self.book.is_posting
        for chunk in chunks:
            context.nearby = chunk
            for log in chunk:
                if has_pools and log.block_number != pools.block.number:
                    pools.on_block(Header(log.block_number, log.block_hash, log.block_time))
                context.log = log
                if routes := by_address.get(log.address, _NO_ROUTES).get(log.topics[:32]):
                    if unhandled.unknown_runs:
                        unhandled.note_handled(log.address)
                    for route in routes:
                        route.handle(log)
                else:
                    unhandled.enter(log)

    def _start_batch(self, logs: Logs, end: Header | None) -> None:
        book, outer = self.book, first_and_last(logs)
        if self._wiring.cash:
            self._wiring.cash.start_batch(outer)
        ends = [Header(log.block_number, b"", log.block_time) for log in outer]
        if end:
            ends.append(end)
        if ends:
            book.batch_start = self._batch_end or Header(ends[0].number - 1, b"", ends[0].time)
            book.batch_end, self._batch_end = ends[-1].number, ends[-1]
            self._read_at_start()

    def _read_at_start(self) -> None:
        """Runs each rule's `read_at_start` once, so that its answers are stored for every later bet.

        A failure is ignored, since the rule asks again when a bet needs the answer.
        """
        for rule in self.context.rules:
            start_block, key = rule.settings.start_block, _READ_AT_START + rule.address
            is_due = type(rule).read_at_start is not Rule.read_at_start and start_block <= self.book.batch_end
            if is_due and key not in self.book.memory.entries and rule.is_gapless and not rule.is_from_deployment:
                self.book.memory.put(key, True)
                with self.context.at_end_of(start_block), suppress(*RULE_FAILURES):
                    rule.read_at_start()

    def _finish_batch(self, logs: Logs, end: Header | None) -> Batch:
        """The cash is checked last, since its evidence comes cheapest for a whole range of blocks."""
        book, wiring, batch = self.book, self._wiring, self.book.batch
        for game in self.games.values():
            game.poster.finish_batch()
        self.pools.finish_batch(end, has_logs=bool(logs))
        if wiring.cash:
            wiring.cash.finish_batch(self._batch_end or NO_HEADER)
        wiring.debts.finish_batch()
        for game in self.games.values():
            game.poster.blindness.finish_batch()
        wiring.tallies.save(book.archive.resting_tallies)
        wiring.changes.save()
        book.archive.note_closed(batch.rows)
        if logs and book.archive.keeps_tallies:
            batch.resting_tallies = wiring.tallies.put_to_rest()
        if logs or book.memory.has_changed:
            batch.checkpoint = book.memory.checkpoint()
        return book.take_batch()

    # Open bets.

    def open_bets(self) -> list[Placement]:
        return [placement for game in self.games.values() for placement in game.open]

    def overdue(self, now: int, limit_seconds: int) -> list[Placement]:
        """Returns the bets that have waited `limit_seconds` or more for the casino, and not for their player."""
        games = [game for game in self.games.values() if not game.game.player_settles]
        return [p for game in games for p in game.open if p.log.block_time + limit_seconds <= now and not p.outcome]

    def recall(self, logs: Sequence[Log], of_bets: Collection[Position], of_rules: Collection[Position]) -> None:
        """Handles again the logs of open bets and of remembered rates. `logs` has their whole transactions."""
        context, book = self.context, self.book
        book.is_posting, context.nearby = False, logs
        with source_failures():
            for log in logs:
                context.log = log
                if log.log_index >= FIRST_OWN_INDEX and log.position in of_bets:
                    self._unhandled.enter(log)
                for route in self.routes.get(log.address, _NO_ROUTES).get(log.topics[:32], ()):
                    if route.remembers:
                        is_needed = log.position in of_rules
                    else:
                        is_needed = route.belongs_to_game and log.position in of_bets
                    if is_needed:
                        route.handle(log)
        for game in self.games.values():
            game.poster.forget_evidence()
        book.take_batch()
        book.is_posting = True

    def _pair_apart(self, contract: Contract, logs: Sequence[Log]) -> tuple[OpenBets, UnreadLogs]:
        """Pairs one game's logs in a fresh deriver with no node, and returns its open bets and unread logs."""
        apart = Deriver(self.book.chain_id, [contract], Source())
        apart.derive(logs)
        game = apart.games[contract.address]
        return game.open, game.poster.excuses.unread

    # Rates.

    def remembered_topics(self, *, only_needed: bool = False) -> dict[bytes, set[bytes]]:
        """Returns the topics that `@remember` handlers listen to, by address.

        `only_needed` leaves out the rules that work without the history of those events.
        """
        topics: dict[bytes, set[bytes]] = {}
        for rule in self.context.rules:
            for listener in marked_listeners(rule, rule._binding) if rule.needs_history or not only_needed else ():
                if listener.remembers:
                    topics.setdefault(listener.address, set()).add(listener.event.topic)
        return topics

    def doubt_rates(self, addresses: Collection[bytes], reason: str) -> None:
        """Notes that some remembered events of these contracts were not read.

        A bet that then seems wrong is reported as unverifiable.
        """
        for game in self._games_that_hear(addresses):
            game.poster.excuses.unknown_rates = reason

    def _games_that_hear(self, addresses: Collection[bytes]) -> list[GameBook]:
        of_pools = any(address in addresses for address in self.pools.addresses)
        return [g for g in self.games.values() if of_pools or any(each in addresses for each in g.contract.with_links)]

    def _note_reading(self, reader: bytes, address: bytes, getter: Function, data: bytes, value: Any) -> None:
        self._wiring.changes.note_reading(self._contracts[reader], address, getter, data, value)

    # Working ahead.

    def layouts(self) -> Layouts:
        """Returns the inputs of the events that can be decoded ahead: one handler, one version, and no struct."""
        return {
            (address, topic): routes[0].layout
            for address, by_topic in self.routes.items()
            for topic, routes in by_topic.items()
            if len(routes) == 1 and routes[0].layout and not any("components" in each for each in routes[0].layout)
        }

    def _fetched_ahead(self, logs: Logs) -> Iterator[Sequence[Log]]:
        """Yields the logs in chunks, and fetches ahead what the rules will ask the node about them.

        For as long as the rules ask often, ever longer runs of chunks get a dry run to learn the questions.
        """
        source, chunks = self.book.source, in_chunks(logs)
        for chunk in chunks:
            yield chunk
            is_wanted = source.is_asked_often
            while is_wanted and (run := list(islice(chunks, self._dry_run_chunks))):
                is_wanted = source.fetch_ahead(partial(self._dry_run, run)) * 2 >= len(run)
                self._dry_run_chunks = min(self._dry_run_chunks * 4, 1_024) if is_wanted else _FIRST_DRY_RUN_CHUNKS
                yield from run

    def _dry_run(self, chunks: list[Sequence[Log]], ask: Ask) -> None:
        copy = self.working_copy(DryRun(ask, self.book.source))
        copy.book.is_posting = False
        copy._handle(chunks)

    def working_copy(self, source: Source) -> "Deriver":
        """Returns a deriver with copies of the rules and the open bets, for work that must leave this one alone."""
        copy = self._with_copied_rules(source)
        for address, game in self.games.items():
            copy.games[address].copy_from(game)
        return copy

    def copied_pools(self) -> Pools:
        """Returns pools with copies of the rules, so that their getters may be read in another thread."""
        return self._with_copied_rules(Source()).pools

    def _with_copied_rules(self, source: Source) -> "Deriver":
        copy = Deriver(self.book.chain_id, list(self._contracts.values()), source)
        pairs = list(zip(self.context.rules, copy.context.rules, strict=True))
        stand_ins: dict[int, object] = {id(rule): its_copy for rule, its_copy in pairs}
        with suppress(*RULE_FAILURES):  # A rule may keep something that cannot be copied. It then asks one by one.
            for rule, its_copy in pairs:
                kept = {name: value for name, value in vars(rule).items() if name not in _ENGINE_ATTRIBUTES}
                vars(its_copy).update(deepcopy(kept, stand_ins))
        copy.context.last_events = dict(self.context.last_events)
        return copy
