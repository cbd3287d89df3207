"""BetSwirl's five games, honest unless told otherwise. Their rules live in the chain's state, and follow a reorg."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, count
from random import Random
from typing import Any

from tests.scripted.abi import ZERO_ADDRESS, Log, address_of, event, signature_hash
from tests.scripted.bank import Bank, Split
from tests.scripted.betswirl_games import WEIGHTED_TABLES, CoinToss, Dice, Keno, Roulette, Rules, Wager, Weighted
from tests.scripted.chain import Chain, Transaction
from tests.scripted.records import AMOUNT_FAULTS, Amounts, Fault, Finding, Placement, Refund, Settlement

ADDRESSES: dict[type[Wager], str] = {
    CoinToss: "0xc3dff2489f8241729b824e23ed01f986fcdf8ec3",
    Dice: "0xaa4d2931a9fe14c3dec8ac3f12923cbb535c0e5f",
    Roulette: "0x6678e3b4ab2a8c8cdd068f132c21293ccbda33cb",
    Keno: "0xc3428e4feb5c770db51dcb9b1c08223b10994a89",
    Weighted: "0xdec2a4f75c5fae4a09c83975681ce1dd1dff764b",
}
PLAYER = address_of("player")
AFFILIATE = address_of("affiliate")
OTHER_GAME = address_of("a game that nobody follows")
_GETTERS = {
    "tokens(address)": ("(uint16,uint64,uint256,uint32,uint256)", (0, 0, 0, 0, 0)),
    "getAffiliateHouseEdge(address,address)": ("uint16", 0),
    "bets(uint256)": (
        "(bool,address,address,uint256,uint256,uint16,uint32,uint256,uint16,uint256,uint256,address)",
        (False, ZERO_ADDRESS, ZERO_ADDRESS, 0, 0, 0, 0, 0, 0, 0, 0, ZERO_ADDRESS),
    ),
}
_OWN_GETTERS: dict[type[Wager], dict[str, tuple[str, Any]]] = {
    Keno: {"tokenConfigurations(address)": ("(uint128,uint128)", (0, 0))},
    Weighted: {"gameConfigs(uint32)": ("(uint72[],uint64[],uint64,uint32)", ([], [], 0, 0))},
}


@dataclass(frozen=True)
class Bet:
    id: int
    wager: Wager
    player: str
    stake: int
    rounds: int
    currency: str
    affiliate: str
    stop_gain: int
    stop_loss: int  # Positive.
    edge_bps: int
    timestamp: int

    def stops_at(self, net_winnings: int) -> bool:
        return 0 < self.stop_gain <= net_winnings or 0 < self.stop_loss <= -net_winnings


class BetSwirl:
    games: tuple[type[Wager], ...] = tuple(ADDRESSES)
    bank_type = Bank

    def __init__(
        self,
        chain: Chain,
        seed: int = 0,
        *,
        currencies: Sequence[str] = (ZERO_ADDRESS,),
        edge_bps: int = 300,
        bankroll: int = 10**24,
        players: int = 20,
    ) -> None:
        """Deploys every contract, and sets every rule by its event in the next block."""
        self.chain = chain
        self.random = Random(seed)
        self.currencies = currencies
        self.players = [address_of(f"player {number}") for number in range(players)]
        self.bank = self.bank_type(chain)
        self._ids = (int(signature_hash(f"request {number}"), 16) for number in count())  # VRF ids fill 256 bits.
        for game in self.games:
            chain.deploy(ADDRESSES[game], _kind(game), _GETTERS | _OWN_GETTERS.get(game, {}), check_transfers=False)
        with chain.transaction():
            for weights, multipliers in WEIGHTED_TABLES:
                self.add_weighted_config(weights, multipliers)
            for currency in currencies:
                self.bank.set_split(currency, Split())
                self.bank.deposit(currency, bankroll)
                if Keno in self.games:
                    self.set_keno(15, 5, currency)
                for game in self.games:
                    self.set_edge(game, edge_bps, currency)

    def set_edge(self, game: type[Wager], edge_bps: int, currency: str = ZERO_ADDRESS) -> None:
        with self.chain.transaction():
            previous = self._read(game, "getAffiliateHouseEdge", currency) or 0
            self._write(game, "tokens", currency, value=(edge_bps, 0, 0, 300_000, 0))
            self._write(game, "getAffiliateHouseEdge", currency, value=edge_bps)
            self._emit(game, "SetHouseEdge", token=currency, previousHouseEdge=previous, houseEdge=edge_bps)

    def set_affiliate_edge(
        self, game: type[Wager], edge_bps: int, currency: str = ZERO_ADDRESS, affiliate: str = AFFILIATE
    ) -> None:
        with self.chain.transaction():
            previous = self._read(game, "getAffiliateHouseEdge", affiliate, currency) or 0
            self._write(game, "getAffiliateHouseEdge", affiliate, currency, value=edge_bps or None)
            edges = {"previousHouseEdge": previous, "houseEdge": edge_bps}
            self._emit(game, "SetAffiliateHouseEdge", token=currency, affiliate=affiliate, **edges)

    def set_keno(self, balls: int, drawn: int, currency: str = ZERO_ADDRESS) -> None:
        with self.chain.transaction():
            self._write(Keno, "tokenConfigurations", currency, value=(balls, drawn))
            self._emit(Keno, "TokenConfigUpdated", token=currency, newBiggestNumber=balls, newMaxNumbers=drawn)

    def add_weighted_config(self, weights: list[int], multipliers: list[int]) -> int:
        """Returns the configuration's id."""
        with self.chain.transaction():
            config_id = next(number for number in count() if not self._read(Weighted, "gameConfigs", number))
            config = (list(accumulate(weights)), multipliers, max(multipliers), 1)
            self._write(Weighted, "gameConfigs", config_id, value=config)
            table = {"weights": weights, "multipliers": multipliers}
            self._emit(Weighted, "GameConfigAdded", configId=config_id, gameId=1, **table)
        return config_id

    def place(
        self,
        wager: Wager,
        stake: int = 10**17,
        rounds: int = 1,
        *,
        player: str = PLAYER,
        currency: str = ZERO_ADDRESS,
        affiliate: str = AFFILIATE,
        stop_gain: int = 0,
        stop_loss: int = 0,
    ) -> Bet:
        game = type(wager)
        with self.chain.transaction() as transaction:
            own_edge_bps = self._read(game, "getAffiliateHouseEdge", affiliate, currency)
            edge_bps = own_edge_bps or self._read(game, "getAffiliateHouseEdge", currency)
            terms = (player, stake, rounds, currency, affiliate, stop_gain, stop_loss, edge_bps)
            bet = Bet(next(self._ids), wager, *terms, self.chain.blocks.timestamp(transaction.block_number))
            self._store(bet, resolved=False, payout=0)
            stops = {"betCount": rounds, "stopGain": stop_gain, "stopLoss": stop_loss}
            self._emit_bet(bet, "PlaceBet", amount=stake, chargedVRFCost=10**14, affiliate=affiliate, **stops)
            transaction.notes.append(Placement())
        return bet

    def settle(self, bet: Bet, results: Sequence[int] | None = None, fault: Fault | None = None) -> Settlement:
        """Rolls `results`, or fair ones, until a stop is reached. The Bank books what the game says, right or wrong.

        For an amount fault, fair results are drawn again until the bet pays something; given results that pay nothing,
        "outcome" pays them. "stop_rule" leaves the last roll unplayed.
        """
        rolls = self._roll(bet, results)
        while results is None and fault in AMOUNT_FAULTS and not any(gross for _, gross in rolls):
            rolls = self._roll(bet)
        if fault == "stop_rule":
            if len(rolls) < 2:
                raise ValueError("Only a bet that plays two rolls or more can be ended early.")
            del rolls[-1]

        game, wagered = type(bet.wager), bet.stake * len(rolls)
        with self.chain.transaction() as transaction:
            gross = min(sum(gross for _, gross in rolls), wagered + self.bank.balance(bet.currency))
            due = self.bank.amounts(bet.currency, wagered, gross, bet.edge_bps)
            booked, edge_bps = self._spoiled(bet, wagered, due, fault)
            self._book(bet, wagered, booked, edge_bps)
            self._store(bet, resolved=True, payout=booked.payout)
            rolled = [bool(result) if game is CoinToss else result for result, _ in rolls]
            self._emit_bet(bet, "Roll", totalBetAmount=wagered, rolled=rolled, payout=booked.payout)
            terms = (_kind(game), bet.player, bet.currency, len(rolls), wagered)
            settlement = Settlement(transaction, *terms, due, booked, fault)
            transaction.notes.append(settlement)
        return settlement

    def refund(self, bet: Bet, amount: int | None = None) -> Transaction:
        due = bet.stake * bet.rounds
        amount = due if amount is None else amount
        with self.chain.transaction() as transaction:
            self._store(bet, resolved=True, payout=amount)
            self._emit_bet(bet, "BetRefunded", user=bet.player, amount=amount)
            transaction.notes += [Refund(bet.currency), *([] if amount == due else [Finding("refund")])]
        return transaction

    def settle_other_game(self, wagered: int, gross: int, currency: str = ZERO_ADDRESS) -> Transaction:
        """A game that is not followed settles through the same Bank."""
        with self.chain.transaction():
            self.bank.book(currency, wagered, self.bank.amounts(currency, wagered, gross, 200), 200, AFFILIATE)
            return self.chain.emit(Log(OTHER_GAME, (signature_hash("Spin()"),), b""))

    def place_random(self) -> Bet:
        random = self.random
        wager = random.choice(self.games).random(random)
        currency = random.choice(self.currencies)
        largest_stake = max(self.bank.balance(currency) // 1_000_000, 1)
        stake = random.randint(largest_stake // 100 + 1, largest_stake)
        rounds = random.choice((1, 1, 1, 2, 5, 10, 50))
        gain, loss = (stake * random.randint(1, 10) if random.random() < 0.15 else 0 for _ in range(2))
        return self.place(
            wager,
            stake,
            rounds,
            player=random.choice(self.players),
            currency=currency,
            affiliate=random.choice((AFFILIATE, address_of("another affiliate"))),
            stop_gain=gain,
            stop_loss=loss,
        )

    def play(self, bets: int, fault_rate: float = 0) -> list[Settlement]:
        """Places random bets and settles them fairly, up to three in a transaction, among another game's."""
        settlements: list[Settlement] = []
        faults_owed = 0
        while len(settlements) < bets:
            placed = [
                self.place_random() for _ in range(min(self.random.choice((1, 1, 2, 3)), bets - len(settlements)))
            ]
            with self.chain.transaction():
                for bet in placed:
                    if self.random.random() < 0.05:
                        self.settle_other_game(bet.stake, bet.stake * self.random.randrange(3), bet.currency)
                    rolls = self._roll(bet)
                    # A fault waits for a bet that won by itself, so that the results stay fair.
                    faults_owed += self.random.random() < fault_rate
                    spoil = faults_owed > 0 and shows_faults(bet, sum(gross for _, gross in rolls))
                    faults_owed -= spoil
                    fault = self.random.choice(AMOUNT_FAULTS) if spoil else None
                    settlements.append(self.settle(bet, [result for result, _ in rolls], fault))
        return settlements

    def _book(self, bet: Bet, wagered: int, booked: Amounts, edge_bps: int) -> None:
        self.bank.book(bet.currency, wagered, booked, edge_bps, bet.affiliate)

    def _roll(self, bet: Bet, results: Sequence[int] | None = None) -> list[tuple[int, int]]:
        """Each roll played, with its gross."""
        rules = self._rules(bet)
        rolls: list[tuple[int, int]] = []
        net_winnings = 0
        while len(rolls) < bet.rounds and not bet.stops_at(net_winnings):
            result = bet.wager.draw(self.random, rules) if results is None else results[len(rolls)]
            gross = bet.wager.gross(bet.stake, result, rules)
            rolls.append((result, gross))
            net_winnings += gross - bet.stake
        return rolls

    def _rules(self, bet: Bet) -> Rules:
        if isinstance(bet.wager, Weighted):
            return self._read(Weighted, "gameConfigs", bet.wager.config_id)
        return self._read(type(bet.wager), "tokenConfigurations", bet.currency)

    def _spoiled(self, bet: Bet, wagered: int, due: Amounts, fault: Fault | None) -> tuple[Amounts, int]:
        """The amounts to book, and the edge that they charge."""
        gross, edge_bps = due.gross, bet.edge_bps
        if fault in AMOUNT_FAULTS and fault != "outcome" and not shows_faults(bet, gross):
            raise ValueError(f"The bet's fee is too small to show a fault of kind {fault}.")
        match fault:
            case "outcome":
                gross = 0 if gross else 2 * wagered
            case "multiplier":
                gross += gross // 10
            case "fee_total":
                edge_bps *= 2
            case "fee_split":
                shift = due.fees["lp"] or -due.fees["dividend"]
                fees = due.fees | {"lp": due.fees["lp"] - shift, "dividend": due.fees["dividend"] + shift}
                return Amounts(due.payout, fees), edge_bps
            case "rounding":
                return Amounts(due.payout - 1, due.fees), edge_bps
        return self.bank.amounts(bet.currency, wagered, gross, edge_bps), edge_bps

    def _store(self, bet: Bet, *, resolved: bool, payout: int) -> None:
        placed = (bet.player, bet.currency, bet.id, bet.stake, bet.edge_bps, bet.timestamp)
        entry = (resolved, *placed, payout, bet.rounds, bet.stop_gain, bet.stop_loss, bet.affiliate)
        self._write(type(bet.wager), "bets", bet.id, value=entry)

    def _read(self, game: type[Wager], *getter: object) -> Any:
        return self.chain.state.read((ADDRESSES[game], *getter))

    def _write(self, game: type[Wager], *getter: object, value: object) -> None:
        self.chain.write((ADDRESSES[game], *getter), value)

    def _emit(self, game: type[Wager], name: str, **values: object) -> None:
        self.chain.emit(event(_kind(game), name, ADDRESSES[game], **values))

    def _emit_bet(self, bet: Bet, name: str, **values: object) -> None:
        key = {"id": bet.id, "receiver": bet.player, "token": bet.currency}
        self._emit(type(bet.wager), name, **key, **bet.wager.fields(), **values)


def _kind(game: type[Wager]) -> str:
    return f"betswirl.{game.__name__.lower()}"


def shows_faults(bet: Bet, gross: int) -> bool:
    """The fee must be large enough that moving a part of it is more than rounding, which is 2 units a roll."""
    return gross * bet.edge_bps >= 10**7 * bet.rounds
