"""Asks again for the evidence on which findings rest. What the node can no longer show stays as it is."""

from indexer.node.client import Node
from indexer.node.lookups import Lookups
from indexer.store.database import Connection
from indexer.sync.evidence import SQL, Evidence, Piece
from verifier.evm.evidence import Lookup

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
