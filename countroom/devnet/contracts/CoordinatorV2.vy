# pragma version ~=0.4.3
"""
@notice A stand-in for Chainlink's VRF 2 coordinator, with its events. Whoever fulfils a request chooses the seed.
"""

from .modules import vrf

initializes: vrf

event RandomWordsRequested:
    keyHash: indexed(bytes32)
    requestId: uint256
    preSeed: uint256
    subId: indexed(uint64)
    minimumRequestConfirmations: uint16
    callbackGasLimit: uint32
    numWords: uint32
    sender: indexed(address)

event RandomWordsFulfilled:
    requestId: indexed(uint256)
    outputSeed: uint256
    payment: uint96
    success: bool

SUBSCRIPTION: constant(uint64) = 1


@external
def request_words(word_count: uint32) -> uint256:
    request_id: uint256 = vrf.open(word_count)
    log RandomWordsRequested(
        keyHash=vrf.KEY_HASH,
        requestId=request_id,
        preSeed=vrf.request_count,
        subId=SUBSCRIPTION,
        minimumRequestConfirmations=vrf.CONFIRMATIONS,
        callbackGasLimit=vrf.CALLBACK_GAS,
        numWords=word_count,
        sender=msg.sender,
    )
    return request_id


@external
def fulfil(request_id: uint256, seed: uint256, is_starved: bool):
    self.log_fulfilment(request_id, seed, vrf.call_back(request_id, seed, is_starved))


@external
def forge(request_id: uint256, seed: uint256, success: bool):
    """
    @notice Logs a fulfilment of any request and calls nobody, as an impostor can.
    """
    self.log_fulfilment(request_id, seed, success)


@internal
def log_fulfilment(request_id: uint256, seed: uint256, success: bool):
    log RandomWordsFulfilled(requestId=request_id, outputSeed=seed, payment=0, success=success)
