"""Asks again for the evidence on which findings rest. What the node can no longer show stays as it is."""

from indexer.node import questions
from indexer.node.client import Node
from indexer.store import history, ledgers
from indexer.store.database import Connection
from indexer.store.ledgers import StoredPool
from indexer.sync.source import Doubt
from indexer.sync.writer import Writer
from verifier.evm.logs import FIRST_OWN_INDEX

_DISPUTED = """
SELECT DISTINCT block_number FROM findings
WHERE chain = %s AND block_number BETWEEN %s AND %s AND kind IN ('transfer', 'draw', 'refund')
"""
_OWN_LOGS = """
SELECT block_number, log_index, address FROM logs
WHERE chain = %s AND block_number BETWEEN %s AND %s AND log_index >= %s
"""


def doubt_of(connection: Connection, chain: int, first_block: int, last_block: int) -> Doubt:
    """State is read at the block before a log's too."""
    blocks = [block for (block,) in connection.execute(_DISPUTED, [chain, first_block, last_block])]
    return Doubt(range(first_block, last_block + 1), {*blocks, *(block - 1 for block in blocks)})


def read_pools_again(writer: Writer, node: Node, first_block: int, last_block: int) -> None:
    """Replaces the readings that the node now gives otherwise, and has these blocks audited again."""
    connection, ask = writer.store.connection, questions.once(node)
    for vault in writer.deriver.pools.with_getters:
        pool = StoredPool(connection, writer.chain, vault.contract.address, vault.currency)
        scope = pool.scope(first=first_block - 1, last=last_block)
        for block, *stored in connection.execute(ledgers.SQL["readings_between"], scope).fetchall():
            if not (reading := vault.getters.reading(block, ask)):
                break
            if list(reading) != stored:
                connection.execute(ledgers.SQL["forget_reading"], pool.scope(block=block))
                ledgers.store_reading(connection, pool.chain, pool.address, pool.currency, block, reading)
        for drop in [each for each in pool.drops_after(first_block - 1) if each.earlier_block < last_block]:
            ends = (drop.earlier_block, drop.earlier_assets), (drop.block.number, drop.assets)
            if any(vault.getters.assets(block, ask) not in (None, assets) for block, assets in ends):
                connection.execute(ledgers.SQL["forget_drop"], pool.scope(block=drop.block.number))
    connection.execute(ledgers.SQL["audit_again"], {"chain": writer.chain, "block": first_block - 1})


def forget_own_logs(writer: Writer, node: Node, first_block: int, last_block: int) -> None:
    """A node with no old state dates them late. They are found again where this one can see further back."""
    connection, scope = writer.store.connection, [writer.chain, first_block, last_block, FIRST_OWN_INDEX]
    states_assets = any(pool.states_assets for pool in writer.deriver.pools.books.values())
    if states_assets or any(game.can_end_silently for game in writer.deriver.games.values()):
        ends = connection.execute(_OWN_LOGS, scope).fetchall()
        history.drop_logs(connection, writer.chain, [end[:2] for end in ends if node.code(end[2], end[0] - 1)])
