"""Sums of settled bets, as booked and as due."""

from collections.abc import Sequence
from datetime import date, timedelta
from functools import cache
from typing import Any

import sqlalchemy as sa

from countroom.reports.period import Period
from countroom.reports.session import Chain, Session, report
from countroom.reports.shapes import Json
from indexer.store.database import Row
from indexer.store.rows import RUN_BLOCKS, SQL
from indexer.store.tables import BETS, CONTRACTS, SPLIT_TOTALS, TOTALS, as_rows_of, fetch_select
from verifier.errors import require_choice
from verifier.evm.logs import MAX_BLOCK

AMOUNTS = ("wagered", "paid", "lp_fee", "protocol_fee", "paid_due", "lp_fee_due", "protocol_fee_due")
_GROUPINGS = ("day", "month", "game", "recipient")


def parse_grouping(by: str | None) -> list[str]:
    words = {require_choice("grouping", word.strip(), _GROUPINGS) for word in by.split(",")} if by else set()
    return [word for word in _GROUPINGS if word in words]


def columns(by: Sequence[str]) -> list[str]:
    sums = ["booked", "due"] if "recipient" in by else ["bets", *AMOUNTS, "unverified_bets"]
    return ["chain", "currency", *by, *sums, "symbol", "decimals"]


@report
def fees(session: Session, period: Period, by: Sequence[str] = (), chain_name: str | None = None) -> list[Json]:
    keys = tuple(key for key in by if key != "recipient")
    rows = []
    for chain, last_block in session.chains_covering(period, chain_name):
        scope = _scope(session, chain, period, last_block)
        totals = fetch_select(session.connection, _totals(keys), scope)
        shares: dict[tuple[object, ...], list[Row]] = {}
        for share in fetch_select(session.connection, _split_totals(keys), scope):
            shares.setdefault(tuple(share[key] for key in ["currency", *keys]), []).append(share)
        for total in totals:
            group = {"chain": chain.name, **session.currency(chain.id, total["currency"])} | {k: total[k] for k in keys}
            recipients = _recipients(total, shares.get(tuple(total[key] for key in ["currency", *keys]), []))
            if "recipient" in by:
                rows += [group | recipient for recipient in recipients]
            else:
                counts = {"bets": total["bets"], "unverified_bets": total["unverified_bets"]}
                booked = {each["recipient"]: each["booked"] for each in recipients}
                rows.append(group | counts | {name: str(total[name]) for name in AMOUNTS} | {"recipients": booked})
    return rows


@cache
def _totals(keys: tuple[str, ...]) -> sa.SelectBase:
    parts, groups = _parts(TOTALS, SQL["sum_bets"], keys)
    bets = sa.func.sum(parts.c.verified + parts.c.partial + parts.c.mismatched + parts.c.unverifiable)
    sums = [sa.func.sum(parts.c[name]).label(name) for name in ("unverified_bets", *AMOUNTS)]
    query = sa.select(*groups, bets.label("bets"), *sums).group_by(*groups).having(bets > 0)
    return query.order_by(parts.c.currency == b"", *groups)


@cache
def _split_totals(keys: tuple[str, ...]) -> sa.SelectBase:
    parts, groups = _parts(SPLIT_TOTALS, SQL["sum_splits"], (*keys, "recipient"))
    sums = [sa.func.sum(parts.c[name]).label(name) for name in ("fee", "fee_due")]
    return sa.select(*groups, *sums).group_by(*groups).order_by(parts.c.recipient)


def _parts(table: sa.Table, sum_chosen: str, keys: tuple[str, ...]) -> tuple[sa.Subquery, list[sa.ColumnElement[Any]]]:
    """Returns a period's rows of `table`, and the columns to group them by.

    Whole runs of blocks come from the table. Only the partial runs at the period's ends are summed bet by bet.
    """

    def within(block: sa.Column[int], first: str, end: str) -> sa.ColumnElement[bool]:
        is_on_chain = block.table.c.chain == sa.bindparam("chain")
        return is_on_chain & (block >= sa.bindparam(first)) & (block < sa.bindparam(end))

    bets = sa.select(sa.text("*")).select_from(BETS)
    ends = [bets.where(within(BETS.c.block_number, *end)) for end in [("first", "runs_from"), ("runs_end", "end")]]
    whole_runs = table.select().where(within(table.c.first_block, "runs_from", "runs_end"))
    broken_runs = as_rows_of(table, sum_chosen).bindparams(sign=1, is_lead=False, run_blocks=RUN_BLOCKS)
    runs = sa.union_all(whole_runs, broken_runs).add_cte(sa.union_all(*ends).cte("chosen")).subquery()
    midnight = sa.literal(date(1970, 1, 1)) + runs.c.day * sa.literal(timedelta(days=1))
    named = sa.select(
        *(column for column in runs.c if column.name != "day"),
        CONTRACTS.c.kind.label("game"),
        sa.func.to_char(midnight, "YYYY-MM-DD").label("day"),
        sa.func.to_char(midnight, "YYYY-MM").label("month"),
    )
    is_its_contract = (CONTRACTS.c.chain == runs.c.chain) & (CONTRACTS.c.address == runs.c.contract)
    parts = named.join_from(runs, CONTRACTS, is_its_contract).subquery()
    return parts, [parts.c[key] for key in ("currency", *keys)]


def _scope(session: Session, chain: Chain, period: Period, last_block: int) -> dict[str, int]:
    first, end = period.from_block or 0, last_block + 1
    if period.to_block is not None:
        end = min(end, period.to_block + 1)
    if period.from_time is not None:
        block = session.first_bet_block(chain, period.from_time)
        first = end if block is None else block
    if period.before_time is not None and (block := session.first_bet_block(chain, period.before_time)) is not None:
        end = min(end, block)
    if end > chain.indexed_block and first < end and not session.lead(chain):
        end = MAX_BLOCK
    end = max(first, end)
    runs_from = min(-(-first // RUN_BLOCKS) * RUN_BLOCKS, end)
    runs_end = max(end // RUN_BLOCKS * RUN_BLOCKS, runs_from)
    return {"chain": chain.id, "first": first, "runs_from": runs_from, "runs_end": runs_end, "end": end}


def _recipients(total: Row, split: list[Row]) -> list[Json]:
    """Lists the fees by recipient. Whatever left the pool and is not named in `split` went to the protocol."""
    rest = [
        total[column] - sum(s[part] for s in split)
        for column, part in [("protocol_fee", "fee"), ("protocol_fee_due", "fee_due")]
    ]
    shares = [("lp", total["lp_fee"], total["lp_fee_due"]), *((s["recipient"], s["fee"], s["fee_due"]) for s in split)]
    if any(rest) or not split:
        shares.append(("protocol", rest[0], rest[1]))
    return [{"recipient": recipient, "booked": str(booked), "due": str(due)} for recipient, booked, due in shares]
