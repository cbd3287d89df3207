"""A game's latest bets, as the calculator's examples."""

from msgspec import Struct

from countroom.bets.recall import Recall
from countroom.odds.games import Example
from countroom.reports.session import Session, report
from countroom.reports.shapes import Json, iso_time
from indexer.store import history
from indexer.store.database import fetch
from indexer.store.rows import RUN_BLOCKS
from indexer.store.sql import statements
from verifier.books.contract import Contract
from verifier.evm.decoding import Fields

SQL = statements(__file__)
_MOST_BETS = 20


class RealBet(Struct):
    place: str
    """This names the bet in a page's address."""
    shown: Json
    """This holds the bet's time, stake and currency."""
    example: Example


@report
def recent_bets(session: Session, contract: Contract) -> list[RealBet]:
    """Returns the game's latest bets, newest first. They hold only what anyone can read from the chain."""
    bets = []
    for chain in session.chains(contract.settings.chain):
        scope = {"chain": chain.id, "contract": contract.address, "addresses": list(contract.with_links)}
        if not (rows := fetch(session.connection, SQL["latest"], scope | {"run": RUN_BLOCKS, "limit": _MOST_BETS})):
            continue
        last_block = rows[0]["block_number"]
        newest_first = session.connection.execute(SQL["replies"], scope | {"block": last_block}).fetchall()
        replies: dict[bytes, bytes] = dict(reversed(newest_first))
        deriver = Recall(session, chain).blank(last_block)
        for row in rows:
            logs = history.logs_of_block(session.connection, chain.id, row["placed_block"])
            deriver.context.log = log = next(each for each in logs if each.log_index == row["placed_log_index"])
            tx, fields = deriver.games[contract.address].game.tx, deriver.context.fields_of(log)
            if isinstance(tx.args, Fields):
                arguments = dict(zip(tx.args._names, tx.args, strict=True))
                fields = arguments | {"value": tx.value, "sender": tx.sender} | fields
            currency = session.currency(chain.id, row["currency"])
            plain_fields = {name: _plain(value) for name, value in fields.items()}
            example = Example(plain_fields, replies, row["stake"], currency["decimals"] or 0)
            shown = currency | {"time": iso_time(row["block_time"]), "stake": str(row["stake"])}
            bets.append(RealBet(f"{log.block_number}-{log.log_index}", shown, example))
    return bets


def _plain(value: object) -> object:
    """Turns structs into tuples, since a struct's class is made as it is decoded and cannot go to another process."""
    return tuple(map(_plain, value)) if isinstance(value, list | tuple) else value
