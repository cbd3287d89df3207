"""Which contracts a file's logs come from. A log does not name its chain, so the addresses have to tell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from indexer.presets import catalogue
from verifier.books.contract import Contract
from verifier.casinos import KINDS
from verifier.errors import InputError, require_choice
from verifier.evm.addresses import checksummed
from verifier.rules.blueprint import built_in
from verifier.settings import ContractSettings

_ANY_COIN = "native coin"


@dataclass(frozen=True)
class Deployment:
    chain: str | None
    """This is None where several chains fit."""
    chain_id: int
    native_symbol: str
    contracts: list[Contract]
    followed: dict[bytes, Contract]
    """This includes the linked contracts."""


def known_deployments(config: Path | None, chain: str | None) -> list[Deployment]:
    known = {each.chain or "": each for each in (_configured(config) if config else _presets())}
    return [known[require_choice("chain", chain, known)]] if chain else list(known.values())


def _configured(path: Path) -> Iterator[Deployment]:
    from countroom.config import Config

    for plan in Config(path, contracts_only=True, needs_nodes=False).plans.values():
        # A pool, unlike a game, passes over what precedes its start_block.
        contracts = [each.starting_at(0) if each.blueprint.is_pool else each for each in plan.contracts]
        yield Deployment(plan.name, plan.settings.chain_id, plan.settings.native_symbol, contracts, plan.followed)


def _presets() -> Iterator[Deployment]:
    for preset in catalogue().presets.values():
        contracts = [
            Contract.of(
                ContractSettings.model_validate(
                    {"chain": preset.chain, "kind": deployed.kind, "address": deployed.address, "start_block": 0}
                ),
                built_in(KINDS[deployed.kind]),
            )
            for deployed in catalogue().deployments[preset.deployment]
        ]
        symbol = preset.settings.get("native_symbol", "ETH")
        yield Deployment(
            preset.chain, preset.settings["chain_id"], symbol, contracts, {each.address: each for each in contracts}
        )


def choose(known: Sequence[Deployment], addresses: set[bytes]) -> Iterator[tuple[Deployment, set[bytes]]]:
    """Assigns each known address to one deployment, beginning with the deployment that knows the most of them."""
    while most := max(len(addresses & each.followed.keys()) for each in known):
        best = next(each for each in known if len(addresses & each.followed.keys()) == most)
        own = addresses & best.followed.keys()
        candidates = [each for each in known if own <= each.followed.keys()]
        # Knowing more of the addresses is no proof of the chain: the other's configuration may follow fewer.
        for address in sorted(own):
            _require_same_rules(address, [each for each in known if address in each.followed])
        if len(candidates) > 1:
            symbols = {each.native_symbol for each in candidates}
            best = replace(best, chain=None, chain_id=0, native_symbol=_ANY_COIN if len(symbols) > 1 else symbols.pop())
        yield best, own
        addresses = addresses - own


def _require_same_rules(address: bytes, deployments: Sequence[Deployment]) -> None:
    keys = ("kind", "rules", "abi", "events", "fields", "currency")
    first, *others = ([getattr(each.followed[address].settings, key) for key in keys] for each in deployments)
    if any(other != first for other in others):
        chains = " and ".join(each.chain or "" for each in deployments)
        raise InputError(f"{checksummed(address)} has different rules on {chains}. Name the file's with --chain.")
