"""Each pool's figures, from its first indexed block on."""

from collections.abc import Iterator
from copy import copy
from fractions import Fraction
from itertools import groupby
from math import log10

from countroom.pools.holding import pool_losses
from countroom.pools.lines import LOSS
from countroom.pools.risk import Risk, as_fractions, risk_of
from countroom.reports.period import Period
from countroom.reports.session import Chain, Session, report
from countroom.reports.shapes import Json, amounts, decimal, iso_time
from indexer.store.ledgers import StoredPool, decode_ledger
from indexer.store.sql import statements
from verifier.books.pools.ledger import PARTS, RATIO_SCALE, SHARE_SCALE, Ledger, value_of
from verifier.books.pools.statement import Cut, Move, earned
from verifier.errors import InputError
from verifier.evm.addresses import checksummed, parse_address, to_hex
from verifier.evm.logs import DAY

SQL = statements(__file__)
COLUMNS = (
    "chain pool kind currency to_block reconciled assets shares share_price bets volume fee_income luck "
    "settlement_errors unverified fee_income_booked since fee_apr realised_return realised_apr "
    "worst_drawdown symbol decimals share_decimals largest_payout bad_month"
).split()
HOLDER_COLUMNS = ("chain", "pool", "currency", "holder", "shares", "value", *PARTS[:5], "symbol", "decimals")
_RATES = ("fee_apr", "realised_return", "realised_apr", "worst_drawdown")
_YEAR = 365 * DAY


def stored_pools(session: Session, chain: Chain) -> list[tuple[StoredPool, str, int]]:
    """Returns the chain's pools, each with its kind and start block."""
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
def pools(
    session: Session, include_unfinalized: bool = False, chain_name: str | None = None, *, with_risk: bool = True
) -> list[Json]:
    rows = []
    for chain, block in session.chains_covering(Period(include_unfinalized=include_unfinalized), chain_name):
        now = (chain.indexed_time if include_unfinalized else chain.final_time) or 0
        for pool, kind, _ in stored_pools(session, chain):
            cut = cut_at(pool, block)
            row = figures_at(session, chain, pool, kind, cut, now) | loss_between(pool, 0, block)
            add_risk(row, risk_of(session, chain, pool, cut.ledger, block, now) if with_risk else None)
            rows.append(row)
    return rows


def loss_between(pool: StoredPool, first_block: int, last_block: int) -> Json:
    return {LOSS: str(-sum(amount for _, amount in pool_losses(pool, first_block, last_block)))}


def add_risk(row: Json, risk: Risk | None) -> None:
    """Adds the risk to a row as fractions of the pool's assets. It is unknown if the opening balances are."""
    row["risk"] = as_fractions(risk, 0 if row["realised_return"] is None else int(row["assets"]))


def flat(row: Json) -> Json:
    """Flattens a row of `pools` for CSV."""
    risk: Json = row.get("risk") or as_fractions(None, 0)
    return row | risk


def cut_at(pool: StoredPool, block_number: int) -> Cut:
    return cut_of(pool, block_number, pool.ledger_at(block_number), pool.reading_at(block_number))


def cut_of(pool: StoredPool, block_number: int, ledger: Ledger, reading: tuple[int, int] | None) -> Cut:
    if reading is None:
        pool.bear_known_loss(ledger, block_number)
    return Cut(block_number, ledger, reading)


def as_read(cut: Cut) -> Ledger:
    """Returns a copy of the ledger, brought level with the pool's own getters where those were read."""
    ledger = copy(cut.ledger)
    if cut.reading:
        ledger.read(cut.reading[0])
        ledger.supply = cut.reading[1]
    return ledger


