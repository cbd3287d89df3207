"""What one log says of money moved, and what the evidence made of that."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from verifier.books.records import BetRow, Contract, Placement
from verifier.books.verdict import Fault
from verifier.evm.logs import Log

Fee = tuple[str, bytes | None, int]
"""Its recipient's name, their address if it is known, and the amount."""
NO_FEE_ADDRESS = "the address that its fee is due to is not known. Set `fee_recipient`"


class CashClaim(Struct, gc=False):
    """With neither a placement nor a row it is a pool's, which explains what else a transaction moved."""

    contract: Contract
    log: Log
    currency: bytes
    party: bytes | None
    """None for someone whom no log names."""
    pool: Contract | None
    received: int = 0
    sent: int = 0
    placement: Placement | None = None
    row: BetRow | None = None
    fees: Sequence[Fee] = ()
    """Those that are paid out at once."""
    slack: int = 0
    """How much more the party may be due, where it is not certain which of their bets this is."""
    is_checked: bool = True
    doubt: str | None = None
    """Why it was not checked in full."""
    fault: Fault | None = None
    moved: int | None = None
    """To or from the party, where that is not as claimed."""

    @property
    def payments(self) -> list[tuple[bytes | None, int]]:
        """What should leave, after the address that it is due to: the party's, and then each fee."""
        return [(self.party, self.sent), *(fee[1:] for fee in self.fees)]

    def blame(self, fault: Fault) -> None:
        self.fault = self.fault or fault


def doubt(claims: Iterable[CashClaim], reason: str) -> None:
    for claim in claims:
        claim.doubt = claim.doubt or reason


def wrong_cash(template: str, line: str, moved: int, owed: int, loser_if_short: str, loser_if_over: str) -> Fault:
    losses = {loser_if_short if moved < owed else loser_if_over: abs(owed - moved)}
    return Fault("transfer", template, (moved, owed), {line: owed}, {line: moved}, losses)


def wrong_stake(received: int, owed: int) -> Fault:
    return wrong_cash("received {} for a stake of {}", "stake", received, owed, "pool", "player")


def wrong_payment(sent: int, owed: int, more: str = "") -> Fault:
    return wrong_cash(f"sent the player {{}} where its event says {{}}{more}", "payout", sent, owed, "player", "pool")


def wrong_fee(name: str, recipient: str, sent: int, owed: int) -> Fault:
    return wrong_cash(f"sent {{}} in fees to {recipient} where its event says {{}}", name, sent, owed, name, "pool")
