"""Coin.vy: a stand-in for a casino's own contract, which countroom knows only through its configuration."""

from dataclasses import dataclass
from typing import Self

from countroom.devnet import configuration
from countroom.devnet.anvil import Anvil
from countroom.devnet.bets import NATIVE
from countroom.devnet.contract import Contract, artifact_path
from countroom.devnet.transaction import Transaction

_EVENTS = {"placed": "BetPlaced", "settled": "BetSettled", "refunded": "BetCancelled"}
_FIELDS = {
    "blockNumber": "betId",
    "player": "bettor",
    "playAmountPerRound": "stake",
    "currency": "token",
    "isGold": "heads",
    "results": "landedHeads",
    "payouts": "payout",
    "protocolFee": "houseFee",
    "liquidityPoolFee": "bankrollFee",
    "amount": "returned",
}


@dataclass(frozen=True)
class Coin:
    contract: Contract
    house: str

    @classmethod
    def deploy(cls, anvil: Anvil, bankroll: int = 1_000 * 10**18) -> Self:
        house = anvil.accounts[0]
        return cls(Contract.deploy(anvil, "Coin", house, value=bankroll), house)

    def place(self, bettor: str, stake: int, *, heads: bool = True) -> int:
        """Returns the bet's id, which is known only once it is mined: not for use inside `anvil.block()`."""
        [placed] = self.contract.send(bettor, "place", heads, NATIVE, stake, value=stake).receipt["logs"]
        return int(placed["topics"][1], 16)

    def settle(self, bet_id: int, *, landed_heads: bool) -> Transaction:
        return self.contract.send(self.house, "settle", bet_id, landed_heads)

    def cancel(self, bet_id: int) -> Transaction:
        return self.contract.send(self.house, "cancel", bet_id)

    def set_overpaying(self, overpaying: bool) -> Transaction:
        return self.contract.send(self.house, "set_overpaying", overpaying)

    def contracts_toml(self) -> str:
        """The `[[contracts]]` table that maps this contract onto Flipper."""
        mapping = configuration.contract_table(
            self.contract,
            "yolo.flipper",
            abi=str(artifact_path("Coin")),
            fee_recipient=self.house,
            events=_EVENTS,
            fields=_FIELDS,
        )
        return mapping + configuration.rule_table(from_block=0, lp_fee_bps=150, protocol_fee_bps=50)
