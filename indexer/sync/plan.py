"""One chain's share of the configuration."""

from collections.abc import Callable
from functools import cached_property
from hashlib import sha256
from operator import attrgetter

from indexer.settings import ChainSettings
from indexer.sync.pace import Schedule
from verifier.books.contract import Contract
from verifier.books.derive import Deriver
from verifier.books.memory import Memory
from verifier.books.source import Source
from verifier.evm.abi import Abi

LINKED = "linked"
"""This is the kind of a contract that is followed only for another's rule."""


class Plan:
    def __init__(self, name: str, settings: ChainSettings, contracts: list[Contract]) -> None:
        """Raises ContractError if a contract's settings do not fit its kind."""
        self.name = name
        self.settings = settings
        self.contracts = contracts
        self.followed = {contract.address: contract for contract in contracts}
        """This also holds the linked contracts whose events a rule lists, from the first block of any such rule."""
        self.pool_count = len(self.deriver(Source()).pools.with_getters)
        for contract in sorted(contracts, key=lambda each: each.settings.start_block):
            for address in contract.heard_links:
                own = contract.settings.model_copy(update={"address": address, "kind": LINKED})
                self.followed.setdefault(address, Contract.of(own, contract.blueprint))
        self.starts = {address: contract.settings.start_block for address, contract in self.followed.items()}
        self.first_block = min(self.starts.values(), default=0)
        if settings.requests_per_day:  # The delay that the user has chosen is no lag.
            least = self.schedule(is_listening=False).least_lag_seconds
            self.settings = settings.model_copy(update={"max_lag_seconds": max(settings.max_lag_seconds, least)})

    def schedule(self, *, is_listening: bool) -> Schedule:
        return Schedule(self.settings, self.pool_count, is_listening=is_listening)

    def deriver(self, source: Source, memory: Memory | None = None) -> Deriver:
        return Deriver(self.settings.chain_id, self.contracts, source, memory)

    def starting_at(self, block_number: int) -> "Plan":
        """Returns a plan in which no contract is followed before this block."""
        contracts = [each.starting_at(max(block_number, each.settings.start_block)) for each in self.contracts]
        return Plan(self.name, self.settings, contracts)

    @cached_property
    def rules_hash(self) -> str:
        """Hashes all that verdicts depend on, except the chain's own data and the engine. Statements quote it."""
        return self._hash(attrgetter("blueprint.digest"))

    @cached_property
    def text_hash(self) -> str:
        """Returns the hash that databases up to format 0008 hold for the same rules, until their first sync."""
        return self._hash(attrgetter("blueprint.text_digest"))

    def _hash(self, digest: Callable[[Contract], str]) -> str:
        described = [_described(each, digest(each)) for each in sorted(self.contracts, key=attrgetter("address"))]
        return sha256(repr(_ordered([1, self.settings.native_symbol, described])).encode()).hexdigest()[:16]


def _described(contract: Contract, digest: str) -> dict[str, object]:
    """Describes a contract for hashing.

    Hashes are stored, so a configuration must keep its hash when a default or an ABI's inner form changes.
    """
    settings = contract.settings
    described = settings.model_dump(exclude={"chain"}, exclude_defaults=True)
    if "check_transfers" in settings.model_fields_set:
        described["check_transfers"] = settings.check_transfers
    if digest:
        described["source"] = digest
    elif settings.abi:
        events = Abi(settings.abi).events
        described["abi"] = [
            {"type": "event", "name": e.name, "anonymous": e.is_anonymous, "inputs": e.inputs} for e in events
        ]
    return described


def _ordered(value: object) -> object:
    if isinstance(value, dict):
        return [(key, _ordered(value[key])) for key in sorted(value)]
    return [_ordered(item) for item in value] if isinstance(value, list) else value
