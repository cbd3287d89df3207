# pragma version ~=0.4.3
"""
@notice What the stand-ins for providers of randomness share: open requests, and the callback that answers one.
"""

struct Request:
    consumer: address
    word_count: uint32

MAX_WORDS: constant(uint256) = 10
KEY_HASH: constant(bytes32) = keccak256("devnet")
CONFIRMATIONS: constant(uint16) = 1
CALLBACK_GAS: constant(uint32) = 500_000

request_count: uint256
requests: HashMap[uint256, Request]


@internal
def open(word_count: uint32) -> uint256:
    self.request_count += 1
    request_id: uint256 = convert(keccak256(abi_encode(self, self.request_count)), uint256)
    self.requests[request_id] = Request(consumer=msg.sender, word_count=word_count)
    return request_id


@internal
def call_back(request_id: uint256, seed: uint256, is_starved: bool) -> bool:
    """
    @notice As Chainlink does, it uses up the request even if the consumer's callback fails.
    @return Whether the callback succeeded.
    """
    request: Request = self.requests[request_id]
    assert request.consumer != empty(address), "no open request"
    self.requests[request_id] = empty(Request)

    words: DynArray[uint256, MAX_WORDS] = []
    for i: uint256 in range(convert(request.word_count, uint256), bound=MAX_WORDS):
        words.append(convert(keccak256(abi_encode(seed, i)), uint256))
    return raw_call(
        request.consumer,
        abi_encode(request_id, words, method_id=method_id("rawFulfillRandomWords(uint256,uint256[])")),
        gas=1_000 if is_starved else convert(CALLBACK_GAS, uint256),
        revert_on_failure=False,
    )
