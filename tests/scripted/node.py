"""An Ethereum node that serves a scripted chain."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tests.scripted.abi import ZERO_ADDRESS
from tests.scripted.chain import Chain, Json
from tests.scripted.server import Call, Hook, Reply, RpcServer, refusal

_NO_HASH = "0x" + "00" * 32
_FULL_BLOOM = "0x" + "ff" * 256  # "May hold any log" is always true.
_UNUSED_HEADER_FIELDS = {  # Other indexers' clients refuse a header without them.
    **dict.fromkeys(("sha3Uncles", "stateRoot", "transactionsRoot", "receiptsRoot", "mixHash"), _NO_HASH),
    **dict.fromkeys(("difficulty", "gasLimit", "gasUsed", "size", "baseFeePerGas"), "0x0"),
    "miner": ZERO_ADDRESS,
    "nonce": "0x0000000000000000",
    "extraData": "0x",
}


class RefusedError(Exception):
    """Holds a JSON-RPC error's code and message."""


@dataclass(frozen=True)
class LogFilter:
    first_block: int
    last_block: int
    addresses: set[str]
    topics: list[set[str]]  # An empty set matches anything, as it does for addresses.

    def matches(self, address: str, topics: Sequence[str]) -> bool:
        return (not self.addresses or address in self.addresses) and all(
            not wanted or (place < len(topics) and topics[place] in wanted) for place, wanted in enumerate(self.topics)
        )


class Node(RpcServer):
    """Every option is an attribute, and can be changed while the node runs."""

    def __init__(
        self,
        chain: Chain,
        *hooks: Hook,
        latency_seconds: float = 0,
        timestamps: Literal["hex", "absent", "zero", "number"] = "hex",
        max_blocks: int | None = None,
        max_results: int | None = None,
        state_depth: int | None = None,
        lag_blocks: int = 0,
    ) -> None:
        super().__init__(*hooks, latency_seconds=latency_seconds)
        self.chain = chain
        self.timestamps = timestamps
        self.max_blocks = max_blocks
        self.max_results = max_results
        self.state_depth = state_depth  # State further behind the head than this is pruned.
        self.lag_blocks = lag_blocks

    @property
    def head(self) -> int:
        return max(self.chain.head - self.lag_blocks, 0)

    def answer(self, call: Call) -> Reply:
        methods: dict[str, Any] = {
            "eth_chainId": lambda: hex(self.chain.chain_id),
            "eth_blockNumber": lambda: hex(self.head),
            "eth_getBlockByNumber": lambda tag, _full: self._header(self.number(tag)),
            "eth_getBlockByHash": lambda block_hash, _full: self._header(self.chain.blocks.number_of(block_hash)),
            "eth_getLogs": lambda query: self.logs(self._limited(self.log_filter(query))),
            "eth_getCode": self._code,
            "eth_call": self._call,
            "eth_getTransactionReceipt": self._receipt,
        }
        if call.method not in methods:
            return refusal(-32601, f"the method {call.method} does not exist/is not available")
        try:
            with self.chain.lock:
                return Reply(methods[call.method](*call.params))
        except RefusedError as error:
            return refusal(*error.args)

    def number(self, tag: str | Json) -> int:
        if isinstance(tag, dict):
            if "blockHash" not in tag:
                return self.number(tag["blockNumber"])
            number = self.chain.blocks.number_of(tag["blockHash"].lower())
            if number is None or number > self.head:
                raise RefusedError(-32000, "unknown block")
            return number
        final = max(self.head - self.chain.finality_depth, 0)
        tags = {"earliest": 0, "finalized": final, "safe": final, "latest": self.head, "pending": self.head}
        return tags[tag] if tag in tags else int(tag, 16)

    def log_filter(self, query: Json) -> LogFilter:
        if "blockHash" in query:
            first = last = self.number(query)
        else:
            first, last = self.number(query.get("fromBlock", "latest")), self.number(query.get("toBlock", "latest"))
        topics = [_any_of(wanted) for wanted in query.get("topics") or ()]
        return LogFilter(first, last, _any_of(query.get("address")), topics)

    def logs(self, wanted: LogFilter) -> Any:
        """Given a range past its head, returns what it has with no error, as older geth, reth and anvil do."""
        every = self.chain.logs(wanted.first_block, min(wanted.last_block, self.head))
        logs = [self._stamped(log) for log in every if wanted.matches(log["address"], log["topics"])]
        self.check_result_count(len(logs))
        return logs

    def check_result_count(self, count: int) -> None:
        if self.max_results is not None and count > self.max_results:
            raise RefusedError(-32005, f"query returned more than {self.max_results} results")

    def _limited(self, wanted: LogFilter) -> LogFilter:
        if wanted.first_block > wanted.last_block:
            raise RefusedError(-32602, "invalid block range params")
        if self.max_blocks is not None and wanted.last_block - wanted.first_block >= self.max_blocks:
            raise RefusedError(-32000, f"exceed maximum block range: {self.max_blocks}")
        return wanted

    def _stamped(self, log: Json) -> Json:
        if self.timestamps != "hex":
            timestamp = log.pop("blockTimestamp")
            if self.timestamps != "absent":
                log["blockTimestamp"] = "0x0" if self.timestamps == "zero" else int(timestamp, 16)
        return log

    def _header(self, number: int | None) -> Json | None:
        if number is None or number > self.head:
            return None
        return {
            "number": hex(number),
            "hash": self.chain.blocks.hash(number),
            "parentHash": self.chain.blocks.hash(number - 1),
            "timestamp": hex(self.chain.blocks.timestamp(number)),
            "logsBloom": _FULL_BLOOM,
            "transactions": [transaction.hash for transaction in self.chain.between(number, number)],
            **_UNUSED_HEADER_FIELDS,
        }

    def _state_block(self, tag: str | Json) -> int:
        number = self.number(tag)
        if number > self.head:
            raise RefusedError(-32000, "header not found")
        if self.state_depth is not None and number < self.head - self.state_depth:
            root = self.chain.blocks.hash(number)
            raise RefusedError(-32000, f"missing trie node {root[2:]} (path ) state {root} is not available")
        return number

    def _code(self, address: str, tag: str | Json = "latest") -> str:
        number, contract = self._state_block(tag), self.chain.contracts.get(address.lower())
        return "0x6080604052" if contract and contract.first_block <= number else "0x"

    def _call(self, message: Json, tag: str | Json = "latest") -> str:
        if self._code(message["to"], tag) == "0x":
            return "0x"
        calldata = bytes.fromhex((message.get("data") or message["input"])[2:])
        returned = self.chain.state.call(self.chain.contracts[message["to"].lower()], calldata, self.number(tag))
        if returned is None:
            raise RefusedError(-32000, "execution reverted")
        return "0x" + returned.hex()

    def _receipt(self, transaction_hash: str) -> Json | None:
        for transaction in reversed(self.chain.between(0, self.head)):
            if transaction.hash == transaction_hash.lower():
                return {
                    "transactionHash": transaction.hash,
                    "transactionIndex": hex(transaction.index),
                    "blockNumber": hex(transaction.block_number),
                    "blockHash": self.chain.blocks.hash(transaction.block_number),
                    "status": "0x1",
                    "logs": [self._stamped(log) for log in self.chain.logs_of(transaction)],
                }
        return None


def _any_of(wanted: str | list[str] | None) -> set[str]:
    return {wanted.lower()} if isinstance(wanted, str) else {one.lower() for one in wanted or ()}
