"""What no single log shows: finality, stuck bets and pool balances. Each reads its blocks again before it concludes."""

from functools import partial

from indexer.store import history
from indexer.sync import audit
from indexer.sync.chain_source import ChainSource
from indexer.sync.rereader import NEAR_BLOCKS, Rereader
from indexer.sync.silent import silent_ends
from verifier.books.records import Placement
from verifier.evm.logs import Header, Log

_STUCK_LOOK_AHEAD_BLOCKS = 20_000


def finalize(rereader: Rereader, final: Header) -> None:
    store = rereader.writer.store
    if store.state.final_block < final.number <= store.state.indexed_block:
        rereader.read_again([(store.state.final_block + 1, final.number)], end=final)
        with store.transaction(final_block=final.number, final_hash=final.hash or None, final_time=final.time):
            pass


def report_stuck(rereader: Rereader) -> None:
    writer = rereader.writer
    store, limit = writer.store, writer.plan.settings.stuck_after_seconds
    cursor, reported = store.cursor, history.stuck_positions(store.connection, store.state.id)

    def overdue() -> list[Placement]:
        return [bet for bet in writer.deriver.overdue(cursor.time, limit) if bet.log.position not in reported]

    if blocks := [bet.log.block_number for bet in overdue()]:
        rereader.read_again([(block, min(block + _STUCK_LOOK_AHEAD_BLOCKS, cursor.number)) for block in blocks])
        close_silent(rereader)
    if bets := overdue():
        writer.report(writer.deriver.book.stuck(bets, limit))
        rereader.committed("following", 0, 0)


def close_silent(rereader: Rereader) -> None:
    writer, node = rereader.writer, rereader.reader.node
    store, book = writer.store, writer.deriver.book

    def logs_of(block: int) -> list[Log]:
        return history.logs_between(store.connection, store.state.id, block, block)

    logs = silent_ends(
        writer.deriver, ChainSource(writer.plan.settings, None, node), node, store.cursor.number, logs_of
    )
    if book.batch.findings:  # The rule failed.
        writer.report(book.finish_batch().findings)
    if logs:
        node.confirm([rereader.anchor()])
        writer.add(logs)
        rereader.derive_again()


def audit_pools(rereader: Rereader) -> None:
    writer, node = rereader.writer, rereader.reader.node
    # How far a contract is audited is kept once for all of its vaults, so they are written together.
    checks = [check for vault in writer.deriver.vaults if (check := audit.Audit(vault, writer.store, node)).run()]
    if not checks:
        return None
    drops = [drop for check in checks for drop in check.drops]
    if rereader.read_again([(max(d.earlier_block + 1, d.block.number - NEAR_BLOCKS), d.block.number) for d in drops]):
        return audit_pools(rereader)
    node.confirm([rereader.anchor()])
    findings = [finding for check in checks for finding in check.findings()]
    writer.report(findings, partial(audit.write_all, checks))
    rereader.committed("following", 0, 0)
    return None
