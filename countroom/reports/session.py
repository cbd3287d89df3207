"""A connection and the configuration that its verdicts must agree with."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property, wraps
from typing import Concatenate, ParamSpec, TypeVar

from msgspec import Struct
from psycopg import ClientCursor

from countroom.config import Config
from countroom.reports.period import Period
from countroom.reports.shapes import Json, currency_fields, iso_time
from indexer.store import segments
from indexer.store.database import Connection, fetch, fetch_value
from indexer.store.segments import Segment
from indexer.store.sql import statements
from verifier.errors import InputError, NotFoundError, suggestion
from verifier.evm.tokens import UNKNOWN_TOKEN, Token

SQL = statements(__file__)
P = ParamSpec("P")
T = TypeVar("T")


class StaleError(InputError):
    pass


class Chain(Struct):
    id: int
    name: str
    chain_id: int
    indexed_block: int
    indexed_time: int | None
    final_block: int
    final_time: int | None
    head_block: int | None
    rules_hash: str
    is_stale: bool
    is_backfilling: bool
    derive_from: int | None
    advanced_at: datetime
    finalized_at: datetime
    error: str | None
    now: datetime
    excuse: str | None
    """This says why no block has been indexed since `advanced_at`, if the watchdog has found a good reason."""
    active_at: datetime
    """This is when the chain last advanced or was excused."""
    end_block: int | None = None

    @property
    def idle_seconds(self) -> float:
        return (self.now - self.active_at).total_seconds()

    @property
    def has_ended(self) -> bool:
        return self.end_block is not None and self.indexed_block >= self.end_block


class Session:
    def __init__(self, connection: Connection, config: Config, timeout_seconds: int = 0) -> None:
        self.connection, self.config = connection, config
        self._timeout_seconds = timeout_seconds
        self._is_in_snapshot = False

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """All queries inside see the database at one moment, whatever a sync commits meanwhile."""
        if self._is_in_snapshot:
            yield
            return
        with self.connection.transaction():
            # Postgres takes no parameters in SET, so psycopg fills this one in.
            ClientCursor(self.connection).execute(SQL["start_snapshot"], [1000 * self._timeout_seconds])
            self._is_in_snapshot = True
            try:
                yield
            finally:
                self._is_in_snapshot = False

    def all_chains(self) -> list[Chain]:
        """Returns every stored chain, including stale ones and those that another daemon's configuration follows."""
        chains = [Chain(**row) for row in fetch(self.connection, SQL["chains"])]
        for chain in chains:
            if plan := self.config.plans.get(chain.name):
                chain.is_stale |= chain.rules_hash not in (plan.rules_hash, plan.text_hash)
                chain.end_block = plan.settings.end_block
        return chains

    @property
    def has_data(self) -> bool:
        return any(chain.indexed_time is not None for chain in self.all_chains())

    def segments(self, chain: Chain) -> list[Segment]:
        return segments.of_chain(self.connection, chain.name)

    def lead(self, chain: Chain) -> Segment | None:
        return segments.lead_of(self.segments(chain))

    def gaps(self, chain: Chain) -> list[tuple[int, int]]:
        return segments.gaps_of(self.segments(chain))

    def contracts(self, chain: Chain) -> list[tuple[bytes, str, str]]:
        """Returns each contract's address, kind and title."""
        return self.connection.execute(SQL["contracts"], [chain.id]).fetchall()

    def chains(self, name: str | None = None) -> list[Chain]:
        """Returns the chains to report on. Raises StaleError if one's verdicts are not the configuration's."""
        chains = self.all_chains()
        names = sorted({chain.name for chain in chains} | self.config.plans.keys())
        if name is not None and name not in names:
            raise NotFoundError(f"There is no chain {name[:40]!r}. {suggestion(name, names)}")
        if name:
            chains = [chain for chain in chains if chain.name == name]
        else:  # Nothing will bring a chain up to date once it has left the configuration.
            chains = [chain for chain in chains if chain.name in self.config.plans or not chain.is_stale]
        for chain in chains:
            if chain.is_stale:
                raise StaleError(
                    f"The stored verdicts for {chain.name} are stale: its contracts or rules have changed since. "
                    "Run `countroom sync`, or `countroom reverify` if no contract was added."
                )
        return chains

    def chains_covering(self, period: Period, name: str | None = None) -> list[tuple[Chain, int]]:
        """Returns each chain with the last block that the report may read. Refuses a period that ends beyond it.

        A chain that is not in the configuration may have stopped at any time, so it counts only when it is named.
        """
        chains = [chain for chain in self.chains(name) if name or chain.name in self.config.plans]
        has_end = not period.partial and (period.to_block is not None or period.before_time is not None)
        for missing in ({name} if name else self.config.plans.keys()) - {chain.name for chain in chains}:
            if has_end:
                raise InputError(f"Nothing of {missing} is indexed yet. Run `countroom sync`.")
        covered = []
        for chain in chains:
            is_whole = period.include_unfinalized
            block, time = (
                (chain.indexed_block, chain.indexed_time) if is_whole else (chain.final_block, chain.final_time)
            )
            is_beyond = (period.to_block or 0) > block or (period.before_time or 0) > (time or 0)
            if has_end and is_beyond and not (chain.has_ended and block == chain.indexed_block):
                raise InputError(
                    f"The period ends beyond the data: {chain.name} is {'indexed' if is_whole else 'final'} to block "
                    f"{block} ({iso_time(time) or 'no block yet'}). Give an earlier end, or --partial."
                )
            covered.append((chain, block))
        return covered

    def first_bet_block(self, chain: Chain, seconds: int) -> int | None:
        """Returns the block of the first settlement at or after this time."""
        block: int | None = fetch_value(self.connection, SQL["first_bet_block"], {"chain": chain.id, "time": seconds})
        return block

    @cached_property
    def _tokens(self) -> dict[tuple[int, bytes], Token]:
        rows = self.connection.execute("SELECT chain, address, symbol, decimals FROM tokens WHERE symbol IS NOT NULL")
        return {(chain, address): Token(symbol, decimals) for chain, address, symbol, decimals in rows}

    def token(self, chain: int, address: bytes) -> Token:
        return self._tokens.get((chain, address), UNKNOWN_TOKEN)

    def currency(self, chain: int, address: bytes | None) -> Json:
        return currency_fields(address, self._tokens.get((chain, address or b"")))


def report(build: Callable[Concatenate[Session, P], T]) -> Callable[Concatenate[Session, P], T]:
    """Makes a report run within one snapshot of the database."""

    @wraps(build)
    def in_snapshot(session: Session, /, *args: P.args, **kwargs: P.kwargs) -> T:
        with session.snapshot():
            return build(session, *args, **kwargs)

    return in_snapshot
