"""A statement as its reader needs it: the gain and return, any loss by name, and what the index does not know."""

from bisect import bisect_left, bisect_right
from fractions import Fraction
from operator import itemgetter

from countroom.pools import coverage, discretion
from countroom.pools.figures import stored_pools
from countroom.pools.holding import Holding, first_times
from countroom.pools.lines import EARNINGS, LOSS_OF_FINDING, by_pool
from countroom.pools.statement import statement
from countroom.reports.period import Period
from countroom.reports.session import Session, report
from countroom.reports.shapes import Json, decimal, iso_time
from verifier.books.pools.statement import FLOWS
from verifier.evm.addresses import parse_address, to_hex

Dated = list[tuple[int, int]]
"""Each item is a block's number and an amount."""


@report
def lp_report(
    session: Session,
    address: str,
    period: Period,
    by: str | None = None,
    chain_name: str | None = None,
    *,
    is_discreet: bool = False,
) -> Json:
    """Builds an LP's statement. `is_discreet` is for a reader who must not be able to locate a bug."""
    result = statement(session, address, period, by, chain_name)
    chains = {chain.name: chain for chain in session.chains(chain_name)}
    for (name, pool, _), entries in by_pool(result["pools"]).items():
        chain = chains[name]
        _add_figures(Holding(session, address, entries), entries)
        times = first_times(session, chain.id, [entry["from_block"] for entry in entries])
        for entry, time in zip(entries, times, strict=True):
            entry["from_time"] = min(filter(None, (iso_time(time), entry["to_time"])), default=None)
            if entry["from_block"] > entry["to_block"] and period.from_time is not None and period.before_time:
                entry["from_time"], entry["to_time"] = iso_time(period.from_time), iso_time(period.before_time - 1)
        if is_discreet:
            start_block = min(start for each, _, start in stored_pools(session, chain) if to_hex(each.address) == pool)
            discretion.withhold(entries, period, by, chain, start_block)
    missing = coverage.missing(session, period, chain_name)
    if not result["pools"]:
        missing += coverage.not_yet_final(session, parse_address(address), period, chain_name)
    return {"address": result["address"], "missing": missing, "pools": result["pools"]}


def _add_figures(holding: Holding, entries: list[Json]) -> None:
    flows = holding.flows() if any(int(entry[line]) for entry in entries for line in FLOWS) else []
    losses = {name: sorted(holding.losses(kind)) for kind, name in LOSS_OF_FINDING.items()}
    for entry in entries:
        gain = sum(int(entry[line]) for line in EARNINGS)
        capital = _average_capital(entry, _within(flows, entry))
        entry |= {
            "gain": str(gain),
            "return": decimal(gain / capital) if capital > 0 else None,
            **{name: str(sum(amount for _, amount in _within(each, entry))) for name, each in losses.items()},
            "withheld": False,
        }


def _within(amounts: Dated, entry: Json) -> Dated:
    first = bisect_left(amounts, entry["from_block"], key=itemgetter(0))
    return amounts[first : bisect_right(amounts, entry["to_block"], key=itemgetter(0))]


def _average_capital(entry: Json, flows: Dated) -> Fraction:
    """Returns the average capital by the Modified Dietz method, weighted by blocks.

    Blocks before a first deposit or after a full exit had no capital, and do not count.
    """
    opening = int(entry["opening_value"])
    start = flows[0][0] if flows and not opening else entry["from_block"] - 1
    end = flows[-1][0] if flows and not int(entry["closing_shares"]) else entry["to_block"]
    if end <= start:
        return Fraction(opening + sum(max(amount, 0) for _, amount in flows))
    return opening + Fraction(sum(amount * (end - block) for block, amount in flows), end - start)
