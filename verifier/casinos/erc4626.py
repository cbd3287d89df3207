"""An ERC-4626 vault."""

from typing import ClassVar

from verifier.rules import Deposit, Pool, Shares, Withdrawal, on, packaged_abi


class Erc4626(Pool):
    title = "The pool"
    abi = (
        *packaged_abi("erc4626"),
        "function totalAssets() returns (uint256)",
        "function totalSupply() returns (uint256)",
        "function balanceOf(address) returns (uint256)",
    )
    options: ClassVar = {"currency", "games", "complete"}

    @on("Deposit")
    def deposit(self, sender: bytes, owner: bytes, assets: int, shares: int) -> Deposit:
        return Deposit(assets, owner, shares, payer=sender)

    @on("Withdraw")
    def withdraw(self, receiver: bytes, owner: bytes, assets: int) -> Withdrawal:
        return Withdrawal(assets, owner, receiver)

    @on("Transfer")
    def transfer(self, from_: bytes, to: bytes, value: int) -> Shares:
        """Balances come from this event alone. The cash of a mint or burn is in its Deposit or Withdraw."""
        return Shares(from_, to, value)

    def assets(self) -> int:
        return int(self.read("totalAssets"))

    def supply(self) -> int:
        return int(self.read("totalSupply"))

    def shares(self, holder: bytes) -> int:
        return int(self.read("balanceOf", holder))
