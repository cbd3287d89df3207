"""A followed contract: its settings, and its rule."""

from msgspec import Struct

from verifier.evm.tokens import NATIVE
from verifier.rules.blueprint import Blueprint
from verifier.settings import ContractSettings


class Contract(Struct, frozen=True):
    address: bytes
    title: str
    settings: ContractSettings
    blueprint: Blueprint

    @staticmethod
    def of(settings: ContractSettings, blueprint: Blueprint) -> "Contract":
        return Contract(
            settings.address, settings.name or blueprint.rule.title or blueprint.rule.__name__, settings, blueprint
        )

    @property
    def currency(self) -> bytes:
        """The currency of a record that names none: the only one that is configured, or else the coin."""
        settings = self.settings
        return settings.currency or (settings.currencies[0] if len(settings.currencies) == 1 else NATIVE)

    @property
    def books_edge_as_fee(self) -> bool:
        return getattr(self.blueprint.rule, "books_edge_as_fee", False)

    @property
    def with_links(self) -> tuple[bytes, ...]:
        """Its own address, and those of the contracts that its rule links."""
        return self.address, *self.settings.links.values()

    @property
    def heard_links(self) -> list[bytes]:
        """The linked contracts whose logs are followed, which are those whose ABI in the rule lists an event."""
        return [address for name, address in self.settings.links.items() if self.blueprint.abis[name].events]

    def starting_at(self, block_number: int) -> "Contract":
        return Contract.of(self.settings.model_copy(update={"start_block": block_number}), self.blueprint)
