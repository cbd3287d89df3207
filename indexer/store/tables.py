"""SQLAlchemy Core, for queries assembled from filters or groupings. The migrations define the schema.

Importing this takes about 0.2 s, so `sync` and the other quick commands keep to fixed statements.
"""

import re
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.dialects.postgresql.base import PGDialect

from indexer.store.database import Connection, Row, fetch

METADATA = sa.MetaData()
# psycopg's own dialect casts each value to its column's type, which fails for a filter beyond that type's range.
_DIALECT = PGDialect(paramstyle="pyformat")  # type: ignore[no-untyped-call]


def _table(name: str, *groups: tuple[str, Any]) -> sa.Table:
    return sa.Table(name, METADATA, *(sa.Column(column, type_) for names, type_ in groups for column in names.split()))


CONTRACTS = _table("contracts", ("chain", sa.SmallInteger), ("address", sa.LargeBinary), ("kind title", sa.Text))
_AT_LOG = ("chain", sa.SmallInteger), ("block_number", sa.BigInteger), ("log_index", sa.Integer)
LOGS = _table("logs", *_AT_LOG, ("block_time", sa.BigInteger))
PENDING = _table("pending", *_AT_LOG, ("part", sa.Integer))
BETS = _table(
    "bets",
    *_AT_LOG,
    ("part rounds placed_log_index placed_part", sa.Integer),
    ("block_time placed_block", sa.BigInteger),
    ("tx_hash contract player currency", sa.LargeBinary),
    ("status reason draw_reason cash_reason", sa.Text),
    ("has_due draw_ok amounts_ok cash_ok", sa.Boolean),
    ("wagered paid paid_due lp_fee protocol_fee arrived staked refunded", sa.Numeric),
)
FINDINGS = _table(
    "findings",
    *_AT_LOG,
    ("block_time incident", sa.BigInteger),
    ("id tx_hash contract player currency", sa.LargeBinary),
    ("game kind severity message", sa.Text),
    ("expected actual", JSONB),
)
CHANGES = _table(
    "changes",
    *_AT_LOG,
    ("noticed_log_index part", sa.Integer),
    ("noticed_block block_time", sa.BigInteger),
    ("tx_hash contract", sa.LargeBinary),
    ("kind name old new", sa.Text),
)
# These two are whole and in the database's order, since `as_rows_of` names columns by position.
_RUN_KEY = (
    ("chain", sa.SmallInteger),
    ("first_block", sa.BigInteger),
    ("day", sa.Integer),
    ("contract currency", sa.LargeBinary),
)
TOTALS = _table(
    "totals",
    *_RUN_KEY,
    ("verified mismatched unverifiable refunded unverified_bets rounds", sa.BigInteger),
    ("wagered paid lp_fee protocol_fee paid_due lp_fee_due protocol_fee_due", sa.Numeric),
    ("draw_passed draw_failed amounts_passed amounts_failed cash_passed cash_failed partial", sa.BigInteger),
    ("unchecked_paid", sa.Numeric),
    ("lack", sa.Text),
    ("is_lead", sa.Boolean),
)
SPLIT_TOTALS = _table(
    "split_totals",
    *_RUN_KEY,
    ("recipient", sa.Text),
    ("bets", sa.BigInteger),
    ("fee fee_due", sa.Numeric),
    ("is_lead", sa.Boolean),
)


def as_rows_of(table: sa.Table, statement: str) -> sa.TextualSelect:
    """Wraps a SELECT from a `.sql` file for use inside a Core query."""
    return sa.text(re.sub(r"%\((\w+)\)s", r":\1", statement)).columns(*table.columns)


def fetch_select(connection: Connection, query: sa.SelectBase, parameters: Row | None = None) -> list[Row]:
    """Runs a Core query, with values passed to and from psycopg unconverted. A query that is kept is compiled once."""
    text, values = _compile(query)
    return fetch(connection, text, values | (parameters or {}))


@lru_cache(maxsize=128)
def _compile(query: sa.SelectBase) -> tuple[str, Row]:
    compiled = query.compile(dialect=_DIALECT, compile_kwargs={"render_postcompile": True})
    return str(compiled), dict(compiled.params)
