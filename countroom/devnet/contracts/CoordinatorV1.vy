# pragma version ~=0.4.3
"""
@notice A stand-in for Chainlink's VRF 1 coordinator, with its events. It does not log that a callback failed.
"""

from .modules import vrf

initializes: vrf

event RandomnessRequest:
    keyHash: bytes32
    seed: uint256
    jobID: indexed(bytes32)
    sender: address
    fee: uint256
    requestID: bytes32

event RandomnessRequestFulfilled:
    requestId: bytes32
    output: uint256


@external
def request_words(word_count: uint32) -> uint256:
    request_id: uint256 = vrf.open(1)
    log RandomnessRequest(
        keyHash=vrf.KEY_HASH,
        seed=vrf.request_count,
        jobID=vrf.KEY_HASH,
        sender=msg.sender,
        fee=0,
        requestID=convert(request_id, bytes32),
    )
    return request_id


@external
def fulfil(request_id: uint256, seed: uint256, is_starved: bool):
    is_delivered: bool = vrf.call_back(request_id, seed, is_starved)
    word: uint256 = convert(keccak256(abi_encode(seed, empty(uint256))), uint256)
    log RandomnessRequestFulfilled(requestId=convert(request_id, bytes32), output=word)
