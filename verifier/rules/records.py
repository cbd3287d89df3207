"""What a game's handlers return, and what its arithmetic works with. Amounts are integers in base units."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from verifier.evm.logs import Log

BPS = 10_000


class Bet:
    """Opens a bet. `stake` is for one round. Any further keyword is a term, and becomes an attribute."""

    log: Log
    """The one that placed it."""
    stop_gain: int | None = None
    stop_loss: int | None = None
    """Play ends once the player is this far ahead, or behind. Both are sizes, and 0 stops at once."""
    group: Hashable = None
    """Bets that share a draw share a group, which `Game.bets` lists."""
    unit: int = 0
    """In place of the game's."""
    charged: int | None = None
    """What is paid in for it, if that is not the stake of every round."""
    pool: bytes | None = None
    """The pool that backs it, where the configuration does not say."""

    def __init__(self, key: Any, player: bytes, currency: bytes, stake: int, rounds: int = 1, **terms: Any) -> None:
        self.__dict__ = terms
        self.key, self.player, self.currency, self.stake, self.rounds = key, player, currency, stake, rounds

    def __repr__(self) -> str:
        terms = {name: getattr(self, name) for name in ("key", "player", "currency", "stake", "rounds")} | vars(self)
        shown = (f"{name}={_readable(value)}" for name, value in terms.items() if name != "log" and name[0] != "_")
        return f"Bet({', '.join(shown)})"

    if TYPE_CHECKING:

        def __getattr__(self, term: str) -> Any: ...

        def __setattr__(self, term: str, value: Any) -> None: ...


def _readable(value: Any) -> str:
    if type(value) is tuple:
        return f"({', '.join(map(_readable, value))})"
    return f"0x{value.hex()}" if isinstance(value, bytes) and len(value) in (20, 32) else repr(value)


_MUTABLE = frozenset((list, dict, set))


def copy_of(bet: Bet) -> Bet:
    """Returns a copy that a rule can change, lists and all, while the original stays as it was."""
    copy, terms = object.__new__(type(bet)), bet.__dict__
    copy.__dict__ = terms.copy() if _MUTABLE.isdisjoint(map(type, terms.values())) else copied(terms)
    return copy


def copied(value: Any) -> Any:
    """Copies lists, dictionaries and sets, however deep, and shares all else."""
    kind = type(value)
    if kind is dict:
        return {key: copied(item) if type(item) in _MUTABLE else item for key, item in value.items()}
    if kind is list and not _MUTABLE.isdisjoint(map(type, value)):
        return list(map(copied, value))
    return value.copy() if kind in _MUTABLE else value


class Turn:
    """Adds terms to an open bet, or changes them. A higher `stake` is a raise."""

    def __init__(self, key: Any, **terms: Any) -> None:
        self.key, self.terms = key, terms


class Settlement(Struct, gc=False):
    """Closes a bet, with what the contract reports. What is left out is not compared."""

    key: Any
    result: Any = None
    """None if no event gives it. It is then drawn from the game's randomness."""
    payout: int | None = None
    """For all rounds, after fees."""
    results: Sequence[Any] | None = None
    """In place of `result`: one for each round played."""
    payouts: Sequence[int] | None = None
    """Each round's, as `Amounts.rounds` counts them. Their sum stands in for a missing `payout`."""
    fees: Mapping[str, int | None] | None = None
    """By recipient. One that is left out was booked as 0, and one that is None is not reported."""
    terms: Mapping[str, Any] | None = None
    """Set on the bet before it is judged."""
    player: bytes | None = None
    currency: bytes | None = None
    wagered: int | None = None
    """These three must be the bet's. They also describe a settlement whose bet was not seen."""
    placed_at: int | None = None
    """The block that placed the bet, if the event names it."""
    with_unplayed: bool = False
    """Whether `payout` includes the stakes of rounds that were not played."""
    pool: bytes | None = None
    """The pool that booked it, where the configuration does not say."""
    banked: int | None = None
    """What that pool's own log says it took in or, if negative, paid out."""
    sent: int | None = None
    """What the player is sent, if that is not the payout and the unplayed stakes."""
    credited: Mapping[str, bytes] | None = None
    """The address that the contract says each fee went to."""


class Outcome(Struct):
    """A bet's result is known, and nothing is paid yet. A loss closes it, and a win waits for its Claim."""

    key: Any
    result: Any


class Claim(Struct):
    key: Any
    payout: int
    fees: Mapping[str, int | None] | None = None


class Refund(Struct):
    key: Any
    amount: int | None = None
    """None if it is not reported."""
    player: bytes | None = None
    placed_at: int | None = None
    sent: int | None = None


class Forfeit(Struct):
    """Closes a bet whose stake the house keeps, whatever its result."""

    key: Any


Record = Bet | Turn | Settlement | Outcome | Claim | Refund | Forfeit


class Change(Struct):
    """A row of `changes`. After the first bet, any kind but a rate or a table raises `admin`."""

    name: str
    new: Any
    old: Any = None
    kind: str = "rate"


class FeesAccrued(Struct):
    """A pool credits the fees of the bet that is settled next, or of a game that is not followed."""

    currency: bytes
    fees: Mapping[str, int]
    holders: Mapping[str, bytes] = {}
    """For a recipient that has an account for each address, such as an affiliate."""


class FeesPaid(Struct):
    """Accrued fees are withdrawn."""

    currency: bytes
    recipient: str
    amount: int
    receiver: bytes | None = None
    holder: bytes | None = None


class Amounts(Struct, gc=False):
    """What a bet pays out."""

    payout: int
    fees: dict[str, int] = {}
    """By recipient. `lp` is the part that stays in the pool."""
    rounds: Sequence[int] | None = None
    """Each round's payout as events report it and stops count it, if that is not `Play.payouts`."""
    banked: int | None = None
    """What the pool's own log should say it took in or, if negative, paid out. `Settlement.banked` must agree."""
    unchecked: str | None = None
    """Why a part of these is taken on trust. A bet that agrees with the rest is unverifiable."""
    is_unsplit: bool = False
    """Whether `fees` holds the fee whole, since the logs that show its split are not at hand."""
    cap: int | None = None
    """The most that could be won before fees, where such a limit cut the win."""

    @property
    def total_fee(self) -> int:
        return sum(self.fees.values())

    @property
    def lp_fee(self) -> int:
        return self.fees.get("lp", 0)

    @property
    def outflow(self) -> int:
        """Returns the total that leaves the pool."""
        return self.payout + self.total_fee - self.lp_fee

    def booking(self) -> tuple[int, int, int]:
        """Returns the payout, the LP fee, and the fees that leave the pool."""
        lp_fee = self.fees.get("lp", 0)
        return self.payout, lp_fee, sum(self.fees.values()) - lp_fee

    def by_name(self) -> dict[str, int]:
        return {"payout": self.payout, **self.fees}


class Play(Struct, gc=False):
    """The rounds that were played, before fees."""

    stake: int
    prizes: Sequence[int]
    """What `Game.multiplier` gave for each round, or else `Game.payout`."""
    unit: int
    """Of the multipliers, or 0 if the prizes are payouts."""
    paid: int | None = None
    """As the contract reports it, and None in the calculator. Never work out what is due from it."""

    @property
    def payouts(self) -> Sequence[int]:
        stake, unit = self.stake, self.unit
        return [stake * multiplier // unit for multiplier in self.prizes] if unit else self.prizes

    @property
    def won(self) -> int:
        return sum(self.payouts)

    @property
    def wagered(self) -> int:
        return self.stake * len(self.prizes)
