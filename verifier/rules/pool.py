"""The rule of a pool, and what its handlers return."""

from collections.abc import Sequence
from operator import index
from typing import ClassVar

from msgspec import Struct

from verifier.rules.payments import Party
from verifier.rules.rule import Rule
from verifier.rules.unknowns import unknown


class Deposit(Struct):
    assets: int | None
    """None if no event says what the shares cost. That is then found from the transaction, or the pool's getters."""
    holder: bytes | None = None
    shares: int | None = None
    """What the assets bought, if the event says."""
    payer: Party | None = None
    currency: bytes | None = None
    balance: int | None = None
    """What a pool with no shares holds at the end of the block, if that can be read."""
    mints: bool = False
    """Whether it also gives the holder those shares. If not, a `Shares` record must."""


class Withdrawal(Struct):
    assets: int | None
    """None if shares are burned, and what they fetch is in no event or is paid later."""
    holder: bytes | None = None
    receiver: Party | None = None
    currency: bytes | None = None
    balance: int | None = None
    shares: int | None = None
    burns: bool = False
    """Whether it also takes those shares from the holder. If not, a `Shares` record must."""


class Shares(Struct):
    """Shares change hands. From the zero address they are minted, and to it they are burned."""

    sender: bytes
    receiver: bytes
    shares: int
    currency: bytes | None = None


class Reward(Struct):
    """Income that is paid to a holder apart from their shares, and not out of the pool's assets."""

    assets: int
    holder: bytes
    currency: bytes | None = None


class Loan(Struct):
    """Assets go to another vault or, if negative, come back. They count as the pool's all along."""

    assets: int
    borrower: bytes | None = None
    currency: bytes | None = None
    rounding: int = 2
    """The base units that the pool can lose as the other vault rounds to whole shares."""


class Expense(Struct):
    """The pool pays for something that is no bet's payout or fee."""

    assets: int
    receiver: bytes | None = None
    """Leave it out if a Settlement's `sent` already includes the payment."""
    currency: bytes | None = None


class Balance(Struct):
    """A pool states its assets, after booking a bet. The next Settlement that names the pool is that bet."""

    currency: bytes
    assets: int
    least_change: int
    """The least that the bet can have added, for when its game is not followed."""
    paid_out: int = 0
    """What the pool sent the bet's player. This too is for when the game is not followed."""


class Owner(Struct):
    """A pool with no shares passes, whole, to this holder."""

    holder: bytes
    currency: bytes | None = None


class Pool(Rule):
    """Backs games. With shares it defines the three getters. With an owner it defines `assets`, or logs its Balance."""

    options: ClassVar = {"abi", "links", "currency", "currencies", "games", "complete"}
    takes_stakes_at_placement: ClassVar[bool] = False
    """Whether its assets include the stakes of open bets."""
    bears_results: ClassVar[bool] = True
    """False if its holders redeem at principal, whatever the bets did."""
    longest_queue_days: ClassVar[int] = 14
    """A withdrawal of which nothing is paid at its event may wait this long for its payment."""
    required_getters: ClassVar[Sequence[str]] = ()
    """The signatures of getters that the contract must have. Each takes no parameter, or one address."""
    currency: bytes = unknown("the pool has several currencies, and `self.currency` is only for its getters")
    """The pool's currency. Where there are several, it is known only while one of the three getters runs."""

    def assets(self) -> int:
        raise NotImplementedError

    def supply(self) -> int:
        raise NotImplementedError

    def shares(self, holder: bytes) -> int:
        raise NotImplementedError

    def balance(self) -> int:
        """Returns what the contract holds of the currency, which `assets` may return as it is."""
        return index(self._context.balance_of(self.address, self.currency))

    def holds(self, currency: bytes) -> int:
        """Returns the Balance that the pool would log now. It is asked while no bets come that would show a theft."""
        raise NotImplementedError

    def owner(self, currency: bytes) -> bytes | None:
        """Returns the owner of a pool with no shares. It is asked at the first bet, and at deposits until known."""
        return None
