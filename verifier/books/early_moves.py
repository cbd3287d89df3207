"""Sums what early moves gained, and reports a sum that chance does not explain.

An early move is a deposit, a withdrawal, a refund or a change that was made when a bet's result could already be known.
Such moves also happen by chance, so no single one is reported.
"""

from msgspec import Struct

from verifier.books.book import Book
from verifier.books.contract import Contract
from verifier.books.faults import Fault
from verifier.books.memory import EARLY_MOVES
from verifier.books.pools.book import PoolBook
from verifier.evm.addresses import checksummed
from verifier.evm.logs import Log, Position

_MATERIAL = 100
"""A sum is worth reporting once it reaches one part in this many of the pool."""
_FEWEST_MOVES, _ONE_SIDED = 3, 4
"""One mover is suspect after this many moves, if their gains are at least this many times their losses."""
_SURPRISE = 16
"""A sum is also suspect once its square is this many times its spread. By Bercu and Touati's inequality, a sum of fair
moves gets there with a chance of about e⁻⁸."""


class Move(Struct):
    mover: bytes
    position: Position
    gain: int
    """What the mover's side got from one bet, less what it would have got without the move."""
    variance: int
    what: str
    capital: int = 0
    """What the move put into the pool.

    It is left out of the pool's size, so that it cannot make the gain look small.
    """


class _Sum(Struct, array_like=True):
    gains: int = 0
    losses: int = 0
    spread: int = 0
    """The squares of the gains and losses, and their variances."""
    moves: int = 0
    last_move: Position = (-1, 0)

    @property
    def net(self) -> int:
        return self.gains - self.losses

    def add(self, move: Move) -> None:
        self.gains, self.losses = self.gains + max(move.gain, 0), self.losses + max(-move.gain, 0)
        self.spread += move.gain**2 + move.variance
        self.moves, self.last_move = self.moves + (move.position != self.last_move), move.position

    @property
    def is_surprising(self) -> bool:
        return self.net**2 >= _SURPRISE * self.spread

    @property
    def is_one_sided(self) -> bool:
        return self.moves >= _FEWEST_MOVES and self.gains >= _ONE_SIDED * self.losses


class EarlyMoves:
    def __init__(self, book: Book) -> None:
        self._book, self._memory = book, book.memory

    def enter(self, move: Move, game: Contract, pool: PoolBook | None, currency: bytes, log: Log) -> None:
        """Adds a move to its mover's sum, and reports the sum if it is suspect.

        `log` closes the bet. Anyone can use a new address for each move, so the moves of all but the house are also
        summed together.
        """
        is_house = move.mover == game.address
        contract = pool.contract if pool and not is_house else game
        material = max((pool.ledger.assets - move.capital) // _MATERIAL if pool else 0, 1)
        of_all = EARLY_MOVES + contract.address + currency
        keys = [of_all + move.mover] if is_house else [of_all + move.mover, of_all]
        sums = {key: self._memory.get(key, _Sum, _Sum()) for key in keys}
        for each in sums.values():
            each.add(move)
        own, everyones = sums[of_all + move.mover], sums.get(of_all)
        if move.gain > 0 and own.net >= material and (own.is_one_sided or own.is_surprising):
            who = "gained" if is_house else f"let {checksummed(move.mover)} gain"
            words, found = f"{who} {{}} by {move.what} {own.moves} times, each when a result could be known", own
        elif move.gain > 0 and everyones and everyones.net >= material and everyones.is_surprising:
            words = (
                f"lost {{}} to {everyones.moves} moves that were made when a result could be known, "
                f"which is more than chance explains. The last was {checksummed(move.mover)}'s"
            )
            found = everyones
        else:
            found = None
        if found:
            losses = {"player" if is_house else "pool": found.net}
            fault = Fault("timing", words, (found.net,), losses=losses, severity="warning")
            self._book.report(contract, log, fault, None if is_house else move.mover, currency)
            sums = dict.fromkeys(sums, _Sum())
        for key, each in sums.items():
            self._memory.put(key, each)
