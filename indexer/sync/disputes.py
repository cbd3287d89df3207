"""Asks again for the evidence on which findings rest. What the node can no longer show stays as it is."""

from indexer.node import questions
from indexer.node.client import Node
from indexer.node.lookups import Lookups
from indexer.store import history, ledgers
from indexer.store.database import Connection
from indexer.store.ledgers import StoredPool
from indexer.sync.evidence import SQL, Evidence, Piece
from indexer.sync.writer import Writer
from verifier.evm.evidence import Lookup
from verifier.evm.logs import FIRST_OWN_INDEX

_LOOKUPS = {kind.value: kind for kind in Lookup}


def ask_again(
    connection: Connection, chain: int, node: Node, contract: bytes, first_block: int, last_block: int
) -> None:
    """`contract` is any that exists, to learn for which blocks the node has state."""
    disputed = {block for (block,) in connection.execute(SQL["disputed_blocks"], [chain, first_block, last_block])}
    if not disputed:
        return
    lookups, read_at = Lookups(node), disputed | {block - 1 for block in disputed}
    oldest_state = node.oldest_state(contract, min(read_at) - 1)
    with_state = {block for block in disputed if block > oldest_state}

    receipts = connection.execute(SQL["disputed_receipts"], [chain, list(disputed)]).fetchall()
    for receipt, transfers in zip(receipts, lookups.transfers(receipts), strict=True):
        if transfers is not None:
            connection.execute(SQL["replace_receipt"], [transfers, chain, *receipt])

    connection.execute(SQL["forget_calls"], [chain, [each for block in with_state for each in (block - 1, block)]])
    kept = Evidence(None, lambda _: None)
    for key, *piece in connection.execute(SQL["take_rows"], [chain, min(read_at), max(read_at)]).fetchall():
        rows = Piece(*piece).rows()
        if key in _LOOKUPS:
            asked = sorted(row for row in rows if row[0] in read_at)
            for row, answer in zip(asked, lookups.look_up(_LOOKUPS[key], [(r[0], r[1]) for r in asked]), strict=True):
                row[2] = row[2] if answer is None else answer
        kept.keep(key, rows if key in _LOOKUPS else [row for row in rows if row[0] not in with_state], ())
    connection.cursor().executemany(SQL["add_piece"], [(chain, *row) for row in kept.take_new()])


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
        ends = connection.execute(SQL["own_logs"], scope).fetchall()
        history.drop_logs(connection, writer.chain, [end[:2] for end in ends if node.code(end[2], end[0] - 1)])
