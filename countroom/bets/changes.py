"""Changes to contracts' rates, tables and keepers, in the order of the chain."""

from collections.abc import Iterator
from heapq import merge
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from countroom.bets.questions import Changes
from countroom.pools.holding import first_times
from countroom.reports.filters import conditions
from countroom.reports.paging import Key, Listing, in_order, key_of
from countroom.reports.period import Period
from countroom.reports.session import Chain, Session
from countroom.reports.shapes import Json, place_fields
from indexer.store.database import Row, fetch_value
from indexer.store.tables import CHANGES, CONTRACTS
from verifier.books.changes import KINDS, as_text, kind_of
from verifier.books.contract import Contract
from verifier.errors import require_choice
from verifier.evm.addresses import parse_address
from verifier.evm.logs import MAX_LOG_INDEX

COLUMNS = "chain block_number log_index time tx_hash contract game title kind name old new".split()
_ORDER = tuple(CHANGES.c["chain", "block_number", "log_index", "noticed_block", "noticed_log_index", "part"])
_WAS_READ = """
SELECT EXISTS (SELECT FROM answers WHERE (chain, kind) = (%s, 'call') AND subject > %s AND subject < %s AND data <> '')
"""


def list_changes(session: Session, wanted: Changes, after: str | None = None, *, newest_first: bool = False) -> Listing:
    """Lists the changes that were seen on the chain, merged with those that the configuration sets."""
    chains = {each.id: each for each in session.chains(wanted.chain)}
    kind = wanted.kind and require_choice("kind", wanted.kind, KINDS)
    narrowed = conditions(
        CHANGES, chains, wanted.period, kind=kind, contract=wanted.contract and parse_address(wanted.contract)
    )
    is_its_contract = (CONTRACTS.c.chain == CHANGES.c.chain) & (CONTRACTS.c.address == CHANGES.c.contract)
    query = sa.select(CHANGES, CONTRACTS.c.kind.label("game"), CONTRACTS.c.title).join(CONTRACTS, is_its_contract)
    key = key_of(after, *[int] * len(_ORDER))
    on_chain = in_order(session.connection, query.where(*narrowed), _ORDER, key, newest_first)
    configured = [
        (place, row)
        for place, row in _configured(session, wanted)
        if (not kind or kind == row["kind"])
        and _is_within(row, wanted.period)
        and (not key or (place < key if newest_first else place > key))
    ]
    configured.sort(key=itemgetter(0), reverse=newest_first)
    rows = merge(on_chain, configured, key=itemgetter(0), reverse=newest_first)
    return ((place, _shown(chains[row["chain"]].name, row)) for place, row in rows)


def blind_spots(session: Session, wanted: Changes) -> list[str]:
    """Returns, for each chain, a sentence naming the games whose rates could change without being listed."""
    titles: dict[str, list[str]] = {}
    for chain, contract in _contracts(session, wanted):
        if not (contract.blueprint.is_pool or contract.blueprint.remembers or _was_read(session, chain, contract)):
            titles.setdefault(chain.name, []).append(contract.title)
    return [
        f"countroom cannot see a change to the rates of {', '.join(dict.fromkeys(games))} on {chain}, since it has "
        "read them from no getter and follows no event that sets them. A bet that is paid by other rates is a finding."
        for chain, games in titles.items()
    ]


def _was_read(session: Session, chain: Chain, contract: Contract) -> bool:
    return any(
        fetch_value(session.connection, _WAS_READ, [chain.id, address, address + b"\xff" * 5])
        for address in contract.with_links
    )


def _contracts(session: Session, wanted: Changes) -> Iterator[tuple[Chain, Contract]]:
    address = parse_address(wanted.contract) if wanted.contract else None
    for chain in session.chains(wanted.chain):
        if plan := session.config.plans.get(chain.name):
            yield from ((chain, each) for each in plan.contracts if address in (None, each.address))


def _configured(session: Session, wanted: Changes) -> Iterator[tuple[Key, Row]]:
    """Yields a row for each key of each `[[contracts.rules]]`, placed at the block from which it applies."""
    number = 0
    for chain, contract in _contracts(session, wanted):
        values: dict[str, Any] = {}
        for entry in sorted(contract.settings.rules, key=_from_block):
            block = max(_from_block(entry), contract.settings.start_block)
            [time] = first_times(session, chain.id, [block])
            for name, value in entry.items():
                if name not in ("from_block", "applies_at"):
                    row: Json = {
                        "chain": chain.id,
                        "block_number": block,
                        "log_index": MAX_LOG_INDEX,
                        "block_time": time,
                    }
                    row |= {"tx_hash": None, "contract": contract.address, "game": contract.settings.kind}
                    row |= {"title": contract.title, "kind": kind_of(value), "name": f"{name} (configured)"}
                    yield (chain.id, block, 0, 0, 0, number), row | {"old": values.get(name), "new": as_text(value)}
                    values[name], number = as_text(value), number + 1


def _from_block(entry: dict[str, Any]) -> int:
    return int(entry.get("from_block", 0))


def _is_within(row: Row, period: Period) -> bool:
    """A block that is still to come has no time, and is later than any date."""
    block, time = row["block_number"], row["block_time"]
    if block < (period.from_block or 0) or (period.to_block is not None and block > period.to_block):
        return False
    if time is None:
        return period.before_time is None
    return bool(time >= (period.from_time or 0) and (period.before_time is None or time < period.before_time))


def _shown(chain: str, row: Row) -> Json:
    shown = row | place_fields(chain, row)
    return {name: shown[name] for name in COLUMNS}
