"""Changes to contracts' rates, tables and keepers, in the order of the chain."""

import re

import sqlalchemy as sa

from countroom.reports.filters import conditions
from countroom.reports.period import Period
from countroom.reports.session import Session, report
from countroom.reports.shapes import Json, hex_or_none, iso_time, log_index_or_none
from indexer.store.tables import CHANGES, CONTRACTS, fetch_select
from verifier.books.changes import KINDS
from verifier.errors import InputError, require_choice
from verifier.evm.addresses import parse_address, to_hex

COLUMNS = "chain block_number log_index time tx_hash contract game title kind name old new".split()
_ORDER = CHANGES.c["chain", "block_number", "log_index", "noticed_block", "noticed_log_index", "part"]


@report
def changes(
    session: Session,
    period: Period,
    chain: str | None = None,
    kind: str | None = None,
    contract: str | None = None,
    *,
    limit: int | None = None,
    after: str | None = None,
) -> tuple[list[Json], str | None]:
    """Also returns the `after` of the next page, if there is one."""
    names, column = {each.id: each.name for each in session.chains(chain)}, CHANGES.c
    narrowed = conditions(
        CHANGES,
        names,
        period,
        kind=kind and require_choice("kind", kind, KINDS),
        contract=contract and parse_address(contract),
    )
    is_its_contract = (CONTRACTS.c.chain == column.chain) & (CONTRACTS.c.address == column.contract)
    query = sa.select(CHANGES, CONTRACTS.c.kind.label("game"), CONTRACTS.c.title).join(CONTRACTS, is_its_contract)
    query = query.where(*narrowed)
    if after:
        if not re.fullmatch(r"[0-9]{1,18}(-[0-9]{1,18}){5}", after):
            raise InputError("`after` is not a page marker. Take it from the Link header of the page before.")
        query = query.where(sa.tuple_(*_ORDER) > tuple(map(int, after.split("-"))))
    rows = fetch_select(session.connection, query.order_by(*_ORDER).limit(limit and limit + 1))
    cursor = "-".join(str(rows[limit - 1][each.name]) for each in _ORDER) if limit and len(rows) > limit else None
    shown = [
        row
        | {
            "chain": names[row["chain"]],
            "log_index": log_index_or_none(row["log_index"]),
            "time": iso_time(row["block_time"]),
            "tx_hash": hex_or_none(row["tx_hash"]),
            "contract": to_hex(row["contract"]),
        }
        for row in rows[:limit]
    ]
    return [{name: row[name] for name in COLUMNS} for row in shown], cursor
