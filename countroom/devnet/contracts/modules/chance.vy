# pragma version ~=0.4.3
"""
@notice Results drawn from a seed, and the bit masks that some games write them in.
"""

from . import books
from . import faults


@internal
@pure
def draw(seed: uint256, index: uint256, outcomes: uint256) -> uint256:
    """
    @notice Uniform over 0 to `outcomes` - 1, and the same whenever the seed and index are.
    """
    return convert(keccak256(abi_encode(seed, index)), uint256) % outcomes


@internal
@view
def result(drawn: uint256, round: uint256, forced: DynArray[uint256, books.MAX_ROUNDS], fault: faults.Fault) -> uint256:
    """
    @notice The result that was drawn, unless the settler overrules it.
    """
    return faults.spoil_result(fault, round, forced[round] if round < len(forced) else drawn)


@internal
@pure
def count_bits(mask: uint256, width: uint256) -> uint256:
    count: uint256 = 0
    for bit: uint256 in range(width, bound=256):
        count += (mask >> bit) & 1
    return count
