"""The rule of a game."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from fractions import Fraction
from typing import Any, ClassVar, Protocol

from verifier.rules.offline import Calculator, Row, RowFault
from verifier.rules.payments import Payment
from verifier.rules.pool import Pool
from verifier.rules.records import Amounts, Bet, Forfeit, Play, Refund, Settlement
from verifier.rules.rule import Rule
from verifier.rules.unknowns import unknown

Chances = Sequence[tuple[int, int]]
"""Pairs: a number of ways, and the prize that they give."""


class OpenBets(Protocol):
    def oldest(self, key: Hashable) -> Bet | None: ...

    def of_group(self, group: Hashable) -> list[Bet]: ...


class Game(Rule):
    """Says what a contract should do. It needs handlers, and either `payout` or `multiplier` with `unit`."""

    options: ClassVar = {
        *"abi links currency currencies complete check_transfers fee_recipient coordinator max_randomness_fee".split()
    }
    unit: ClassVar[int] = 0
    """The multiplier that stands for 1×."""
    player_decides: ClassVar[bool] = False
    """Whether the player chooses during a round how far to go, so that only its mean is known beforehand."""
    player_settles: ClassVar[bool] = False
    """Whether a bet stays open until its player acts. It is then never `stuck`."""
    longest_open_days: ClassVar[int] = 7
    """For this long, a bet that was not seen may be put down to blocks whose logs the node does not serve."""
    claim_seconds: ClassVar[int] = 86_400
    """A win can be claimed for this long after its Outcome. A Forfeit before then is a finding."""
    accrued_fees: ClassVar[bool] = False
    """Whether fees stay in the casino's contracts until they are withdrawn. Defining `accrued` says so too."""
    bankroll: ClassVar[type[Pool] | None] = None
    """The pool's rule, if the contract holds its own bankroll. It is followed in the configuration's `currencies`."""
    books_edge_as_fee: ClassVar[bool] = False
    """Whether the `lp` fee is all of the pool's income, so that no edge is worked out from the chances."""
    keepers: ClassVar[Sequence[str]] = ()
    """Getters of the addresses that have power over the game, where these can change with no event."""
    calculator: ClassVar[Calculator | None] = None
    columns: ClassVar[Sequence[str]] = ()
    """The columns of a table of bets, for a game that is played on no chain. They include `payout`."""
    table_currency: ClassVar[str] = "USD"
    _open_bets: OpenBets
    _delivered_words: Callable[[Bet], Sequence[int]]

    def bet(self, key: Hashable) -> Bet | None:
        """Returns the oldest open bet with this key."""
        return self._open_bets.oldest(key)

    def bets(self, group: Hashable) -> list[Bet]:
        """Returns a group's open bets, oldest first."""
        return self._open_bets.of_group(group)

    def payout(self, bet: Bet, result: Any) -> int:
        """Returns what one round wins, stake included, before any fee."""
        raise NotImplementedError

    def multiplier(self, bet: Bet, result: Any) -> int:
        """Takes the place of `payout`, where a round wins `stake * multiplier // unit`."""
        raise NotImplementedError

    def chances(self, bet: Bet) -> Chances | None:
        """Counts the ways to get each payout or multiplier. Without them there are no odds and no fairness tests."""
        return None

    def amounts(self, bet: Bet, play: Play) -> Amounts:
        """Returns what the player and each fee's recipient are due."""
        return Amounts(play.won)

    def recipients(self, bet: Bet) -> Mapping[str, bytes]:
        """Names each fee's recipient. A fee that is left out is due to the configuration's `fee_recipient`."""
        return {}

    def payments(self, bet: Bet, due: Payment) -> Payment | Sequence[Payment]:
        """Says how a bet's stake, its payout or one of its fees is really paid: by any payments, in any currency."""
        return due

    def prepare(self, bet: Bet) -> None:
        """Runs before a bet is judged or priced, to set what its rounds share and to refuse invalid terms."""

    def check(self, bet: Bet, settlement: Settlement) -> None:
        """Runs after `prepare`, to refuse a settlement that lies outside the rules."""

    def stops(self, bet: Bet, payouts: Sequence[int]) -> int | None:
        """Returns the number of rounds after which play must end, or None if these rounds reach no stop."""
        stake, stop_gain, stop_loss = bet.stake, bet.stop_gain, bet.stop_loss
        if stop_gain is None and stop_loss is None:
            return None
        winnings = 0
        for played, payout in enumerate([stake, *payouts]):  # The first stands for no round at all.
            winnings += payout - stake
            if (stop_gain is not None and winnings >= stop_gain) or (stop_loss is not None and winnings <= -stop_loss):
                return played
        return None

    def randomness(self, bet: Bet) -> Sequence[int]:
        """Gives the bet's random words. Set it to a source such as `chainlink` or `block_hash`, or write your own."""
        words: Sequence[int] = unknown("the rule does not say where its randomness comes from")
        return words

    def draw(self, bet: Bet, words: Sequence[int]) -> Any:
        """Returns the result that follows from the words. A game of several rounds yields one for each."""
        return unknown("the rule does not say how a result is drawn")

    def ended_silently(self, bet: Bet) -> Refund | Forfeit | None:
        """Says how an open bet has ended, if the contract can close one with no event. It is asked now and then."""
        return None

    def max_stake(self, bet: Bet, assets: int) -> int | None:
        """Returns the most that one round may stake against a pool of these assets."""
        return None

    def describe(self, bet: Bet) -> Mapping[str, Any]:
        """Returns the terms that `explain` lists."""
        return {name: value for name, value in vars(bet).items() if name not in _NOT_TERMS and name[0] != "_"}

    def sample(self, options: Mapping[str, Any]) -> Bet:
        """Returns the bet that the `calculator`'s options describe. An option that was left out is None."""
        raise NotImplementedError

    def figures(self, bet: Bet, options: Mapping[str, Any]) -> Mapping[str, Fraction | bool]:
        """Returns further figures, which the calculator shows beside its own."""
        return {}

    def notes(self, bet: Bet, options: Mapping[str, Any]) -> Sequence[str]:
        return []

    def check_row(self, row: Row) -> RowFault | None:
        """Checks one bet of a table that has the game's `columns`."""
        raise NotImplementedError


_NOT_TERMS = {"key", "player", "currency", "stake", "rounds", "log", "group", "unit", "pool"}
