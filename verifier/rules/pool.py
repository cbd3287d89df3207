"""The rule of a pool, and what its handlers return."""

from typing import ClassVar

from msgspec import Struct

from verifier.rules.rule import Rule


class Deposit(Struct):
    assets: int
    holder: bytes | None = None
    shares: int = 0
    """What the assets bought. It gives the price, and `Shares` moves them."""
    payer: bytes | None = None
    currency: bytes | None = None
    balance: int | None = None
    """For a pool with no shares: what it holds at the end of the block, if that can be read."""


class Withdrawal(Struct):
    assets: int
    holder: bytes | None = None
    receiver: bytes | None = None
    currency: bytes | None = None
    balance: int | None = None


class Shares(Struct):
    """From the zero address they are minted, and to it they are burned."""

    sender: bytes
    receiver: bytes
    shares: int


class Balance(Struct):
    """A pool states its assets, after booking a bet. The next Settlement that names the pool is that bet."""

    currency: bytes
    assets: int
    least_change: int
    """The least that the bet can have added, for when its game is not followed."""
    paid_out: int = 0
    """What the pool sent the bet's player, likewise."""


PoolRecord = Deposit | Withdrawal | Shares | Balance


class Pool(Rule):
    """Backs games. One with shares defines the three getters, and one that has none states its Balance in its logs."""

    options: ClassVar = {"abi", "links", "currency", "games", "complete"}

    def assets(self) -> int:
        raise NotImplementedError

    def supply(self) -> int:
        raise NotImplementedError

    def shares(self, holder: bytes) -> int:
        raise NotImplementedError
