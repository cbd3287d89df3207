"""The logs that no handler takes: changes of keeper, the logs that we write ourselves, and events that are unknown."""

import struct
from collections.abc import Sequence

from verifier.books import solvency
from verifier.books.book import Book
from verifier.books.contract import Contract
from verifier.books.debts import REPAID
from verifier.books.faults import Fault
from verifier.books.pools.pools import READ_BALANCE
from verifier.books.wiring import Wiring
from verifier.evm.logs import FIRST_OWN_INDEX, NOT_HEX, Log

UNRECOGNISED_AFTER = 10
"""A contract is reported after this many transactions in a row in which it emitted only unknown events."""
SILENT_END = b"ended with no event".ljust(32)
"""The topic of a log that we write ourselves, for a bet whose contract closed it in silence."""
SILENT_PLACE = struct.Struct(">qii")
"""That log's data is the bet's `BetPlace`."""
_UNKNOWN_RUN = b"unknown:"


class Unhandled:
    def __init__(self, contracts: Sequence[Contract], wiring: Wiring, book: Book) -> None:
        self._wiring, self._book = wiring, book
        self._contracts = {contract.address: contract for contract in contracts}
        self._linkers = {address: contract for contract in reversed(contracts) for address in contract.heard_links}
        runs = {address: book.memory.get(_UNKNOWN_RUN + address, int, 0) for address in self._contracts}
        self.unknown_runs = {address: run for address, run in runs.items() if run}
        self._last_unknown_tx = b""

    def enter(self, log: Log) -> None:
        wiring, ignored, contract = self._wiring, self._book.ignored, self._contracts.get(log.address)
        if (owner := contract or self._linkers.get(log.address)) and self._book.source.is_gapless:
            draws = wiring.games[owner.address].poster.draws if owner.address in wiring.games else None
            wiring.changes.read_standard(owner, log, draws.providers.name if draws else None)
        is_own = log.log_index >= FIRST_OWN_INDEX
        if not any(wiring.handles(each) for step in (-1, 1) for each in wiring.context.beside(step)):
            wiring.context.note_event()
        if log.address not in wiring.routes:
            ignored["from contracts that are not followed"] += 1
        elif is_own and log.topics == SILENT_END and log.address in wiring.games:
            game, place = wiring.games[log.address], SILENT_PLACE.unpack(log.data)
            for placement in [each for each in game.open if each.place == place]:
                game.close_if_ended(placement, log, log.block_number)
        elif is_own and log.topics == READ_BALANCE:
            wiring.pools.enter_reading(log)
        elif is_own and contract and log.topics == REPAID:
            currency, amount = wiring.debts.repay(contract, log)
            wiring.pools.book_gain(contract, log, currency, -amount)
        elif is_own and contract and log.topics in (solvency.HOLDINGS, solvency.UNBACKED):
            solvency.enter_reading(self._book, contract, log)
        elif is_own or log.topics[:32] in wiring.routes[log.address] or not contract:
            ignored["known events that bear on no bet"] += 1
        else:
            ignored["events that are not in the contract's ABI"] += 1
            self._note_unknown(contract, log)

    def note_handled(self, address: bytes) -> None:
        if self.unknown_runs.pop(address, 0):
            self._book.memory.put(_UNKNOWN_RUN + address, 0)

    def _note_unknown(self, contract: Contract, log: Log) -> None:
        if not log.topics and log.data.startswith(NOT_HEX):
            self._book.report(contract, log, Fault("undecodable", "has a log that is not in hexadecimal"))
        if log.tx_hash + log.address == self._last_unknown_tx:
            return
        self._last_unknown_tx = log.tx_hash + log.address
        run = self.unknown_runs[log.address] = self.unknown_runs.get(log.address, 0) + 1
        self._book.memory.put(_UNKNOWN_RUN + log.address, run)
        if run == UNRECOGNISED_AFTER:
            template = f"emitted only unknown events in {run} transactions in a row, as after an upgrade"
            self._book.report(contract, log, Fault("unrecognised", template))
