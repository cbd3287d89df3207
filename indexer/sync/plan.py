"""One chain's share of the configuration."""

from functools import cached_property
from hashlib import sha256

from indexer.settings import ChainSettings
from verifier.books.deriver import VERSION, Deriver
from verifier.books.memory import Memory
from verifier.books.records import Contract
from verifier.books.source import Source
from verifier.settings import ContractSettings


class Plan:
    def __init__(self, name: str, settings: ChainSettings, contracts: list[ContractSettings]) -> None:
        """Raises ContractError if a contract's settings do not fit its kind."""
        self.name = name
        self.settings = settings
        self._contracts = contracts
        self.starts = {contract.address: contract.start_block for contract in contracts}
        self.first_block = min(self.starts.values(), default=0)
        self.contracts: list[Contract] = [handler.contract for handler in self.deriver(Source()).handlers.values()]

    def deriver(self, source: Source, memory: Memory | None = None) -> Deriver:
        return Deriver(self.settings.chain_id, self._contracts, source, memory)

    @cached_property
    def rules_hash(self) -> str:
        """Of all that verdicts depend on, but for the chain's own data."""
        contracts = sorted(self._contracts, key=lambda contract: contract.address)
        described = [contract.model_dump(exclude={"chain"}, exclude_defaults=True) for contract in contracts]
        return sha256(repr(_ordered([VERSION, self.settings.native_symbol, described])).encode()).hexdigest()[:16]


def _ordered(value: object) -> object:
    if isinstance(value, dict):
        return [(key, _ordered(value[key])) for key in sorted(value)]
    return [_ordered(item) for item in value] if isinstance(value, list) else value
