"""The verdict on a settlement, in the same terms for every protocol."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from verifier.evm.addresses import checksummed
from verifier.evm.tokens import Token, plain_text
from verifier.rules import Amounts, Chances, Play

MAX_ROUNDS = 65_535
TOLERANCE_PER_ROUND = 2
"""Base units by which an amount may differ, per round played, and still be put down to rounding."""

SEVERITIES = ("info", "warning", "critical")
SEVERITY = {
    "outcome": "critical",
    "multiplier": "critical",
    "fee_total": "critical",
    "fee_split": "critical",
    "rounding": "info",
    "invalid_bet": "critical",
    "stop_rule": "critical",
    "double_settlement": "critical",
    "orphan": "critical",
    "draw": "critical",
    "refund": "critical",
    "transfer": "critical",
    "pool_balance": "critical",
    "rule_error": "warning",
    "admin": "warning",
    "undecodable": "warning",
    "unrecognised": "warning",
    "stuck": "warning",
    "gap": "warning",
    "over_max_bet": "warning",
    "improbable": "warning",
    "rtp_drift": "warning",
}
STATUSES = ("verified", "mismatched", "unverifiable", "pending", "refunded")
CHECKS = ("draw", "amounts", "cash")
CHECK_RESULTS = {True: "passed", False: "failed", None: "unchecked"}
NO_PAYOUT = "no event says what was paid"
_NOT_OF_AMOUNTS = {"draw", "transfer", "rule_error", "gap", "orphan", "double_settlement"}


class Fault(Struct):
    kind: str
    template: str
    """Completes a sentence that begins with the contract's name. Each {} takes one of `amounts`."""
    amounts: Sequence[int] = ()
    expected: dict[str, int] = {}
    actual: dict[str, int] = {}
    losses: dict[str, int] = {}
    """Who is worse off, and by how much: `pool`, `player`, or a fee's recipient."""

    def message(self, subject: str, token: Token) -> str:
        sentences = [f"{subject} {self.template.format(*token.distinct(self.amounts))}."]
        sentences += [f"The {party} lost {token.short(loss)}." for party, loss in self.losses.items()]
        return " ".join(sentences)


class Verdict(Struct, gc=False):
    rounds: int
    wagered: int
    booked: Amounts
    due: Amounts | None = None
    """None where the rules give no amounts: the bet is invalid, or `reason` says what is unknown."""
    faults: Sequence[Fault] = ()
    reason: str | None = None
    """Why the bet could not be checked in full."""
    results: Sequence[Any] = ()
    play: Play | None = None
    payouts: Sequence[int] | None = None
    """Each round's, where the contract reports that."""
    chances: Chances | None = None
    undrawn: str | None = "it has no result that could be held against its randomness"
    """Why the draw was not checked."""
    recipients: Mapping[str, Any] | None = None
    """The address that each fee is due to."""
    refunded: int | None = None

    @property
    def checks(self) -> tuple[bool | None, bool | None, bool | None]:
        """As far as the bet's own logs show. The cash passes only later, on further evidence."""
        kinds = {fault.kind for fault in self.faults}
        return (
            False if "draw" in kinds else not self.undrawn or None,
            False if kinds - _NOT_OF_AMOUNTS else (self.due is not None and not self.reason) or None,
            False if "transfer" in kinds else None,
        )

    @property
    def status(self) -> str:
        if self.faults and any(fault.kind not in ("rule_error", "gap") for fault in self.faults):
            return "mismatched"
        return "unverifiable" if self.reason else "verified"


def losses(due: Amounts, booked: Amounts) -> dict[str, int]:
    shortfalls = {
        "pool": booked.outflow - due.outflow,
        "player": due.payout - booked.payout,
        **{name: fee - booked.fees.get(name, 0) for name, fee in due.fees.items() if name != "lp"},
    }
    return {party: shortfall for party, shortfall in shortfalls.items() if shortfall > 0}


def compare_amounts(due: Amounts, booked: Amounts, play: Play, payouts: Sequence[tuple[int, int]]) -> Fault:
    """Names a difference by the first kind that fits. `payouts` pairs due with booked, at the finest grain known."""
    kind, template, amounts = _first_difference(due, booked, play, payouts)
    return Fault(kind, template, amounts, due.by_name(), booked.by_name(), losses(due, booked))


