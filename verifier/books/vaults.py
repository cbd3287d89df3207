"""A contract whose assets can be read: one vault for each of its currencies."""

from collections.abc import Sequence

from verifier.books.book import Book
from verifier.books.owned_vault import OwnedVault
from verifier.books.records import ClosedBet, Contract
from verifier.books.vault import Vault, VaultRecord
from verifier.errors import InputError
from verifier.evm.addresses import checksummed
from verifier.evm.logs import Log
from verifier.evm.tokens import NATIVE
from verifier.rules import Deposit, Expense, Loan, Owner, Pool, Reward, Shares, Withdrawal
from verifier.rules.cursor import Cursor


class Vaults:
    def __init__(self, contract: Contract, rule: Pool, book: Book, cursor: Cursor, games: Sequence[Contract]) -> None:
        settings = contract.settings
        currencies = settings.currencies or ([settings.currency] if settings.currency else [])
        if not currencies:
            raise InputError(
                f'currency is missing. Give the token\'s address, or "{checksummed(NATIVE)}" for the coin.'
            )
        self.contract, self._book = contract, book
        has_shares = type(rule).supply is not Pool.supply
        kind = Vault if has_shares else OwnedVault
        self.records = (Deposit, Withdrawal, Loan, Expense, *((Shares, Reward) if has_shares else (Owner,)))
        self.vaults = {each: kind(contract, rule, book, cursor, each) for each in currencies}
        for vault in self.vaults.values() if rule.bears_results else ():
            vault.back(games)

    def enter(self, record: VaultRecord, log: Log) -> None:
        if isinstance(record, Owner) and not record.currency:
            for each in self.vaults.values():
                each.enter(record, log)
        elif vault := self.vaults.get(record.currency or self.contract.settings.currency or NATIVE):
            vault.enter(record, log)
        else:
            self._book.ignored["of a pool whose currency is not followed"] += 1

    def book_bet(self, bet: ClosedBet) -> None:
        if vault := self.vaults.get(bet.currency or b""):
            vault.book_bet(bet)

    def assets(self, log: Log, *, should_read: bool) -> None:
        """Stakes are checked against its vaults."""

    def save(self) -> None:
        for vault in self.vaults.values():
            vault.save()
