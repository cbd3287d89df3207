"""BetSwirl's Bank: the fee split of each settlement, and each token's bankroll."""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, ClassVar

from verifier.rules import (
    Balance,
    Change,
    Deposit,
    Emitted,
    FeesAccrued,
    FeesPaid,
    Owner,
    Pool,
    Withdrawal,
    known,
    on,
    packaged_abi,
    remember,
)

RECIPIENTS = ("dividend", "affiliate", "treasury", "team")
_SPLIT = "(uint16 bank, uint16 dividend, uint16 affiliate, uint16 treasury, uint16 team)"
_ACCRUED = "(uint16, uint16, uint16, uint16, uint16, uint256 dividend, uint256, uint256 treasury, uint256 team)"


_SHARES = attrgetter("bank", *RECIPIENTS)


@dataclass(slots=True)
class Entry:
    """The Bank's side of one settlement."""

    fees: dict[str, int]
    amount: int
    """The stake cashed in, or minus the profit paid out."""
    new_balance: int
    is_win: bool
    affiliate: bytes | None = None
    """Who was credited with the affiliate's fee."""

    @property
    def least_change(self) -> int:
        """The least that the bankroll changed by. A win also brings in the fee on its stake, which no log shows."""
        return self.amount - sum(self.fees.values()) + self.fees.get("lp", 0)


def entry_of(movement: Emitted, before: Iterable[Emitted]) -> Entry:
    """Reads a Payout or CashIn. Its fees are in the Bank's last event `before` it, if that event allocates any."""
    args, is_win = movement.args, movement.name == "Payout"
    entry = Entry({}, -args.profit if is_win else args.amount, args.newBalance, is_win)
    for event in before:
        if event.log.address == movement.log.address:
            if event.name == "AllocateHouseEdgeAmount" and event.args.token == args.token:
                entry.fees = dict(zip(("lp", *RECIPIENTS), _SHARES(event.args), strict=True))
                entry.affiliate = event.args.affiliateAddress
            break
    return entry


