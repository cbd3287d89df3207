"""What the builders did, and so what a right verifier must conclude."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from tests.scripted.chain import Chain, Transaction

BPS = 10_000
_KINDS_WITH_A_DRAW = ("betswirl.cointoss", "betswirl.weighted")
CHECKS = ("draw", "amounts", "cash")
AmountFault = Literal["outcome", "multiplier", "fee_total", "fee_split", "rounding"]
Fault = AmountFault | Literal["stop_rule", "draw", "transfer"]
AMOUNT_FAULTS: tuple[AmountFault, ...] = get_args(AmountFault)


class Amounts(NamedTuple):
    payout: int
    fees: dict[str, int]  # By recipient. The pool's part is "lp".

    @property
    def gross(self) -> int:
        return self.payout + sum(self.fees.values())

    @property
    def other_fees(self) -> int:
        return sum(self.fees.values()) - self.fees["lp"]


@dataclass(frozen=True, slots=True)
class Settlement:
    transaction: Transaction = field(repr=False)
    game: str
    player: str
    currency: str
    rounds: int
    wagered: int
    due: Amounts
    booked: Amounts
    finding: Fault | None

    @property
    def tx_hash(self) -> str:
        return self.transaction.hash


class Placement:
    pass


class Refund(NamedTuple):
    currency: str


class Finding(NamedTuple):
    """One that changes no bet's status."""

    kind: str


class Checks(NamedTuple):
    """A settlement that left the evidence for all three checks, and the one that it fails."""

    failed: str | None


@dataclass
class Expected:
    """Named as in the JSON of `status`, `findings` and `fees`."""

    bets: dict[str, int] = field(
        default_factory=lambda: dict.fromkeys(
            ("verified", "partial", "mismatched", "unverifiable", "pending", "refunded"), 0
        )
    )
    rounds: int = 0
    findings: dict[str, list[str]] = field(default_factory=dict)  # Sorted kinds, by transaction hash.
    fees: dict[str, Counter[str]] = field(default_factory=dict)  # By currency.
    checks: dict[str, dict[str, int]] = field(default_factory=dict)  # Empty unless the bets left that evidence.

    def add(self, transactions: Iterable[Transaction]) -> None:
        for transaction in transactions:
            kinds: list[str] = []
            for note in transaction.notes:
                match note:
                    case Placement():
                        self.bets["pending"] += 1
                    case Refund(currency) if Finding("refund") in transaction.notes:
                        self._close("mismatched")
                        self.fees.setdefault(currency, Counter()).update(bets=1)
                    case Refund():
                        self._close("refunded")
                    case Finding(kind):
                        kinds.append(kind)
                    case Checks(failed):
                        self._count_checks(failed)
                    case Settlement(finding=finding):
                        has_evidence = any(isinstance(each, Checks) for each in transaction.notes)
                        lacks_draw = note.game in _KINDS_WITH_A_DRAW and not has_evidence
                        self._close("mismatched" if finding else "partial" if lacks_draw else "verified")
                        self._add_amounts(note)
                        kinds += [finding] if finding else []
            if kinds:
                self.findings[transaction.hash] = sorted(kinds)

    def _close(self, status: str) -> None:
        self.bets["pending"] -= 1
        self.bets[status] += 1

    def _count_checks(self, failed: str | None) -> None:
        for check in CHECKS:
            counts = self.checks.setdefault(check, {"passed": 0, "failed": 0, "unchecked": 0})
            counts["failed" if check == failed else "passed"] += 1

    def _add_amounts(self, bet: Settlement) -> None:
        self.rounds += bet.rounds
        self.fees.setdefault(bet.currency, Counter()).update(
            bets=1,
            wagered=bet.wagered,
            paid=bet.booked.payout,
            lp_fee=bet.booked.fees["lp"],
            protocol_fee=bet.booked.other_fees,
            paid_due=bet.due.payout,
            lp_fee_due=bet.due.fees["lp"],
            protocol_fee_due=bet.due.other_fees,
        )


def expected(chain: Chain, last_block: int | None = None) -> Expected:
    """For a sync from each contract's first block. What a reorg dropped is left out."""
    conclusions = Expected()
    conclusions.add(chain.between(0, chain.head if last_block is None else last_block))
    return conclusions
