"""Turns one chain's logs, in order, into bets, findings and ledger entries. It does no I/O but through its Source."""

from collections import Counter
from collections.abc import Iterable, Sequence

from verifier.books.book import Book
from verifier.books.memory import Memory
from verifier.books.records import Batch
from verifier.books.source import Source
from verifier.books.verdict import Fault
from verifier.casinos.protocols import KINDS
from verifier.casinos.protocols.base import Handler
from verifier.errors import InputError
from verifier.evm.abi import UndecodableError
from verifier.evm.logs import NOT_HEX, Header, Log, Logs, Position
from verifier.settings import ContractSettings

VERSION = 1
"""Raise it when the same logs would give other rows: every database then derives again."""
DAY = 86_400
UNRECOGNISED_AFTER = 10
"""Transactions in a row in which a contract emitted only unknown events."""
_LAST_BLOCK, _UNKNOWN_RUN = b"last block", b"unknown:"


class ContractError(InputError):
    """The settings of one contract do not fit. The message begins with the key."""

    def __init__(self, contract: ContractSettings, error: InputError) -> None:
        super().__init__(str(error))
        self.contract = contract


class Deriver:
    def __init__(
        self, chain_id: int, contracts: Sequence[ContractSettings], source: Source, memory: Memory | None = None
    ) -> None:
        self._memory = memory = memory or Memory()
        self.book = Book(chain_id, source, memory, {contract.address for contract in contracts})
        self.book.checks_cash = source.is_gapless and any(contract.check_transfers for contract in contracts)
        self.handlers: dict[bytes, Handler] = {}
        self.ignored: Counter[str] = Counter()
        """Logs that bear on no bet, by reason."""
        try:
            for contract in contracts:
                self.handlers[contract.address] = KINDS[contract.kind](contract, self.book)
            for contract in contracts:
                self.handlers[contract.address].meet(list(self.handlers.values()))
        except InputError as error:
            raise ContractError(contract, error) from None
        self._routes = {address: (handler.routes, handler) for address, handler in self.handlers.items()}
        self._dated = [handler for handler in self.handlers.values() if handler.needs_days]
        self._last_block = Header(*memory.get(_LAST_BLOCK, tuple[int, bytes, int], (-1, b"", 0)))
        runs = {address: memory.get(_UNKNOWN_RUN + address, int, 0) for address in self.handlers}
        self._unknown_runs = {address: run for address, run in runs.items() if run}
        self._last_unknown_tx = b""

    def recall(self, logs: Iterable[Log], ambiguous: set[Position]) -> None:
        """Reads the rule logs and open placements of earlier batches, to go on from where those left off."""
        self.book.is_replaying = True
        for log in logs:
            routes, _ = self._routes.get(log.address, ({}, None))
            if route := routes.get(log.topics[:32]):
                route.handle(log, *route.decode(log))
        for placement in self.book.finish_batch(self._save).opened:
            placement.is_ambiguous |= placement.log.position in ambiguous
        self.book.is_replaying = False

    def derive(self, logs: Logs, end: Header | None = None) -> Batch:
        """`logs` are whole blocks. `end` is the last block that they cover, if its header is known."""
        by_address, dated, unknown_runs = self._routes, self._dated, self._unknown_runs
        for log in logs:
            if dated and log.block_number != self._last_block.number:
                self._reach(Header(log.block_number, log.block_hash, log.block_time))
            routes, handler = by_address.get(log.address, _NOT_FOLLOWED)
            if handler is None:
                self.ignored["from contracts that are not followed"] += 1
                continue
            route = routes.get(log.topics[:32])
            if route is None:
                self._pass_over(handler, log)
                continue
            if unknown_runs and unknown_runs.pop(log.address, 0):
                self._memory.put(_UNKNOWN_RUN + log.address, 0)
            try:
                values = route.decode(log)
            except UndecodableError as error:
                fault = Fault("undecodable", f"emitted a {route.name} that cannot be decoded: {error}")
                self.book.report(handler.contract, log, fault)
                if route.is_placement:
                    self.book.unpaired.note_undecodable_placement(handler.contract, log)
            else:
                route.handle(log, *values)

        is_new_day = False
        if end and self._last_block.number >= 0:
            is_new_day = self._reach(end)
        elif end:  # Days are closed from the first log on, so that rows do not depend on where batches end.
            for each in dated:
                each.reach(end)
        if dated and (logs or is_new_day):
            self._memory.put(_LAST_BLOCK, (self._last_block.number, b"", self._last_block.time))
        batch = self.book.finish_batch(self._save)
        if logs or self._memory.has_changed:
            batch.checkpoint = self._memory.checkpoint()
        return batch

    def _save(self) -> None:
        for handler in self.handlers.values():
            handler.save()

    def _reach(self, block: Header) -> bool:
        """Closes each day that ended before this block. Returns whether there is more to remember than before."""
        last, self._last_block = self._last_block, block
        midnight = first_midnight = (last.time // DAY + 1) * DAY
        while last.number >= 0 and midnight <= block.time:
            found = self.book.source.last_block_before(midnight, last, block)
            if found is None:
                break
            last, next_time = found
            for handler in self._dated:
                handler.close_day(last)
            midnight = (next_time // DAY + 1) * DAY
        for handler in self._dated:
            handler.reach(block)
        return first_midnight <= block.time

    def _pass_over(self, handler: Handler, log: Log) -> None:
        if log.topics[:32] in handler.routes:
            self.ignored["known events that bear on no bet"] += 1
            return
        self.ignored["events that are not in the contract's ABI"] += 1
        if not log.topics and log.data.startswith(NOT_HEX):
            self.book.report(handler.contract, log, Fault("undecodable", "has a log that is not in hexadecimal"))
        if log.tx_hash + log.address == self._last_unknown_tx:
            return
        self._last_unknown_tx = log.tx_hash + log.address
        run = self._unknown_runs[log.address] = self._unknown_runs.get(log.address, 0) + 1
        self._memory.put(_UNKNOWN_RUN + log.address, run)
        if run == UNRECOGNISED_AFTER:
            template = f"emitted only unknown events in {run} transactions in a row, as after an upgrade"
            self.book.report(handler.contract, log, Fault("unrecognised", template))


_NOT_FOLLOWED: tuple[dict[bytes, None], None] = ({}, None)
