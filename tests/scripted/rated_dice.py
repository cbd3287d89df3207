"""A dice game as real ones are built: Chainlink draws, a vault backs it, and its rates are in getters with no event."""

from pathlib import Path
from random import Random
from typing import NamedTuple

from tests.scripted.abi import ZERO_ADDRESS, address_of, declared_event
from tests.scripted.chain import Chain, Transaction
from tests.scripted.coordinator import Coordinator, word
from tests.scripted.full_betswirl import TRANSFER
from tests.scripted.pool import Pool

GAME, TREASURY = address_of("rated dice"), address_of("treasury")
PLACED = "Placed(uint256 indexed id, address indexed player, uint256 stake, uint8 under)"
SETTLED = "Settled(uint256 indexed id, uint8 roll, uint256 payout)"
RULE = f'''
from countroom.rules import BPS, Amounts, Bet, Game, Settlement, chainlink, on


class Dice(Game):
    """A bet takes the edge at its placement, and the fee at its settlement."""

    abi = (
        "event {PLACED}",
        "event {SETTLED}",
        "event Tuned(uint256 value)",
        "function edgeBps() returns (uint256)",
        "function feeBps() returns (uint256)",
        "function vrfCoordinator() returns (address)",
    )
    randomness = chainlink

    @on("Placed")
    def place(self, id, player, stake, under):
        return Bet(id, player, self.settings.currency, stake, under=under, edge=self.read("edgeBps"), request_id=id)

    @on("Settled")
    def settle(self, id, roll, payout):
        return Settlement(id, roll, payout)

    def draw(self, bet, words):
        return words[0] % 100

    def payout(self, bet, roll):
        return bet.stake * (BPS - bet.edge) // (100 * bet.under) if roll < bet.under else 0

    def amounts(self, bet, play):
        return Amounts(play.won, {{"treasury": play.won * self.read("feeBps") // BPS}})

    def chances(self, bet):
        return [(bet.under, self.payout(bet, 0)), (100 - bet.under, 0)]
'''
_FIRST_RATES = {"edgeBps": 100, "feeBps": 0}


class Bet(NamedTuple):
    id: int
    player: str
    stake: int
    under: int
    edge_bps: int


class RatedDice:
    def __init__(self, chain: Chain, *, in_coin: bool = False, fee_bps: int = 0) -> None:
        self.chain, self.coordinator, self.random, self._bets = chain, Coordinator(chain), Random(0), 0
        self.currency = ZERO_ADDRESS if in_coin else chain.deploy_token("CHIP")
        self.pool = Pool(chain, self.currency, complete=True)
        getters = {f"{name}()": ("uint256", value) for name, value in _FIRST_RATES.items()}
        getters["vrfCoordinator()"] = "address", self.coordinator.address
        chain.deploy(GAME, "rules.py:Dice", getters, currency=self.currency, fee_recipient=TREASURY)
        self.set("feeBps", fee_bps)
        with chain.transaction():
            self._move(address_of("founder"), self.pool.address, 10**23)
            self.pool.deposit(address_of("founder"), 10**23)

    @staticmethod
    def write_rule(folder: Path) -> None:
        (folder / "rules.py").write_text(RULE)

    def rate(self, name: str) -> int:
        value = self.chain.state.read((GAME, name))
        return _FIRST_RATES[name] if value is None else value

    def set(self, name: str, value: int, *, is_logged: bool = False) -> int:
        """Returns the block."""
        with self.chain.transaction() as transaction:
            self.chain.write((GAME, name), value)
            if is_logged:
                self.chain.emit(declared_event("Tuned(uint256 value)", GAME, value=value))
        return transaction.block_number

    def place(self, *, short_by: int = 0) -> Bet:
        self._bets += 1
        player, stake = address_of(f"player {self.random.randrange(200)}"), self.random.randrange(1, 100) * 10**16
        bet = Bet(self._bets, player, stake, self.random.randrange(20, 80), self.rate("edgeBps"))
        with self.chain.transaction():
            self.coordinator.request(bet.id, GAME)
            self._move(player, GAME, stake - short_by)
            self.chain.emit(declared_event(PLACED, GAME, id=bet.id, player=player, stake=stake, under=bet.under))
        return bet

    def settle(self, bet: Bet, *, wins: bool = False, short_by: int = 0, stolen: int = 0) -> Transaction:
        """The game passes the stake on to the pool, which pays the winner and the fee."""
        seed = self.random.getrandbits(256)
        while wins and word(seed, 0) % 100 >= bet.under:
            seed += 1
        roll = word(seed, 0) % 100
        payout = bet.stake * (10_000 - bet.edge_bps) // (100 * bet.under) if roll < bet.under else 0
        fee = payout * self.rate("feeBps") // 10_000
        with self.chain.transaction() as transaction:
            self.coordinator.fulfil(bet.id, seed)
            self._move(GAME, self.pool.address, bet.stake)
            self._move(GAME, address_of("thief"), stolen)
            self._move(self.pool.address, bet.player, payout - short_by)
            self._move(self.pool.address, TREASURY, fee)
            self.pool.add("totalAssets", amount=bet.stake - payout - fee + short_by)
            self.chain.emit(declared_event(SETTLED, GAME, id=bet.id, roll=roll, payout=payout))
        return transaction

    def play(self, bets: int) -> None:
        for _ in range(bets):
            self.settle(self.place())

    def _move(self, sender: str, receiver: str, amount: int) -> None:
        if amount and self.currency == ZERO_ADDRESS:
            self.chain.pay(sender, receiver, amount)
        elif amount:
            self.chain.emit(
                declared_event(TRANSFER, self.currency, **{"from": sender, "to": receiver, "value": amount})
            )
