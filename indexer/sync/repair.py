"""Fetches a range again, asks again what the node could not answer, and says what that changed."""

from typing import Any

from indexer.node.client import ChainMovedError
from indexer.store import answers, chain, gaps, history
from indexer.store.chain import ChainStore
from indexer.store.gaps import Span
from indexer.sync import disputes
from indexer.sync.periodic_checks import PeriodicChecks
from indexer.sync.rereader import Rereader
from indexer.sync.writer import Writer
from verifier.errors import InputError


def repair_range(rereader: Rereader, checks: PeriodicChecks, first_block: int, last_block: int) -> dict[str, Any]:
    plan, store, node = rereader.writer.plan, rereader.writer.store, rereader.reader.node
    if last_block > store.state.indexed_block:
        raise InputError(f"{plan.name} is indexed only to block {store.state.indexed_block}. Lower --to-block.")
    anchor = node.header(last_block)
    steps = rereader.reader.steps(plan.starts, first_block, last_block, anchor, is_final=True)
    found = [log for step in steps for log in rereader.writer.unseen(step.logs)]

    # A daemon has moved the cursor by now, and would every time. So take a turn, and go on from where it is.
    connection = store.connection
    with chain.turn(connection, plan.name) as state:
        left = gaps.without(gaps.of_chain(connection, state.id), [(first_block, last_block)])
        gaps.replace(connection, state.id, left)
        writer = Writer(
            plan,
            ChainStore(connection, state),
            node,
            doubt=disputes.doubt_of(connection, state.id, first_block, last_block),
        )
        if state.rules_hash != plan.rules_hash or state.is_stale or state.indexed_block < last_block:
            raise ChainMovedError(f"Another process keeps changing what is stored of {plan.name}.")
        node.confirm([anchor, writer.store.cursor])
        scope = connection, state.id, first_block, last_block, state.indexed_block
        before = history.census(*scope)
        writer.add(writer.unseen(found))
        answers.forget_refusals(connection, state.id, first_block, last_block)
        with connection.transaction():
            disputes.read_pools_again(writer, node, first_block, last_block)
            disputes.forget_own_logs(writer, node, first_block, last_block)
        derive_from = writer.store.state.derive_from
        writer.derive_again(first_block if derive_from is None else min(first_block, derive_from), rereader.progress)
        if state.lead_block is None:
            for run in _runs_before_gaps(writer, first_block, last_block):
                checks.auditor.audit_run(writer, run, first_block)
            checks.audit_now(Rereader(writer, rereader.reader, rereader.progress, rereader.committed))
        checks.retract_emptied(writer)
        return history.census(*scope).changes_since(before)


def _runs_before_gaps(writer: Writer, first_block: int, last_block: int) -> list[Span]:
    """Those that hold any of these blocks. The usual audit never crosses a gap, and so covers only the last run."""
    runs = gaps.without([(writer.plan.first_block, writer.gaps[-1][0] - 1)], writer.gaps) if writer.gaps else []
    return [run for run in runs if run[0] <= last_block and first_block <= run[1]]
