"""Pyth Entropy 1 and 2. Today's contract emits the events of both, and the first version that fits is followed."""

from verifier.evm.evidence import Seen
from verifier.rules.oracles import Delivery, Oracle, Request, oracle
from verifier.rules.providers.published import PYTH, PYTH_PROVIDERS

_REQUEST = (
    "(address provider, uint64 sequenceNumber, uint32 numHashes, bytes32 commitment, uint64 blockNumber, "
    "address requester, bool useBlockhash, bool isRequestWithCallback)"
)


class _Entropy(Oracle):
    getter = "entropy"
    published, operators = PYTH, PYTH_PROVIDERS
    requester = "caller"

    def request(self, log: Seen) -> Request:
        args = self.args(log)
        return Request(args.sequenceNumber, args.caller, args.provider)


class Entropy2(_Entropy):
    title = "Pyth Entropy"
    requests = (
        "event Requested(address indexed provider, address indexed caller, uint64 indexed sequenceNumber, "
        "bytes32 userContribution, uint32 gasLimit, bytes extraArgs)",
    )
    deliveries = (
        "event Revealed(address indexed provider, address indexed caller, uint64 indexed sequenceNumber, "
        "bytes32 randomNumber, bytes32 userContribution, bytes32 providerContribution, bool callbackFailed, "
        "bytes callbackReturnValue, uint32 callbackGasUsed, bytes extraArgs)",
    )

    def delivery(self, log: Seen) -> Delivery:
        args = self.args(log)
        return Delivery(
            args.sequenceNumber, [int.from_bytes(args.randomNumber)], bool(args.callbackFailed), args.provider
        )


class Entropy1(_Entropy):
    title = "Pyth Entropy 1"
    requests = (
        "event RequestedWithCallback(address indexed provider, address indexed caller, uint64 indexed sequenceNumber, "
        f"bytes32 userRandomNumber, {_REQUEST} request)",
    )
    deliveries = (
        f"event RevealedWithCallback({_REQUEST} request, bytes32 userRandomNumber, bytes32 providerRevelation, "
        "bytes32 randomNumber)",
    )

    def delivery(self, log: Seen) -> Delivery:
        """A callback that fails takes the whole transaction with it."""
        args = self.args(log)
        return Delivery(args.request.sequenceNumber, [int.from_bytes(args.randomNumber)], False, args.request.provider)


pyth = oracle(Entropy2(), Entropy1())
