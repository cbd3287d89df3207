"""A transaction from one of anvil's unlocked accounts, and its receipt once it is mined."""

from dataclasses import dataclass, field
from typing import Any

from countroom.devnet.errors import RevertedError as RevertedError

# Enough for any of our calls and deployments. Estimating would run each of them several times over.
GAS = 8_000_000


@dataclass
class Transaction:
    sender: str
    to: str | None
    data: str = "0x"
    value: int = 0
    label: str = "A transaction"
    mined: dict[str, Any] | None = field(default=None, repr=False)

    @property
    def receipt(self) -> dict[str, Any]:
        if self.mined is None:
            raise RuntimeError(f"{self.label} is not mined yet. Leave the `with anvil.block()` first.")
        return self.mined

    @property
    def hash(self) -> str:
        return str(self.receipt["transactionHash"])

    @property
    def block_number(self) -> int:
        return int(self.receipt["blockNumber"], 16)

    def request(self, nonce: int) -> dict[str, str | None]:
        """Gas is free, so that a balance changes by exactly what the contracts move."""
        return {
            "from": self.sender,
            "to": self.to,
            "data": self.data,
            "value": hex(self.value),
            "nonce": hex(nonce),
            "gas": hex(GAS),
            "gasPrice": "0x0",
        }