def share_price(ledger: Ledger) -> str | None:
    """Returns the assets per share, both in base units. A price far below 1 gets more places, to keep its digits."""
    if ledger.supply <= 0:
        return None
    leading_zeros = len(str(ledger.supply // max(ledger.assets, 1))) - 1
    return decimal(Fraction(ledger.assets, ledger.supply), 18 + (leading_zeros if ledger.assets > 0 else 0))


def share_decimals(session: Session, pool: StoredPool, ledger: Ledger) -> int | None:
    """Returns the pool's own `decimals()`. A pool with none is taken to have opened at about a token for a share."""
    if ledger.owner or not (ledger.supply or ledger.share_changes):
        return None
    of_shares, of_currency = (session.currency(pool.chain, each)["decimals"] for each in (pool.address, pool.currency))
    if of_shares is None and of_currency is not None and ledger.founding_price > 0:
        of_shares = max(of_currency + round(log10(SHARE_SCALE) - log10(ledger.founding_price)), 0)
    decimals: int | None = of_shares
    return decimals


def yearly(rate: Fraction, seconds: int) -> str | None:
    """Scales a rate to a year. Returns None for less than a day, which says too little about a year."""
    return decimal(rate * _YEAR / seconds) if seconds >= DAY else None


def has_all_shares(chain: Chain, pool: StoredPool, cut: Cut) -> bool:
    """Says whether the logs and the opening reading account for the pool's supply."""
    return cut.ledger.accounts_for(cut.reading[1]) if cut.reading else pool.knows_all_shares(chain.indexed_block)


def figures_at(session: Session, chain: Chain, pool: StoredPool, kind: str, cut: Cut, now: int) -> Json:
    ledger, is_whole = as_read(cut), has_all_shares(chain, pool, cut)
    return {
        **_identity(session, chain, pool),
        "kind": kind,
        "to_block": cut.block_number,
        "reconciled": cut.reading is not None,
        "assets": str(ledger.assets),
        "shares": str(ledger.supply),
        "share_decimals": share_decimals(session, pool, ledger),
        "share_price": share_price(ledger),
        "bets": ledger.bets,
        "volume": str(ledger.wagered),
        **amounts(dict(zip(PARTS, ledger.totals, strict=True))),
        "since": iso_time(ledger.opened_at),
        # Without its opening balances, the ledger does not know the capital that earned all this.
        **(_rates(ledger, now) if is_whole and not ledger.lacks_capital else dict.fromkeys(_RATES)),
    }


def _rates(ledger: Ledger, now: int) -> dict[str, str | None]:
    seconds = now - (ledger.opened_at or now)
    realised = Fraction(ledger.growth, RATIO_SCALE) - 1
    return {
        "fee_apr": yearly(Fraction(ledger.fee_yield, RATIO_SCALE), seconds),
        "realised_return": decimal(realised),
        "realised_apr": yearly(realised, seconds),
        "worst_drawdown": decimal(Fraction(ledger.worst_drawdown, RATIO_SCALE)),
    }


@report
def holders(session: Session, include_unfinalized: bool = False, chain_name: str | None = None) -> list[Json]:
    """Lists every holder's part of each vault's results, then a row with no holder for the rest, so columns add up.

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


@report
def largest_holders(session: Session, figures: Json, first: int, count: int) -> tuple[list[Json], int]:
    """Returns a page of the holders for a row of `pools`, largest first, and how many holders there are."""
    [chain] = session.chains(figures["chain"])
    pool = StoredPool(session.connection, chain.id, parse_address(figures["pool"]), parse_address(figures["currency"]))
    cut = cut_at(pool, figures["to_block"])
    assets, supply = cut.ledger.totals_by(cut.reading)
    held: dict[bytes, int] = dict(pool.connection.execute(SQL["shares_moved"], pool.scope(block=cut.block_number)))
    if cut.ledger.opening_supply:
        for holder, shares in pool.connection.execute(SQL["opening_shares"], pool.scope()):
            held[holder] = held.get(holder, 0) + int.from_bytes(shares[:32])
    ranked = sorted((-shares, holder) for holder, shares in held.items() if shares > 0 and supply > 0)
    return [
        {
            "holder": to_hex(holder),
            **amounts({"shares": held[holder], "value": value_of(held[holder], assets, supply)}),
            "part": decimal(Fraction(held[holder], supply)),
        }
        for _, holder in ranked[first : first + count]
    ], len(ranked)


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
