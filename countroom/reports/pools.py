"""Each pool's figures, from its first indexed block on."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import groupby

from countroom.reports.period import Period
from countroom.reports.session import Chain, Session, report
from countroom.reports.shapes import Json, amounts, decimal, iso_time
from indexer.store.ledgers import StoredPool, decode_ledger
from indexer.store.sql import statements
from verifier.books.ledger import PARTS, RATIO_SCALE, Ledger, value_of
from verifier.books.statement import Move, earned
from verifier.errors import InputError
from verifier.evm.addresses import checksummed, to_hex

SQL = statements(__file__)
COLUMNS = (
    "chain pool kind currency to_block reconciled assets shares share_price bets volume fee_income luck "
    "settlement_errors unverified fee_income_booked since fee_apr realised_return realised_apr "
    "worst_drawdown symbol decimals"
).split()
HOLDER_COLUMNS = ("chain", "pool", "currency", "holder", "shares", "value", *PARTS[:5], "symbol", "decimals")
_RATES = ("fee_apr", "realised_return", "realised_apr", "worst_drawdown")
YEAR = 365 * 86_400


def stored_pools(session: Session, chain: Chain) -> list[tuple[StoredPool, str, int]]:
    """Each with its kind and start block."""
    return [
        (StoredPool(session.connection, chain.id, address, currency), kind, start_block)
        for address, currency, kind, start_block in session.connection.execute(SQL["pools"], [chain.id]).fetchall()
    ]


def missing_shares(pool: StoredPool, start_block: int) -> InputError:
    return InputError(
        f"The opening balances of {checksummed(pool.address)} are missing: it has shares that no log from its "
        f"start_block ({start_block}) on accounts for, and the node could not give its state before that. "
        "Lower start_block to its deployment, or run `countroom repair` with an archive node."
    )


@report
def pools(session: Session, include_unfinalized: bool = False, chain_name: str | None = None) -> list[Json]:
    rows = []
    for chain, block in session.chains_covering(Period(include_unfinalized=include_unfinalized), chain_name):
        now = (chain.indexed_time if include_unfinalized else chain.final_time) or 0
        for pool, kind, _ in stored_pools(session, chain):
            rows.append(figures_at(session, chain, pool, kind, block, now)[0])
    return rows


def figures_at(
    session: Session, chain: Chain, pool: StoredPool, kind: str, block: int, now: int
) -> tuple[Json, Ledger]:
    """And the ledger that they come from."""
    ledger, reading = pool.ledger_at(block), pool.reading_at(block)
    is_whole = ledger.accounts_for(reading[1]) if reading else pool.knows_all_shares(chain.indexed_block)
    if reading:
        ledger.read(reading[0])
        ledger.supply = reading[1]
    figures = {
        **_identity(session, chain, pool),
        "kind": kind,
        "to_block": block,
        "reconciled": reading is not None,
        "assets": str(ledger.assets),
        "shares": str(ledger.supply),
        "share_price": decimal(Fraction(ledger.assets, ledger.supply)) if ledger.supply > 0 else None,
        "bets": ledger.bets,
        "volume": str(ledger.wagered),
        **amounts(dict(zip(PARTS, ledger.totals, strict=True))),
        "since": iso_time(ledger.opened_at),
        # Without its opening balances, the ledger does not know the capital that earned all this.
        **(_rates(ledger, now) if is_whole and not ledger.lacks_capital else dict.fromkeys(_RATES)),
    }
    return figures, ledger


def _rates(ledger: Ledger, now: int) -> dict[str, str | None]:
    years = Fraction(now - (ledger.opened_at or now), YEAR)
    realised = Fraction(ledger.growth, RATIO_SCALE) - 1
    return {
        "fee_apr": decimal(Fraction(ledger.fee_yield, RATIO_SCALE) / years) if years > 0 else None,
        "realised_return": decimal(realised),
        "realised_apr": decimal(realised / years) if years > 0 else None,
        "worst_drawdown": decimal(Fraction(ledger.worst_drawdown, RATIO_SCALE)),
    }


@report
def holders(session: Session, include_unfinalized: bool = False, chain_name: str | None = None) -> list[Json]:
    """Every holder's part of each vault's results, then a row with no holder for the rest, so that columns add up.

    The rest is rounding dust, what was earned while there were no shares, and the part of holders from before
    `start_block` who have not moved since.
    """
    rows = []
    for chain, block in session.chains_covering(Period(include_unfinalized=include_unfinalized), chain_name):
        for pool, _, start_block in stored_pools(session, chain):
            if not pool.knows_all_shares(chain.indexed_block):
                raise missing_shares(pool, start_block)
            identity = _identity(session, chain, pool)
            rows += [identity | {"holder": holder} | amounts(lines) for holder, lines in _holdings(pool, block)]
    return rows


def _holdings(pool: StoredPool, block: int) -> Iterator[tuple[str | None, dict[str, int]]]:
    ledger = pool.ledger_at(block)
    assets, supply = ledger.totals_by(pool.reading_at(block))
    rest = {"shares": supply, "value": assets, **dict(zip(PARTS, ledger.totals, strict=True))}
    every_move = pool.connection.execute(SQL["every_move"], pool.scope(block=block))
    for holder, own in groupby(every_move, key=lambda row: row[0]):
        opening = pool.opening_shares(holder, ledger)
        if opening is None:
            continue
        moves = [Move(at, shares, decode_ledger(books)) for _, at, shares, books in own]
        shares = opening + sum(move.shares for move in moves)
        lines = {"shares": shares, "value": value_of(shares, assets, supply)} | earned(opening, Ledger(), moves, ledger)
        rest = {name: rest[name] - lines[name] for name in rest}
        yield to_hex(holder), lines
    if ledger.share_changes or ledger.supply:
        yield None, rest


def _identity(session: Session, chain: Chain, pool: StoredPool) -> Json:
    return {"chain": chain.name, "pool": to_hex(pool.address), **session.currency(chain.id, pool.currency)}
