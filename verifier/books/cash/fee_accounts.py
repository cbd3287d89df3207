"""Books the fees that a contract credits, and later pays out, by its own logs."""

from verifier.books.book import Book
from verifier.books.cash.accruals import Account, Accruals
from verifier.books.cash.claim import CashClaim
from verifier.books.records import Contract
from verifier.evm.logs import Log
from verifier.rules import FeesAccrued, FeesPaid, Rule, known
from verifier.rules.cursor import Cursor


def enter_fees(
    record: FeesAccrued | FeesPaid, log: Log, contract: Contract, rule: Rule, book: Book, cursor: Cursor
) -> None:
    cashier = book.cashier
    if not cashier or book.is_recalling:
        return
    if contract.address not in cashier.accruals:
        cashier.accruals[contract.address] = Accruals(rule, cursor, book.source, book.memory)
    accruals, currency = cashier.accruals[contract.address], record.currency
    if isinstance(record, FeesAccrued):
        claim = CashClaim(contract, log, currency, None, None)
        cashier.accrued.append(claim)
        for name, fee in record.fees.items():
            if fee:
                accruals.enter(Account(name, currency, record.holders.get(name)), claim, fee)
    elif record.amount:
        fees = [(record.recipient, record.receiver if known(record.receiver) else None, record.amount)]
        claim = CashClaim(contract, log, currency, None, contract if contract.blueprint.is_pool else None, fees=fees)
        cashier.claims.append(claim)
        accruals.enter(Account(record.recipient, currency, record.holder), claim, -record.amount)
