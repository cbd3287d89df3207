"""Gaps: blocks that no node would serve, and that are passed over unread. One incident names them all."""

from bisect import bisect_left
from contextlib import suppress
from itertools import pairwise

from indexer.node.client import Node
from indexer.node.failover import NoHistoryError
from indexer.node.ranges import LogReader
from indexer.store import incidents, segments, spans
from indexer.store.database import Connection
from indexer.store.segments import SegmentStore, cursor_at, finality_at
from indexer.store.spans import Span
from indexer.sync.plan import Plan
from verifier.errors import InputError
from verifier.evm.logs import NO_HEADER

_MARGIN = 20
"""A node drops blocks as the chain grows, so the advice reaches one part in this many into those that it still has."""
_KIND = "gap"
_MOST_NAMED = 10


def skip(connection: Connection, plan: Plan, span: Span, head_block: int) -> list[Span]:
    """Records the unread parts of the span as gaps, and returns them."""
    if span[1] > head_block:
        raise InputError(f"--to-block is {span[1]}, but the head of {plan.name} is block {head_block}.")
    with segments.turn(connection, plan.name, stops_lead=True) as found:
        cursor = segments.history_of(found)[-1].indexed_block
        read = [(-1, cursor), *((each.first_block, each.indexed_block) for each in found)]
        if not (unread := spans.without([span], [(first, last) for first, last in read if first <= last])):
            raise InputError(f"Blocks {span[0]} to {span[1]} of {plan.name} are not waiting to be read.")
        # A segment begins after each gap. One that began within a gap had read nothing.
        after_gap = {last + 1: first for first, last in spans.merged(segments.gaps_of(found) + unread)}
        new = after_gap.keys() - {each.first_block for each in found}
        for each in found:
            if each.first_block and any(first <= each.first_block < end for end, first in after_gap.items()):
                segments.remove(connection, each)
            else:
                SegmentStore(connection, each).update(skipped_from=after_gap.get(each.first_block))
        for first_block in new:
            is_lead = segments.holding(found, first_block).is_lead
            segments.add(connection, found[0].chain, first_block, after_gap[first_block], is_lead=is_lead)
        if spans.without(unread, segments.gaps_of(found)):
            _update_incident(connection, plan)
    return unread


def fill(connection: Connection, plan: Plan, node: Node, blocks: Span) -> None:
    """Makes segments of the gaps among these blocks, whose logs the caller stores, and joins those that touch."""
    found = segments.of_chain(connection, plan.name)
    if not (parts := spans.within(segments.gaps_of(found), blocks)):
        return
    for first, last in parts:
        later, end = segments.holding(found, segments.holding(found, last).next_block), node.header(last)
        SegmentStore(connection, later).update(skipped_from=last + 1 if last + 1 < later.first_block else None)
        segments.add(
            connection, later.chain, first, later.skipped_from if later.skipped_from != first else None, is_lead=False
        )
        part = segments.holding(segments.of_chain(connection, plan.name), first)
        logs_read = part.having_read(plan.starts, (first, last))
        SegmentStore(connection, part).update(is_closed=True, logs_read=logs_read, **cursor_at(end), **finality_at(end))
    while touching := [pair for pair in pairwise(segments.of_chain(connection, plan.name)) if _is_joined(*pair)]:
        segments.join(connection, *touching[0])
    _update_incident(connection, plan)


def _is_joined(earlier: segments.Segment, later: segments.Segment) -> bool:
    return earlier.is_closed and later.skipped_from is None


def _update_incident(connection: Connection, plan: Plan) -> None:
    found = segments.of_chain(connection, plan.name)
    chain, gaps = found[0].chain, segments.gaps_of(found)
    if gaps:
        named = ", ".join(f"{first} to {last}" for first, last in gaps[-_MOST_NAMED:])
        more = f" (and {len(gaps) - _MOST_NAMED:,} earlier ranges)" if len(gaps) > _MOST_NAMED else ""
        detail = f"Blocks {named}{more} were skipped. Their bets are unchecked, and missing from all reports."
        incidents.raise_condition(connection, chain, None, _KIND, "warning", detail)
    elif incident := incidents.live(connection, chain, None, _KIND):
        incidents.clear_condition(connection, incident)


def oldest_served(node: Node, plan: Plan, blocks: range) -> int:
    """Returns the first of these blocks whose logs the node still has, or else the block after them."""
    reader = LogReader(node, is_confirmed=False)

    def is_served(block: int) -> bool:
        with suppress(NoHistoryError):
            return bool(list(reader.ranges(dict.fromkeys(plan.starts, 0), block, block, NO_HEADER)))
        return False

    return blocks.start + bisect_left(blocks, True, key=is_served)


def advice(node: Node, plan: Plan, first_block: int, last_block: int) -> str:
    """Tells the user how to go on when the node has refused `first_block`."""
    oldest = oldest_served(node, plan, range(first_block + 1, last_block + 1))
    kept = node.highest_block - oldest
    last = min(oldest - 1 + (kept // _MARGIN if kept >= 1_000 else 0), last_block)
    command = f"countroom skip --chain {plan.name} --from-block {first_block} --to-block {last}"
    return f"Add one to chains.{plan.name}.rpc, or go on without them: `{command}`."
