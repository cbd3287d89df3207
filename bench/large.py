"""A busy year of one pool: 1,000,000 bets, 500,000 players and 10,000 LPs, then a fifth more to sync under load.

Scripting each bet would take a quarter of an hour. So every outcome of a few wagers is scripted once, as a card, and
bets are cards drawn at random, which is fair play, and stamped with a block and a player.
"""

import json
import os
from collections.abc import Sequence
from itertools import product
from random import Random
from typing import BinaryIO, NamedTuple

from bench.history import ALL, BLAST, FIRST_BLOCK, History, Tape, cached
from tests.scripted.abi import Log, address_of
from tests.scripted.chain import Chain
from tests.scripted.pool import Pool
from tests.scripted.records import Fault, Settlement
from tests.scripted.yolo import Yolo
from tests.scripted.yolo_games import QUANTUM_ROLLS, Flipper, LaserBlast, Quantum, Wager

YEAR_BLOCKS = 365 * 86_400 // 2
YEAR_END = FIRST_BLOCK + YEAR_BLOCKS
BUSY_LP = address_of("busy LP")
"""Makes a tenth of all moves, as a market maker might: 2,500 a year at full size."""
BUSY_PLAYER = address_of("busy player")
"""Places a tenth of all bets, as a bot might."""
_GAMES = (Flipper, Quantum, LaserBlast)
_BETS_PER_LP = 100
_BETS_PER_MOVE = 40
_BETS_PER_FAULT = 1_000
_BETS_PER_YIELD = 10_000
_BETS_PER_PLAYER = 2
_UNFINALIZED_BLOCKS = 100
_LOG = (
    '{"address":"%s","topics":["%s"],"data":"0x%064x%s%s","blockNumber":"%#x","blockHash":"%s","blockTimestamp":"%#x",'
    '"transactionHash":"%s","transactionIndex":"0x0","logIndex":"0x0","removed":false},'
)


class Card(NamedTuple):
    placed: Log
    settled: Log
    settlement: Settlement


def lps(bets: int) -> list[str]:
    return [address_of(f"LP {number}") for number in range(max(bets // _BETS_PER_LP, 2))]


def player(number: int) -> str:
    return address_of(f"player {number}")


def large_history(bets: int) -> History:
    return cached(f"year-{bets}", lambda history: _write(history, bets))


def _write(history: History, bets: int) -> None:
    with (history.folder / ALL).open("wb") as file:
        script = _Script(history.tapes.setdefault(ALL, Tape()), file, lps(bets))
        for number in range(bets + bets // 5):
            script.chain.mine(FIRST_BLOCK + number * YEAR_BLOCKS // bets - script.chain.head)
            if number % _BETS_PER_MOVE == 0:
                script.move_shares()
            if number % _BETS_PER_YIELD == _BETS_PER_YIELD - 1:
                script.pool.earn(script.pool.assets() // 10_000)
            script.bet(number)
        for number in range(_UNFINALIZED_BLOCKS // 2):  # So that a reorg has bets to undo.
            script.bet(number)
    history.chain_parts = script.chain.blocks, script.chain.contracts, script.chain.state, _UNFINALIZED_BLOCKS


class _Script:
    def __init__(self, tape: Tape, file: BinaryIO, holders: list[str]) -> None:
        self.chain = Chain(BLAST, head=FIRST_BLOCK - 1)
        self.pool = Pool(self.chain, complete=True)
        Yolo(self.chain, games=_GAMES)
        self._tape, self._file, self._random = tape, file, Random(0)
        self._holders, self._newcomers = holders, iter(holders)
        self._decks, self._faulty = _decks()
        self.pool.deposit(BUSY_LP, 10**22)

    def move_shares(self) -> None:
        random, pool = self._random, self.pool
        holder = BUSY_LP if random.random() < 0.1 else next(self._newcomers, None) or random.choice(self._holders)
        shares, action = pool.shares(holder) // random.randint(50, 500), random.random()
        if not shares or action < 0.5:
            pool.deposit(holder, random.randint(10**17, 10**20))
        elif action < 0.8:
            pool.withdraw(holder, shares)
        else:
            pool.transfer(holder, random.choice(self._holders), shares)

    def bet(self, number: int) -> None:
        if self.chain.transactions:
            for log in self.chain.logs():
                self._tape.add(log, self._file.write(json.dumps(log).encode() + b","))
            self.chain.transactions.clear()
        random = self._random
        card = random.choice(self._faulty if random.random() * _BETS_PER_FAULT < 1 else random.choice(self._decks))
        placed_at, bettor = self.chain.head + 1, self._bettor(number)[2:].zfill(64)
        self.chain.mine(2)
        self._stamp(card.placed, placed_at, placed_at, bettor)
        self._stamp(card.settled, placed_at + 1, placed_at, bettor)
        bet = card.settlement
        assets = self.pool.assets() + bet.wagered - bet.booked.payout - bet.booked.other_fees
        self.chain.state.write((self.pool.address, "totalAssets"), assets, placed_at + 1)

    def _bettor(self, number: int) -> str:
        """Every other bet is a newcomer's."""
        newcomer, turn = divmod(number, _BETS_PER_PLAYER)
        if not turn:
            return player(newcomer)
        return BUSY_PLAYER if self._random.random() < 0.2 else player(self._random.randint(0, newcomer))

    def _stamp(self, log: Log, block: int, placed_at: int, bettor: str) -> None:
        """Both events begin with the bet's block and its player."""
        tape, blocks = self._tape, self.chain.blocks
        block_hash = blocks.hash(block)
        tx_hash = "0x" + block_hash[:1:-1][10:] + block_hash[-10:]
        event = log.address, log.topics[0], placed_at, bettor, log.data[64:].hex()
        size = self._file.write((_LOG % (*event, block, block_hash, blocks.timestamp(block), tx_hash)).encode())
        tape.stream_numbers.append(tape.streams.setdefault((log.address, log.topics), len(tape.streams)))
        tape.block_numbers.append(block)
        tape.offsets.append(tape.offsets[-1] + size)


def _decks() -> tuple[list[list[Card]], list[Card]]:
    """The honest decks, in each of which every card is as likely as the next, and the faulty cards."""
    chain, random = Chain(), Random(0)
    casino = Yolo(chain, games=_GAMES)

    def card(wager: Wager, stake: int, results: Sequence[int], fault: Fault | None = None) -> Card:
        settlement = casino.settle(casino.place(wager, stake, len(results)), results, fault)
        return Card(chain.transactions[-2].logs[0], settlement.transaction.logs[0], settlement)

    outcomes: list[tuple[Wager, list[tuple[int, ...]]]] = [
        (Flipper(), [(0,), (1,)]),
        (Flipper(), list(product((0, 1), repeat=5))),
        (Quantum(multiplier_bps=40_000), [(QUANTUM_ROLLS * eighth // 8,) for eighth in (1, 3, 5, 7)]),
        (LaserBlast(), [(path,) for path in range(256)]),
    ]
    stakes = [random.randint(10**15, 10**18) for _ in range(5)]
    decks = [[card(wager, stake, results) for results in each] for wager, each in outcomes for stake in stakes]
    faults: tuple[Fault, ...] = ("outcome", "multiplier", "fee_total", "fee_split", "rounding")
    return decks, [card(Flipper(), stakes[0], (1, 0), fault) for fault in faults]


if __name__ == "__main__":
    os.nice(10)
    print(large_history(1_000_000).folder)
