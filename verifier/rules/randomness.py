"""Where a game's random words come from. Each is written `randomness = block_hash` in the class."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from operator import index

from msgspec import Struct
from sha3 import keccak_256

from verifier.evm.evidence import Kind, Question
from verifier.evm.logs import MAX_BLOCK, MAX_LOG_INDEX, Position
from verifier.rules.game import Game
from verifier.rules.records import Bet
from verifier.rules.unknowns import UnknownError, known

Words = Sequence[int]
_HASH_BLOCKS = 256
_NEVER = MAX_BLOCK, 0
_ARBITRUM = (42161, 42170, 421614)
_ARB_SYS = (100).to_bytes(20)
"""It has code on every chain that is built on Arbitrum."""


class Seed(Struct, gc=False):
    """Where a bet's words came from. Its source notes this on the copy of the bet that is being judged."""

    public: Position
    foreseeable: Position
    """A delivery can be seen while it is pending, so from the start of its block."""
    origin: Callable[[], str]
    tx_hash: bytes = b""
    """The transaction that delivered the words."""
    expires_at: int = MAX_BLOCK
    """The first block in which a contract can no longer read it."""

    def has_expired(self, block_number: int) -> bool:
        return block_number >= self.expires_at


def seed_of(bet: Bet | None) -> Seed | None:
    return getattr(bet, "_seed", None)


class RiggedError(Exception):
    """The randomness is not what was promised. The message completes "The game ..."."""

    def __init__(self, message: str, caveat: str | None = None) -> None:
        super().__init__(message)
        self.caveat = caveat


def keccak(*words: int | bytes) -> int:
    """Returns `uint256(keccak256(abi.encode(...)))` of integers, addresses and `bytes32`."""
    encoded = b""
    for each in words:
        if type(each) is int:
            encoded += each.to_bytes(32)
        else:
            encoded += each.rjust(32, b"\0") if isinstance(each, bytes) else index(each).to_bytes(32)
    return int.from_bytes(keccak_256(encoded).digest())


def block_hash(game: Game, bet: Bet) -> Words:
    """Gives one word: the hash of the block in the bet's term `seed_block`, or else of the one that placed it."""
    context = game._context
    if context.chain_id in _ARBITRUM or context.ask(Question(Kind.CODE, _ARB_SYS, game.settings.start_block)):
        raise UnknownError("on Arbitrum, `blockhash` is not a block's hash. For ArbSys's, write `arb_block_hash`")
    return arb_block_hash(game, bet)


def arb_block_hash(game: Game, bet: Bet) -> Words:
    """Takes the place of `block_hash` on Arbitrum, where a contract gets blocks' numbers and hashes from ArbSys."""
    seed_block = getattr(bet, "seed_block", None)
    number = index(seed_block or bet.log.block_number)
    found = bet.log.block_hash if seed_block is None and bet.log.block_hash else game.block_hash(number)
    end = number, MAX_LOG_INDEX
    bet._seed = Seed(end, end, lambda: f"the hash of block {number}", expires_at=number + _HASH_BLOCKS + 1)
    return [int.from_bytes(found)]


def commit_reveal(game: Game, bet: Bet) -> Words:
    """Gives two words: the bet's term `reveal`, whose hash must be its term `commit`, and that of `block_hash`."""
    reveal, commit = (int.from_bytes(each) if type(each) is bytes else each for each in (bet.reveal, bet.commit))
    if keccak(reveal) != commit:
        raise RiggedError("revealed a secret that does not fit its commitment")
    words, of_block = [reveal, *block_hash(game, bet)], bet._seed
    bet._seed = Seed(_NEVER, _NEVER, lambda: f"the house's secret, and {of_block.origin()}")
    return words


def public_since(game: Game, bet: Bet, time: int, origin: str) -> None:
    """Lets a `randomness` method say when its words were published off the chain, in Unix seconds, and by whom.

    They count as public from the start of the first block whose timestamp has reached `time`.
    """
    if not known(time):
        return
    placed, current = bet.log, game.log
    times_in_hand = {placed.block_number: placed.block_time, current.block_number: current.block_time}

    def has_come(block_number: int) -> bool:
        """A block whose time cannot be read counts as too early, so that nobody is accused by a guess."""
        block_time = times_in_hand.get(block_number) or game._context.time_of(block_number)
        return block_time is not None and block_time >= time

    first_block = _first_block_where(has_come, near=placed.block_number, last=current.block_number)
    before_its_logs = first_block, -1
    bet._seed = Seed(before_its_logs, before_its_logs, lambda: origin)


def _first_block_where(holds: Callable[[int], bool], *, near: int, last: int) -> int:
    """Returns the first block from which `holds` is true, or the one after `last` if there is none.

    Each block that is tried may cost a call to the node, so the search starts `near` the likely answer.
    """
    if holds(near):
        step = 1
        while step <= near and holds(near - step):
            step *= 2
        candidates = range(max(near - step + 1, 0), near - step // 2)
    else:
        candidates = range(near + 1, last + 1)
    return candidates.start + bisect_left(candidates, True, key=holds)
