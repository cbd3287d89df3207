"""Dice.vy: a game whose draw can be checked, and the stand-in for a provider that draws for it."""

import itertools
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from web3 import Web3

from countroom.devnet import configuration
from countroom.devnet.bets import NATIVE
from countroom.devnet.casino import Casino
from countroom.devnet.contract import SOURCES, Contract
from countroom.devnet.transaction import Transaction

SIDES = 100
RULE_FILE = SOURCES / "dice_rule.py"
Provider = Literal["1", "2", "2.5", "wrapper 2", "wrapper 2.5", "pyth 1", "pyth 2"]
_STAND_INS = {"1": "CoordinatorV1", "2": "CoordinatorV2", "2.5": "CoordinatorV25"}


@dataclass(frozen=True)
class DiceBet:
    """A bet on the dice game. Its ids are known only once its placement is mined."""

    player: str
    stake: int
    currency: str
    chance: int
    placement: Transaction
    vrf: Provider = "2.5"

    @property
    def id(self) -> int:
        return int(self.placement.receipt["logs"][-1]["topics"][1], 16)

    @property
    def request_id(self) -> int:
        request = self.placement.receipt["logs"][0]
        if self.vrf.startswith("pyth"):
            return int(request["topics"][3], 16)
        return int(request["data"][-64:] if self.vrf == "1" else request["data"][:66], 16)


@dataclass(frozen=True)
class Dice:
    """A dice game that is verified by a rule file. It shares the casino's accounts and token, but not its pools."""

    game: ClassVar[str] = "Dice"
    contract: Contract
    coordinator: Contract
    owner: str
    vrf: Provider = "2.5"
    wrapper: Contract | None = None

    @classmethod
    def deploy(cls, casino: Casino, *, vrf: Provider = "2.5") -> Self:
        anvil, owner, token = casino.anvil, casino.owner, casino.token
        if vrf.startswith("pyth"):
            coordinator = Contract.deploy(anvil, "Entropy", owner, vrf == "pyth 2")
        else:
            coordinator = Contract.deploy(anvil, _STAND_INS[vrf.removeprefix("wrapper ")], owner)
        wrapper = Contract.deploy(anvil, "Wrapper", owner, coordinator.address) if "wrapper" in vrf else None
        contract = Contract.deploy(
            anvil, cls.game, owner, (wrapper or coordinator).address, value=casino.bankrolls[NATIVE]
        )
        with anvil.block():
            token.send(owner, "mint", contract.address, casino.bankrolls[token.address])
            for player in casino.players:
                token.send(player, "approve", contract.address, 2**256 - 1)
        return cls(contract, coordinator, owner, vrf, wrapper)

    def place(self, player: str, stake: int, currency: str = NATIVE, *, chance: int = 49) -> DiceBet:
        """Places a bet. A roll below `chance` pays stake × 98 ÷ chance."""
        value = stake if currency == NATIVE else 0
        placement = self.contract.send(player, "place", currency, stake, chance, value=value)
        return DiceBet(player, stake, currency, chance, placement, self.vrf)

    def fulfil(self, bet: DiceBet, seed: int, *, starve_callback: bool = False) -> Transaction:
        """Sends the coordinator's answer, which settles the bet. If its callback is starved of gas, it stays open."""
        if self.wrapper and starve_callback:
            self.wrapper.send(self.owner, "starve", bet.request_id)
        return self.coordinator.send(self.owner, "fulfil", bet.request_id, seed, starve_callback and not self.wrapper)

    def refund(self, bet: DiceBet) -> Transaction:
        return self.contract.send(self.owner, "refund", bet.id)

    def rig(self, bet: DiceBet, roll: int) -> Transaction:
        """The bet will get this roll, whatever is drawn."""
        return self.contract.send(self.owner, "rig", bet.id, roll)

    def withhold(self, bet: DiceBet) -> Transaction:
        """The bet's payout will be reported, and not sent."""
        return self.contract.send(self.owner, "withhold", bet.id)

    def settle_undrawn(self, bet: DiceBet, roll: int) -> Transaction:
        """Settles without waiting for the coordinator."""
        return self.contract.send(self.owner, "settle_undrawn", bet.id, roll)

    def contracts_toml(self) -> str:
        """The `[[contracts]]` table that follows this game, by itself or as `Casino.config(beside=...)`."""
        return configuration.contract_table(
            self.contract, f"{RULE_FILE}:{'PythDice' if 'pyth' in self.vrf else 'Dice'}"
        )


def seed_for(roll: int) -> int:
    """Returns the least seed from which an honest game draws this roll."""
    if roll not in range(SIDES):
        raise ValueError(f"A roll is from 0 to {SIDES - 1}, not {roll}.")
    return next(seed for seed in itertools.count() if _first_word(seed) % SIDES == roll)


def _first_word(seed: int) -> int:
    return int.from_bytes(Web3.keccak(seed.to_bytes(32) + bytes(32)))
