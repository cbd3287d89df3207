"""What a pool stands to lose, at the recent mix of its bets."""

from fractions import Fraction

from msgspec import Struct

from countroom.reports.session import Chain, Session
from countroom.reports.shapes import Json, decimal
from indexer.store.database import fetch
from indexer.store.ledgers import StoredPool
from indexer.store.sql import statements
from verifier.books.pools.ledger import Ledger
from verifier.evm.logs import DAY
from verifier.odds.bad_month import loss_exceeded

SQL = statements(__file__)
MONTH = 30 * DAY
MOST_BETS = 10_000
COLUMNS = ("largest_payout", "bad_month")


class Risk(Struct):
    """Amounts are in base units."""

    largest_payout: int
    """This is the most that one recent bet could have won, before fees."""
    bad_month: int
    """One month in a hundred would lose more than this."""
    bets: int
    unpriced_bets: int
    """This counts those of the `bets` whose chances are not known, and whose risk is left out."""
    bets_a_month: int


def risk_of(session: Session, chain: Chain, pool: StoredPool, ledger: Ledger, block: int, now: int) -> Risk | None:
    """Estimates the risk from the latest bets of the month up to this block. Returns None if none has known chances."""
    first = session.first_bet_block(chain, now - MONTH) if ledger.bets else None
    if first is None:
        return None
    count = min(ledger.bets - pool.ledger_at(first - 1).bets, MOST_BETS)  # The search can stop once it has them.
    sizes = fetch(session.connection, SQL["recent_bets"], pool.scope(first=first, last=block, limit=max(count, 0)))
    bets, priced, income, variance = (
        sum(size[name] or 0 for size in sizes) for name in ("bets", "priced", "income", "variance")
    )
    if not priced:
        return None
    if bets == MOST_BETS:
        seconds = max(now - min(size["since"] for size in sizes), 1)
    else:  # A pool's first hours say little of its pace, so they count as a whole day.
        seconds = min(max(now - (ledger.opened_at or 0), DAY), MONTH)
    pace = MONTH / seconds
    jumps = [(size["cost_of_wins"] / size["wins"], size["wins"] * pace) for size in sizes if size["wins"]]
    return Risk(
        largest_payout=max(size["largest_payout"] or 0 for size in sizes),
        bad_month=round(loss_exceeded(income * pace, variance * pace, jumps)),
        bets=bets,
        unpriced_bets=bets - priced,
        bets_a_month=round(bets * pace),
    )


def as_fractions(risk: Risk | None, assets: int) -> Json:
    """Returns the risk as fractions of the pool's assets. A payout can exceed all of them, and a fall cannot."""
    if not risk or assets <= 0:
        return dict.fromkeys(COLUMNS)
    return {
        "largest_payout": decimal(Fraction(risk.largest_payout, assets)),
        "bad_month": decimal(Fraction(min(risk.bad_month, assets), assets), 6),
    }
