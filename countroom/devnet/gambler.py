"""The random decisions of players: what to bet on, how much, and when to stop."""

from random import Random

from countroom.devnet import paytables
from countroom.devnet.bets import BPS, TILES, Bet, Choice, DontFallIn, Flipper, LaserBlast, Quantum
from countroom.devnet.casino import Casino


class Gambler:
    def __init__(self, casino: Casino, random: Random) -> None:
        self._casino = casino
        self._random = random
        self._assets: dict[str, int] = {}
        self._lp_fee_bps: dict[str, int] = {}

    def read_fees(self) -> None:
        self._lp_fee_bps = {game: self._casino.least_lp_fee_bps(game) for game in self._casino.games}

    def read_pools(self) -> None:
        self._assets = {currency: self._casino.total_assets(currency) for currency in self._casino.pools}

    def currency(self) -> str:
        return self._random.choice(list(self._casino.pools))

    def choice(self, game: str) -> Choice:
        """Picks a bet's terms. Most are tame, and some come from the edge of what the game allows."""
        random = self._random
        is_daring = random.random() < 0.2
        match game:
            case Flipper.game:
                return Flipper(is_gold=random.random() < 0.5)
            case Quantum.game:
                chance_bps = random.choice([10, 9_500, random.randint(10, 999)]) if is_daring else None
                return Quantum(random.random() < 0.5, BPS * BPS // (chance_bps or random.randint(1_000, 9_500)))
            case DontFallIn.game:
                return DontFallIn(lava_count=random.randint(1, TILES - 1 if is_daring else 3))
            case _:
                return LaserBlast(random.choice(list(paytables.RISKS)), random.choice(paytables.ROWS))

    def safe_stake(self, choice: Choice, currency: str) -> int:
        """Returns a stake below the Kelly cap, with no need to solve for it.

        No fair game is riskier for the pool than all-or-nothing at its top multiplier M, whose Kelly fraction is
        fee / ((1 − fee)·M − 1). That is more than fee / M.
        """
        return self._assets[currency] * self._lp_fee_bps[choice.game] // choice.top_multiplier_bps

    def stake(self, choice: Choice, currency: str) -> int:
        """Picks a stake of at most a quarter of the safe one, since LPs may withdraw before the bet is mined."""
        stake = max(1, self.safe_stake(choice, currency) // self._random.randint(4, 40))
        # People bet round sums, but odd ones are what test the flooring.
        return stake if self._random.random() < 0.3 else round(stake, 2 - len(str(stake)))

    def place(self, player: str, game: str) -> Bet:
        random = self._random
        choice, currency = self.choice(game), self.currency()
        stake = self.stake(choice, currency)
        if isinstance(choice, DontFallIn) or random.random() < 0.4:
            return self._casino.place(player, choice, stake, currency)
        return self._casino.place(
            player,
            choice,
            stake,
            currency,
            rounds=random.choice([2, 3, 5, 5, 10, 10, 25]),
            stop_gain=stake * random.choice([0, 0, 1, 3]),
            stop_loss=-stake * random.choice([0, 0, 1, 3]),
        )

    def turns(self, choice: DontFallIn) -> list[int]:
        """Picks the masks of the tiles to reveal, turn by turn."""
        safe_tiles = TILES - choice.lava_count
        count = self._random.randint(1, safe_tiles if self._random.random() < 0.1 else min(5, safe_tiles))
        tiles = self._random.sample(range(TILES), count)
        turn_count = self._random.randint(1, min(3, count))
        return [sum(1 << tile for tile in tiles[turn::turn_count]) for turn in range(turn_count)]
