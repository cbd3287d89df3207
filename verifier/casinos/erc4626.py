"""An ERC-4626 vault, whether or not each Deposit and Withdraw comes with its Transfer."""

from typing import Any, ClassVar

from verifier.rules import Deposit, Pool, Shares, Withdrawal, known, on, packaged_abi

_NOBODY = bytes(20)


class Erc4626(Pool):
    title = "The pool"
    abi = (
        *packaged_abi("erc4626"),
        "function totalAssets() returns (uint256)",
        "function totalSupply() returns (uint256)",
        "function balanceOf(address) returns (uint256)",
    )
    options: ClassVar = {"currency", "games", "complete"}
    required_getters = ("asset()", "totalAssets()", "totalSupply()", "balanceOf(address)")

    @on("Deposit")
    def deposit(self, sender: bytes, owner: bytes, assets: int, shares: int) -> Deposit:
        is_minted = any(
            each.from_ == _NOBODY and _fits(each.to, each.value, owner, shares)
            for each in self._others_in_tx("Transfer")
        )
        return Deposit(assets, owner, shares, payer=sender, mints=not is_minted)

    @on("Withdraw")
    def withdraw(self, receiver: bytes, owner: bytes, assets: int, shares: int) -> Withdrawal:
        burners = [
            each.from_
            for each in self._others_in_tx("Transfer")
            if each.to == _NOBODY and _fits(each.from_, each.value, owner, shares)
        ]
        is_burned = any(burner == owner or burner != self.address for burner in burners)
        return Withdrawal(assets, owner, receiver, shares=shares, burns=not is_burned)

    @on("Transfer")
    def transfer(self, from_: bytes, to: bytes, value: int) -> Shares | Deposit | Withdrawal:
        """The cash of a mint or burn is in the transaction's Deposit or Withdraw, if it has one."""
        if from_ == _NOBODY and to not in (_NOBODY, self.address) and value and not self._others_in_tx("Deposit"):
            return Deposit(None, to, value, mints=True)
        if to == _NOBODY and from_ != _NOBODY and value:
            withdrawals = self._others_in_tx("Withdraw")
            if from_ != self.address and not withdrawals:
                return Withdrawal(None, from_, shares=value, burns=True)
            if from_ == self.address:
                # Shares that waited in the vault go back to their owner, whose Withdraw burns them.
                owners = [each.owner for each in withdrawals if each.shares == value and each.owner != from_]
                return Shares(from_, owners[0] if owners else to, value)
        return Shares(from_, to, value)

    def _others_in_tx(self, event: str) -> list[Any]:
        return [each.args for each in (*self.earlier(event), *self.later(event)) if known(each.args)]

    def assets(self) -> int:
        return int(self.read("totalAssets"))

    def supply(self) -> int:
        return int(self.read("totalSupply"))

    def shares(self, holder: bytes) -> int:
        return int(self.read("balanceOf", holder))


def _fits(holder: bytes, moved: int, owner: bytes, shares: int) -> bool:
    return holder == owner or moved == shares