def _first_difference(
    due: Amounts, booked: Amounts, play: Play, payouts: Sequence[tuple[int, int]]
) -> tuple[str, str, tuple[int, int]]:
    rounds = max(len(play.prizes), 1)

    def differs(one: int, other: int) -> bool:
        return abs(one - other) > TOLERANCE_PER_ROUND * rounds

    def place(number: int) -> str:
        return f" in round {number}" if len(payouts) > 1 else ""

    wrong_rounds = [(number, owed, paid) for number, (owed, paid) in enumerate(payouts, 1) if owed != paid]
    for number, owed, paid in wrong_rounds:
        if differs(owed, paid) and 0 in (owed, paid):
            result = "a win" if owed else "a loss"
            return "outcome", f"paid {{}} for {result}{place(number)}, where {{}} was due", (paid, owed)

    gross, gross_due = booked.payout + booked.total_fee, due.payout + due.total_fee
    if differs(gross, gross_due):
        won = play.won if due.cap is None else due.cap  # Some fees come on top of this, and are in no multiplier.
        ratios = _ratios(won + gross - gross_due, won, play.wagered, rounds)
        if booked.payout == due.payout:
            return "multiplier", f"booked {{}} of payout and fees where {{}} was due{ratios}", (gross, gross_due)
        return "multiplier", f"paid {{}} where {{}} was due{ratios}", (booked.payout, due.payout)
    if not differs(booked.payout, due.payout):
        for number, owed, paid in wrong_rounds:
            if differs(owed, paid):
                return (
                    "multiplier",
                    f"paid {{}}{place(number)} where {{}} was due, though the total is right",
                    (paid, owed),
                )

    if differs(booked.total_fee, due.total_fee):
        return "fee_total", "took {} in fees where {} was due", (booked.total_fee, due.total_fee)

    fees = [(name, booked.fees.get(name, 0), due.fees.get(name, 0)) for name in due.fees | booked.fees]
    for name, taken, owed in fees:
        if differs(taken, owed):
            return "fee_split", f"booked {{}} as the {name} fee where {{}} was due", (taken, owed)

    lines = [("the payout", booked.payout, due.payout)]
    lines += [(f"the {name} fee", taken, owed) for name, taken, owed in fees]
    lines += [(f"the payout{place(number)}", paid, owed) for number, owed, paid in wrong_rounds]
    name, actual, expected = next(line for line in lines if line[1] != line[2])
    return "rounding", f"rounded {name} to {{}} where {{}} was due", (actual, expected)


def _ratios(gross: int, gross_due: int, wagered: int, rounds: int) -> str:
    if not wagered:
        return ""
    to_four_places = Token("", 4)
    actual, expected = (to_four_places.exact((2 * 10**4 * g + wagered) // (2 * wagered)) for g in (gross, gross_due))
    return f" ({'mean ' if rounds > 1 else ''}multiplier {actual}, not {expected})" if actual != expected else ""


def literal(text: str) -> str:
    """For a template, from words that a rule wrote."""
    return plain_text(" ".join(text.split()), 300).replace("{", "{{").replace("}", "}}")


def invalid_bet(error: Exception) -> Fault:
    return Fault("invalid_bet", f"settled a bet that has {literal(str(error))}")


def banking_fault(due: int, booked: int) -> Fault:
    did, should = ("pay out {}" if amount < 0 else "take in {}" for amount in (booked, due))
    template = f"had the pool {did} where it should {should}"
    loss = {"pool" if booked < due else "player": abs(due - booked)}
    return Fault("transfer", template, (abs(booked), abs(due)), {"bank": due}, {"bank": booked}, loss)


def stop_fault(played: int, rounds: int, stopped_at: int | None) -> Fault | None:
    """`stopped_at` is the first round after which a stop was reached, if any was."""
    if stopped_at is not None and stopped_at < played:
        return Fault("stop_rule", f"played {played} rounds, though the player's stop was reached after {stopped_at}")
    if stopped_at is None and played < rounds:
        return Fault("stop_rule", f"played {played} of {rounds} rounds, though no stop was reached")
    return None


def shortfall(expected: int, held: int, where: str = "") -> Fault:
    template = f"holds {{}} where its ledger says {{}}{where}"
    return Fault(
        "pool_balance", template, (held, expected), {"assets": expected}, {"assets": held}, {"pool": expected - held}
    )


def misdirected_refund(amount: int, player: bytes, receiver: bytes | None) -> Fault | None:
    if not receiver or receiver == player:
        return None
    template = f"refunded {{}} to {checksummed(receiver)}, who is not the bet's player"
    return Fault("refund", template, (amount,), {"payout": amount}, {"payout": 0}, {"player": amount})


def refund_fault(staked: int, refunded: int) -> Fault | None:
    if refunded == staked:
        return None
    loss = {"pool" if refunded > staked else "player": abs(refunded - staked)}
    template = "refunded {} where {} was staked"
    return Fault("refund", template, (refunded, staked), {"payout": staked}, {"payout": refunded}, loss)
