"""The amounts check: are the payout and the fees that a contract reports those that its rule gives, to the wei?"""

from collections.abc import Sequence

from verifier.books.checks import PASSED, Check, failed
from verifier.books.faults import Fault
from verifier.evm.tokens import Token
from verifier.rules import Amounts, Bet, InvalidBetError, Play, Settlement, require_between

MAX_ROUNDS = 65_535
TOLERANCE_PER_ROUND = 2
"""Base units by which an amount may differ, per round played, and still be put down to rounding."""


def require_same_bet(bet: Bet, settlement: Settlement) -> None:
    """Raises InvalidBetError if the settlement contradicts the placement, or itself."""
    played = 1 if settlement.results is None else len(settlement.results)
    if not played <= bet.rounds <= MAX_ROUNDS or not bet.rounds:
        require_between("round count", bet.rounds, 1, MAX_ROUNDS)
        raise InvalidBetError(f"{played} rounds played of {bet.rounds}")
    if (settlement.player or bet.player) != bet.player or (settlement.currency or bet.currency) != bet.currency:
        raise InvalidBetError("another player or token in its settlement than in its placement")
    if settlement.wagered is not None and settlement.wagered != bet.stake * played:
        raise InvalidBetError(f"a total stake of {settlement.wagered} for {played} rounds of {bet.stake}")
    if settlement.payouts is not None and settlement.results is not None and len(settlement.payouts) != played:
        raise InvalidBetError(f"{played} results and {len(settlement.payouts)} payouts")


def reported_payout(settlement: Settlement, unplayed_stakes: int) -> int | None:
    """Returns the payout that the events report, without any returned stakes, or None if no event gives it."""
    payout = settlement.payout
    if payout is None:
        if settlement.payouts is None:
            return None
        payout = sum(settlement.payouts)
    return payout - unplayed_stakes if settlement.with_unplayed else payout


def as_booked(settlement: Settlement, paid: int | None, due: Amounts) -> Amounts:
    """Returns what the contract reports. An amount that it does not report is taken as due, for the cash to check."""
    fees = settlement.fees
    if fees is None or fees == due.fees:
        return due if paid is None or paid == due.payout else Amounts(paid, due.fees)
    reported = {name: due.fees.get(name, 0) if fee is None else fee for name, fee in fees.items()}
    return Amounts(due.payout if paid is None else paid, reported)


def check_payouts(
    due: Amounts, booked: Amounts, play: Play, due_by_round: Sequence[int], paid_by_round: Sequence[int] | None
) -> Check:
    is_total_right = booked is due or (
        booked.payout == due.payout
        and all(booked.fees.get(name, 0) == due.fees.get(name, 0) for name in booked.fees | due.fees)
    )
    if is_total_right and (not paid_by_round or paid_by_round == due_by_round or [*paid_by_round] == [*due_by_round]):
        return PASSED
    payouts = list(zip(due_by_round, paid_by_round, strict=True)) if paid_by_round else [(due.payout, booked.payout)]
    return failed(_named_difference(due, booked, play, payouts))


def check_stop(played: int, rounds: int, stopped_at: int | None) -> Check:
    """Checks that play ended when it should. `stopped_at` is the first round after which a stop was reached, if any."""
    if stopped_at is None and played < rounds:
        return failed(Fault("stop_rule", f"played {played} of {rounds} rounds, though no stop was reached"))
    if stopped_at is not None and stopped_at < played:
        words = f"played {played} rounds, though the player's stop was reached after {stopped_at}"
        return failed(Fault("stop_rule", words))
    return PASSED


def _losses(due: Amounts, booked: Amounts) -> dict[str, int]:
    shortfalls = {
        "pool": booked.outflow - due.outflow,
        "player": due.payout - booked.payout,
        **{name: fee - booked.fees.get(name, 0) for name, fee in due.fees.items() if name != "lp"},
    }
    return {party: shortfall for party, shortfall in shortfalls.items() if shortfall > 0}


def _named_difference(due: Amounts, booked: Amounts, play: Play, payouts: Sequence[tuple[int, int]]) -> Fault:
    """Names a difference by the first kind that fits. `payouts` pairs due with booked, at the finest grain known."""
    kind, template, amounts = _first_difference(due, booked, play, payouts)
    return Fault(kind, template, amounts, due.by_name(), booked.by_name(), _losses(due, booked))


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