class Bank(Pool):
    title = "The Bank"
    abi = (
        *packaged_abi("betswirl.bank"),
        "event AddToken(address, bool)",
        "event AffiliateRevenuesDistribution(address indexed token, address affiliate, uint256 amount)",
        "event ProtocolRevenuesDistribution(address indexed token, uint256 treasury, uint256 team)",
        "event RoleAdminChanged(bytes32 indexed, bytes32 indexed, bytes32 indexed)",
        "event RoleGranted(bytes32 indexed, address indexed, address indexed)",
        "event RoleRevoked(bytes32 indexed, address indexed, address indexed)",
        "event SetAllowedToken(address indexed, bool)",
        "event SetBalanceRisk(address indexed token, uint16 previous, uint16 risk)",
        "event SetMaxCallGas(uint256, uint256)",
        "event SetPausedToken(address indexed, bool)",
        "event SetTeamWallet(address previous, address wallet)",
        "event TokenBankrollProviderTransferAccepted(address token, address previous, address provider)",
        "event TokenBankrollProviderTransferStarted(address, address)",
        "event WithdrawDividend(address indexed token, uint256 amount)",
        f"function tokens(address) returns (bool, bool, uint16, address, address, {_SPLIT} split)",
        "function getTokens() returns ((uint8, address token, string, string, "
        f"(bool, bool, uint16, address, address, {_ACCRUED}))[])",
        "function affiliateAmounts(address affiliate, address token) returns (uint256)",
        "function getBalance(address) returns (uint256)",
        "function teamWallet() returns (address)",
        "function TREASURY_WALLET() returns (address)",
    )
    options: ClassVar = {"complete"}
    needs_history = False
    splits: dict[bytes, dict[str, int]] = {}
    providers: dict[bytes, bytes] = {}

    @remember("SetTokenHouseEdgeSplit")
    def set_split(self, token: bytes, dividend: int, affiliate: int, treasury: int, team: int) -> Change:
        self.splits[token] = dict(zip(RECIPIENTS, (dividend, affiliate, treasury, team), strict=True))
        return Change(f"fee split of 0x{token.hex()}", self.splits[token])

    def rates_bps(self, token: bytes) -> dict[str, int] | None:
        if token in self.splits:
            return self.splits[token]
        split = self.read("tokens", token, since=self.settings.start_block - 1).split
        if not known(split):
            return dict.fromkeys(RECIPIENTS, 0) if self.is_from_deployment else None
        return {name: getattr(split, name) for name in RECIPIENTS}

    def read_at_start(self) -> None:
        for each in self.stored("getTokens"):
            self.rates_bps(each.token)

    @on("Payout", "CashIn")
    def move(self, token: bytes, newBalance: int) -> Balance:
        entry = entry_of(self.event, self.earlier())
        return Balance(token, newBalance, entry.least_change, -entry.amount if entry.is_win else 0)

    @on("AllocateHouseEdgeAmount")
    def allocate(
        self, token: bytes, dividend: int, affiliate: int, treasury: int, team: int, affiliateAddress: bytes
    ) -> FeesAccrued:
        fees = {"dividend": dividend, "affiliate": affiliate, "treasury": treasury, "team": team}
        return FeesAccrued(token, fees, {"affiliate": affiliateAddress})

    def accrued(self, recipient: str, currency: bytes, holder: bytes | None) -> Any:
        if holder:
            return self.read("affiliateAmounts", holder, currency)
        entry = self.read(f"tokens(address) returns (bool, bool, uint16, address, address, {_ACCRUED} fees)", currency)
        return getattr(entry.fees, recipient)

    @on("WithdrawDividend")
    def pay_dividend(self, token: bytes, amount: int) -> FeesPaid:
        return FeesPaid(token, "dividend", amount)

    @on("AffiliateRevenuesDistribution")
    def pay_affiliate(self, token: bytes, affiliate: bytes, amount: int) -> Any:
        """The affiliate chooses where it is sent, and the event does not say."""
        return FeesPaid(token, "affiliate", amount, holder=affiliate)

    @on("ProtocolRevenuesDistribution")
    def pay_protocol(self, token: bytes, treasury: int, team: int) -> list[FeesPaid]:
        wallets = self.constant("TREASURY_WALLET"), self.stored("teamWallet")
        return [FeesPaid(token, "treasury", treasury, wallets[0]), FeesPaid(token, "team", team, wallets[1])]

    @on("Deposit")
    def deposit(self, token: bytes, amount: int) -> Deposit:
        return Deposit(amount, currency=token, balance=self.stored("getBalance", token))

    @on("Withdraw")
    def withdraw(self, token: bytes, amount: int, to: bytes) -> Withdrawal:
        return Withdrawal(amount, receiver=to, currency=token, balance=self.stored("getBalance", token))

    @on("SetBalanceRisk")
    def set_risk(self, token: bytes, previous: int, risk: int) -> Change:
        return Change(f"balance risk of 0x{token.hex()}", risk, previous)

    @on("SetTeamWallet")
    def set_team_wallet(self, previous: bytes, wallet: bytes) -> Change:
        return Change("team wallet", wallet, previous, "role")

    @remember("TokenBankrollProviderTransferAccepted")
    def set_provider(self, token: bytes, previous: bytes, provider: bytes) -> Change:
        self.providers[token] = provider
        return Change(f"bankroll provider of 0x{token.hex()}", provider, previous, "owner")

    @on("TokenBankrollProviderTransferAccepted")
    def hand_over(self, token: bytes, provider: bytes) -> Owner:
        return Owner(provider, token)

    def holds(self, currency: bytes) -> int:
        return int(self.read("getBalance", currency))

    def owner(self, currency: bytes) -> bytes | None:
        """A token with no provider belongs to the Bank's admin, who alone can deposit or withdraw it."""
        provider = self.providers.get(currency)
        if provider is None and not self.is_from_deployment:
            provider = self.read("tokens", currency, since=self.settings.start_block - 1)[3]
        if known(provider) and provider and any(provider):
            return provider
        return self.tx.sender if self.event.name in ("Deposit", "Withdraw") else None
