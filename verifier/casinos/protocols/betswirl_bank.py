"""BetSwirl's Bank: the fee split of each settlement, and each token's bankroll."""

from typing import ClassVar

import msgspec

from verifier.books.book import Book
from verifier.books.ledger import Ledger
from verifier.books.records import Bet, LedgerEntry
from verifier.books.verdict import shortfall
from verifier.casinos.betswirl import BankEntry
from verifier.casinos.protocols.base import Handler
from verifier.evm import abi
from verifier.evm.logs import Log
from verifier.settings import ContractSettings

_RATE_NAMES = ("dividend", "affiliate", "treasury", "team")
"""In the order of SetTokenHouseEdgeSplit and of the `tokens` getter, after the bank's own rate."""
_FIRST_RATE_WORD = 6
_ADMIN_EVENTS = (
    "AddToken(address,bool)",
    "AffiliateRevenuesDistribution(address,address,uint256)",
    "ProtocolRevenuesDistribution(address,uint256,uint256)",
    "RoleAdminChanged(bytes32,bytes32,bytes32)",
    "RoleGranted(bytes32,address,address)",
    "RoleRevoked(bytes32,address,address)",
    "SetAllowedToken(address,bool)",
    "SetBalanceRisk(address,uint16,uint16)",
    "SetMaxCallGas(uint256,uint256)",
    "SetPausedToken(address,bool)",
    "SetTeamWallet(address,address)",
    "TokenBankrollProviderTransferAccepted(address,address,address)",
    "TokenBankrollProviderTransferStarted(address,address)",
    "WithdrawDividend(address,uint256)",
)


class _Movement(msgspec.Struct, gc=False):
    """A Payout or CashIn, until it is known whether a followed game's Roll comes after it."""

    log: Log
    token: bytes
    entry: BankEntry
    balance_before: int | None
    is_taken: bool = False


