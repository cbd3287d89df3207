"""Finds where the stored chain and the node's part ways."""

from bisect import bisect_left

from indexer.node.client import ChainMovedError, Node
from indexer.store import history
from indexer.store.chain import ChainStore
from verifier.evm.logs import Header


def find_fork(store: ChainStore, node: Node, head: Header, first_block: int) -> tuple[Header | None, int] | None:
    """The last block whose stored hash the node still has, if any, and the number of the last block to keep.

    None if no stored block was replaced: a head that merely went down deletes nothing.
    """
    top = min(head.number, store.state.indexed_block)
    headers = {head.number: head}

    def known(at_most: int) -> tuple[int, bytes] | None:
        return history.known_block(store.connection, store.state, at_most)

    def is_replaced(at_most: int) -> bool:
        block = known(at_most)
        if block and block[0] not in headers:
            headers[block[0]] = node.header(block[0])
        return block is not None and headers[block[0]].hash != block[1]

    newest = known(top)
    if not newest or not is_replaced(top):
        return None
    # The database may hold the only copy of these logs, so one odd reply is not enough to delete them.
    if node.still_has(*newest, head):
        raise ChainMovedError(f"The nodes of chains.{node.name} disagree on the hash of block {newest[0]}.")

    depth = 16
    while depth < top and is_replaced(top - depth):
        depth *= 16
    suspects = range(max(top - depth, 0), top)
    first_replaced = suspects.start + bisect_left(suspects, True, key=is_replaced)
    # The header that was compared, and not a fresh one, which a second reorg could have replaced by now.
    if kept := known(first_replaced - 1):
        return headers[kept[0]], kept[0]
    return None, max(min(first_block, first_replaced), store.state.own_blocks[0]) - 1
