"""Reads the bankrolls that state their balance with each bet, since one that has been drained takes no more bets."""

from bisect import bisect_left

from msgspec import Struct

from indexer.node import questions
from indexer.node.client import Node
from indexer.store import history, ledgers
from indexer.store.database import fetch_value
from indexer.store.ledgers import StoredPool
from indexer.sync.auditor import unread
from indexer.sync.drop_search import STALE_BLOCKS
from indexer.sync.writer import Writer
from verifier.books.bankroll import READ_BALANCE, Bankroll
from verifier.books.source import Source
from verifier.evm.logs import FIRST_OWN_INDEX, Log, next_own_index


class QuietBankroll(Struct):
    bankroll: Bankroll
    currency: bytes
    balance: int
    blocks: range
    """Those since its last log."""

    def loss(self, node: Node) -> Log | None:
        """A log that states its balance, in the first block that is known to show it too low."""

        def read(block_number: int) -> int | None:
            return self.bankroll.read(self.currency, block_number, questions.once(node))

        def is_short(block_number: int) -> bool:
            return (held := read(block_number)) is not None and held < self.balance

        address, last = self.bankroll.contract.address, self.blocks[-1]
        if (held := read(last)) is None and last >= node.highest_block:
            raise unread(node, address)
        if held is None or held >= self.balance:
            return None
        block = node.header(self.blocks[bisect_left(self.blocks[:-1], True, key=is_short)])
        if (held := read(block.number)) is None or held >= self.balance or not is_short(last):
            return None
        data = self.currency + held.to_bytes(32)
        return Log(block.number, FIRST_OWN_INDEX, block.hash, block.time, b"", address, READ_BALANCE, data)


def quiet_bankrolls(writer: Writer) -> list[QuietBankroll]:
    """Only after so many blocks can a replica that lags not show an earlier balance."""
    found, end = [], writer.store.cursor.number + 1
    copies = writer.deriver.working_copy(Source()).bankrolls if writer.deriver.bankrolls else {}
    for address, bankroll in writer.deriver.bankrolls.items():
        for currency, balance in bankroll.known_balances().items():
            pool = StoredPool(writer.store.connection, writer.chain, address, currency)
            last_change = fetch_value(pool.connection, ledgers.SQL["last_entry"], pool.scope(block=end - 1))
            if balance > 0 and last_change is not None and end - last_change > STALE_BLOCKS:
                found.append(QuietBankroll(copies[address], currency, balance, range(last_change + 1, end)))
    return found


def store_losses(writer: Writer, losses: list[Log]) -> None:
    """Each goes after the other logs of its block."""
    for log in losses:
        others = history.logs_of_block(writer.store.connection, writer.chain, log.block_number)
        log.log_index = next_own_index(others)
        writer.add([log])
