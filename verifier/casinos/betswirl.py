"""How a BetSwirl bet is settled, whichever the game."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from verifier.books.verdict import MAX_ROUNDS, Amounts, Fault, Verdict, compare_amounts, invalid_bet, stop_fault
from verifier.casinos.betswirl_games import Play
from verifier.odds.chances import BPS, InvalidBetError, require_between

MAX_HOUSE_EDGE_BPS = 3_500
UNSPLIT = "house"
"""The recipient of a fee whose division the Bank's logs do not show."""


class Terms(Struct, gc=False):
    stake: int
    rounds: int
    stop_gain: int
    stop_loss: int
    choice: int
    affiliate: bytes


class Roll(Struct, gc=False):
    wagered: int
    choice: int
    rolled: Sequence[int]
    payout: int


class BankEntry(Struct, gc=False):
    """The Bank's side of one settlement."""

    fees: dict[str, int]
    amount: int
    """The stake cashed in, or minus the profit paid out."""
    new_balance: int

    @property
    def least_change(self) -> int:
        """In the bankroll. A win also brings in the fee on its stake, which the Bank's logs do not show."""
        return self.amount - sum(self.fees.values()) + self.fees.get("lp", 0)


def house_fee(wagered: int, gross: int, edge_bps: int) -> int:
    """On a win, the stake and the profit are charged apart, and each fee is floored."""
    if gross > wagered:
        return edge_bps * wagered // BPS + edge_bps * (gross - wagered) // BPS
    return edge_bps * gross // BPS


def split_fee(fee: int, rates_bps: Mapping[str, int]) -> dict[str, int]:
    """The bankroll keeps what the other recipients' floored shares leave."""
    shares = {recipient: fee * rate // BPS for recipient, rate in rates_bps.items()}
    return {"lp": fee - sum(shares.values()), **shares}


def booked_amounts(roll: Roll, bank: BankEntry | None) -> Amounts:
    return Amounts(roll.payout, bank.fees if bank else {})


def verify(
    play: Callable[[int, Sequence[int]], Play],
    terms: Terms,
    roll: Roll,
    bank: BankEntry | None,
    edge_bps: int | None,
    rates_bps: Mapping[str, int] | None,
) -> Verdict:
    """None stands for what is unknown. A loss needs no edge, and a bet with no fee needs no rates."""
    booked, played = booked_amounts(roll, bank), len(roll.rolled)
    verdict = Verdict(played, roll.wagered, booked, results=roll.rolled)
    try:
        _require_valid(terms, roll, edge_bps)
        verdict.chances, verdict.multipliers = play(terms.choice, roll.rolled)
    except InvalidBetError as error:
        verdict.faults = [invalid_bet(error)]
        return verdict

    stake, unit = terms.stake, verdict.chances.unit
    verdict.payouts_due = [stake * multiplier // unit for multiplier in verdict.multipliers]
    verdict.faults = faults = []
    if fault := stop_fault(played, terms.rounds, _first_stop(terms, verdict.payouts_due)):
        faults.append(fault)

    wagered, gross = roll.wagered, sum(verdict.payouts_due)
    if gross and edge_bps is None:
        verdict.reason = "the house edge at its placement is unknown"
        return verdict
    edge_bps = edge_bps or 0
    if bank and gross > wagered:
        gross = min(gross, wagered + _bankroll_before(bank, wagered, edge_bps))
    fee = house_fee(wagered, gross, edge_bps)

    if bank is None:
        fees = booked.fees = {UNSPLIT: fee} if fee else {}
    elif not fee:
        fees = dict.fromkeys(booked.fees, 0)
    elif rates_bps is not None:
        fees = split_fee(fee, rates_bps)
    else:  # The total can still be checked, by taking the other recipients' shares as booked.
        fees = booked.fees | {"lp": fee - booked.total_fee + booked.lp_fee}
        verdict.reason = "the Bank's fee rates are unknown"
    verdict.due = due = Amounts(gross - fee, fees)

    if booked.payout != due.payout or any(booked.fees.get(name, 0) != share for name, share in fees.items()):
        faults.append(compare_amounts(due, booked, wagered, played, [(due.payout, booked.payout)]))
    elif bank and bank.amount != (amount_due := _bank_amount(wagered, gross, edge_bps)):
        faults.append(_bank_fault(amount_due, bank.amount))
    return verdict


def _bankroll_before(bank: BankEntry, wagered: int, edge_bps: int) -> int:
    """From the Bank's figures alone, so that the payout under test cannot move its own cap."""
    fee_on_stake = edge_bps * wagered // BPS if bank.amount < 0 else 0
    return max(bank.new_balance - bank.least_change - fee_on_stake, 0)


def _bank_amount(wagered: int, gross: int, edge_bps: int) -> int:
    if gross > wagered:
        profit = gross - wagered
        return -(profit - edge_bps * profit // BPS)
    return wagered - gross + house_fee(wagered, gross, edge_bps)


def _bank_fault(due: int, booked: int) -> Fault:
    did, should = ("pay out {}" if amount < 0 else "take in {}" for amount in (booked, due))
    template = f"had the Bank {did} where it should {should}"
    loss = {"pool" if booked < due else "player": abs(due - booked)}
    return Fault("transfer", template, (abs(booked), abs(due)), {"bank": due}, {"bank": booked}, loss)


def changed_hands() -> Fault:
    return invalid_bet(InvalidBetError("another player or token in its Roll than in its placement"))


def _require_valid(terms: Terms, roll: Roll, edge_bps: int | None) -> None:
    played = len(roll.rolled)
    require_between("roll count", terms.rounds, 1, MAX_ROUNDS)
    require_between("rolls played", played, 1, terms.rounds)
    require_between("house edge", edge_bps or 0, 0, MAX_HOUSE_EDGE_BPS)
    if not terms.stake:
        raise InvalidBetError("no stake")
    if roll.choice != terms.choice:
        raise InvalidBetError(f"the choice {terms.choice} when placed and {roll.choice} when rolled")
    if roll.wagered != terms.stake * played:
        raise InvalidBetError(f"a total stake of {roll.wagered} for {played} rolls of {terms.stake}")


def _first_stop(terms: Terms, grosses: Sequence[int]) -> int | None:
    if not terms.stop_gain and not terms.stop_loss:
        return None
    gross = 0
    for number, won in enumerate(grosses, 1):
        gross += won
        wagered = terms.stake * number
        if 0 < terms.stop_gain <= gross - wagered or 0 < terms.stop_loss <= wagered - gross:
            return number
    return None
