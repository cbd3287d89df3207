"""Where a game's random words come from. Each is written `randomness = block_hash` in the class."""

from collections.abc import Sequence
from operator import index

from verifier.evm import addresses
from verifier.rules.game import Game
from verifier.rules.records import Bet

Words = Sequence[int]


class RiggedError(Exception):
    """The randomness is not what was promised. The message completes "The game ..."."""

    def __init__(self, message: str, caveat: str | None = None) -> None:
        super().__init__(message)
        self.caveat = caveat


def keccak(*words: int | bytes) -> int:
    """As `uint256(keccak256(abi.encode(...)))`, for integers, addresses and `bytes32`."""
    encoded = b""
    for each in words:
        encoded += each.rjust(32, b"\0") if isinstance(each, bytes) else index(each).to_bytes(32)
    return int.from_bytes(addresses.keccak(encoded))


def chainlink(game: Game, bet: Bet) -> Words:
    """The words of the bet's own request to Chainlink VRF: its term `request_id`, or else its transaction's."""
    return game._vrf_words(bet)


def block_hash(game: Game, bet: Bet) -> Words:
    """One word: the hash of the block in the bet's term `seed_block`, or else of the one that placed it."""
    seed_block = getattr(bet, "seed_block", None)
    is_placing_block = seed_block is None and bet.log.block_hash
    found = bet.log.block_hash if is_placing_block else game.block_hash(seed_block or bet.log.block_number)
    return [int.from_bytes(found)]


def commit_reveal(game: Game, bet: Bet) -> Words:
    """Two words: the bet's term `reveal`, whose hash must be its term `commit`, and the word of `block_hash`."""
    reveal, commit = (int.from_bytes(each) if type(each) is bytes else each for each in (bet.reveal, bet.commit))
    if keccak(reveal) != commit:
        raise RiggedError("revealed a secret that does not fit its commitment")
    return [reveal, *block_hash(game, bet)]
