"""BetSwirl with the evidence for all three checks: token transfers, a coordinator's draws, and accrued fees.

Its logs come in the order of the recorded contracts'. Only CoinToss and the weighted game have a known draw, and only
tokens leave logs, so there are no other games and no bets in the native coin.
"""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any, Literal, get_args

from tests.scripted.abi import ZERO_ADDRESS, address_of, declared_event
from tests.scripted.bank import PROVIDER, Bank
from tests.scripted.betswirl import ADDRESSES, Bet, BetSwirl, shows_faults
from tests.scripted.betswirl_games import CoinToss, Wager, Weighted
from tests.scripted.chain import Chain, Transaction
from tests.scripted.coordinator import Coordinator, word
from tests.scripted.records import BPS, Amounts, Checks, Fault, Settlement

TRANSFER = "Transfer(address indexed from, address indexed to, uint256 value)"
THIEF = address_of("thief")
Plant = Literal["rigged", "multiplier", "unpaid", "fee_split", "short", "misdirected"]
PLANTS: tuple[Plant, ...] = get_args(Plant)
_FAULTS: dict[Plant, Fault] = {
    "rigged": "draw",
    "multiplier": "multiplier",
    "fee_split": "fee_split",
    "unpaid": "transfer",
    "short": "transfer",
    "misdirected": "transfer",
}
_ACCRUED = ("dividend", "affiliate", "treasury", "team")  # In the order of the Bank's `tokens`.


def _transfer(chain: Chain, token: str, sender: str, receiver: str, amount: int) -> None:
    if amount:
        chain.emit(declared_event(TRANSFER, token, **{"from": sender, "to": receiver, "value": amount}))


class FullBank(Bank):
    """Keeps the getters of its accrued fees true, and takes and pays its capital in tokens."""

    def __init__(self, chain: Chain) -> None:
        super().__init__(chain)
        chain.contracts[self.address].getters["affiliateAmounts(address,address)"] = ("uint256", 0)

    def deposit(self, token: str, amount: int) -> None:
        with self.chain.transaction():
            _transfer(self.chain, token, PROVIDER, self.address, amount)
            super().deposit(token, amount)

    def withdraw(self, token: str, amount: int) -> None:
        with self.chain.transaction():
            _transfer(self.chain, token, self.address, PROVIDER, amount)
            super().withdraw(token, amount)

    def book(self, token: str, wagered: int, amounts: Amounts, edge_bps: int, affiliate: str) -> None:
        with self.chain.transaction():
            super().book(token, wagered, amounts, edge_bps, affiliate)
            if amounts.other_fees:
                self._accrue(token, amounts.fees, affiliate)

    def _accrue(self, token: str, fees: dict[str, int], affiliate: str) -> None:
        totals_key, own_key = (self.address, "tokens", token), (self.address, "affiliateAmounts", affiliate, token)
        *settings, split = self.chain.state.read(totals_key)
        totals = (total + fees[name] for total, name in zip(split[5:], _ACCRUED, strict=True))
        self.chain.write(totals_key, (*settings, (*split[:5], *totals)))
        self.chain.write(own_key, (self.chain.state.read(own_key) or 0) + fees["affiliate"])


