"""What no single log shows: finality, stuck bets and pool balances. Each reads its blocks again before it concludes."""

from indexer.store import history
from indexer.sync import audit
from indexer.sync.rereader import NEAR_BLOCKS, Rereader
from verifier.books.records import Placement
from verifier.books.verdict import Fault
from verifier.evm.logs import Header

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
        bets = writer.deriver.book.open_bets()
        return [bet for bet in bets if bet.log.block_time + limit <= cursor.time and bet.log.position not in reported]

    blocks = [bet.log.block_number for bet in overdue()]
    rereader.read_again([(block, min(block + _STUCK_LOOK_AHEAD_BLOCKS, cursor.number)) for block in blocks])
    book, template = writer.deriver.book, f"has not settled a bet of {{}} within {limit:,} s"
    if bets := overdue():
        writer.report(
            [book.finding(b.contract, b.log, Fault("stuck", template, (b.staked,)), b.player, b.currency) for b in bets]
        )
        rereader.committed("following", 0, 0)


def audit_pools(rereader: Rereader) -> None:
    writer, node = rereader.writer, rereader.reader.node
    for vault in audit.vaults(writer.deriver):
        check = audit.Audit(vault, writer.store, node)
        if not check.run():
            continue
        spans = [(max(d.earlier_block + 1, d.block.number - NEAR_BLOCKS), d.block.number) for d in check.drops]
        if rereader.read_again(spans):
            return audit_pools(rereader)
        node.confirm([rereader.anchor()])
        writer.report(check.findings(), check.write)
        rereader.committed("following", 0, 0)
    return None
