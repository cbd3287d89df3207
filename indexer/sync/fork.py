"""Finds where the stored chain and the node's part ways."""

from bisect import bisect_left

from indexer.node.client import ChainMovedError, Node
from indexer.store import history
from indexer.store.segments import SegmentStore
from verifier.evm.logs import Header


def find_fork(store: SegmentStore, node: Node, head: Header, first_block: int) -> Header | None:
    """Returns the last block to keep. It has no hash if the node has none of the stored ones.

    Returns None if no stored block was replaced: a head that merely went down deletes nothing.
    """
    top = min(head.number, store.segment.indexed_block)
    headers = {head.number: head}

    def known(at_most: int) -> tuple[int, bytes] | None:
        return history.known_block(store.connection, store.segment, at_most)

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
        return headers[kept[0]]
    return Header(max(min(first_block, first_replaced), store.segment.first_block) - 1, b"", 0)
