"""Answers deriving's questions from the database, else from the node, and stores what the node said."""

import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from indexer import presets
from indexer.node import getters
from indexer.node.client import Node
from indexer.settings import ChainSettings
from indexer.store import ledgers
from indexer.store.chain import ChainStore
from indexer.store.database import Connection
from verifier.books.records import BetRow, Contract
from verifier.books.source import EarlierBet, Source, Transfer
from verifier.evm.logs import Header, Log
from verifier.evm.tokens import Token

_CODE = b"code"
"""Stands for `eth_getCode` among the stored calls."""
_TRANSFER = struct.Struct("20s20s20s32s")

Write = Callable[[Connection], object]


class ChainSource(Source):
    """Without a store it remembers nothing. Without a node it notes the first block for which it needed one."""

    is_gapless = True

    def __init__(self, settings: ChainSettings, store: ChainStore | None, node: Node | None) -> None:
        super().__init__(settings.native_symbol)
        self.node = node
        self.unanswered_from: int | None = None
        self._chain_id = settings.chain_id
        self._store = store
        self._chain = store.state.id if store else None
        self._writes: list[Write] = []
        self._replies: dict[tuple[bytes, bytes], dict[int, bytes]] = {}
        self._refused: set[tuple[bytes, bytes, int]] = set()
        """The calls of this batch that got no answer."""
        self._oldest_state = 0
        """The node keeps no state from before this block. Asking for each bet there would slow a backfill a lot."""
        self._readings: dict[tuple[bytes, int], tuple[int, int] | None] = {}
        self._from_deployment: dict[bytes, bool] = {}
        self._asked_tokens = set(self.tokens)
        for address, symbol, decimals in self._select("address, symbol, decimals FROM tokens"):
            self._asked_tokens.add(address)
            if symbol is not None:
                self.tokens[address] = Token(symbol, decimals)
        for address, data, block, reply in self._select(
            "address, data, block_number, reply FROM calls", "reply IS NOT NULL"
        ):
            self._note_reply(address, data, block, reply)

    def take_writes(self) -> list[Write]:
        writes, self._writes, self._readings, self._refused = self._writes, [], {}, set()
        return writes

    def _select(self, what: str, condition: str = "true", *parameters: object) -> list[tuple[Any, ...]]:
        if not self._store:
            return []
        query = f"SELECT {what} WHERE chain = %s AND {condition}"
        return self._store.connection.execute(query, [self._chain, *parameters]).fetchall()

    def _insert(self, table: str, *rows: tuple[object, ...]) -> None:
        query = f"INSERT INTO {table} VALUES (%s{', %s' * len(rows[0])}) ON CONFLICT DO NOTHING"
        self._writes.append(
            lambda connection: connection.cursor().executemany(query, [(self._chain, *r) for r in rows])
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
            self._insert("tokens", (currency, token and token.symbol, token and token.decimals))
        return super().token(currency)

    def note_closed(self, bets: Sequence[BetRow]) -> None:
        for currency in {bet.currency for bet in bets}:
            self.token(currency)

    def earlier_bet(self, contract: Contract, bet_id: int, player: bytes | None, before: Log) -> EarlierBet | None:
        # Adding 0 keeps the planner on the index of bet ids.
        rows = self._select(
            "block_number, player, currency, placed_block IS NOT NULL FROM bets",
            "bet_id = %s::numeric AND contract = %s AND coalesce(player = %s, true) AND block_number + 0 < %s "
            "ORDER BY block_number + 0, log_index LIMIT 1",
            *(bet_id, contract.address, player, before.block_number),
        )
        return EarlierBet(*rows[0]) if rows else None

    def starts_at_deployment(self, contract: Contract) -> bool:
        address, start_block = contract.address, contract.settings.start_block
        if address not in self._from_deployment:
            if start_block == 0 or presets.is_first_block(self._chain_id, address, start_block):
                code: bytes | None = b""
            else:
                code = self.call(address, _CODE, start_block - 1, start_block - 1)
            if code is None and not self.node:
                return False  # A node may yet be given, and know better.
            self._from_deployment[address] = code == b""
        return self._from_deployment[address]

    def call(self, address: bytes, data: bytes, block_number: int, since: int) -> bytes | None:
        replies = self._replies.get((address, data), {})
        if known := [block for block in replies if since <= block <= block_number]:
            return replies[max(known)]
        if block_number < self._oldest_state:
            return None
        key = address, data, block_number
        if key in self._refused or self._select("1 FROM calls", "(address, data, block_number) = (%s, %s, %s)", *key):
            return None
        if not (node := self._online(block_number)):
            return None
        if data == _CODE:
            code = node.code(address, block_number, insist=True)
            reply = code and code[:1]
        elif (reply := node.call(*key, insist=True)) is None:
            if node.code(address, block_number) is None:
                self._oldest_state = node.oldest_state(address, block_number)
            else:  # The refusal may have come from one pruned replica among many.
                reply = node.call(*key, insist=True)
        self._insert("calls", (*key, reply))
        return self._note_reply(*key, reply)

    def _note_reply(self, address: bytes, data: bytes, block_number: int, reply: bytes | None) -> bytes | None:
        """An empty reply to a getter says only that the contract was not there yet, which holds for no later block."""
        if reply is None or (not reply and data != _CODE):
            self._refused.add((address, data, block_number))
            return None
        self._replies.setdefault((address, data), {})[block_number] = reply
        return reply

    def pool_reading(self, pool: bytes, block_number: int) -> tuple[int, int] | None:
        key = pool, block_number
        if key not in self._readings:
            stored = self._select("assets, supply FROM readings", "(pool, block_number) = (%s, %s)", *key)
            node = None if stored else self._online(block_number)
            reading = (
                getters.read_pool(node, *key) if node else stored[0] if stored and stored[0][0] is not None else None
            )
            if stored or node:
                write = partial(
                    ledgers.store_reading, chain=self._chain or 0, pool=pool, block_number=block_number, reading=reading
                )
                self._writes.append(write)
            self._readings[key] = reading
        return self._readings[key]

    def last_block_before(self, seconds: int, low: Header, high: Header) -> tuple[Header, int] | None:
        if not self._store:
            return None
        found = ledgers.last_block_before(self._store.connection, self._store.state.id, seconds)
        if not found and (node := self._online(low.number)):
            found = node.last_block_before(seconds, low, high)
            self._writes.append(
                partial(ledgers.store_block, chain=self._store.state.id, block=found[0], next_time=found[1])
            )
        return found

    def transfers(self, logs: Sequence[Log]) -> list[list[Transfer] | None]:
        if not logs:
            return []
        blocks = {log.tx_hash: log.block_number for log in logs}
        span = min(blocks.values()), max(blocks.values())
        packed: dict[bytes, bytes | None] = dict(
            self._select("tx_hash, transfers FROM receipts", "block_number BETWEEN %s AND %s", *span)
        )
        missing = [tx_hash for tx_hash in blocks if tx_hash not in packed]
        if missing and (node := self._online(blocks[missing[0]])):
            # A receipt with no logs is not this transaction's whole story: it has at least the game's own.
            for tx_hash, receipt in zip(missing, node.receipt_logs(missing), strict=True):
                is_whole = receipt and receipt[0].block_number == blocks[tx_hash]
                packed[tx_hash] = _pack(getters.transfers_in(receipt or [])) if is_whole else None
            self._insert("receipts", *((blocks[tx_hash], tx_hash, packed[tx_hash]) for tx_hash in missing))
        return [_unpack(packed.get(log.tx_hash)) for log in logs]


def _pack(transfers: list[Transfer]) -> bytes:
    return b"".join(_TRANSFER.pack(*parties, amount.to_bytes(32)) for *parties, amount in transfers)


def _unpack(packed: bytes | None) -> list[Transfer] | None:
    if packed is None:
        return None
    return [
        (token, sender, receiver, int.from_bytes(amount))
        for token, sender, receiver, amount in _TRANSFER.iter_unpack(packed)
    ]
