"""The life of one Dice bet, honest or faulty."""

from collections.abc import Iterator
from random import Random

from countroom.devnet.bets import NATIVE
from countroom.devnet.casino import Casino
from countroom.devnet.dice import SIDES, Dice, DiceBet, seed_for
from countroom.devnet.scenes import Plot, Scene


class DiceScenes:
    def __init__(self, dice: Dice, casino: Casino, random: Random) -> None:
        self._dice = dice
        self._bankrolls = casino.bankrolls
        self._random = random
        self.plots = [Plot("draw", (Dice.game,), self._rigged), Plot("transfer", (Dice.game,), self._unpaid)]

    def honest(self, player: str, game: str) -> Iterator[None]:
        bet = self._place(player)
        yield
        if self._random.random() < 0.02:
            self._dice.refund(bet)
        else:
            self._dice.fulfil(bet, self._random.getrandbits(256))

    def _rigged(self, player: str, game: str) -> Scene:
        """A win is drawn, and a loss is reported."""
        bet = self._place(player)
        yield
        self._dice.rig(bet, self._random.randrange(bet.chance, SIDES))
        return self._dice.fulfil(bet, self._winning_seed(bet))

    def _unpaid(self, player: str, game: str) -> Scene:
        """A win is reported and not paid. It is in ether, since the other games' faults of cash are in the token."""
        bet = self._place(player, NATIVE)
        yield
        self._dice.withhold(bet)
        return self._dice.fulfil(bet, self._winning_seed(bet))

    def _place(self, player: str, currency: str | None = None) -> DiceBet:
        currency = currency or self._random.choice(list(self._bankrolls))
        stake = self._bankrolls[currency] * self._random.randint(1, 100) // 1_000_000
        return self._dice.place(player, stake, currency, chance=self._random.randint(10, 90))

    def _winning_seed(self, bet: DiceBet) -> int:
        return seed_for(self._random.randrange(bet.chance))
