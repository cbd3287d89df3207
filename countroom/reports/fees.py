"""Sums of settled bets, as booked and as due."""

from collections.abc import Sequence

from countroom.reports.period import Period
from countroom.reports.session import Chain, Session, report
from countroom.reports.shapes import Json
from indexer.store.database import Row, fetch
from indexer.store.sql import statements
from verifier.errors import require_choice
from verifier.evm.logs import MAX_BLOCK

SQL = statements(__file__)
AMOUNTS = ("wagered", "paid", "lp_fee", "protocol_fee", "paid_due", "lp_fee_due", "protocol_fee_due")
_RUN = 16_384
"""Blocks to a row of `totals`. Only the broken runs at a period's ends are summed bet by bet."""
_GROUPINGS = ("day", "month", "game", "recipient")


def parse_grouping(by: str | None) -> list[str]:
    words = {require_choice("grouping", word.strip(), _GROUPINGS) for word in by.split(",")} if by else set()
    return [word for word in _GROUPINGS if word in words]


def columns(by: Sequence[str]) -> list[str]:
    sums = ["booked", "due"] if "recipient" in by else ["bets", *AMOUNTS, "unverified_bets"]
    return ["chain", "currency", *by, *sums, "symbol", "decimals"]


@report
def fees(session: Session, period: Period, by: Sequence[str] = (), chain_name: str | None = None) -> list[Json]:
    keys = [key for key in by if key != "recipient"]
    rows = []
    for chain, last_block in session.chains_covering(period, chain_name):
        scope = _scope(session, chain, period, last_block)
        totals = _sums(session, "totals", keys, scope)
        shares: dict[tuple[object, ...], list[Row]] = {}
        for share in _sums(session, "split_totals", keys, scope) if "recipient" in by else []:
            shares.setdefault(tuple(share[key] for key in ["currency", *keys]), []).append(share)
        for total in totals:
            group = {"chain": chain.name, **session.currency(chain.id, total["currency"])} | {k: total[k] for k in keys}
            if "recipient" in by:
                split = shares.get(tuple(total[key] for key in ["currency", *keys]), [])
                rows += [group | recipient for recipient in _recipients(total, split)]
            else:
                counts = {"bets": total["bets"], "unverified_bets": total["unverified_bets"]}
                rows.append(group | counts | {name: str(total[name]) for name in AMOUNTS})
    return rows


def _sums(session: Session, name: str, keys: list[str], scope: dict[str, int]) -> list[Row]:
    return fetch(session.connection, SQL[name].format(keys="".join(f", {key}" for key in keys)), scope)


def _scope(session: Session, chain: Chain, period: Period, last_block: int) -> dict[str, int]:
    first, end = period.from_block or 0, last_block + 1
    if period.to_block is not None:
        end = min(end, period.to_block + 1)
    if period.from_time is not None:
        first = end if (block := session.first_bet_block(chain, period.from_time)) is None else block
    if period.before_time is not None and (block := session.first_bet_block(chain, period.before_time)) is not None:
        end = min(end, block)
    if end > chain.indexed_block and first < end:
        end = MAX_BLOCK
    runs_from = min(-(-first // _RUN) * _RUN, end)
    runs_end = max(end // _RUN * _RUN, runs_from)
    return {"chain": chain.id, "first": first, "runs_from": runs_from, "runs_end": runs_end, "end": end}


def _recipients(total: Row, split: list[Row]) -> list[Json]:
    """What `split` does not name of the fees that left the pool went to the protocol."""
    rest = [
        total[column] - sum(s[part] for s in split)
        for column, part in [("protocol_fee", "fee"), ("protocol_fee_due", "fee_due")]
    ]
    shares = [("lp", total["lp_fee"], total["lp_fee_due"]), *((s["recipient"], s["fee"], s["fee_due"]) for s in split)]
    shares += [("protocol", rest[0], rest[1])] if any(rest) or not split else []
    return [{"recipient": recipient, "booked": str(booked), "due": str(due)} for recipient, booked, due in shares]
