"""A scripted node that also shows the coin: by balances, by geth's call traces, or by Erigon's flat ones."""

from typing import Any

from tests.scripted.abi import address_of
from tests.scripted.chain import Chain, Json, Transaction
from tests.scripted.node import Node, RefusedError
from tests.scripted.server import Call, Reply, refusal

RELAYER = address_of("relayer")


class TracingNode(Node):
    """Each transaction is one call into the contract of its last log, within which that contract makes its payments."""

    def __init__(self, chain: Chain, *hooks: Any, families: tuple[str, ...] = (), **options: Any) -> None:
        super().__init__(chain, *hooks, **options)
        self.families = families  # Of methods: "debug", "trace", or neither.
        self.max_trace_blocks: int | None = None
        self._by_hash: dict[str, Transaction] = {}

    def answer(self, call: Call) -> Reply:
        methods: dict[str, Any] = {
            "eth_getBalance": lambda holder, tag: hex(self.chain.balance(holder.lower(), self._state_block(tag))),
            "eth_getTransactionByHash": lambda tx_hash: {"hash": tx_hash} | self._tree(self._find(tx_hash)),
            "debug_traceTransaction": lambda tx_hash, _: self._tree(self._find(tx_hash)),
            "trace_transaction": lambda tx_hash: self._flat(self._find(tx_hash)),
            "trace_filter": self._filter,
        }
        if call.method == "eth_getBlockByNumber" and call.params[1]:
            methods[call.method] = self._full_block
        if call.method not in methods or call.method.partition("_")[0] not in ("eth", *self.families):
            return super().answer(call)
        try:
            with self.chain.lock:
                return Reply(methods[call.method](*call.params))
        except RefusedError as error:
            return refusal(*error.args)

    def _full_block(self, tag: str, _: bool) -> Json:
        number = self.number(tag)
        return {"transactions": [{"hash": each.hash} | self._tree(each) for each in self.chain.between(number, number)]}

    def _find(self, tx_hash: str) -> Transaction:
        if tx_hash not in self._by_hash:
            self._by_hash = {each.hash: each for each in self.chain.transactions}
        return self._by_hash[tx_hash]

    def _tree(self, transaction: Transaction) -> Json:
        callee = transaction.logs[-1].address if transaction.logs else RELAYER
        calls = [{"from": a, "to": b, "value": hex(amount)} for a, b, amount in transaction.payments]
        top = calls.pop(0) if calls and calls[0]["to"] == callee else {"from": RELAYER, "to": callee, "value": "0x0"}
        return top | {"calls": calls}

    def _flat(self, transaction: Transaction) -> list[Json]:
        top = self._tree(transaction)
        inner = top.pop("calls")
        place = {"blockNumber": transaction.block_number, "transactionHash": transaction.hash, "type": "call"}
        calls = [(top, [], len(inner)), *((call, [number], 0) for number, call in enumerate(inner))]
        return [
            place | {"action": call | {"callType": "call"}, "traceAddress": path, "subtraces": count}
            for call, path, count in calls
        ]

    def _filter(self, query: Json) -> list[Json]:
        first, last = self.number(query["fromBlock"]), self.number(query["toBlock"])
        if self.max_trace_blocks and last - first >= self.max_trace_blocks:
            raise RefusedError(-32602, f"Block range too large; currently limited to {self.max_trace_blocks} blocks")
        return [
            call
            for transaction in self.chain.between(first, last)
            for call in self._flat(transaction)
            if all(call["action"][end] in query.get(f"{end}Address", [call["action"][end]]) for end in ("from", "to"))
        ]