class BetSwirlBank(Handler):
    """The Bank's logs carry no bet id. A Roll belongs to the last entry before it in the same transaction."""

    TITLES: ClassVar = {"betswirl.bank": "The Bank"}
    OPTIONS: ClassVar = {"complete"}
    is_pool = True

    def __init__(self, settings: ContractSettings, book: Book) -> None:
        super().__init__(settings, book)
        self._rates: dict[bytes, dict[str, int]] = {}
        self._ledgers: dict[bytes, Ledger] = {}
        self._allocation: tuple[bytes, bytes, dict[str, int]] | None = None
        self._movement: _Movement | None = None
        self._last_changes: dict[bytes, Log] = {}
        """By token, for each ledger that has changed since its last entry in the history."""
        events = abi.packaged_events(settings.kind)
        self.route(events["AllocateHouseEdgeAmount"], self._allocate)
        self.route(events["Payout"], lambda log, token, balance, profit: self._book(log, token, balance, -profit))
        self.route(events["CashIn"], self._book)
        self.route(events["SetTokenHouseEdgeSplit"], self._set_rates)
        self.route(events["Deposit"], self._fund)
        self.route(events["Withdraw"], lambda log, token, amount, _to: self._fund(log, token, -amount))
        self.ignore(*_ADMIN_EVENTS)

    def _set_rates(self, log: Log, token: bytes, _bank_bps: int, *rates_bps: int) -> None:
        self.remember(log)
        self._rates[token] = dict(zip(_RATE_NAMES, rates_bps, strict=True))

    def rates(self, log: Log, token: bytes) -> dict[str, int] | None:
        if token in self._rates:
            return self._rates[token]
        source = self.book.source
        data, since = abi.call_data("tokens(address)", token), self.contract.settings.start_block - 1
        reply = source.call(self.contract.address, data, log.block_number - 1, since)
        if abi.word_at(reply, _FIRST_RATE_WORD + len(_RATE_NAMES) - 1) is None:
            return dict.fromkeys(_RATE_NAMES, 0) if source.starts_at_deployment(self.contract) else None
        return {name: abi.word_at(reply, word) or 0 for word, name in enumerate(_RATE_NAMES, _FIRST_RATE_WORD)}

    def _allocate(
        self, log: Log, token: bytes, bank: int, dividend: int, treasury: int, team: int, affiliate: int, _: bytes
    ) -> None:
        fees = {"lp": bank, "dividend": dividend, "affiliate": affiliate, "treasury": treasury, "team": team}
        self._allocation = log.tx_hash, token, fees

    def _book(self, log: Log, token: bytes, new_balance: int, amount: int) -> None:
        """`amount` is the stake cashed in, or minus the profit paid out."""
        self._check_balance()
        allocation, self._allocation = self._allocation, None
        fees = allocation[2] if allocation and allocation[:2] == (log.tx_hash, token) else {}
        ledger = self._change_ledger(log, token)
        balance_before = None if ledger.opened_at is None else ledger.assets
        self._movement = _Movement(log, token, BankEntry(fees, amount, new_balance), balance_before)
        if ledger.opened_at is None:
            ledger.opened_at = log.block_time
        ledger.revalue(new_balance)

    def take_entry(self, log: Log, token: bytes) -> BankEntry | None:
        movement = self._movement
        if movement is None or movement.is_taken or (movement.log.tx_hash, movement.token) != (log.tx_hash, token):
            return None
        movement.is_taken = True
        return movement.entry

    def settle(self, bet: Bet) -> None:
        assert bet.currency
        verdict, ledger = bet.verdict, self._change_ledger(bet.log, bet.currency)
        change = ledger.count(verdict.wagered, verdict.booked.booking(), verdict.due.booking() if verdict.due else None)
        self._check_balance(None if verdict.faults else change)

    def assets(self, log: Log, *, should_read: bool) -> None:
        """Stakes are not checked against this pool."""

    def _check_balance(self, change: int | None = None) -> None:
        """Closes the last movement. `change` is exact, and known only from a Roll that can be believed."""
        movement, self._movement = self._movement, None
        if movement is None or movement.balance_before is None or not self.book.source.is_gapless:
            return
        entry = movement.entry
        expected = movement.balance_before + (entry.least_change if change is None else change)
        if entry.new_balance < expected:
            fault = shortfall(expected, entry.new_balance)
            self.book.report(self.contract, movement.log, fault, currency=movement.token)

    def _fund(self, log: Log, token: bytes, amount: int) -> None:
        """After a late start the balance is unknown until the first Payout or CashIn tells it."""
        ledger = self._ledger(token)
        if ledger.opened_at is None and self.book.source.starts_at_deployment(self.contract):
            ledger.opened_at = log.block_time
        if ledger.opened_at is not None:
            self._change_ledger(log, token).fund(amount)

    def _ledger(self, token: bytes) -> Ledger:
        if token not in self._ledgers:
            self.book.source.token(token)
            self._ledgers[token] = self.book.memory.get(self._key(token), Ledger, Ledger())
        return self._ledgers[token]

    def _key(self, token: bytes) -> bytes:
        return b"ledger:" + self.contract.address + token

    def _change_ledger(self, log: Log, token: bytes) -> Ledger:
        """The history keeps one entry a block and token, so a block's is written when a later block begins."""
        last_change = self._last_changes.get(token)
        if last_change and last_change.block_number != log.block_number:
            self._enter(last_change, token)
        self._last_changes[token] = log
        return self._ledger(token)

    def _enter(self, log: Log, token: bytes) -> None:
        ledger = self._ledgers[token]
        books = msgspec.json.encode(ledger)
        self.book.batch.ledger.append(
            LedgerEntry(self.contract.address, token, log.position, log.block_time, ledger.assets, books)
        )

    def save(self) -> None:
        self._check_balance()
        for token, log in self._last_changes.items():
            self._enter(log, token)
        for token, ledger in self._ledgers.items():
            self.book.memory.put(self._key(token), ledger)
        self._last_changes.clear()
        self._ledgers.clear()
