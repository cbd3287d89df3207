"""A game's latest bet, as the calculator's example."""

from countroom.reports.odds_games import Example
from countroom.reports.recall import Recall
from countroom.reports.session import Session, report
from indexer.store import history
from indexer.store.rows import RUN_BLOCKS
from indexer.store.sql import statements
from verifier.books.contract import Contract
from verifier.evm.decoding import Fields

SQL = statements(__file__)


@report
def latest_example(session: Session, contract: Contract) -> Example:
    """It holds only what anyone can read from the chain."""
    for chain in session.chains(contract.settings.chain):
        scope = {"chain": chain.id, "contract": contract.address, "addresses": list(contract.with_links)}
        scope["run_blocks"] = RUN_BLOCKS
        for block, *placed_at in session.connection.execute(SQL["latest_bet"], scope).fetchall():
            logs = history.logs_of_block(session.connection, chain.id, placed_at[0])
            deriver = Recall(session, chain).blank(block)
            deriver.context.log = log = next(each for each in logs if each.log_index == placed_at[1])
            tx, fields = deriver.games[contract.address].game.tx, deriver.context.fields_of(log)
            if isinstance(tx.args, Fields):
                fields = (
                    dict(zip(tx.args._names, tx.args, strict=True)) | {"value": tx.value, "sender": tx.sender} | fields
                )
            replies = session.connection.execute(SQL["replies"], scope | {"block": block}).fetchall()
            return Example({name: _plain(value) for name, value in fields.items()}, dict(reversed(replies)))
    return Example()


def _plain(value: object) -> object:
    """A struct's class is made as it is decoded, and cannot be sent to another process."""
    return tuple(map(_plain, value)) if isinstance(value, list | tuple) else value
