# pragma version ~=0.4.3
"""
@notice A stand-in for Pyth Entropy, with its events: those of version 1, and in version 2 those of both.
"""

from .modules import vrf

initializes: vrf

struct Request:
    provider: address
    sequenceNumber: uint64
    numHashes: uint32
    commitment: bytes32
    blockNumber: uint64
    requester: address
    useBlockhash: bool
    isRequestWithCallback: bool

event RequestedWithCallback:
    provider: indexed(address)
    requestor: indexed(address)
    sequenceNumber: indexed(uint64)
    userRandomNumber: bytes32
    request: Request

event RevealedWithCallback:
    request: Request
    userRandomNumber: bytes32
    providerRevelation: bytes32
    randomNumber: bytes32

event Requested:
    provider: indexed(address)
    caller: indexed(address)
    sequenceNumber: indexed(uint64)
    userContribution: bytes32
    gasLimit: uint32
    extraArgs: Bytes[32]

event Revealed:
    provider: indexed(address)
    caller: indexed(address)
    sequenceNumber: indexed(uint64)
    randomNumber: bytes32
    userContribution: bytes32
    providerContribution: bytes32
    callbackFailed: bool
    callbackReturnValue: Bytes[32]
    callbackGasUsed: uint32
    extraArgs: Bytes[32]

NOTHING: constant(bytes32) = empty(bytes32)

IS_VERSION_2: immutable(bool)
provider: public(address)
requests: HashMap[uint256, Request]


@deploy
def __init__(is_version_2: bool):
    IS_VERSION_2 = is_version_2
    self.provider = 0x52DeaA1c84233F7bb8C8A45baeDE41091c616506  # Pyth's usual one.


@external
def set_provider(provider: address):
    """
    @notice Anyone can register as a provider, and then knows its own contributions in advance.
    """
    self.provider = provider


@external
def request_words(word_count: uint32) -> uint256:
    vrf.request_count += 1
    number: uint64 = convert(vrf.request_count, uint64)
    request: Request = Request(
        provider=self.provider,
        sequenceNumber=number,
        numHashes=1,
        commitment=NOTHING,
        blockNumber=convert(block.number, uint64),
        requester=msg.sender,
        useBlockhash=False,
        isRequestWithCallback=True,
    )
    self.requests[vrf.request_count] = request
    log RequestedWithCallback(
        provider=self.provider, requestor=msg.sender, sequenceNumber=number, userRandomNumber=NOTHING, request=request
    )
    if IS_VERSION_2:
        log Requested(
            provider=self.provider,
            caller=msg.sender,
            sequenceNumber=number,
            userContribution=NOTHING,
            gasLimit=vrf.CALLBACK_GAS,
            extraArgs=b"",
        )
    return vrf.request_count


@external
def fulfil(request_id: uint256, seed: uint256, is_starved: bool):
    """
    @notice In version 2 a failed callback may be tried again. In version 1 it fails the transaction.
    """
    request: Request = self.requests[request_id]
    vrf.requests[request_id] = vrf.Request(consumer=request.requester, word_count=1)
    is_delivered: bool = vrf.call_back(request_id, seed, is_starved)
    assert is_delivered or IS_VERSION_2, "the callback failed"
    word: bytes32 = keccak256(abi_encode(seed, NOTHING))
    if is_delivered:
        self.requests[request_id] = empty(Request)
        log RevealedWithCallback(
            request=request, userRandomNumber=NOTHING, providerRevelation=convert(seed, bytes32), randomNumber=word
        )
    if IS_VERSION_2:
        log Revealed(
            provider=request.provider,
            caller=request.requester,
            sequenceNumber=request.sequenceNumber,
            randomNumber=word,
            userContribution=NOTHING,
            providerContribution=convert(seed, bytes32),
            callbackFailed=not is_delivered,
            callbackReturnValue=b"",
            callbackGasUsed=0,
            extraArgs=b"",
        )
