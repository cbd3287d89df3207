"""A chain in memory, whose transactions are whatever logs and state a script says they are."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import groupby
from operator import attrgetter
from threading import RLock
from typing import Any

from tests.scripted.abi import Log, address_of
from tests.scripted.blocks import Blocks
from tests.scripted.state import Contract, Key, State

Json = dict[str, Any]
BLAST_GENESIS_TIME = 1708809815
_block_number = attrgetter("block_number")


@dataclass(slots=True, eq=False)
class Transaction:
    hash: str
    block_number: int = 0
    index: int = 0
    first_log_index: int = 0
    logs: list[Log] = field(default_factory=list)
    writes: list[tuple[Key, Any]] = field(default_factory=list)
    payments: list[tuple[str, str, int]] = field(default_factory=list)  # Of the coin: sender, receiver and amount.
    notes: list[object] = field(default_factory=list)  # The builders' records. Kept here, they follow a reorg.


class Chain:
    """Each transaction is mined at once in a block of its own, unless it is sent inside `block()`."""

    def __init__(
        self,
        chain_id: int = 31337,
        *,
        head: int = 100,
        finality_depth: int = 0,
        block_seconds: int = 2,
        genesis_time: int = BLAST_GENESIS_TIME,
    ) -> None:
        self.chain_id = chain_id
        self.finality_depth = finality_depth
        self.blocks = Blocks(chain_id, genesis_time, block_seconds)
        self.contracts: dict[str, Contract] = {}
        self.state = State()
        self.transactions: list[Transaction] = []
        self.lock = RLock()
        self._sent = 0
        self._in_block = False
        self._open: Transaction | None = None
        self.mine(head)

    @property
    def head(self) -> int:
        return self.blocks.head

    @property
    def finalized(self) -> int:
        return max(self.head - self.finality_depth, 0)

    def deploy(
        self, address: str, kind: str | None = None, getters: dict[str, tuple[str, Any]] | None = None, **settings: Any
    ) -> str:
        """Gives the address code from the head block on."""
        address = address.lower()
        self.contracts[address] = Contract(address, self.head, kind, getters or {}, settings)
        return address

    def deploy_token(self, symbol: str, decimals: int = 18, address: str | None = None) -> str:
        getters = {"symbol()": ("string", symbol), "decimals()": ("uint8", decimals)}
        return self.deploy(address or address_of(symbol), getters=getters)

    def mine(self, count: int = 1, seconds: int | None = None) -> None:
        """Adds `count` blocks, each `seconds` after the one before."""
        with self.lock:
            self.blocks.extend(count, seconds)

    @contextmanager
    def block(self, seconds: int | None = None) -> Iterator[None]:
        """Gathers the transactions sent inside it into one block."""
        with self.lock:
            nested, self._in_block = self._in_block, True
            try:
                yield
            finally:
                self._in_block = nested
                if not nested:
                    self.mine(1, seconds)

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Gathers all that is done inside it into one transaction, which an exception reverts."""
        with self.block():
            if self._open:
                yield self._open
                return
            self._sent += 1
            self._open = Transaction("0x" + sha256(f"transaction {self.chain_id} {self._sent}".encode()).hexdigest())
            self._include(self._open)
            try:
                yield self._open
            except BaseException:
                self._drop_last()
                raise
            finally:
                self._open = None

    def emit(self, *logs: Log) -> Transaction:
        with self.transaction() as transaction:
            transaction.logs += logs
        return transaction

    def write(self, key: Key, value: Any) -> None:
        with self.transaction() as transaction:
            transaction.writes.append((key, value))
            self.state.write(key, value, transaction.block_number)

    def pay(self, sender: str, receiver: str, amount: int) -> None:
        """In the coin. Each wallet begins with a million."""
        with self.transaction() as transaction:
            transaction.payments.append((sender, receiver, amount))
            for holder, change in (sender, -amount), (receiver, amount):
                self.write((holder, "balance"), self.balance(holder) + change)

    def balance(self, holder: str, block_number: int | None = None) -> int:
        held = self.state.read((holder, "balance"), block_number)
        return held if held is not None else 0 if holder in self.contracts else 10**24

    def reorg(self, depth: int, *, remine: bool = False) -> list[Transaction]:
        """Drops the last `depth` blocks, so that the next ones get new hashes, and returns their transactions.

        With `remine`, each of those is mined again one block later than before, and the head ends one higher.
        """
        with self.lock:
            old_head = self.head
            if not 0 <= depth <= old_head:
                raise ValueError(f"Cannot drop {depth} of {old_head} blocks.")
            self.blocks.drop(depth)
            dropped = [self._drop_last() for _ in self.between(self.head + 1, old_head)][::-1]
            if remine:
                for transaction in dropped:
                    self.mine(transaction.block_number - self.head)
                    self._include(transaction)
                self.mine(old_head + 1 - self.head)
            return dropped

    def add_logs(self, logs: Iterable[Json]) -> None:
        """Mines logs as `eth_getLogs` gives them, keeping their numbers, hashes and times."""
        in_order = sorted(logs, key=lambda log: (int(log["blockNumber"], 16), int(log["logIndex"], 16)))
        with self.lock:
            for number, block_logs in groupby(in_order, lambda log: int(log["blockNumber"], 16)):
                self._add_block(number, list(block_logs))

    def between(self, first_block: int, last_block: int) -> list[Transaction]:
        start = bisect_left(self.transactions, first_block, key=_block_number)
        return self.transactions[start : bisect_right(self.transactions, last_block, key=_block_number)]

    def logs(self, first_block: int = 0, last_block: int | None = None) -> list[Json]:
        """As `eth_getLogs` gives them."""
        transactions = self.between(first_block, self.head if last_block is None else last_block)
        return [log for transaction in transactions for log in self.logs_of(transaction)]

    def logs_of(self, transaction: Transaction) -> list[Json]:
        return [
            {
                "address": log.address,
                "topics": list(log.topics),
                "data": "0x" + log.data.hex(),
                "blockNumber": hex(transaction.block_number),
                "blockHash": self.blocks.hash(transaction.block_number),
                "blockTimestamp": hex(self.blocks.timestamp(transaction.block_number)),
                "transactionHash": transaction.hash,
                "transactionIndex": hex(transaction.index),
                "logIndex": hex(place if log.log_index is None else log.log_index),
                "removed": False,
            }
            for place, log in enumerate(transaction.logs, transaction.first_log_index)
        ]

    def _include(self, transaction: Transaction) -> None:
        """Puts the transaction last in the block after the head."""
        transaction.block_number = self.head + 1
        transaction.index = transaction.first_log_index = 0
        if self.transactions and (last := self.transactions[-1]).block_number == transaction.block_number:
            transaction.index = last.index + 1
            transaction.first_log_index = last.first_log_index + len(last.logs)
        for key, value in transaction.writes:
            self.state.write(key, value, transaction.block_number)
        self.transactions.append(transaction)

    def _drop_last(self) -> Transaction:
        transaction = self.transactions.pop()
        for key, _ in transaction.writes:
            self.state.undo(key)
        return transaction

    def _add_block(self, number: int, logs: list[Json]) -> None:
        gap = number - self.head
        if gap < 1:
            raise ValueError(f"Block {number} is mined already: the head is {self.head}.")
        start = self.blocks.timestamp(self.head)
        timestamp = int(logs[0].get("blockTimestamp", "0"), 16) or start + gap * self.blocks.block_seconds
        self.mine(gap - 1, (timestamp - start) // gap)
        for transaction_hash, group in groupby(logs, lambda log: log["transactionHash"]):
            transaction = Transaction(transaction_hash)
            self._include(transaction)
            for log in group:
                address, data = log["address"].lower(), bytes.fromhex(log["data"][2:])
                self.contracts.setdefault(address, Contract(address, number))
                transaction.index = int(log["transactionIndex"], 16)
                transaction.logs.append(Log(address, tuple(log["topics"]), data, int(log["logIndex"], 16)))
        self.mine(1, timestamp - self.blocks.timestamp(self.head))
        self.blocks.given_hashes[number] = logs[0]["blockHash"]
