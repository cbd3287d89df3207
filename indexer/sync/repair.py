"""Deriving again on request: `reverify` by what is stored, and `repair` after asking the node once more."""

from typing import Any

from indexer.node import questions
from indexer.node.client import ChainMovedError, Node
from indexer.store import answers, chain, history, incidents, ledgers, segments, spans
from indexer.store.database import Connection
from indexer.store.ledgers import StoredPool
from indexer.store.segments import Segment, SegmentStore
from indexer.store.spans import Span
from indexer.sync import gaps, lead
from indexer.sync.checks import holdings
from indexer.sync.checks.periodic import PeriodicChecks
from indexer.sync.plan import Plan
from indexer.sync.review import Reviewer
from indexer.sync.source import Doubt
from indexer.sync.writer import Progress, Writer
from verifier.books import solvency
from verifier.errors import InputError
from verifier.evm.logs import Log


def reverify_chain(plan: Plan, connection: Connection, progress: Progress) -> None:
    """Derives everything again by the plan's rules. A daemon on the same chain follows the head meanwhile."""
    if not (found := segments.of_chain(connection, plan.name)):
        return
    is_long = any(lead.is_long_to_derive(connection, each, each.first_block) for each in found)
    if is_long and chain.has_daemon(connection, found[0].chain):
        lead.begin(connection, plan.name)
    chain.register(connection, plan.name, plan.settings, plan.followed.values(), plan.rules_hash, plan.text_hash)
    with segments.turn(connection, plan.name) as found:
        if any(each.unread(plan.starts) for each in segments.history_of(found)):
            return
        for first_block in [each.first_block for each in segments.history_of(found)]:
            store = _store_at(connection, plan, first_block)
            store.update(derive_from=first_block)
            Writer(plan, store, None).derive_again(progress)
        incidents.retract_emptied(connection, found[0].chain)


def repair_range(reviewer: Reviewer, checks: PeriodicChecks, blocks: Span) -> dict[str, Any]:
    """Fills the gaps among these blocks, and asks again for what findings rest on. Returns what that changed."""
    plan, node, connection = reviewer.writer.plan, reviewer.reader.node, reviewer.writer.store.connection
    if blocks[1] > (indexed_block := reviewer.writer.segment.indexed_block):
        raise InputError(f"{plan.name} is indexed only to block {indexed_block}. Lower --to-block.")
    anchor = node.header(blocks[1])
    steps = reviewer.reader.steps(plan.starts, *blocks, anchor, is_final=True)
    unseen = [log for step in steps for log in reviewer.writer.unseen(step.logs)]

    # A daemon has moved the cursor by now, and would every time. So take a turn, and go on from where it is.
    with segments.turn(connection, plan.name) as found:
        last = segments.history_of(found)[-1]
        if last.rules_hash != plan.rules_hash or last.indexed_block < blocks[1]:
            raise ChainMovedError(f"Another process keeps changing what is stored of {plan.name}.")
        node.confirm([anchor, last.cursor])
        scope = connection, last.chain, *blocks, last.indexed_block
        before, doubt = history.census(*scope), _doubt_of(connection, last.chain, blocks)
        gaps.fill(connection, plan, node, blocks)
        answers.forget_refusals(connection, last.chain, *blocks)
        for segment in segments.history_of(segments.of_chain(connection, plan.name)):
            if segment.last_block >= blocks[0]:
                writer = Writer(plan, _store_at(connection, plan, segment.first_block), node, doubt)
                for own_blocks in spans.within([blocks], segment.blocks):
                    _take_in(writer, node, own_blocks, unseen)
                again = Reviewer(writer, reviewer.reader, reviewer.progress, reviewer.committed)
                writer.derive_again(reviewer.progress)
                checks.audit(again)
        if not last.has_lead:
            checks.retract_emptied(writer)
        return history.census(*scope).changes_since(before)


def _store_at(connection: Connection, plan: Plan, block_number: int) -> SegmentStore:
    """Returns a store for this block's segment. It is read afresh, since deriving one segment outdates the next."""
    segment: Segment = segments.holding(segments.of_chain(connection, plan.name), block_number)
    return SegmentStore(connection, segment)


def _doubt_of(connection: Connection, chain_number: int, blocks: Span) -> Doubt:
    """Returns what to ask the node again. A disputed block brings in the one before it, where state is read too."""
    disputed = history.disputed_blocks(connection, chain_number, blocks)
    return Doubt(range(blocks[0], blocks[1] + 1), {*disputed, *(block - 1 for block in disputed)})


def _take_in(writer: Writer, node: Node, blocks: Span, unseen: list[Log]) -> None:
    logs = writer.unseen([log for log in unseen if blocks[0] <= log.block_number <= blocks[1]])
    writer.add(logs, blocks[0], audited=writer.segment.audited_at_most(blocks[0] - 1))
    _read_pools_again(writer, node, blocks)
    _forget_own_logs(writer, node, blocks)


def _read_pools_again(writer: Writer, node: Node, blocks: Span) -> None:
    """Replaces the readings that the node now gives otherwise."""
    connection, ask = writer.store.connection, questions.once(node)
    for vault in writer.deriver.pools.with_getters:
        pool = StoredPool(connection, writer.chain, vault.contract.address, vault.currency)
        scope = pool.scope(first=blocks[0] - 1, last=blocks[1])
        for block, *stored in connection.execute(ledgers.SQL["readings_between"], scope).fetchall():
            if not (reading := vault.getters.reading(block, ask)):
                break
            if list(reading) != stored:
                connection.execute(ledgers.SQL["forget_reading"], pool.scope(block=block))
                ledgers.store_reading(connection, pool.chain, pool.address, pool.currency, block, reading)
        for drop in [each for each in pool.drops_after(blocks[0] - 1) if each.earlier_block < blocks[1]]:
            ends = (drop.earlier_block, drop.earlier_assets), (drop.block.number, drop.assets)
            if any(vault.getters.assets(block, ask) not in (None, assets) for block, assets in ends):
                connection.execute(ledgers.SQL["forget_drop"], pool.scope(block=drop.block.number))


def _forget_own_logs(writer: Writer, node: Node, blocks: Span) -> None:
    """Drops our own logs, so that they are found again where this node has the older state to date them better.

    A shortfall may have been made good since, and would not be found again. So its reading stays unless it was wrong.
    """

    def is_doubted(log: Log) -> bool:
        if log.topics in (solvency.HOLDINGS, solvency.UNBACKED):
            return holdings.is_disproved(log, writer.deriver.house, node)
        return bool(node.code(log.address, log.block_number - 1))

    own = history.own_logs(writer.store.connection, writer.chain, blocks)
    positions = [log.position for log in own if is_doubted(log)]
    history.drop_logs(writer.store.connection, writer.chain, positions)
