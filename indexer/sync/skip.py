"""Passing over blocks that no node will serve."""

from bisect import bisect_left
from contextlib import suppress

from indexer.node.client import Node
from indexer.node.failover import NoHistoryError
from indexer.node.ranges import LogReader
from indexer.store import chain, gaps, lead
from indexer.store.chain import ChainStore
from indexer.store.database import Connection
from indexer.store.gaps import Span
from indexer.sync.plan import Plan
from verifier.errors import InputError
from verifier.evm.logs import NO_HEADER

_MARGIN = 20
"""A node drops blocks as the chain grows, so the advice reaches one part in this many into those that it still has."""


def record_gap(connection: Connection, plan: Plan, span: Span, head_block: int) -> list[Span]:
    """Returns the parts of the span that were unread, and are now gaps."""
    if span[1] > head_block:
        raise InputError(f"--to-block is {span[1]}, but the head of {plan.name} is block {head_block}.")
    with chain.turn(connection, plan.name) as state:
        lead.hold(connection, state.id)
        ahead = chain.read_state(connection, plan.name, is_lead=True)
        read = [(-1, state.indexed_block), *([(ahead.own_blocks[0], ahead.indexed_block)] if ahead else [])]
        if not (unread := gaps.without([span], read)):
            raise InputError(f"Blocks {span[0]} to {span[1]} of {plan.name} are not waiting to be read.")
        gaps.replace(connection, state.id, gaps.merged(gaps.of_chain(connection, state.id) + unread))
        for each in filter(None, (state, ahead)):
            ChainStore(connection, each).update()
    return unread


def oldest_served(node: Node, plan: Plan, blocks: range) -> int:
    """The first of these whose logs the node still has, or else the block after them."""
    reader = LogReader(node, is_confirmed=False)

    def is_served(block: int) -> bool:
        with suppress(NoHistoryError):
            return bool(list(reader.ranges(dict.fromkeys(plan.starts, 0), block, block, NO_HEADER)))
        return False

    return blocks.start + bisect_left(blocks, True, key=is_served)


def advice(node: Node, plan: Plan, first_block: int, last_block: int) -> str:
    """For a node that has refused `first_block`."""
    oldest = oldest_served(node, plan, range(first_block + 1, last_block + 1))
    kept = node.highest_block - oldest
    last = min(oldest - 1 + (kept // _MARGIN if kept >= 1_000 else 0), last_block)
    command = f"countroom skip --chain {plan.name} --from-block {first_block} --to-block {last}"
    return f"Add one to chains.{plan.name}.rpc, or go on without them: `{command}`."
