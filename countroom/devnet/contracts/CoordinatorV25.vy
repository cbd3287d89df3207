# pragma version ~=0.4.3
"""
@notice A stand-in for Chainlink's VRF 2.5 coordinator, with its events. Whoever fulfils a request chooses the seed.
"""

from .modules import vrf

initializes: vrf

event RandomWordsRequested:
    keyHash: indexed(bytes32)
    requestId: uint256
    preSeed: uint256
    subId: indexed(uint256)
    minimumRequestConfirmations: uint16
    callbackGasLimit: uint32
    numWords: uint32
    extraArgs: Bytes[36]
    sender: indexed(address)

event RandomWordsFulfilled:
    requestId: indexed(uint256)
    outputSeed: uint256
    subId: indexed(uint256)
    payment: uint96
    nativePayment: bool
    success: bool
    onlyPremium: bool

SUBSCRIPTION: constant(uint256) = 1
EXTRA_ARGS_TAG: constant(bytes4) = 0x92fd1338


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
        extraArgs=abi_encode(True, method_id=EXTRA_ARGS_TAG),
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
    log RandomWordsFulfilled(
        requestId=request_id,
        outputSeed=seed,
        subId=SUBSCRIPTION,
        payment=0,
        nativePayment=True,
        success=success,
        onlyPremium=False,
    )
