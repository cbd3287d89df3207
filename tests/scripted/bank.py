"""BetSwirl's Bank: the bankroll behind every game, and the five-way split of the house edge."""

from typing import NamedTuple

from tests.scripted.abi import ZERO_ADDRESS, address_of, event
from tests.scripted.chain import Chain
from tests.scripted.records import BPS, Amounts, Finding

ADDRESS = "0x8fb3110015fbcaa469ee45b64dcd2bdf544b9cfa"
PROVIDER = address_of("bankroll provider")
_TOKEN = "(bool,bool,uint16,address,address,(uint16,uint16,uint16,uint16,uint16,uint256,uint256,uint256,uint256))"


class Split(NamedTuple):
    """In basis points of the fee."""

    bank: int = 2_000
    dividend: int = 3_000
    affiliate: int = 2_500
    treasury: int = 1_500
    team: int = 1_000


class Bank:
    def __init__(self, chain: Chain) -> None:
        self.chain = chain
        unknown_token = (False, False, 0, ZERO_ADDRESS, ZERO_ADDRESS, (0,) * 9)
        getters = {"tokens(address)": (_TOKEN, unknown_token), "getBalance(address)": ("uint256", 0)}
        self.address = chain.deploy(ADDRESS, "betswirl.bank", getters)

    def balance(self, token: str, block_number: int | None = None) -> int:
        return self.chain.state.read((self.address, "getBalance", token), block_number) or 0

    def set_split(self, token: str, split: Split) -> None:
        with self.chain.transaction():
            entry = (True, False, 200, PROVIDER, ZERO_ADDRESS, (*split, 0, 0, 0, 0))
            self.chain.write((self.address, "tokens", token), entry)
            self._emit("SetTokenHouseEdgeSplit", token, **split._asdict())

    def deposit(self, token: str, amount: int) -> None:
        with self.chain.transaction():
            self._add(token, amount)
            self._emit("Deposit", token, amount=amount)

    def withdraw(self, token: str, amount: int) -> None:
        with self.chain.transaction():
            self._add(token, -amount)
            self._emit("Withdraw", token, amount=amount, to=PROVIDER)

    def steal(self, token: str, amount: int) -> None:
        """Leaves no log, so the finding belongs to the next transaction that reports the balance."""
        with self.chain.transaction():
            self._add(token, -amount)
            self.chain.write((self.address, "robbed", token), True)

    def amounts(self, token: str, wagered: int, gross: int, edge_bps: int) -> Amounts:
        if gross > wagered:
            fee = edge_bps * wagered // BPS + edge_bps * (gross - wagered) // BPS
        else:
            fee = edge_bps * gross // BPS
        split = Split(*self.chain.state.read((self.address, "tokens", token))[-1][:5])
        others = {name: fee * rate // BPS for name, rate in split._asdict().items() if name != "bank"}
        return Amounts(gross - fee, {"lp": fee - sum(others.values()), **others})

    def book(self, token: str, wagered: int, amounts: Amounts, edge_bps: int, affiliate: str) -> None:
        """Moves the bankroll, with the logs that come just before a Roll."""
        with self.chain.transaction() as transaction:
            balance = self._add(token, wagered - amounts.payout - amounts.other_fees)
            player_won = amounts.gross > wagered
            if player_won or any(amounts.fees.values()):
                shares = {"bank": amounts.fees["lp"], **amounts.fees}
                self._emit("AllocateHouseEdgeAmount", token, affiliateAddress=affiliate, **shares)
            if player_won:
                stake_returned = wagered - edge_bps * wagered // BPS
                self._emit("Payout", token, newBalance=balance, profit=amounts.payout - stake_returned)
            else:
                self._emit("CashIn", token, newBalance=balance, amount=wagered - amounts.payout)
            if self.chain.state.read((self.address, "robbed", token)):
                self.chain.write((self.address, "robbed", token), False)
                transaction.notes.append(Finding("pool_balance"))

    def _add(self, token: str, amount: int) -> int:
        balance = self.balance(token) + amount
        if balance < 0:
            raise ValueError(f"The bankroll would fall to {balance}. Deposit more first.")
        self.chain.write((self.address, "getBalance", token), balance)
        return balance

    def _emit(self, name: str, token: str, **values: object) -> None:
        self.chain.emit(event("betswirl.bank", name, self.address, token=token, **values))
