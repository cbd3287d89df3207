"""The three checks of a bet. Each gives one value, and the bet's status is a function of the three."""

from msgspec import Struct
from msgspec.structs import replace

from verifier.books.faults import Fault

CHECKS = ("draw", "amounts", "cash")
CHECK_RESULTS = {True: "passed", False: "failed", None: "unchecked"}
STATUSES = ("verified", "partial", "mismatched", "unverifiable", "pending", "refunded")
SETTLED = STATUSES[:4]
"""The statuses of the bets that were played to an end."""


class Check(Struct, frozen=True, gc=False):
    """Passed, failed, or unchecked with a reason."""

    passed: bool | None
    reason: str | None = None
    """Completes "It is unchecked, as ..."."""
    faults: tuple[Fault, ...] = ()
    """Why it failed. One that is unchecked may have faults too, such as the `rule_error` that kept it from running."""
    is_called_for: bool = True
    """False where the rule or the configuration does not ask for it, so that a bet is verified without it."""

    def and_also(self, other: "Check") -> "Check":
        """Joins two parts of one check. The worse result stands, or the first of two that are alike."""
        if self is PASSED:
            return other
        is_worse = self.passed is True or (other.passed is False and self.passed is not False)
        return replace(other if is_worse else self, faults=self.faults + other.faults)


PASSED = Check(True)


def failed(*faults: Fault) -> Check:
    return Check(False, faults=faults)


def unchecked(reason: str, *faults: Fault) -> Check:
    return Check(None, reason, faults)


def not_called_for(reason: str) -> Check:
    return Check(None, reason, is_called_for=False)


NO_DRAW = not_called_for("the way in which its results are drawn is not known")
NO_CASH = not_called_for("check_transfers is false")
NO_PAYOUT = unchecked("no event says what was paid")
"""The amounts check where only the cash can show what was paid. It becomes a pass if the cash passes."""
DIFFERS = unchecked("it differs from what today's rates give, and the node lacks those of its own time")


def status_of(draw: Check, amounts: Check, cash: Check, *, is_refund: bool = False) -> str:
    if draw.passed is False or amounts.passed is False or cash.passed is False:
        return "mismatched"
    if is_refund and not amounts.faults:
        return "refunded"
    if not amounts.passed:
        return "unverifiable"
    if (draw.is_called_for and not draw.passed) or (cash.is_called_for and not cash.passed):
        return "partial"
    return "verified"
