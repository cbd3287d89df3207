"""Seeded random play, with a record of every fault in it."""

import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random

from countroom.devnet import liquidity
from countroom.devnet.bets import GAMES, NATIVE, Bet, Flipper
from countroom.devnet.casino import Casino
from countroom.devnet.dice import SIDES, Dice, seed_for
from countroom.devnet.dice_scenes import DiceScenes
from countroom.devnet.gambler import Gambler
from countroom.devnet.scenes import Plot, Scenes
from countroom.devnet.transaction import Transaction

# Bets are played in waves of a few blocks. Each wave settles all that it places, so that a gap between waves leaves
# no bet stuck. Mining a block costs more than running its bets, so a long run has larger waves and not more of them.
_WAVES = 60
_WAVE_BLOCKS = 4
_BLOCK_SECONDS = 2
_LP_MOVES_PER_BLOCK = 0.2


@dataclass(frozen=True)
class Planted:
    """A finding that a correct verifier must raise. A theft has no log, and so no transaction to name."""

    kind: str
    tx_hash: str | None
    block_number: int


class Traffic:
    def __init__(self, casino: Casino, seed: int, *, dice: Dice | None = None) -> None:
        """If `dice` is given, that game is played beside the casino's, and its faults are planted too."""
        self.casino = casino
        self.lps = casino.lps
        self.bets = 0
        self.planted: list[Planted] = []
        self._random = Random(seed)
        self._gambler = Gambler(casino, self._random)
        scenes = Scenes(casino, self._gambler, self._random)
        self._plots = list(scenes.plots)
        self._honest_scenes = dict.fromkeys(GAMES, scenes.honest)
        if dice:
            dice_scenes = DiceScenes(dice, casino, self._random)
            self._plots += dice_scenes.plots
            self._honest_scenes[Dice.game] = dice_scenes.honest
        self._seats: list[tuple[str, str]] = []  # A player and a game, which can hold one open bet.

    def play(self, bets: int, fault_rate: float = 0, *, until: float | None = None) -> None:
        """Places and settles `bets` bets, spread from the chain's latest block to the time `until` if it is given."""
        ends_now = until is not None and until > time.time() - 60
        self._look_around()
        sizes = list(self._wave_sizes(bets))
        starts = self._wave_starts(len(sizes), until) if until is not None else [None] * len(sizes)
        for size, start in zip(sizes, starts, strict=True):
            self._play_wave([self._pick_plot(fault_rate) for _ in range(size)], start)
        if ends_now:
            self.casino.anvil.catch_up()

    def plant_each(self) -> None:
        """Plants every fault once, apart from the bet that is never settled."""
        self._look_around()
        self._play_wave(self._plots, start=None)
        self.plant_theft()

    def plant_theft(self) -> None:
        """Robs a pool. `play` never does, since thefts between two readings of a pool would merge into one finding."""
        theft = self.casino.steal(NATIVE, self.casino.total_assets(NATIVE) // 1_000)
        self.planted.append(Planted("pool_balance", None, theft.block_number))

    def plant_robberies(self, dice: Dice) -> None:
        """Plants the robberies in which every sum is right: a known result, a wrong share price and a pool at risk."""
        self._look_around()
        casino, assets = self.casino, self.casino.total_assets(NATIVE)
        player = next(player for player, game in self._seats if game == Flipper.game)
        for _ in range(3):
            bet = dice.place(player, assets // 1_000)
            with casino.anvil.block():
                refund = dice.refund(bet)
                dice.fulfil(bet, seed_for(SIDES - 1))
        deposit = casino.pools[NATIVE].send(self.lps[0], "deposit_for_half", assets // 100, value=assets // 100)
        huge = casino.place(player, Flipper(), 2 * assets)
        casino.refund(huge)
        self.bets += 4
        blamed = {"timing": refund, "share_price": deposit, "insolvent": huge.placement, "over_max_bet": huge.placement}
        self.planted += [Planted(kind, each.hash, each.block_number) for kind, each in blamed.items()]

    def leave_unsettled(self) -> Bet:
        """Leaves a bet open. It is not in `planted`, since it is `stuck` only after enough of the chain's time."""
        self._look_around()
        player = next(player for player, game in self._seats if game == Flipper.game)
        self.bets += 1
        return self.casino.place(player, Flipper(), self.casino.total_assets(NATIVE) // 100_000)

    def _look_around(self) -> None:
        """Reads the chain afresh, since others may have changed fees or placed bets, and a reorg may reopen some."""
        self._gambler.read_fees()
        seats = itertools.product(self.casino.players, self._honest_scenes)
        self._seats = [seat for seat in seats if seat[1] == Dice.game or not self.casino.has_open_bet(*seat)]
        if not self._seats:
            raise RuntimeError("Every player has an open bet on every game. Settle or refund some first.")

    def _pick_plot(self, fault_rate: float) -> Plot | None:
        return self._random.choice(self._plots) if self._random.random() < fault_rate else None

    def _wave_sizes(self, bets: int) -> Iterator[int]:
        usual = max(4, bets // _WAVES)
        while bets > 0:
            size = min(self._random.randint(usual // 2, usual * 3 // 2), len(self._seats), bets)
            bets -= size
            yield size

    def _wave_starts(self, waves: int, until: float) -> Sequence[int | None]:
        """Spaces the waves evenly, so that the last ends by `until`. With too little time, the clock just runs."""
        first = self.casino.anvil.timestamp
        span = int(until) - first
        wave_seconds = _WAVE_BLOCKS * _BLOCK_SECONDS
        if span < waves * wave_seconds:
            return [None] * waves
        return [first + span * (wave + 1) // waves - wave_seconds + 1 for wave in range(waves)]

    def _play_wave(self, plots: Sequence[Plot | None], start: int | None) -> None:
        """Plays one bet for each plot. No plot means an honest bet."""
        self._gambler.read_pools()
        seats = self._random.sample(self._seats, len(self._seats))
        blamed: list[tuple[str, Transaction]] = []
        scenes = []
        for plot in plots:
            seat = next((seat for seat in seats if plot is None or seat[1] in plot.games), None)
            if seat is None:  # The plot's games are full, so an honest bet takes its place.
                plot, seat = None, seats[0]
            seats.remove(seat)
            scenes.append(self._perform(plot, *seat, blamed))

        for block in itertools.count():
            with self.casino.anvil.block(None if start is None else start + block * _BLOCK_SECONDS):
                lp_turn = self._random.choice(scenes) if self._random.random() < _LP_MOVES_PER_BLOCK else None
                for scene in list(scenes):
                    if scene is lp_turn:
                        liquidity.move(self.casino, self._random)
                    try:
                        next(scene)
                    except StopIteration:
                        scenes.remove(scene)
            if not scenes:
                break

        self.bets += len(plots)
        self.planted += [Planted(kind, transaction.hash, transaction.block_number) for kind, transaction in blamed]

    def _perform(
        self, plot: Plot | None, player: str, game: str, blamed: list[tuple[str, Transaction]]
    ) -> Iterator[None]:
        if plot is None:
            yield from self._honest_scenes[game](player, game)
        else:
            blamed.append((plot.kind, (yield from plot.scene(player, game))))
