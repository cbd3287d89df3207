# pragma version ~=0.4.3
"""
@notice The arithmetic that all games share: payouts, fees and stops, from each round's multiplier.
"""

from . import faults

BPS: constant(uint256) = 10_000
MAX_ROUNDS: constant(uint256) = 100

struct Terms:
    rounds: uint256
    stake: uint256
    currency: address
    stop_gain: int256
    stop_loss: int256

struct Fees:
    lp_bps: uint256
    protocol_bps: uint256

struct Round:
    result: uint256
    multiplier_bps: uint256

struct Settlement:
    results: DynArray[uint256, MAX_ROUNDS]
    payouts: DynArray[uint256, MAX_ROUNDS]
    rounds_played: uint256
    paid: uint256
    lp_fee: uint256
    protocol_fee: uint256


@internal
@view
def book(terms: Terms, rounds: DynArray[Round, MAX_ROUNDS], fees: Fees, fault: faults.Fault) -> Settlement:
    settlement: Settlement = empty(Settlement)
    wins: uint256 = 0
    for round: Round in rounds:
        multiplier_bps: uint256 = faults.spoil_multiplier(fault, settlement.rounds_played, round.multiplier_bps)
        amounts: faults.Amounts = self.amounts_due(terms.stake, multiplier_bps, fees)
        if amounts.payout > 0:
            amounts = faults.spoil_win(fault, wins, terms.stake, amounts)
            wins += 1

        settlement.results.append(round.result)
        settlement.payouts.append(amounts.payout)
        settlement.rounds_played += 1
        settlement.paid += amounts.payout
        settlement.lp_fee += amounts.lp_fee
        settlement.protocol_fee += amounts.protocol_fee

        net: int256 = convert(settlement.paid, int256) - convert(settlement.rounds_played * terms.stake, int256)
        if self.reached_stop(terms, net):
            if fault != faults.Fault.IGNORED_STOP:
                break
        elif fault == faults.Fault.EARLY_STOP:
            break

    for unplayed: uint256 in range(settlement.rounds_played, terms.rounds, bound=MAX_ROUNDS):
        settlement.results.append(0)
        settlement.payouts.append(0)
    return settlement


@internal
@pure
def amounts_due(stake: uint256, multiplier_bps: uint256, fees: Fees) -> faults.Amounts:
    gross: uint256 = stake * multiplier_bps // BPS
    lp_fee: uint256 = stake * multiplier_bps * fees.lp_bps // BPS**2
    protocol_fee: uint256 = stake * multiplier_bps * fees.protocol_bps // BPS**2
    return faults.Amounts(payout=gross - lp_fee - protocol_fee, lp_fee=lp_fee, protocol_fee=protocol_fee)


@internal
@pure
def reached_stop(terms: Terms, net: int256) -> bool:
    return (terms.stop_gain != 0 and net >= terms.stop_gain) or (terms.stop_loss != 0 and net <= terms.stop_loss)
