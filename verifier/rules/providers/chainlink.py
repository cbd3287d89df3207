"""Chainlink VRF 1, 2 and 2.5, asked directly or through a wrapper."""

from collections.abc import Sequence
from typing import Any

from verifier.evm.abi import function
from verifier.evm.addresses import keccak
from verifier.evm.evidence import Seen
from verifier.rules.oracles import Delivery, Oracle, Request, oracle
from verifier.rules.providers.published import CHAINLINK

_MOST_WORDS = 500
_WRAPPER_FAILED = function("WrapperFulfillmentFailed(uint256,address)").topic


class _Words(Sequence[int]):
    """The words of one delivery. Each is worked out from the seed when it is asked for."""

    def __init__(self, seed: bytes) -> None:
        self._seed = seed

    def __getitem__(self, index: Any) -> Any:
        if type(index) is slice:
            return [self[each] for each in range(_MOST_WORDS)[index]]
        return int.from_bytes(keccak(self._seed + range(_MOST_WORDS)[index].to_bytes(32)))

    def __len__(self) -> int:
        return _MOST_WORDS


class _Chainlink(Oracle):
    getter = "coordinator"
    usual_getters = ("s_vrfCoordinator", "vrfCoordinator")
    published = CHAINLINK


class Vrf2(_Chainlink):
    """VRF 2 and 2.5. Every bet has two of their logs, so fields are read by position, which is faster."""

    title = "Chainlink VRF"
    requests = (
        "event RandomWordsRequested(bytes32 indexed keyHash, uint256 requestId, uint256 preSeed, uint64 indexed subId, "
        "uint16 confirmations, uint32 gasLimit, uint32 numWords, address indexed sender)",
        "event RandomWordsRequested(bytes32 indexed keyHash, uint256 requestId, uint256 preSeed, "
        "uint256 indexed subId, uint16 confirmations, uint32 gasLimit, uint32 numWords, bytes extraArgs, "
        "address indexed sender)",
    )
    deliveries = (
        "event RandomWordsFulfilled(uint256 indexed requestId, uint256 outputSeed, uint96 payment, bool success)",
        "event RandomWordsFulfilled(uint256 indexed requestId, uint256 outputSeed, uint256 indexed subId, "
        "uint96 payment, bool nativePayment, bool success, bool onlyPremium)",
    )
    requester = "sender"
    is_searched_by_id = has_wrappers = True

    def request(self, log: Seen) -> Request:
        return Request(int.from_bytes(log.data[:32]), log.topics[108:])

    def delivery(self, log: Seen) -> Delivery:
        success = log.data[95 if len(log.topics) == 64 else 127]
        return Delivery(int.from_bytes(log.topics[32:64]), _Words(log.data[:32]), not success)

    def has_failed(self, request: Request, receipt: Sequence[Seen], *, is_game_silent: bool) -> bool:
        """Looks for the wrapper's own event of failure, since the coordinator's `success` is about the wrapper."""
        topics = _WRAPPER_FAILED + request.id.to_bytes(32)
        return any(log.address == request.requester and log.topics[:64] == topics for log in receipt)


class Vrf1(_Chainlink):
    title = "Chainlink VRF 1"
    requests = (
        "event RandomnessRequest(bytes32 keyHash, uint256 seed, bytes32 indexed jobID, address sender, uint256 fee, "
        "bytes32 requestID)",
    )
    deliveries = ("event RandomnessRequestFulfilled(bytes32 requestId, uint256 output)",)

    def request(self, log: Seen) -> Request:
        args = self.args(log)
        return Request(int.from_bytes(args.requestID), args.sender)

    def delivery(self, log: Seen) -> Delivery:
        args = self.args(log)
        return Delivery(int.from_bytes(args.requestId), [args.output])


chainlink = oracle(Vrf2(), Vrf1())
