"""YOLO Games' four contracts, honest unless told otherwise."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

from tests.scripted.abi import ZERO_ADDRESS, Log, address_of, event
from tests.scripted.chain import Chain, Transaction
from tests.scripted.pool import Pool
from tests.scripted.records import AMOUNT_FAULTS, BPS, Amounts, Fault, Finding, Placement, Refund, Settlement
from tests.scripted.yolo_games import RISKS, DontFallIn, Flipper, LaserBlast, Quantum, Wager

ADDRESSES: dict[type[Wager], str] = {  # As on Blast, where known.
    Flipper: "0x96648d17c273a932197acf2232653bed7d69ec6f",
    Quantum: "0xa596f7d6587de656d0ef099d2f28fe699060bf97",
    DontFallIn: address_of("Don't Fall In"),
    LaserBlast: "0xc6f17f7935b12a38fe4a80f4f4db7dbaf324224c",
}
YOLO_TOKEN = "0xf77dd21c5ce38ac08786be35ef1d1dec1a6a15f3"
PLAYER = address_of("player")
ROUND_COUNTS = (1, 1, 1, 1, 2, 5, 10, 10, 20, 50)
Round = tuple[int, int, int]  # The payout, the LP fee and the protocol fee.


@dataclass(frozen=True)
class Bet:
    wager: Wager
    player: str
    stake: int
    rounds: int
    currency: str
    stop_gain: int
    stop_loss: int  # Negative.
    block_number: int

    def stops_at(self, net_winnings: int) -> bool:
        return 0 < self.stop_gain <= net_winnings or net_winnings <= self.stop_loss < 0


class Yolo:
    def __init__(
        self,
        chain: Chain,
        seed: int = 0,
        *,
        games: Iterable[type[Wager]] = ADDRESSES,
        currencies: Sequence[str] = (ZERO_ADDRESS,),
        pools: Iterable[Pool] = (),
        players: int = 20,
    ) -> None:
        self.chain = chain
        self.random = Random(seed)
        self.addresses = {game: chain.deploy(ADDRESSES[game], _kind(game), check_transfers=False) for game in games}
        self.pools = {pool.currency: pool for pool in pools}
        self.currencies = list(self.pools) or currencies
        self.players = [address_of(f"player {number}") for number in range(players)]
        self._fees_bps = dict.fromkeys(ADDRESSES, ([100], 100))  # The LP's fee at each risk, and the protocol's.
        self._fees_bps[LaserBlast] = [100, 150, 200], 100

    def set_fees(self, game: type[Wager], lp_fee_bps: int, protocol_fee_bps: int) -> None:
        """Changes the fees of settlements from the next block on, and adds the rule to the configuration."""
        self._fees_bps[game] = [lp_fee_bps] * len(RISKS), protocol_fee_bps
        rule = {
            "from_block": self.chain.head + 1,
            "lp_fee_bps": dict.fromkeys(RISKS, lp_fee_bps) if game is LaserBlast else lp_fee_bps,
            "protocol_fee_bps": protocol_fee_bps,
        }
        self.chain.contracts[self.addresses[game]].settings.setdefault("rules", []).append(rule)

    def place(
        self,
        wager: Wager,
        stake: int = 10**17,
        rounds: int = 1,
        *,
        player: str = PLAYER,
        currency: str = ZERO_ADDRESS,
        stop_gain: int = 0,
        stop_loss: int = 0,
    ) -> Bet:
        with self.chain.transaction() as transaction:
            bet = Bet(wager, player, stake, rounds, currency, stop_gain, stop_loss, transaction.block_number)
            terms = {
                "numberOfRounds": rounds,
                "playAmountPerRound": stake,
                "stopGain": stop_gain,
                "stopLoss": stop_loss,
            }
            transaction.logs.append(self._event(bet, "GameCreated", currency=currency, **terms, **wager.fields()))
            transaction.notes.append(Placement())
        return bet

    def settle(self, bet: Bet, results: Sequence[int] | None = None, fault: Fault | None = None) -> Settlement:
        """Plays `results`, or fair ones, until a stop is reached.

        An amount fault spoils the first round. Fair results are drawn again until that round wins; given a losing one,
        "outcome" pays it. "stop_rule" leaves the last round unplayed.
        """
        if results is None:
            results = self._draw(bet)
            while fault in AMOUNT_FAULTS and not bet.wager.pays_bps(results[0]):
                results = self._draw(bet)
        due: list[Round] = []
        booked: list[Round] = []
        net_winnings = 0
        while len(due) < bet.rounds and not bet.stops_at(net_winnings):
            multiplier_bps = bet.wager.pays_bps(results[len(due)])
            due.append(self._round(bet, multiplier_bps))
            booked.append(self._spoiled(bet, multiplier_bps, fault) if fault and not booked else due[-1])
            net_winnings += booked[-1][0] - bet.stake
        if fault == "stop_rule":
            if len(due) < 2:
                raise ValueError("Only a bet that plays two rounds or more can be ended early.")
            del due[-1], booked[-1]

        played = len(due)
        with self.chain.transaction() as transaction:
            terms = (_kind(type(bet.wager)), bet.player, bet.currency, played, bet.stake * played)
            settlement = Settlement(transaction, *terms, _total(due), _total(booked), fault)
            transaction.logs.append(self._completed(bet, results[:played], booked))
            transaction.notes.append(settlement)
            if bet.currency in self.pools:
                self.pools[bet.currency].absorb(settlement)
        return settlement

    def refund(self, bet: Bet, amount: int | None = None) -> Transaction:
        due = bet.stake * bet.rounds
        transaction = self.chain.emit(self._event(bet, "GameRefunded", amount=due if amount is None else amount))
        transaction.notes += [Refund(bet.currency), *([] if amount in (None, due) else [Finding("refund")])]
        return transaction

    def settle_again(self, settlement: Settlement) -> Transaction:
        """Repeats the logs of the settlement's transaction. No bet is counted and no pool moves."""
        transaction = self.chain.emit(*settlement.transaction.logs)
        transaction.notes.append(Finding("double_settlement"))
        return transaction

    def settle_orphan(self) -> Transaction:
        """Settles, as lost, a flip that was never placed. No bet is counted and no pool moves."""
        bet = Bet(Flipper(), address_of("nobody"), 0, 1, ZERO_ADDRESS, 0, 0, self.chain.head)
        transaction = self.chain.emit(self._completed(bet, [False], [(0, 0, 0)]))
        transaction.notes.append(Finding("orphan"))
        return transaction

    def place_random(self) -> Bet:
        random = self.random
        wager = random.choice(list(self.addresses)).random(random)
        currency = random.choice(self.currencies)
        # A pool can then pay the largest multiplier a hundred times over.
        largest_stake = max(self.pools[currency].assets() // 100_000, 1) if currency in self.pools else 10**18
        stake = random.randint(largest_stake // 100 + 1, largest_stake)
        rounds = 1 if isinstance(wager, DontFallIn) else random.choice(ROUND_COUNTS)
        gain, loss = (stake * random.randint(1, 10) if random.random() < 0.15 else 0 for _ in range(2))
        player = random.choice(self.players)
        return self.place(wager, stake, rounds, player=player, currency=currency, stop_gain=gain, stop_loss=-loss)

    def play(self, bets: int, fault_rate: float = 0, gap_blocks: int = 0) -> list[Settlement]:
        """Places random bets and settles each fairly a few blocks later, leaving `gap_blocks` after each log."""
        waiting: deque[Bet] = deque()
        settlements: list[Settlement] = []
        faults_owed = 0
        while len(settlements) < bets:
            if len(settlements) + len(waiting) < bets and len(waiting) < self.random.randint(1, 4):
                waiting.append(self.place_random())
            else:
                bet = waiting.popleft()
                results = self._draw(bet)
                # A fault waits for a bet that won by itself, so that the results stay fair.
                faults_owed += self.random.random() < fault_rate
                spoil = faults_owed > 0 and _shows_faults(bet, bet.wager.pays_bps(results[0]))
                faults_owed -= spoil
                settlements.append(self.settle(bet, results, self.random.choice(AMOUNT_FAULTS) if spoil else None))
            self.chain.mine(gap_blocks)
        return settlements

    def _draw(self, bet: Bet) -> list[int]:
        return [bet.wager.draw(self.random) for _ in range(bet.rounds)]

    def _round(self, bet: Bet, multiplier_bps: int) -> Round:
        lp_fees_bps, protocol_fee_bps = self._fees_bps[type(bet.wager)]
        lp_fee_bps = lp_fees_bps[bet.wager.risk_level - 1 if isinstance(bet.wager, LaserBlast) else 0]
        gross = bet.stake * multiplier_bps // BPS
        lp_fee = bet.stake * multiplier_bps * lp_fee_bps // BPS**2
        protocol_fee = bet.stake * multiplier_bps * protocol_fee_bps // BPS**2
        return gross - lp_fee - protocol_fee, lp_fee, protocol_fee

    def _spoiled(self, bet: Bet, multiplier_bps: int, fault: Fault) -> Round:
        if fault == "outcome" and not multiplier_bps:
            return self._round(bet, 2 * BPS)
        if fault != "stop_rule" and not _shows_faults(bet, multiplier_bps):
            raise ValueError(f"The first round wins too little to show a fault of kind {fault}.")
        payout, lp_fee, protocol_fee = self._round(bet, multiplier_bps)
        shift = (payout + lp_fee + protocol_fee) // 200
        return {
            "outcome": (0, 0, 0),
            "multiplier": self._round(bet, multiplier_bps * 11 // 10),
            "fee_total": (payout - shift, lp_fee + shift, protocol_fee),
            "fee_split": (payout, lp_fee - shift, protocol_fee + shift),
            "rounding": (payout + 1, lp_fee, protocol_fee),
            "stop_rule": (payout, lp_fee, protocol_fee),
        }[fault]

    def _completed(self, bet: Bet, results: Sequence[int], rounds: list[Round]) -> Log:
        padding = [0] * (bet.rounds - len(rounds))
        fees = _total(rounds).fees
        return self._event(
            bet,
            "GameCompleted",
            results=[bool(result) if isinstance(bet.wager, Flipper) else result for result in (*results, *padding)],
            revealed=[bet.wager.revealed] if isinstance(bet.wager, DontFallIn) else None,
            payouts=[payout for payout, _, _ in rounds] + padding,
            numberOfRoundsPlayed=len(rounds),
            protocolFee=fees["protocol"],
            liquidityPoolFee=fees["lp"],
        )

    def _event(self, bet: Bet, name: str, **values: Any) -> Log:
        game = type(bet.wager)
        key = {"blockNumber": bet.block_number, "player": bet.player}
        return event(_kind(game), f"{game.__name__}__{name}", self.addresses[game], **key, **values)


def _kind(game: type[Wager]) -> str:
    return f"yolo.{game.__name__.lower()}"


def _total(rounds: list[Round]) -> Amounts:
    payout, lp_fee, protocol_fee = map(sum, zip(*rounds, strict=True))
    return Amounts(payout, {"lp": lp_fee, "protocol": protocol_fee})


def _shows_faults(bet: Bet, multiplier_bps: int) -> bool:
    """The smallest fault moves 1/200 of the gross, and up to 2 units a round would count as rounding."""
    return bet.stake * multiplier_bps // BPS >= 1_000 * bet.rounds
