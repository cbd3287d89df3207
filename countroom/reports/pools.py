"""Each pool's figures, from its first indexed block on."""

from fractions import Fraction
from itertools import groupby

from countroom.reports.period import Period
from countroom.reports.session import Chain, Session, report
from countroom.reports.shapes import Json, decimal, iso_time
from indexer.addresses import to_hex
from indexer.store.ledgers import StoredPool, decode_ledger
from indexer.store.sql import statements
from verifier.ledger import PARTS, RATIO_SCALE, Ledger, value_of
from verifier.statement import Move, earned

SQL = statements(__file__)
COLUMNS = (
    "chain pool kind currency to_block reconciled assets shares share_price bets volume fee_income luck "
    "settlement_errors unverified fee_income_booked since fee_apr realised_return realised_apr "
    "worst_drawdown symbol decimals"
).split()
HOLDER_COLUMNS = ("chain", "pool", "currency", "holder", "shares", "value", *PARTS, "symbol", "decimals")
_YEAR = 365 * 86_400


def stored_pools(session: Session, chain: Chain) -> list[tuple[StoredPool, str, int]]:
    """Each with its kind and start block."""
    rows = session.connection.execute(SQL["pools"], [chain.id]).fetchall()
    return [(StoredPool(session.connection, chain.id, row[0], row[1]), row[2], row[3]) for row in rows]


@report
def pools(session: Session, include_unfinalized: bool = False, chain_name: str | None = None) -> list[Json]:
    rows = []
    for chain, block in session.chains_covering(Period(include_unfinalized=include_unfinalized), chain_name):
        now = (chain.indexed_time if include_unfinalized else chain.final_time) or 0
        for pool, kind, _ in stored_pools(session, chain):
            ledger, reading = pool.ledger_at(block), pool.reading_at(block)
            if reading:
                ledger.revalue(reading[0])
                ledger.supply = reading[1]
            years = Fraction(now - (ledger.opened_at or now), _YEAR)
            realised = Fraction(ledger.growth, RATIO_SCALE) - 1
            rows.append(
                _identity(session, chain, pool)
                | {"kind": kind, "to_block": block, "reconciled": reading is not None}
                | {"assets": str(ledger.assets), "shares": str(ledger.supply), "bets": ledger.bets}
                | {"share_price": decimal(Fraction(ledger.assets, ledger.supply)) if ledger.supply > 0 else None}
                | {"volume": str(ledger.wagered), **dict(zip(PARTS, map(str, ledger.totals), strict=True))}
                | {
                    "since": iso_time(ledger.opened_at),
                    "fee_apr": decimal(Fraction(ledger.fee_yield, RATIO_SCALE) / years) if years > 0 else None,
                    "realised_return": decimal(realised),
                    "realised_apr": decimal(realised / years) if years > 0 else None,
                    "worst_drawdown": decimal(Fraction(ledger.worst_drawdown, RATIO_SCALE)),
                }
            )
    return rows


@report
def holders(session: Session, include_unfinalized: bool = False, chain_name: str | None = None) -> list[Json]:
    """Every holder's part of each vault's results, then a row with no holder for the rest, so that columns add up.

    The rest is rounding dust, and anything earned by shares from before `start_block` or while there were none.
    """
    rows = []
    for chain, block in session.chains_covering(Period(include_unfinalized=include_unfinalized), chain_name):
        for pool, _, _ in stored_pools(session, chain):
            ledger, identity = pool.ledger_at(block), _identity(session, chain, pool)
            assets, supply = pool.reading_at(block) or (ledger.assets, ledger.supply)
            rest = {"shares": supply, "value": assets, **dict(zip(PARTS, ledger.totals, strict=True))}
            every_move = session.connection.execute(SQL["every_move"], pool.scope(block=block))
            for holder, own in groupby(every_move, key=lambda row: row[0]):
                moves = [Move(0, shares, None, 0, decode_ledger(books).per_share) for _, shares, books in own]
                opening = pool.opening_shares(holder, ledger) or 0
                shares = opening + sum(move.shares for move in moves)
                lines = {"shares": shares, "value": value_of(shares, assets, supply)} | earned(
                    opening, Ledger(), moves, ledger
                )
                rest = {name: rest[name] - lines[name] for name in rest}
                rows.append(identity | {"holder": to_hex(holder)} | {name: str(lines[name]) for name in lines})
            if ledger.share_changes or ledger.supply:
                rows.append(identity | {"holder": None} | {name: str(rest[name]) for name in rest})
    return rows


def _identity(session: Session, chain: Chain, pool: StoredPool) -> Json:
    return {"chain": chain.name, "pool": to_hex(pool.address), **session.currency(chain.id, pool.currency)}
