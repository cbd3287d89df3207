# pragma version ~=0.4.3
"""
@notice A casino's own contract: Flipper under other names and prices, one toss a bet, with its own bankroll.
"""

from .modules import cash

event BetPlaced:
    betId: indexed(uint256)
    bettor: indexed(address)
    heads: bool
    token: address
    stake: uint256

event BetSettled:
    bettor: indexed(address)
    betId: indexed(uint256)
    bankrollFee: uint256
    houseFee: uint256
    payout: uint256
    landedHeads: bool

event BetCancelled:
    betId: indexed(uint256)
    bettor: indexed(address)
    returned: uint256

struct Bet:
    bettor: address
    heads: bool
    token: address
    stake: uint256

BPS: constant(uint256) = 10_000
BANKROLL_FEE_BPS: constant(uint256) = 150
HOUSE_FEE_BPS: constant(uint256) = 50

HOUSE: immutable(address)

bet_count: public(uint256)
bets: public(HashMap[uint256, Bet])
overpaying: public(bool)


@deploy
@payable
def __init__():
    HOUSE = msg.sender


@external
def set_overpaying(overpaying: bool):
    """
    @notice A planted fault: while it is on, a win pays 2.2 times the stake.
    """
    assert msg.sender == HOUSE, "not the house"
    self.overpaying = overpaying


@external
@payable
def place(heads: bool, token: address, stake: uint256):
    assert stake > 0, "no stake"
    self.bet_count += 1
    self.bets[self.bet_count] = Bet(bettor=msg.sender, heads=heads, token=token, stake=stake)
    log BetPlaced(betId=self.bet_count, bettor=msg.sender, heads=heads, token=token, stake=stake)
    cash.collect(token, stake)


@external
def settle(bet_id: uint256, landed_heads: bool):
    bet: Bet = self.close(bet_id)
    multiplier_bps: uint256 = 0
    if landed_heads == bet.heads:
        multiplier_bps = 22_000 if self.overpaying else 20_000
    bankroll_fee: uint256 = bet.stake * multiplier_bps * BANKROLL_FEE_BPS // BPS**2
    house_fee: uint256 = bet.stake * multiplier_bps * HOUSE_FEE_BPS // BPS**2
    payout: uint256 = bet.stake * multiplier_bps // BPS - bankroll_fee - house_fee

    cash.pay(bet.token, bet.bettor, payout)
    cash.pay(bet.token, HOUSE, house_fee)
    log BetSettled(
        bettor=bet.bettor,
        betId=bet_id,
        bankrollFee=bankroll_fee,
        houseFee=house_fee,
        payout=payout,
        landedHeads=landed_heads,
    )


@external
def cancel(bet_id: uint256):
    bet: Bet = self.close(bet_id)
    cash.pay(bet.token, bet.bettor, bet.stake)
    log BetCancelled(betId=bet_id, bettor=bet.bettor, returned=bet.stake)


@internal
def close(bet_id: uint256) -> Bet:
    assert msg.sender == HOUSE, "not the house"
    bet: Bet = self.bets[bet_id]
    assert bet.stake > 0, "no open bet"
    self.bets[bet_id] = empty(Bet)
    return bet