class FullBetSwirl(BetSwirl):
    games = (CoinToss, Weighted)
    bank_type = FullBank

    def __init__(self, chain: Chain, seed: int = 0, *, currencies: Sequence[str], **options: Any) -> None:
        if ZERO_ADDRESS in currencies:
            raise ValueError("A scripted chain has no traces or balances to show the native coin. Use tokens.")
        self.coordinator = Coordinator(chain)
        super().__init__(chain, seed, currencies=currencies, **options)
        links = {"s_vrfCoordinator()": ("address", self.coordinator.address), "BANK()": ("address", self.bank.address)}
        for game in self.games:
            contract = chain.contracts[ADDRESSES[game]]
            contract.getters |= links
            contract.settings.pop("check_transfers", None)
        self._plant: Plant | None = None
        self._planted = 0

    def place(self, wager: Wager, *terms: Any, **options: Any) -> Bet:
        with self.chain.transaction() as transaction:
            bet = super().place(wager, *terms, **options)
            placed, game = transaction.logs.pop(), ADDRESSES[type(wager)]
            self.coordinator.request(bet.id, game)
            _transfer(self.chain, bet.currency, bet.player, game, bet.stake * bet.rounds)
            self.chain.emit(placed)
        return bet

    def refund(self, bet: Bet, amount: int | None = None) -> Transaction:
        with self.chain.transaction():
            sent = bet.stake * bet.rounds if amount is None else amount
            _transfer(self.chain, bet.currency, ADDRESSES[type(bet.wager)], bet.player, sent)
            return super().refund(bet, amount)

    def fulfil(self, bet: Bet, seed: int, plant: Plant | None = None) -> Settlement:
        """Settles by the seed. Each plant but "rigged" needs a bet that pays something."""
        results = self._drawn(bet, seed)
        if plant == "rigged":
            outcomes = 2 if isinstance(bet.wager, CoinToss) else len(self._rules(bet)[0])
            results[0] = (results[0] + 1) % outcomes
        fault = _FAULTS[plant] if plant else None
        with self.chain.transaction() as transaction:
            self._plant = plant
            settlement = self.settle(bet, results, fault)
            self._plant = None
            self.coordinator.fulfil(bet.id, seed)
            transaction.notes.append(Checks({"draw": "draw", "transfer": "cash", None: None}.get(fault, "amounts")))
        return settlement

    def play(self, bets: int, fault_rate: float = 0) -> list[Settlement]:
        """Up to three bets settle in a transaction. Plants take turns, so that a few faults are of every kind."""
        settlements: list[Settlement] = []
        faults_owed = 0
        while len(settlements) < bets:
            count = min(self.random.choice((1, 1, 2, 3)), bets - len(settlements))
            placed = [self.place_random() for _ in range(count)]
            with self.chain.transaction():
                for bet in placed:
                    seed, plant = self.random.getrandbits(256), None
                    faults_owed += self.random.random() < fault_rate
                    # Transfers name no bet, so a player's bets in one transaction could not be told apart.
                    is_alone = sum(other.player == bet.player for other in placed) == 1
                    if faults_owed and is_alone and self._wins(bet, seed):
                        plant = PLANTS[self._planted % len(PLANTS)]
                        faults_owed, self._planted = faults_owed - 1, self._planted + 1
                    settlements.append(self.fulfil(bet, seed, plant))
        return settlements

    def _wins(self, bet: Bet, seed: int) -> bool:
        return shows_faults(bet, sum(gross for _, gross in self._roll(bet, self._drawn(bet, seed))))

    def _drawn(self, bet: Bet, seed: int) -> list[int]:
        first = word(seed, 0)
        words = [first] if bet.rounds == 1 else [word(first, roll) for roll in range(bet.rounds)]
        if isinstance(bet.wager, CoinToss):
            return [each % 2 for each in words]
        totals = self._rules(bet)[0]
        return [bisect_right(totals, each % totals[-1]) for each in words]

    def _book(self, bet: Bet, wagered: int, booked: Amounts, edge_bps: int) -> None:
        game, bank = ADDRESSES[type(bet.wager)], self.bank.address
        unplayed = bet.stake * bet.rounds - wagered
        with self.chain.transaction() as transaction:
            if booked.gross > wagered:
                fee_on_stake = edge_bps * wagered // BPS
                _transfer(self.chain, bet.currency, game, bank, fee_on_stake)
                super()._book(bet, wagered, booked, edge_bps)
                payout_log = transaction.logs.pop()
                _transfer(self.chain, bet.currency, bank, bet.player, booked.payout - wagered + fee_on_stake)
                self.chain.emit(payout_log)
                self._pay_player(bet, wagered - fee_on_stake + unplayed)
            else:
                self._pay_player(bet, booked.payout + unplayed)
                _transfer(self.chain, bet.currency, game, bank, wagered - booked.payout)
                super()._book(bet, wagered, booked, edge_bps)

    def _pay_player(self, bet: Bet, amount: int) -> None:
        """The game's own part. Faults of cash are planted here, so that the Bank's balance stays true."""
        sent = {"unpaid": 0, "short": amount - amount // 10}.get(self._plant, amount)
        receiver = THIEF if self._plant == "misdirected" else bet.player
        _transfer(self.chain, bet.currency, ADDRESSES[type(bet.wager)], receiver, sent)
