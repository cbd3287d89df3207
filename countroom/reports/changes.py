"""Changes to contracts' rates, tables and keepers, in the order of the chain."""

import sqlalchemy as sa

from countroom.reports.filters import conditions
from countroom.reports.paging import Listing, in_order, key_of
from countroom.reports.period import Period
from countroom.reports.session import Session
from countroom.reports.shapes import Json, place_fields
from indexer.store.database import Row
from indexer.store.tables import CHANGES, CONTRACTS
from verifier.books.changes import KINDS
from verifier.errors import require_choice
from verifier.evm.addresses import parse_address

COLUMNS = "chain block_number log_index time tx_hash contract game title kind name old new".split()
_ORDER = tuple(CHANGES.c["chain", "block_number", "log_index", "noticed_block", "noticed_log_index", "part"])


def list_changes(
    session: Session,
    period: Period,
    chain: str | None = None,
    kind: str | None = None,
    contract: str | None = None,
    after: str | None = None,
    *,
    newest_first: bool = False,
) -> Listing:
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
    key = key_of(after, *[int] * len(_ORDER))
    rows = in_order(session.connection, query.where(*narrowed), _ORDER, key, newest_first)
    return ((place, _shown(names[row["chain"]], row)) for place, row in rows)


def _shown(chain: str, row: Row) -> Json:
    shown = row | place_fields(chain, row)
    return {name: shown[name] for name in COLUMNS}
