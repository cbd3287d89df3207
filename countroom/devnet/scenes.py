"""The life of one bet, honest or faulty, as a generator that yields to wait for the next block."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from random import Random

from countroom.devnet.bets import GAMES, ROLLS, TILES, Bet, Choice, DontFallIn, Fault, Flipper, LaserBlast, Quantum
from countroom.devnet.casino import Casino
from countroom.devnet.gambler import Gambler
from countroom.devnet.transaction import Transaction

# Returns the transaction that a verifier should blame.
Scene = Generator[None, None, Transaction]


@dataclass(frozen=True)
class Plot:
    """One way to cause one finding. `scene` takes the player and one of `games`."""

    kind: str
    games: tuple[str, ...]
    scene: Callable[[str, str], Scene]


_MANY_ROUNDS = (Flipper.game, Quantum.game, LaserBlast.game)
_NUMERIC_RESULTS = (Quantum.game, DontFallIn.game, LaserBlast.game)


class Scenes:
    def __init__(self, casino: Casino, gambler: Gambler, random: Random) -> None:
        self._casino = casino
        self._gambler = gambler
        self._random = random
        self.plots = [
            Plot("outcome", GAMES, partial(self._spoiled, Fault.OUTCOME)),
            Plot("multiplier", GAMES, partial(self._spoiled, Fault.MULTIPLIER)),
            Plot("multiplier", _MANY_ROUNDS, partial(self._spoiled, Fault.CANCELLING_ERRORS)),
            Plot("fee_total", GAMES, partial(self._spoiled, Fault.FEE_TOTAL)),
            Plot("fee_split", GAMES, partial(self._spoiled, Fault.FEE_SPLIT)),
            Plot("rounding", GAMES, partial(self._spoiled, Fault.ROUNDING)),
            Plot("invalid_bet", _NUMERIC_RESULTS, partial(self._spoiled, Fault.INVALID_RESULT)),
            Plot("stop_rule", _MANY_ROUNDS, partial(self._spoiled, Fault.IGNORED_STOP)),
            Plot("stop_rule", _MANY_ROUNDS, partial(self._spoiled, Fault.EARLY_STOP)),
            Plot("transfer", GAMES, partial(self._spoiled, Fault.SHORT_TRANSFER)),
            Plot("transfer", GAMES, partial(self._spoiled, Fault.WRONG_RECIPIENT)),
            Plot("double_settlement", GAMES, self._settled_twice),
            Plot("refund", GAMES, self._short_refund),
            Plot("orphan", GAMES, self._orphan),
            Plot("over_max_bet", (Quantum.game,), self._over_max_bet),
        ]

    def honest(self, player: str, game: str) -> Iterator[None]:
        bet = self._gambler.place(player, game)
        yield
        if self._random.random() < 0.02:
            self._casino.refund(bet)
            return
        if isinstance(bet.choice, DontFallIn):
            for tiles in self._gambler.turns(bet.choice):
                self._casino.reveal(bet, tiles)
            yield
        self._casino.settle(bet, seed=self._seed())

    def _spoiled(self, fault: Fault, player: str, game: str) -> Scene:
        bet, results = yield from self._winning_bet(player, game, fault)
        return self._casino.settle(bet, seed=self._seed(), results=results, fault=fault)

    def _settled_twice(self, player: str, game: str) -> Scene:
        bet, results = yield from self._winning_bet(player, game, Fault.SECOND_SETTLEMENT)
        seed = self._seed()
        self._casino.settle(bet, seed=seed, results=results)
        yield
        return self._casino.settle(bet, seed=seed, results=results, fault=Fault.SECOND_SETTLEMENT)

    def _short_refund(self, player: str, game: str) -> Scene:
        bet = self._gambler.place(player, game)
        yield
        return self._casino.refund(bet, fault=Fault.SHORT_REFUND)

    def _orphan(self, player: str, game: str) -> Scene:
        yield from self.honest(player, game)  # So that every scene places one bet.
        # A real player might have a bet in this block, which the settlement would then pair with.
        stranger = "0x" + self._random.randbytes(20).hex()
        return self._casino.settle_orphan(game, stranger)

    def _over_max_bet(self, player: str, game: str) -> Scene:
        # All or nothing at 1000×, where the safe stake is within a few percent of the Kelly cap itself.
        choice, currency = Quantum(is_above=True, multiplier_bps=10_000_000), self._gambler.currency()
        bet = self._casino.place(player, choice, 10 * self._gambler.safe_stake(choice, currency), currency)
        yield
        self._casino.settle(bet, results=[self._random.randrange(ROLLS // 2)])  # A win would take a tenth of the pool.
        return bet.placement

    def _winning_bet(self, player: str, game: str, fault: Fault) -> Generator[None, None, tuple[Bet, list[int]]]:
        """Places a bet on which the fault will show, and returns it with the results to force."""
        choice, results = self._sure_win(game)
        needs_token = fault in (Fault.SHORT_TRANSFER, Fault.WRONG_RECIPIENT)
        currency = self._casino.token.address if needs_token else self._gambler.currency()
        stake = self._gambler.stake(choice, currency)
        rounds = 1 if isinstance(choice, DontFallIn) else 4
        stop = 1 if fault == Fault.IGNORED_STOP else 0  # Whatever the first round brings reaches a stop of one wei.
        bet = self._casino.place(player, choice, stake, currency, rounds=rounds, stop_gain=stop, stop_loss=-stop)
        yield
        if isinstance(choice, DontFallIn):
            self._casino.reveal(bet, 1)
            yield
        return bet, results

    def _sure_win(self, game: str) -> tuple[Choice, list[int]]:
        """Wins come about as often as chance would bring them, so that faults do not also make a game look rigged."""
        random = self._random
        sides = random.sample([0, 0, 1, 1], 4)
        match game:
            case Flipper.game:
                return self._gambler.choice(game), sides
            case Quantum.game:
                half = ROLLS // 2
                return Quantum(random.random() < 0.5, 20_000), [side * half + random.randrange(half) for side in sides]
            case DontFallIn.game:
                return DontFallIn(lava_count=1), [1 << random.randrange(1, TILES)]
            case _:
                return self._gambler.choice(game), []  # Every slot pays.

    def _seed(self) -> int:
        return self._random.getrandbits(256)
