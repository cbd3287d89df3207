# pragma version ~=0.4.3
"""
@notice The switches that a settler can pass to make a game go wrong, and what they do to one round.
"""

# In the same order as `Fault` in devnet/bets.py.
flag Fault:
    OUTCOME
    MULTIPLIER
    CANCELLING_ERRORS
    FEE_TOTAL
    FEE_SPLIT
    ROUNDING
    IGNORED_STOP
    EARLY_STOP
    INVALID_RESULT
    SECOND_SETTLEMENT
    SHORT_TRANSFER
    WRONG_RECIPIENT
    SHORT_REFUND
    MISDIRECTED_FEE

struct Amounts:
    payout: uint256
    lp_fee: uint256
    protocol_fee: uint256


@internal
@view
def changes_books(fault: Fault) -> bool:
    return fault in (
        Fault.OUTCOME | Fault.MULTIPLIER | Fault.CANCELLING_ERRORS | Fault.FEE_TOTAL | Fault.FEE_SPLIT
        | Fault.ROUNDING | Fault.IGNORED_STOP | Fault.EARLY_STOP
    )


@internal
@view
def spoil_result(fault: Fault, round: uint256, result: uint256) -> uint256:
    if fault == Fault.INVALID_RESULT and round == 0:
        return result | (1 << 25)  # Beyond the last roll, row and tile.
    return result


@internal
@view
def spoil_multiplier(fault: Fault, round: uint256, multiplier_bps: uint256) -> uint256:
    if fault == Fault.OUTCOME and round == 0:
        return 20_000 if multiplier_bps == 0 else 0
    if fault == Fault.MULTIPLIER:
        return multiplier_bps * 11 // 10
    return multiplier_bps


@internal
@view
def spoil_win(fault: Fault, earlier_wins: uint256, stake: uint256, due: Amounts) -> Amounts:
    booked: Amounts = due
    if fault == Fault.CANCELLING_ERRORS and earlier_wins == 0:
        booked.payout += stake // 10
    elif fault == Fault.CANCELLING_ERRORS and earlier_wins == 1:
        booked.payout -= stake // 10
    elif fault == Fault.FEE_TOTAL:
        booked.protocol_fee += due.protocol_fee
        booked.payout -= due.protocol_fee
    elif fault == Fault.FEE_SPLIT:
        booked.protocol_fee += due.lp_fee // 2
        booked.lp_fee -= due.lp_fee // 2
    elif fault == Fault.ROUNDING and earlier_wins == 0:
        booked.payout -= 1
    return booked
