"""How a YOLO Games bet is settled, whichever the game."""

from collections.abc import Sequence

from msgspec import Struct

from verifier.books.verdict import MAX_ROUNDS, Amounts, Verdict, compare_amounts, invalid_bet, stop_fault
from verifier.casinos.yolo_games import Game, Rules
from verifier.odds.chances import BPS, InvalidBetError, require_between


class Terms(Struct, gc=False):
    stake: int
    rounds: int
    stop_gain: int
    stop_loss: int
    choice: Sequence[int]


class Settlement(Struct, gc=False):
    results: Sequence[int]
    payouts: Sequence[int]
    played: int
    lp_fee: int | None
    """None where the contract's event does not report the fee. It is then taken to be as due."""
    protocol_fee: int | None


def settle_round(stake: int, multiplier: int, lp_fee_bps: int, rules: Rules) -> tuple[int, int, int]:
    """Returns the payout, LP fee and protocol fee. Each fee is floored by itself: the player keeps the remainders."""
    unit = rules.multiplier_unit
    scaled_gross = stake * multiplier
    gross = scaled_gross // unit
    fee_base = scaled_gross if rules.fee_base == "exact" else gross * unit
    lp_fee = fee_base * lp_fee_bps // (unit * BPS)
    protocol_fee = fee_base * rules.protocol_fee_bps // (unit * BPS)
    return gross - lp_fee - protocol_fee, lp_fee, protocol_fee


def verify(game: Game, rules: Rules, terms: Terms, settlement: Settlement) -> Verdict:
    stake, played = terms.stake, settlement.played
    results, payouts = settlement.results, settlement.payouts
    if played < len(results):
        results, payouts = results[:played], payouts[:played]
    try:
        _require_valid(rules, terms, settlement)
        chances, multipliers, lp_fee_bps = game(rules, terms.choice, results)
    except InvalidBetError as error:
        played = min(played, terms.rounds, MAX_ROUNDS)
        return Verdict(played, stake * played, booked_amounts(rules, settlement), faults=[invalid_bet(error)])

    payout_for = {0: 0}
    payout_due = lp_fee_due = protocol_fee_due = 0
    for multiplier in multipliers:
        if multiplier not in payout_for:
            payout, lp_fee, protocol_fee = settle_round(stake, multiplier, lp_fee_bps, rules)
            times = multipliers.count(multiplier)
            payout_due += times * payout
            lp_fee_due += times * lp_fee
            protocol_fee_due += times * protocol_fee
            payout_for[multiplier] = payout if rules.payouts == "net" else payout + lp_fee + protocol_fee
    payouts_due = [payout_for[multiplier] for multiplier in multipliers]
    due = Amounts(payout_due, {"lp": lp_fee_due, "protocol": protocol_fee_due})
    booked = booked_amounts(rules, settlement, lp_fee_due, protocol_fee_due)

    faults, wagered = [], stake * played
    if booked != due or payouts != payouts_due:
        faults.append(compare_amounts(due, booked, wagered, played, list(zip(payouts_due, payouts, strict=True))))
    if terms.stop_gain or terms.stop_loss or played != terms.rounds:
        is_as_reported = rules.stops_count == rules.payouts
        counted = payouts if is_as_reported else _as_stops_count(rules, stake, multipliers, lp_fee_bps)
        if fault := stop_fault(played, terms.rounds, _first_stop(terms, counted)):
            faults.append(fault)
    return Verdict(played, wagered, booked, due, faults, None, chances, results, multipliers, payouts_due, payouts)


def booked_amounts(rules: Rules, settlement: Settlement, lp_fee_due: int = 0, protocol_fee_due: int = 0) -> Amounts:
    lp_fee = lp_fee_due if settlement.lp_fee is None else settlement.lp_fee
    protocol_fee = protocol_fee_due if settlement.protocol_fee is None else settlement.protocol_fee
    payout = sum(settlement.payouts)
    if rules.payouts == "gross":
        payout -= lp_fee + protocol_fee
    return Amounts(payout, {"lp": lp_fee, "protocol": protocol_fee})


def _require_valid(rules: Rules, terms: Terms, settlement: Settlement) -> None:
    results, payouts, played = settlement.results, settlement.payouts, settlement.played
    require_between("round count", terms.rounds, 1, MAX_ROUNDS)
    if not terms.stake:
        raise InvalidBetError("no stake")
    if terms.stop_gain < 0 or (terms.stop_loss > 0 and rules.stop_loss_sign == "negative"):
        raise InvalidBetError(f"a stop with the wrong sign (gain {terms.stop_gain}, loss {terms.stop_loss})")
    if played > terms.rounds:
        raise InvalidBetError(f"{played} rounds played of {terms.rounds}")
    entries = terms.rounds if rules.arrays == "padded" else played
    if not len(results) == len(payouts) == entries:
        raise InvalidBetError(f"{len(results)} results and {len(payouts)} payouts for {entries} rounds")
    if played < entries and (any(results[played:]) or any(payouts[played:])):
        raise InvalidBetError(f"a result or payout after round {played}, the last one played")


def _as_stops_count(rules: Rules, stake: int, multipliers: Sequence[int], lp_fee_bps: int) -> list[int]:
    """For a contract whose stops count payouts on the other side of the fees than its event reports them."""
    rounds = [settle_round(stake, multiplier, lp_fee_bps, rules) for multiplier in multipliers]
    return [amounts[0] if rules.stops_count == "net" else sum(amounts) for amounts in rounds]


def _first_stop(terms: Terms, payouts: Sequence[int]) -> int | None:
    stake, stop_gain, stop_loss = terms.stake, terms.stop_gain, -abs(terms.stop_loss)
    winnings = 0
    for number, payout in enumerate(payouts, 1):
        winnings += payout - stake
        if (stop_gain and winnings >= stop_gain) or (stop_loss and winnings <= stop_loss):
            return number
    return None
