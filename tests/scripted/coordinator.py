"""Chainlink's VRF 2.5 coordinator: a log for each request, and one for its fulfilment."""

from Crypto.Hash import keccak

from tests.scripted.abi import address_of, declared_event
from tests.scripted.chain import Chain

REQUESTED = (
    "RandomWordsRequested(bytes32 indexed keyHash, uint256 requestId, uint256 preSeed, uint256 indexed subId, "
    "uint16 minimumRequestConfirmations, uint32 callbackGasLimit, uint32 numWords, bytes extraArgs, "
    "address indexed sender)"
)
FULFILLED = (
    "RandomWordsFulfilled(uint256 indexed requestId, uint256 outputSeed, uint256 indexed subId, uint96 payment, "
    "bool nativePayment, bool success, bool onlyPremium)"
)
_KEY_HASH = bytes.fromhex("10" * 32)
_SUBSCRIPTION = 7
_PAID_NATIVELY = bytes.fromhex("92fd1338") + (1).to_bytes(32)


def word(seed: int, index: int) -> int:
    return int.from_bytes(keccak.new(data=seed.to_bytes(32) + index.to_bytes(32), digest_bits=256).digest())


class Coordinator:
    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        self.address = chain.deploy(address_of("VRF coordinator"))

    def request(self, request_id: int, game: str) -> None:
        terms = {"minimumRequestConfirmations": 3, "callbackGasLimit": 300_000, "numWords": 1}
        source = {"keyHash": _KEY_HASH, "preSeed": 0, "subId": _SUBSCRIPTION, "extraArgs": _PAID_NATIVELY}
        self.chain.emit(declared_event(REQUESTED, self.address, requestId=request_id, sender=game, **source, **terms))

    def fulfil(self, request_id: int, seed: int) -> None:
        payment = {"subId": _SUBSCRIPTION, "payment": 0, "nativePayment": True, "onlyPremium": False}
        self.chain.emit(
            declared_event(FULFILLED, self.address, requestId=request_id, outputSeed=seed, success=True, **payment)
        )
