"""Answers deriving's questions from the database, else from the node, and stores what the node said."""

from collections.abc import Callable, Collection, Container, Mapping, Sequence
from functools import partial
from typing import Any

from indexer import presets
from indexer.node import getters, questions
from indexer.node.client import Node
from indexer.settings import ChainSettings
from indexer.store import history, ledgers, tallies
from indexer.store.chain import ChainStore
from indexer.store.database import Connection
from indexer.store.sql import statements
from indexer.sync import earlier_events, evidence
from indexer.sync.answers import Answers
from verifier.books.contract import Contract
from verifier.books.rows import BetRow
from verifier.books.source import EarlierBet, Reading, Source
from verifier.evm.evidence import Ids, Lookup, Search, Seen, Transfer, unpack_transfers
from verifier.evm.logs import Header, Log
from verifier.evm.tokens import Token
from verifier.rules.context import CODE, Ask, Question

SQL = {**statements(__file__), **evidence.SQL}

Write = Callable[[Connection], object]


class ChainSource(Source):
    """Without a store it remembers nothing. Without a node it notes the first block for which it needed one."""

    is_gapless = True
    looks_back = True
    """False for a caller that has searched the earlier blocks itself."""

    def __init__(self, settings: ChainSettings, store: ChainStore | None, node: Node | None) -> None:
        super().__init__(settings.native_symbol)
        self.node = node
        self.unanswered_from: int | None = None
        self._chain_id = settings.chain_id
        self._store, self.keeps_tallies = store, store is not None
        self._chain = store.state.id if store else None
        self._writes: list[Write] = []
        self.answers = Answers(store, self._online)
        self.evidence = evidence.Evidence(store, self._online)
        self._readings: dict[tuple[bytes, bytes, int], Reading | None] = {}
        self._holders: set[tuple[bytes, bytes]] = set()
        self._from_deployment: dict[tuple[bytes, int], bool] = {}
        self._asked_tokens = set(self.tokens)
        for address, symbol, decimals in self._select("tokens"):
            self._asked_tokens.add(address)
            if symbol is not None:
                self.tokens[address] = Token(symbol, decimals)

    def take_writes(self) -> list[Write]:
        self._insert("add_call", *self.answers.take_new())
        self._insert("add_piece", *self.evidence.take_new())
        self.is_asked_often = False
        writes, self._writes, self._readings, self._holders = self._writes, [], {}, set()
        return writes

    def _select(self, name: str, *parameters: object) -> list[tuple[Any, ...]]:
        return self._store.connection.execute(SQL[name], [self._chain, *parameters]).fetchall() if self._store else []

    def _insert(self, name: str, *rows: tuple[object, ...]) -> None:
        if rows:
            self._writes.append(
                lambda connection: connection.cursor().executemany(SQL[name], [(self._chain, *r) for r in rows])
            )

    def _online(self, block_number: int) -> Node | None:
        if not self.node and self.unanswered_from is None:
            self.unanswered_from = max(block_number, 0)
        return self.node

    def token(self, currency: bytes | None) -> Token:
        if currency and currency not in self._asked_tokens and (node := self._online(0)):
            self._asked_tokens.add(currency)
            if token := getters.read_token(node, currency):
                self.tokens[currency] = token
            self._insert("add_token", (currency, token and token.symbol, token and token.decimals))
        return super().token(currency)

    def rename(self, tokens: Mapping[bytes, Token]) -> None:
        self.tokens |= tokens
        for address, token in tokens.items():
            if self._store:
                self._store.connection.execute(SQL["name_token"], [token.symbol, token.decimals, self._chain, address])

    def resting_tallies(self, players: Collection[bytes]) -> Mapping[bytes, bytes]:
        return tallies.of_players(self._store.connection, self._store.state, players) if self._store else {}

    def note_closed(self, bets: Sequence[BetRow]) -> None:
        for currency in {bet.currency for bet in bets}:
            self.token(currency)

    def earlier_bet(self, contract: Contract, bet_id: int, player: bytes | None, before: Log) -> EarlierBet | None:
        blocks = contract.settings.start_block, before.block_number
        rows = self._select("earlier_bet", bet_id, contract.address, player, *blocks)
        return EarlierBet(*rows[0]) if rows else None

    def earlier_logs(self, addresses: Sequence[bytes], first: int, last: int, most: int) -> list[Log] | None:
        return earlier_events.of_contracts(self.evidence, addresses, first, last, most) if self.looks_back else None

    def logs_left_open(self, addresses: Sequence[bytes], before_block: int) -> list[Log]:
        store = self._store
        return history.logs_left_open(store.connection, store.state.id, list(addresses), before_block) if store else []

    def starts_at_deployment(self, address: bytes, start_block: int) -> bool:
        if (address, start_block) not in self._from_deployment:
            if start_block == 0 or presets.is_first_block(self._chain_id, address, start_block):
                code: bytes | None = b""
            else:
                code = self.ask(Question(address, CODE, start_block - 1))
            if code is None and not self.node:
                return False  # A node may yet be given, and know better.
            self._from_deployment[address, start_block] = code == b""
        return self._from_deployment[address, start_block]

    def ask(self, question: Question) -> bytes | None:
        reply = self.answers.ask(question) if question.block_number >= 0 else None
        self.is_asked_often = self.answers.are_many
        return reply

    def gather(self, dry_run: Callable[[Source], object]) -> int:
        self.is_asked_often = False
        return self.answers.gather(dry_run, self, self.node)

    def pool_reading(
        self, pool: bytes, currency: bytes, block_number: int, read: Callable[[Ask], Reading | None]
    ) -> Reading | None:
        key = pool, currency, block_number
        if key not in self._readings:
            stored = self._select("reading", *key)
            node = None if stored else self._online(block_number)
            reading = read(questions.once(node)) if node else stored[0] if stored and stored[0][0] is not None else None
            if stored or node:
                self._writes.append(lambda to: ledgers.store_reading(to, self._chain or 0, *key, reading))
            self._readings[key] = reading
        return self._readings[key]

    def note_opening_shares(
        self, pool: bytes, holder: bytes, block_number: int, read: Callable[[Ask], int | None]
    ) -> None:
        key = pool, ledgers.shares_of(holder), block_number
        if self._store and (pool, holder) not in self._holders and not self._select("has_call", *key):
            self._holders.add((pool, holder))
            if node := self._online(block_number):
                shares = read(questions.once(node))
                self._insert("add_call", (*key, None if shares is None else shares.to_bytes(32)))

    def last_block_before(self, seconds: int, low: Header, high: Header) -> tuple[Header, int] | None:
        if not self._store:
            return None
        # The other cursor's blocks may be of a fork that it has not yet undone.
        found = ledgers.last_block_before(
            self._store.connection, self._store.state.id, seconds, (low.number, high.number - 1)
        )
        if not found and (node := self._online(low.number)):
            found = node.last_block_before(seconds, low, high)
            self._writes.append(
                partial(ledgers.store_block, chain=self._store.state.id, block=found[0], next_time=found[1])
            )
        return found

    def _receipts(self, logs: Sequence[Log]) -> dict[bytes, bytes | None]:
        blocks = [log.block_number for log in logs]
        is_stored = logs and self.evidence.may_be_stored(min(blocks))
        return dict(self._select("receipts", min(blocks), max(blocks))) if is_stored else {}

    def stored_receipts(self, logs: Sequence[Log]) -> Collection[bytes]:
        return {tx_hash for tx_hash, packed in self._receipts(logs).items() if packed is not None}

    def transfers(self, logs: Sequence[Log]) -> list[list[Transfer] | None]:
        packed = self._receipts(logs)
        missing = sorted({(log.block_number, log.tx_hash) for log in logs if log.tx_hash not in packed})
        if missing and (lookups := self.evidence.lookups(missing[0][0])):
            rows = [(*each, found) for each, found in zip(missing, lookups.transfers(missing), strict=True)]
            packed |= {tx_hash: found for _, tx_hash, found in rows}
            self._insert("add_receipt", *rows)
        return [None if (found := packed.get(log.tx_hash)) is None else unpack_transfers(found) for log in logs]

    def search(
        self, search: Search, blocks: Mapping[bytes, Sequence[int]], *, may_fetch: bool
    ) -> tuple[list[Seen], set[tuple[bytes, int]]]:
        return self.evidence.search(search, blocks, may_fetch)

    def search_from(
        self, search: Search, address: bytes, first: int, last: int, ids: Ids | None, *, may_fetch: bool
    ) -> tuple[list[Seen] | None, int]:
        return self.evidence.search_from(search, address, first, last, ids, may_fetch)

    def look_up(self, kind: Lookup, wanted: Sequence[tuple[int, bytes]]) -> Sequence[bytes | None]:
        return self.evidence.look_up(kind, wanted)

    def may_have(self, kind: Lookup, first_block: int, newest: tuple[int, bytes]) -> bool:
        return self.evidence.may_have(kind, first_block, newest, self.node is not None)

    def has_node(self, block_number: int) -> bool:
        return self._online(block_number) is not None

    def kept(self, key: bytes, first_block: int, last_block: int) -> tuple[list[Any], Container[int]]:
        return self.evidence.kept(key, first_block, last_block)

    def keep(self, key: bytes, rows: Sequence[Sequence[Any]], unread_blocks: Sequence[int]) -> None:
        self.evidence.keep(key, rows, unread_blocks)
