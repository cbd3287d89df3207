"""One chain's row: its cursor, and the transaction that moves it by compare-and-set."""

from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from indexer.settings import ChainSettings
from indexer.store.database import Connection, fetch, fetch_value
from indexer.store.sql import statements
from indexer.threads import in_background
from verifier.books.contract import Contract
from verifier.books.derive import VERSION
from verifier.errors import InputError, ServiceError
from verifier.evm.logs import ALL_BLOCKS, MAX_BLOCK, Header
from verifier.evm.tokens import NATIVE

SQL = statements(__file__)


class ConflictError(ServiceError):
    """Another process wrote to this chain first. Read its state again."""


class ChainState(msgspec.Struct):
    id: int
    version: int
    indexed_block: int
    indexed_hash: bytes | None
    indexed_time: int | None
    final_block: int
    final_hash: bytes | None
    final_time: int | None
    rules_hash: str
    derive_from: int | None
    is_stale: bool
    is_backfilling: bool
    lead_block: int | None
    """The first block of the chain's lead, if it has one."""
    is_lead: bool = False

    @property
    def own_blocks(self) -> tuple[int, int]:
        """The first and last whose rows are this cursor's."""
        if self.lead_block is None:
            return ALL_BLOCKS
        return (self.lead_block, MAX_BLOCK) if self.is_lead else (0, self.lead_block - 1)


def read_state(connection: Connection, name: str, *, is_lead: bool = False) -> ChainState | None:
    rows = fetch(connection, SQL["read_lead" if is_lead else "read_state"], [name])
    return ChainState(**rows[0]) if rows else None


@contextmanager
def turn(connection: Connection, name: str) -> Iterator[ChainState]:
    """One transaction, for which other writers wait."""
    with connection.transaction():
        connection.execute(SQL["take_turn"], [name])
        state = read_state(connection, name)
        if state is None:
            raise ConflictError(f"Another process has renamed the chain {name}.")
        yield state


class ChainStore:
    """One write may run in the background while the next batch is derived. Any other use waits for it."""

    def __init__(self, connection: Connection, state: ChainState) -> None:
        self.state = state
        self._connection = connection
        self._writing: Future[None] | None = None

    @property
    def connection(self) -> Connection:
        self.wait()
        return self._connection

    def wait(self) -> None:
        """For the background write, whose failure is raised here."""
        if writing := self._writing:
            try:
                writing.result()
            finally:
                self._writing = writing if not writing.done() else None

    @property
    def cursor(self) -> Header:
        """Its hash is empty until a block has been indexed."""
        return Header(self.state.indexed_block, self.state.indexed_hash or b"", self.state.indexed_time or 0)

    def wait_quietly(self) -> None:
        """Waits for the background write, whatever becomes of it."""
        with suppress(Exception):
            self.wait()

    def in_background(self, write: Callable[[Connection], None]) -> None:
        self._writing = in_background(write, self.connection)

    def commit(self, write: Callable[[Connection, int], None], then: Callable[[], None], **changes: Any) -> None:
        """In the background, sets these columns and calls `write` with the new version, in one transaction."""
        connection, state = self.connection, self._advance(changes)

        def run(_: Connection) -> None:
            with _swap(connection, state, changes):
                write(connection, state.version)
            then()

        self.in_background(run)

    @contextmanager
    def transaction(self, **changes: Any) -> Iterator[int]:
        """The same, for the caller's own thread."""
        connection, state = self.connection, self._advance(changes)
        with _swap(connection, state, changes):
            try:
                yield state.version
                self.wait()
            finally:
                self.wait_quietly()

    def update(self, **changes: Any) -> None:
        """With no changes it only moves the version, so that another process takes notice."""
        with self.transaction(**changes):
            pass

    def _advance(self, changes: dict[str, Any]) -> ChainState:
        self.state = msgspec.structs.replace(self.state, version=self.state.version + 1, **changes)
        return self.state

    def leave_to_derive(self, from_block: int) -> None:
        """Inside a transaction that has already stored the state."""
        table = "leads" if self.state.is_lead else "chains"
        self.connection.execute(f"UPDATE {table} SET derive_from = %s WHERE id = %s", [from_block, self.state.id])

    def backfills(self) -> dict[bytes, int]:
        if self.state.is_lead:
            return {}
        query = "SELECT address, backfill_from FROM contracts WHERE chain = %s AND backfill_from IS NOT NULL"
        return dict(self.connection.execute(query, [self.state.id]).fetchall())


@contextmanager
def _swap(connection: Connection, state: ChainState, changes: dict[str, Any]) -> Iterator[None]:
    """Stores `state`, if the row is still at the version before it."""
    with connection.transaction():
        statement = SQL["swap_lead" if state.is_lead else "swap"]
        if not connection.execute(statement, msgspec.structs.asdict(state) | {"changed": list(changes)}).rowcount:
            raise ConflictError("Another process keeps writing to the same chain.")
        yield


def stored_addresses(connection: Connection, name: str) -> set[bytes]:
    query = "SELECT address FROM contracts JOIN chains ON id = chain WHERE name = %s"
    return {address for (address,) in connection.execute(query, [name])}


def create(connection: Connection, name: str, chain_id: int, starts: Mapping[bytes, int], rules_hash: str) -> None:
    """Unless it is there, under this name or, with the same contracts, under another. An empty row is made anew."""
    scope = {
        "name": name,
        "chain_id": chain_id,
        "addresses": list(starts),
        "start": min(starts.values()) - 1,
        "hash": rules_hash,
    }
    connection.execute(SQL["rename"], scope)
    connection.execute(SQL["create" if read_state(connection, name) is None else "reset_empty"], scope)


def register(
    connection: Connection,
    name: str,
    settings: ChainSettings,
    contracts: Collection[Contract],
    rules_hash: str,
    text_hash: str,
) -> None:
    """Makes the stored contracts those of the configuration, and marks what must be fetched or derived again."""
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
        connection.execute(SQL["mark_outdated"], scope | {"engine": VERSION})
        if chain["rules_hash"] != rules_hash:
            connection.execute(SQL["mark_stale"], scope)
        connection.execute(SQL["remove_contracts"], {"id": chain["id"], "kept": list(starts)})
        for contract in contracts:
            start = contract.settings.start_block
            # Under the same rules, only a release that follows more links adds one. The verdicts so far did without it.
            unread = fetch_value(connection, SQL["take_former"], [chain["id"], contract.address, start]) or start
            is_behind = unread <= chain["indexed_block"] and chain["rules_hash"] != rules_hash
            backfill_from = unread if is_behind else None
            row = chain["id"], contract.address, contract.settings.kind, contract.title, start, backfill_from
            connection.execute(SQL["put_contract"], row)
        connection.execute(SQL["put_coin"], [chain["id"], NATIVE, settings.native_symbol])


def hold_lease(connection: Connection, name: str, writer: str, seconds: float) -> bool:
    """Lets one of several daemons do the fetching. Safety does not rest on it: every write compares the version."""
    is_held: bool | None = fetch_value(
        connection, SQL["hold_lease"], {"name": name, "writer": writer, "seconds": seconds}
    )
    return is_held is not False


def note_error(connection: Connection, name: str, error: str | None) -> None:
    connection.execute(
        "UPDATE chains SET error = %(error)s WHERE name = %(name)s AND error IS DISTINCT FROM %(error)s",
        {"name": name, "error": error},
    )
