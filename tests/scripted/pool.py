"""An ERC-4626 vault that backs bets, and each LP's part in it, worked out bet by bet in exact fractions."""

from fractions import Fraction
from typing import NamedTuple

from tests.scripted.abi import ZERO_ADDRESS, address_of, event
from tests.scripted.chain import Chain, Transaction
from tests.scripted.records import Settlement

_GAINS = ("deposits", "transfers_in", "fee_income", "luck", "settlement_errors", "other")
_LOSSES = ("withdrawals", "transfers_out")


class Shared(NamedTuple):
    """A change in the pool's assets, by statement line, that LPs own in proportion to their shares."""

    pool: str
    supply: int
    lines: dict[str, int]


class Moved(NamedTuple):
    """A change in one LP's shares."""

    pool: str
    owner: str
    shares: int
    line: str
    value: Fraction


class Pool:
    def __init__(
        self, chain: Chain, currency: str = ZERO_ADDRESS, *, decimals: int = 18, name: str = "pool", **settings: object
    ) -> None:
        """`settings` go into the pool's entry in countroom.toml, as `complete=True` does."""
        self.chain = chain
        self.currency = currency
        self.virtual_shares = 1  # 10ⁿ for a decimals offset of n.
        getters = {
            "asset()": ("address", currency),
            "symbol()": ("string", "LP"),
            "decimals()": ("uint8", decimals),
            **dict.fromkeys(("totalAssets()", "totalSupply()", "balanceOf(address)"), ("uint256", 0)),
        }
        self.address = chain.deploy(address_of(f"{name} {currency}"), "erc4626", getters, currency=currency, **settings)

    def assets(self, block_number: int | None = None) -> int:
        return self.chain.state.read((self.address, "totalAssets"), block_number) or 0

    def supply(self, block_number: int | None = None) -> int:
        return self.chain.state.read((self.address, "totalSupply"), block_number) or 0

    def shares(self, owner: str, block_number: int | None = None) -> int:
        return self.chain.state.read((self.address, "balanceOf", owner), block_number) or 0

    def value(self, owner: str, block_number: int | None = None) -> Fraction:
        return Fraction(self.shares(owner, block_number) * self.assets(block_number), self.supply(block_number) or 1)

    def deposit(self, owner: str, assets: int, sender: str | None = None) -> int:
        """Returns the shares minted. Like OpenZeppelin's vault, prices them with virtual shares and one asset."""
        with self.chain.transaction() as transaction:
            shares = assets * (self.supply() + self.virtual_shares) // (self.assets() + 1)
            self.move_shares(ZERO_ADDRESS, owner, shares)
            self.add("totalAssets", amount=assets)
            self.emit("Deposit", sender=sender or owner, owner=owner, assets=assets, shares=shares)
            transaction.notes.append(Moved(self.address, owner, shares, "deposits", Fraction(assets)))
        return shares

    def withdraw(self, owner: str, shares: int | None = None, receiver: str | None = None) -> int:
        """Redeems the shares, by default all, and returns the assets paid."""
        with self.chain.transaction() as transaction:
            shares = self.shares(owner) if shares is None else shares
            assets = shares * (self.assets() + 1) // (self.supply() + self.virtual_shares)
            self.move_shares(owner, ZERO_ADDRESS, shares)
            self.add("totalAssets", amount=-assets)
            self.emit("Withdraw", sender=owner, receiver=receiver or owner, owner=owner, assets=assets, shares=shares)
            transaction.notes.append(Moved(self.address, owner, -shares, "withdrawals", Fraction(assets)))
        return assets

    def transfer(self, owner: str, receiver: str, shares: int) -> None:
        with self.chain.transaction() as transaction:
            value = Fraction(shares * self.assets(), self.supply())
            self.move_shares(owner, receiver, shares)
            transaction.notes.append(Moved(self.address, owner, -shares, "transfers_out", value))
            transaction.notes.append(Moved(self.address, receiver, shares, "transfers_in", value))

    def mint(self, owner: str, shares: int) -> None:
        """Shares for nothing, as a manager's fee is paid."""
        with self.chain.transaction() as transaction:
            self.move_shares(ZERO_ADDRESS, owner, shares)
            transaction.notes.append(Moved(self.address, owner, shares, "other", Fraction(0)))

    def earn(self, assets: int) -> Transaction:
        """Yield that leaves no log."""
        return self._share_out(assets, other=assets)

    def steal(self, assets: int) -> Transaction:
        """A theft that leaves no log."""
        return self.earn(-assets)

    def absorb(self, bet: Settlement) -> None:
        outflow = bet.booked.payout + bet.booked.other_fees
        self._share_out(
            bet.wagered - outflow,
            fee_income=bet.due.fees["lp"],
            luck=bet.wagered - bet.due.gross,
            settlement_errors=bet.due.payout + bet.due.other_fees - outflow,
            fee_income_booked=bet.booked.fees["lp"],
        )

    def statement(self, owner: str, from_block: int = 0, to_block: int | None = None) -> dict[str, Fraction]:
        """The lines of `countroom statement`, unrounded. `dust` is what the pricing of shares rounded away."""
        to_block = self.chain.head if to_block is None else to_block
        lines = dict.fromkeys((*_GAINS, *_LOSSES, "fee_income_booked"), Fraction(0))
        shares = self.shares(owner, from_block - 1)
        for transaction in self.chain.between(from_block, to_block):
            for note in transaction.notes:
                if isinstance(note, Moved) and (note.pool, note.owner) == (self.address, owner):
                    shares += note.shares
                    lines[note.line] += note.value
                elif isinstance(note, Shared) and note.pool == self.address and shares:
                    for line, amount in note.lines.items():
                        lines[line] += Fraction(amount * shares, note.supply)
        opening, closing = self.value(owner, from_block - 1), self.value(owner, to_block)
        explained = sum(lines[line] for line in _GAINS) - sum(lines[line] for line in _LOSSES)
        return {"opening_value": opening, **lines, "dust": closing - opening - explained, "closing_value": closing}

    def _share_out(self, change: int, **lines: int) -> Transaction:
        with self.chain.transaction() as transaction:
            self.add("totalAssets", amount=change)
            transaction.notes.append(Shared(self.address, self.supply(), lines))
        return transaction

    def move_shares(self, sender: str, receiver: str, shares: int) -> None:
        for holder, change in (sender, -shares), (receiver, shares):
            if holder == ZERO_ADDRESS:
                self.add("totalSupply", amount=-change)
            else:
                self.add("balanceOf", holder, amount=change)
        self.emit("Transfer", **{"from": sender, "to": receiver, "value": shares})

    def add(self, *getter: str, amount: int) -> None:
        key = (self.address, *getter)
        total = (self.chain.state.read(key) or 0) + amount
        if total < 0:
            raise ValueError(f"The pool's {' '.join(getter)} would fall to {total}. Deposit more first.")
        self.chain.write(key, total)

    def emit(self, name: str, **values: object) -> None:
        self.chain.emit(event("erc4626", name, self.address, **values))
