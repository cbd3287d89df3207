"""One chain's row and its contracts: what the configuration says of it, and which daemon follows it."""

from collections.abc import Collection, Mapping

from indexer.settings import ChainSettings
from indexer.store import segments
from indexer.store.database import Connection, fetch, fetch_value
from indexer.store.segments import SegmentStore
from indexer.store.sql import statements
from verifier.books.contract import Contract
from verifier.books.derive import VERSION
from verifier.errors import InputError
from verifier.evm.tokens import NATIVE

SQL = statements(__file__)
_DAEMON_SEEN_SECONDS = 60


def id_of(connection: Connection, name: str) -> int | None:
    chain: int | None = fetch_value(connection, "SELECT id FROM chains WHERE name = %s", [name])
    return chain


def stored_addresses(connection: Connection, name: str) -> set[bytes]:
    query = "SELECT address FROM contracts JOIN chains ON id = chain WHERE name = %s"
    return {address for (address,) in connection.execute(query, [name])}


def create(connection: Connection, name: str, chain_id: int, starts: Mapping[bytes, int], rules_hash: str) -> None:
    """Adds the chain, unless it is stored under this name or, with the same contracts, under another.

    An empty chain is made anew.
    """
    scope = {"name": name, "chain_id": chain_id, "addresses": list(starts), "hash": rules_hash, "engine": VERSION}
    connection.execute(SQL["rename"], scope)
    statement = SQL["create" if id_of(connection, name) is None else "reset_empty"]
    connection.execute(statement, scope | {"start": min(starts.values()) - 1})


def register(
    connection: Connection,
    name: str,
    settings: ChainSettings,
    contracts: Collection[Contract],
    rules_hash: str,
    text_hash: str,
) -> None:
    """Makes the stored contracts and rules those of the configuration. Each segment then sees what it lacks."""
    starts = {contract.address: contract.settings.start_block for contract in contracts}
    scope = {"name": name, "hash": rules_hash}
    with connection.transaction():
        create(connection, name, settings.chain_id, starts, rules_hash)
        connection.execute(SQL["hash_anew"], scope | {"text_hash": text_hash})
        [chain] = fetch(connection, "SELECT * FROM chains WHERE name = %(name)s FOR NO KEY UPDATE", scope)
        if chain["chain_id"] != settings.chain_id:
            raise InputError(
                f"The database holds chain {chain['chain_id']} under the name {name}, but chains.{name}.chain_id is "
                f"{settings.chain_id}. Give the new chain another name."
            )
        if chain["rules_hash"] == rules_hash:
            _mark_as_read(
                connection, name, {each: starts[each] for each in starts.keys() - stored_addresses(connection, name)}
            )
        connection.execute("UPDATE chains SET rules_hash = %(hash)s WHERE name = %(name)s", scope)
        connection.execute("DELETE FROM contracts WHERE chain = %s AND address <> ALL(%s)", [chain["id"], list(starts)])
        for each in contracts:
            row = {"chain": chain["id"], "address": each.address, "kind": each.settings.kind, "title": each.title}
            connection.execute(SQL["put_contract"], row | {"start": starts[each.address]})
        connection.execute(SQL["put_coin"], [chain["id"], NATIVE, settings.native_symbol])


def _mark_as_read(connection: Connection, name: str, starts: Mapping[bytes, int]) -> None:
    """Marks these contracts' blocks so far as read, without fetching them.

    Under the same rules, a contract is added only by a release that follows more links, and the verdicts so far did not
    need it.
    """
    for segment in segments.of_chain(connection, name):
        if segment.unread(starts):
            logs_read = segment.having_read(starts, (segment.first_block, segment.indexed_block))
            SegmentStore(connection, segment).update(logs_read=logs_read)


def hold_lease(connection: Connection, name: str, writer: str, seconds: float) -> bool:
    """Lets one of several daemons do the fetching. Safety does not rest on it: every write compares the version."""
    is_held: bool | None = fetch_value(
        connection, SQL["hold_lease"], {"name": name, "writer": writer, "seconds": seconds}
    )
    return is_held is not False


def renew_lease(connection: Connection, chain: int) -> None:
    """Renews the lease, so that its holder need not ask again while steps are being committed."""
    connection.execute(SQL["renew_lease"], [chain])


def has_daemon(connection: Connection, chain: int) -> bool:
    return bool(fetch_value(connection, SQL["has_daemon"], {"chain": chain, "seconds": _DAEMON_SEEN_SECONDS}))


def note_head(connection: Connection, chain: int, block_number: int) -> None:
    connection.execute(SQL["note_head"], {"id": chain, "head": block_number})


def note_error(connection: Connection, name: str, error: str | None) -> None:
    connection.execute(
        "UPDATE chains SET error = %(error)s WHERE name = %(name)s AND error IS DISTINCT FROM %(error)s",
        {"name": name, "error": error},
    )
