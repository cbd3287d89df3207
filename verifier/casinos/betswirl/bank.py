"""BetSwirl's Bank: the fee split of each settlement, and each token's bankroll."""

from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

from verifier.rules import Balance, Deposit, Emitted, Pool, Withdrawal, known, on, packaged_abi, remember

RECIPIENTS = ("dividend", "affiliate", "treasury", "team")
_SPLIT = "(uint16 bank, uint16 dividend, uint16 affiliate, uint16 treasury, uint16 team)"


class Entry(NamedTuple):
    """The Bank's side of one settlement."""

    fees: dict[str, int]
    amount: int
    """The stake cashed in, or minus the profit paid out."""
    new_balance: int
    is_win: bool

    @property
    def least_change(self) -> int:
        """In the bankroll. A win also brings in the fee on its stake, which the Bank's logs do not show."""
        return self.amount - sum(self.fees.values()) + self.fees.get("lp", 0)


def entry_of(movement: Emitted, before: Iterable[Emitted]) -> Entry:
    """From a Payout or CashIn, and the events before it. Its fees are in the Bank's last, if that allocates any."""
    args, is_win = movement.args, movement.name == "Payout"
    last = next((event for event in before if event.log.address == movement.log.address), None)
    fees = {}
    if last and last.name == "AllocateHouseEdgeAmount" and last.args.token == args.token:
        fees = {"lp": last.args.bank} | {name: getattr(last.args, name) for name in RECIPIENTS}
    return Entry(fees, -args.profit if is_win else args.amount, args.newBalance, is_win)


class Bank(Pool):
    title = "The Bank"
    abi = (
        *packaged_abi("betswirl.bank"),
        "event AddToken(address, bool)",
        "event AffiliateRevenuesDistribution(address indexed, address, uint256)",
        "event ProtocolRevenuesDistribution(address indexed, uint256, uint256)",
        "event RoleAdminChanged(bytes32 indexed, bytes32 indexed, bytes32 indexed)",
        "event RoleGranted(bytes32 indexed, address indexed, address indexed)",
        "event RoleRevoked(bytes32 indexed, address indexed, address indexed)",
        "event SetAllowedToken(address indexed, bool)",
        "event SetBalanceRisk(address indexed, uint16, uint16)",
        "event SetMaxCallGas(uint256, uint256)",
        "event SetPausedToken(address indexed, bool)",
        "event SetTeamWallet(address, address)",
        "event TokenBankrollProviderTransferAccepted(address, address, address)",
        "event TokenBankrollProviderTransferStarted(address, address)",
        "event WithdrawDividend(address indexed, uint256)",
        f"function tokens(address) returns (bool, bool, uint16, address, address, {_SPLIT} split)",
    )
    options: ClassVar = {"complete"}
    needs_history = False
    splits: dict[bytes, dict[str, int]] = {}

    @remember("SetTokenHouseEdgeSplit")
    def set_split(self, token: bytes, dividend: int, affiliate: int, treasury: int, team: int) -> None:
        self.splits[token] = dict(zip(RECIPIENTS, (dividend, affiliate, treasury, team), strict=True))

    def rates_bps(self, token: bytes) -> dict[str, int] | None:
        if token in self.splits:
            return self.splits[token]
        split = self.read("tokens", token, since=self.settings.start_block - 1).split
        if not known(split):
            return dict.fromkeys(RECIPIENTS, 0) if self.is_from_deployment else None
        return {name: getattr(split, name) for name in RECIPIENTS}

    @on("Payout", "CashIn")
    def move(self, token: bytes, newBalance: int) -> Balance:
        return Balance(token, newBalance, entry_of(self.event, self.earlier()).least_change)

    @on("AllocateHouseEdgeAmount")
    def allocate(self) -> Any:
        """`move` reads it. It has a handler so that one which cannot be decoded is reported."""

    @on("Deposit")
    def deposit(self, token: bytes, amount: int) -> Deposit:
        return Deposit(amount, currency=token)

    @on("Withdraw")
    def withdraw(self, token: bytes, amount: int, to: bytes) -> Withdrawal:
        return Withdrawal(amount, receiver=to, currency=token)
