"""What was due and did not move is a debt. A later payment from the house clears it."""

import struct
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from verifier.books.book import Book
from verifier.books.checks.judge import Verdict
from verifier.books.contract import Contract
from verifier.books.faults import Fault
from verifier.books.memory import DEBTS
from verifier.books.rows import DebtRow
from verifier.evm.addresses import checksummed
from verifier.evm.logs import Log, Position
from verifier.rules.payments import PAYMENT, PAYOUT, STAKE

REPAID = b"debt that was repaid".ljust(32)
"""The topic of a log that we write ourselves, for a payment that the house made to a creditor with no event."""
REPAID_DATA = struct.Struct("20s20s32s")
"""That log's data: the currency, the creditor and the amount."""
_ROLES = {STAKE: "player", PAYOUT: "player", PAYMENT: "payee", "assets": "payee"}
_NOT_OWED = ("lp", "bank")
"""The lines that stay in the pool."""


class _Claim(Struct):
    contract: Contract
    log: Log
    role: str
    amount: int = 0
    is_repayment: bool = False


def owed_by_creditor(entries: Mapping[bytes, bytes]) -> dict[tuple[bytes, bytes], int]:
    """Reads from the memory's entries what is still owed, by currency and address. An unknown address is empty."""
    keys = {key.removeprefix(DEBTS): int(value) for key, value in entries.items() if key.startswith(DEBTS)}
    return {(key[:20], key[20:]): amount for key, amount in keys.items() if amount}


class Debts:
    """Keeps one chain's debts.

    The faults of one bet are netted, since an event that reports too little costs nobody anything if the right sum was
    sent.
    """

    def __init__(self, book: Book) -> None:
        self._book = book
        self._claims: dict[tuple[Position, int, bytes, bytes | str], _Claim] = {}

    def add(
        self, contract: Contract, log: Log, part: int, currency: bytes, owed: tuple[str, bytes | None, int]
    ) -> None:
        """Notes a shortfall. `owed` holds a line, an address, and how much too little it got (negative if too much)."""
        line, address, amount = owed
        claim = _Claim(contract, log, _ROLES.get(line, line))
        self._claims.setdefault((log.position, part, currency, address or line), claim).amount += amount

    def add_verdict(
        self, contract: Contract, log: Log, part: int, player: bytes | None, currency: bytes, verdict: Verdict
    ) -> None:
        """Notes the shortfalls in a verdict's faults.

        Only the first fault of each line counts, since the fault of a wrong draw already says what the true results
        pay.
        """
        addresses: dict[str, Any] = {PAYOUT: player, **(verdict.recipients or {})}
        first_faults = {line: fault for fault in reversed(verdict.faults) for line in fault.expected | fault.actual}
        for line, fault in first_faults.items():
            if line not in _NOT_OWED and (line != PAYOUT or player):
                address = addresses[line] if type(addresses.get(line)) is bytes else contract.settings.fee_recipient
                shortfall = fault.expected.get(line, 0) - fault.actual.get(line, 0)
                self.add(contract, log, part, currency, (line, address, shortfall))

    def repay(self, contract: Contract, log: Log) -> tuple[bytes, int]:
        """Enters a log with the topic REPAID, and returns its currency and amount."""
        currency, address, word = REPAID_DATA.unpack(log.data)
        self.clear(contract, log, currency, address, int.from_bytes(word))
        return currency, int.from_bytes(word)

    def clear(self, contract: Contract, log: Log, currency: bytes, address: bytes, amount: int) -> None:
        claim = _Claim(contract, log, "", is_repayment=True)
        self._claims.setdefault((log.position, -1, currency, address), claim).amount += amount

    def finish_batch(self) -> None:
        """Turns the batch's shortfalls and repayments into rows. Call it once the batch's cash has been checked."""
        book, claims, self._claims = self._book, self._claims, {}
        for (position, part, currency, creditor), claim in sorted(claims.items(), key=lambda each: each[0][:2]):
            address, log = creditor if isinstance(creditor, bytes) else None, claim.log
            key = DEBTS + currency + (address or b"")
            owed = book.memory.get(key, int, 0)
            amount = -min(claim.amount, owed) if claim.is_repayment else max(claim.amount, 0)
            if address and claim.is_repayment and claim.amount > owed:
                template = f"paid {{}} to {checksummed(address)}, who was owed {{}}"
                fault = Fault("transfer", template, (claim.amount, owed), losses={"pool": claim.amount - owed})
                book.report(claim.contract, log, fault, currency=currency)
            if amount:
                book.memory.put(key, owed + amount)
                findings = book.findings_at(claim.contract, position, part)
                place = *position, max(part, 0), log.tx_hash, claim.contract.address
                book.batch.debts.append(DebtRow(*place, address, claim.role, currency, amount, findings))
