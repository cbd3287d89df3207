"""Payments between addresses and accounts, with which a rule says how its casino really moves money."""

from typing import Any

from msgspec import Struct, structs

MINT = bytes(20)
"""The sender of tokens that are minted, and the receiver of those that are burned."""
STAKE, PAYOUT, PAYMENT, REPAYMENT = "stake", "payout", "payment", "repayment"


class Account(Struct, frozen=True, gc=False):
    """What a contract owes and has not yet paid: a player's balance, an unclaimed win, a deposit in a queue."""

    name: str
    holder: bytes | None = None


Party = bytes | Account
"""An address, or an account of the rule's own contract. Any of the casino's addresses stands for the house."""


class Payment(Struct, gc=False):
    sender: Party
    receiver: Party | None
    """None for a fee whose address is not known."""
    amount: int
    currency: bytes | None = None
    """By default the bet's, or else the only one that is configured, or else the coin."""
    line: str = PAYMENT
    """Of a bet's own payments: "stake", "payout", or the name of a fee. A handler's "repayment" clears a debt."""

    def replace(self, **changes: Any) -> "Payment":
        return structs.replace(self, **changes)
