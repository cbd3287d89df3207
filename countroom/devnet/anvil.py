"""A private anvil node on loopback, with control of its blocks and its clock."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from typing import Any, Self, cast

from requests import RequestException, Session
from web3 import HTTPProvider, Web3
from web3.types import Wei

from countroom.devnet import foundry, process
from countroom.devnet.errors import RevertedError, ServiceError
from countroom.devnet.transaction import Transaction

Request = tuple[str, Sequence[object]]

_OPTIONS = {
    "--host": "127.0.0.1",
    "--port": "0",
    "--accounts": "20",
    "--balance": "1000000",
    "--base-fee": "0",
    "--gas-price": "0",
    "--gas-limit": "10000000000",
    "--order": "fifo",
    # Blocks whose state stays readable, each as a copy in memory. By default anvil keeps 500 and spills the rest to
    # files, which a kill would leave behind.
    "--prune-history": "2000",
}


class Anvil:
    """Runs for the length of a `with` block. `arguments` go to anvil, and replace our defaults of the same name."""

    url: str
    chain_id: int
    accounts: list[str]
    web3: Web3

    def __init__(self, *arguments: str, days_ago: float = 0) -> None:
        self._arguments = arguments
        self._days_ago = days_ago
        self._queue: list[Transaction] | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            defaults = _OPTIONS | {
                "--timestamp": str(int(time.time() - self._days_ago * 86_400)),
                "--cache-path": stack.enter_context(TemporaryDirectory(prefix="anvil-")),  # Not in the user's home.
            }
            given = {argument.partition("=")[0] for argument in self._arguments}
            arguments = [f"{name}={value}" for name, value in defaults.items() if name not in given]
            server = process.serve(foundry.anvil_path(), [*arguments, *self._arguments], r"Listening on (\S+)\n")
            self.url = f"http://{stack.enter_context(server)[1]}"
            session = stack.enter_context(Session())
            session.trust_env = False  # A proxy from the environment cannot reach our loopback.
            self._provider = HTTPProvider(self.url, {"timeout": 120}, session, exception_retry_configuration=None)
            self.web3 = Web3(self._provider)
            self.web3.eth.set_gas_price_strategy(lambda *_: Wei(0))  # Or each transaction pays a tip.
            self.rpc("anvil_setLoggingEnabled", False)
            self.chain_id = int(self.rpc("eth_chainId"), 16)
            self.accounts = self.rpc("eth_accounts")
            if self.accounts:
                self.web3.eth.default_account = Web3.to_checksum_address(self.accounts[0])
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def rpc(self, method: str, *params: object) -> Any:
        return self.batch([(method, params)])[0]

    def batch(self, requests: Sequence[Request]) -> list[Any]:
        """Sends the requests in one round trip, and returns their results in order."""
        if not requests:
            return []
        try:
            replies = self._provider.make_batch_request(cast(Any, requests))
        except RequestException as error:
            raise ServiceError(f"anvil at {self.url} does not answer: {error}") from error
        if not isinstance(replies, list):
            raise ServiceError(f"anvil refused a request: {replies['error']['message']}")
        for (method, _), reply in zip(requests, replies, strict=True):
            if "error" in reply:
                raise ServiceError(f"anvil refused {method}: {reply['error']['message']}")
        return [reply["result"] for reply in replies]

    @property
    def block_number(self) -> int:
        return int(self.rpc("eth_blockNumber"), 16)

    @property
    def timestamp(self) -> int:
        """Returns the latest block's timestamp."""
        return int(self.rpc("eth_getBlockByNumber", "latest", False)["timestamp"], 16)

    def logs(self) -> list[dict[str, Any]]:
        return list(self.rpc("eth_getLogs", {"fromBlock": "0x0", "toBlock": "latest"}))

    def send(self, transaction: Transaction) -> Transaction:
        """Mines the transaction at once or, inside `block()`, with the rest of its block."""
        if self._queue is None:
            self._mine_together([transaction], timestamp=None)
        else:
            self._queue.append(transaction)
        return transaction

    @contextmanager
    def block(self, timestamp: int | None = None) -> Iterator[None]:
        """Mines all that is sent inside as one block. A `block()` inside another joins it."""
        if self._queue is not None:
            yield
            return
        with self.held_back() as queue:
            yield
        self._mine_together(queue, timestamp)

    @contextmanager
    def held_back(self) -> Iterator[list[Transaction]]:
        """Gathers what is sent inside, and mines none of it."""
        self._queue = []
        try:
            yield self._queue
        finally:
            self._queue = None

    def mine(self, blocks: int = 1) -> None:
        self.rpc("anvil_mine", hex(blocks))

    def advance_time(self, seconds: int) -> None:
        """Moves the clock on, and mines a block that shows it."""
        self.rpc("evm_increaseTime", seconds)
        self.mine()

    def catch_up(self) -> None:
        """Sets a clock that is behind to the wall clock."""
        self.rpc("evm_setTime", max(int(time.time()), self.timestamp))

    def snapshot(self) -> str:
        return str(self.rpc("evm_snapshot"))

    def revert(self, snapshot: str) -> None:
        """Drops every block since the snapshot, which is used up. Mining other blocks then makes a reorg."""
        if not self.rpc("evm_revert", snapshot):
            raise ServiceError(f"anvil has no snapshot {snapshot}. Each can be reverted to only once.")

    def reorg(self, depth: int) -> None:
        """Replaces the last `depth` blocks with empty ones."""
        self.rpc("anvil_reorg", depth, [])

    def _mine_together(self, transactions: list[Transaction], timestamp: int | None) -> None:
        # Nonces are asked for each time, so that they survive reorgs and transactions sent by other clients.
        senders = list({transaction.sender.lower() for transaction in transactions})
        was_automining, *counts = self.batch(
            [("anvil_getAutomine", []), *(("eth_getTransactionCount", [sender, "pending"]) for sender in senders)]
        )
        nonces = {sender: itertools.count(int(count, 16)) for sender, count in zip(senders, counts, strict=True)}
        requests = [transaction.request(next(nonces[transaction.sender.lower()])) for transaction in transactions]

        self.rpc("evm_setAutomine", False)
        try:
            hashes = self.batch([("eth_sendTransaction", [request]) for request in requests])
            self.rpc("evm_mine", *([] if timestamp is None else [timestamp]))
        except ServiceError:
            self.rpc("anvil_dropAllTransactions")  # Or half of this block would slip into the next one.
            raise
        finally:
            self.rpc("evm_setAutomine", was_automining)

        receipts = self.batch([("eth_getTransactionReceipt", [tx_hash]) for tx_hash in hashes])
        for transaction, receipt in zip(transactions, receipts, strict=True):
            transaction.mined = receipt
        for transaction in transactions:
            if transaction.receipt["status"] != "0x1":
                trace = self.rpc("debug_traceTransaction", transaction.hash, {"tracer": "callTracer"})
                raise RevertedError(f"{transaction.label} reverted: {trace.get('revertReason') or trace.get('error')}.")
