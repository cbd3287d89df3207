# pragma version ~=0.4.3
"""
@notice A stand-in for Chainlink's VRF wrappers. It asks the coordinator for a game, and passes the words on.
"""

from .modules import vrf

interface Coordinator:
    def request_words(word_count: uint32) -> uint256: nonpayable

event WrapperFulfillmentFailed:
    requestId: indexed(uint256)
    consumer: indexed(address)

s_vrfCoordinator: public(immutable(Coordinator))
consumers: HashMap[uint256, address]
is_starved: HashMap[uint256, bool]


@deploy
def __init__(coordinator: Coordinator):
    s_vrfCoordinator = coordinator


@external
def request_words(word_count: uint32) -> uint256:
    request_id: uint256 = extcall s_vrfCoordinator.request_words(word_count)
    self.consumers[request_id] = msg.sender
    return request_id


@external
def starve(request_id: uint256):
    """
    @notice The game's callback will get too little gas.
    """
    self.is_starved[request_id] = True


@external
def rawFulfillRandomWords(request_id: uint256, words: DynArray[uint256, vrf.MAX_WORDS]):
    assert msg.sender == s_vrfCoordinator.address, "not the coordinator"
    if not raw_call(
        self.consumers[request_id],
        abi_encode(request_id, words, method_id=method_id("rawFulfillRandomWords(uint256,uint256[])")),
        gas=1_000 if self.is_starved[request_id] else 400_000,
        revert_on_failure=False,
    ):
        log WrapperFulfillmentFailed(requestId=request_id, consumer=self.consumers[request_id])
