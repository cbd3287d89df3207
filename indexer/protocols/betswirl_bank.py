"""BetSwirl's Bank: the fee split of each settlement, and each token's bankroll."""

from typing import ClassVar

import msgspec

from indexer import abi
from indexer.book import Book
from indexer.logs import Log
from indexer.protocols.base import Handler
from indexer.records import Bet, LedgerEntry
from indexer.settings import ContractSettings
from verifier.betswirl import BankEntry
from verifier.ledger import Ledger
from verifier.verdict import shortfall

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
        self._entry: tuple[bytes, bytes, BankEntry] | None = None
        self._balance_before: int | None = None
        """Before the last entry, if that entry has not already shown a shortfall."""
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
        if self.book.source.starts_at_deployment(self.contract):
            return dict.fromkeys(_RATE_NAMES, 0)
        data, since = abi.call_data("tokens(address)", token), self.contract.settings.start_block - 1
        reply = self.book.source.call(self.contract.address, data, log.block_number - 1, since)
        if abi.word_at(reply, _FIRST_RATE_WORD + len(_RATE_NAMES) - 1) is None:
            return None
        return {name: abi.word_at(reply, word) or 0 for word, name in enumerate(_RATE_NAMES, _FIRST_RATE_WORD)}

    def _allocate(
        self, log: Log, token: bytes, bank: int, dividend: int, treasury: int, team: int, affiliate: int, _: bytes
    ) -> None:
        fees = {"lp": bank, "dividend": dividend, "affiliate": affiliate, "treasury": treasury, "team": team}
        self._allocation = log.tx_hash, token, fees

    def _book(self, log: Log, token: bytes, new_balance: int, amount: int) -> None:
        """`amount` is the stake cashed in, or minus the profit paid out."""
        allocation, self._allocation = self._allocation, None
        fees = allocation[2] if allocation and allocation[:2] == (log.tx_hash, token) else {}
        self._entry = log.tx_hash, token, BankEntry(fees, amount, new_balance)
        self._balance_before = None
        ledger = self._ledger(token)
        if ledger.opened_at is None:
            ledger.assets, ledger.opened_at = new_balance, log.block_time
        else:
            # A win also brings in the fee on its stake. Only the Roll tells that, and its game may not be followed.
            at_least = ledger.assets + amount - sum(fees.values()) + fees.get("lp", 0)
            if not self._is_short(log, token, at_least, new_balance):
                self._balance_before = ledger.assets
            ledger.revalue(new_balance)
        self._enter(log, token)

    def take_entry(self, log: Log, token: bytes) -> BankEntry | None:
        entry, self._entry = self._entry, None
        return entry[2] if entry and entry[:2] == (log.tx_hash, token) else None

    def settle(self, bet: Bet) -> None:
        assert bet.currency
        verdict, ledger = bet.verdict, self._ledger(bet.currency)
        change = ledger.count(verdict.wagered, verdict.booked.booking(), verdict.due.booking() if verdict.due else None)
        if self._balance_before is not None and bet.placement and not verdict.faults:
            self._is_short(bet.log, bet.currency, self._balance_before + change, ledger.assets)
        self._balance_before = None
        self._enter(bet.log, bet.currency)

    def assets(self, log: Log, *, should_read: bool) -> None:
        """Stakes are not checked against this pool."""

    def _is_short(self, log: Log, token: bytes, expected: int, balance: int) -> bool:
        if balance < expected and self.book.source.is_gapless:
            self.book.report(self.contract, log, shortfall(expected, balance), currency=token)
        return balance < expected

    def _fund(self, log: Log, token: bytes, amount: int) -> None:
        ledger = self._ledger(token)
        if ledger.opened_at is None and self.book.source.starts_at_deployment(self.contract):
            ledger.opened_at = log.block_time
        if ledger.opened_at is not None:
            ledger.fund(amount)
            self._enter(log, token)

    def _ledger(self, token: bytes) -> Ledger:
        if token not in self._ledgers:
            self.book.source.token(token)
            self._ledgers[token] = self.book.memory.get(self._key(token), Ledger, Ledger())
        return self._ledgers[token]

    def _key(self, token: bytes) -> bytes:
        return b"ledger:" + self.contract.address + token

    def _enter(self, log: Log, token: bytes) -> None:
        """Keeps one entry a block and token, the last."""
        entries, ledger, pool = self.book.batch.ledger, self._ledgers[token], self.contract.address
        if entries and (entries[-1].pool, entries[-1].currency, entries[-1].position[0]) == (
            pool,
            token,
            log.block_number,
        ):
            entries.pop()
        entries.append(
            LedgerEntry(pool, token, log.position, log.block_time, ledger.assets, msgspec.json.encode(ledger))
        )

    def save(self) -> None:
        for token, ledger in self._ledgers.items():
            self.book.memory.put(self._key(token), ledger)
        self._ledgers.clear()
