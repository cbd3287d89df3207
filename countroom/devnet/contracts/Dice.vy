# pragma version ~=0.4.3
"""
@notice A hundred-sided die drawn by Chainlink VRF, with its own bankroll. A roll below the player's chance wins.
"""

from .modules import cash
from .modules import vrf

interface Coordinator:
    def request_words(word_count: uint32) -> uint256: nonpayable

event BetPlaced:
    bet_id: indexed(uint256)
    player: indexed(address)
    currency: address
    stake: uint256
    chance: uint256

event BetSettled:
    bet_id: indexed(uint256)
    roll: uint256
    payout: uint256

event BetRefunded:
    bet_id: indexed(uint256)
    amount: uint256

struct Bet:
    player: address
    currency: address
    stake: uint256
    chance: uint256
    is_rigged: bool
    rigged_roll: uint256
    is_withheld: bool

SIDES: constant(uint256) = 100
RETURN_PERCENT: constant(uint256) = 98

OWNER: immutable(address)
s_vrfCoordinator: public(immutable(Coordinator))  # The name that Chainlink's consumer base class gives it.

bet_count: uint256
bets: HashMap[uint256, Bet]
bet_ids: HashMap[uint256, uint256]  # By request.


@deploy
@payable
def __init__(coordinator: Coordinator):
    OWNER = msg.sender
    s_vrfCoordinator = coordinator


@external
@payable
def place(currency: address, stake: uint256, chance: uint256):
    assert stake > 0, "no stake"
    assert chance >= 1 and chance < RETURN_PERCENT, "chance out of range"
    self.bet_count += 1
    self.bets[self.bet_count] = Bet(
        player=msg.sender,
        currency=currency,
        stake=stake,
        chance=chance,
        is_rigged=False,
        rigged_roll=0,
        is_withheld=False,
    )
    request_id: uint256 = extcall s_vrfCoordinator.request_words(1)
    self.bet_ids[request_id] = self.bet_count
    cash.collect(currency, stake)
    log BetPlaced(bet_id=self.bet_count, player=msg.sender, currency=currency, stake=stake, chance=chance)


@external
def rawFulfillRandomWords(request_id: uint256, words: DynArray[uint256, vrf.MAX_WORDS]):
    assert msg.sender == s_vrfCoordinator.address, "not the coordinator"
    self.settle(self.bet_ids[request_id], words[0] % SIDES)


@external
def refund(bet_id: uint256):
    self.check_owner()
    bet: Bet = self.close(bet_id)
    cash.pay(bet.currency, bet.player, bet.stake)
    log BetRefunded(bet_id=bet_id, amount=bet.stake)


@external
def rig(bet_id: uint256, roll: uint256):
    """
    @notice A planted fault: the bet will get this roll, whatever is drawn.
    """
    self.check_owner()
    self.bets[bet_id].is_rigged = True
    self.bets[bet_id].rigged_roll = roll


@external
def withhold(bet_id: uint256):
    """
    @notice A planted fault: the bet's payout will be reported, and not sent.
    """
    self.check_owner()
    self.bets[bet_id].is_withheld = True


@external
def settle_undrawn(bet_id: uint256, roll: uint256):
    """
    @notice A planted fault: settles without waiting for the coordinator.
    """
    self.check_owner()
    self.settle(bet_id, roll)


@internal
def settle(bet_id: uint256, drawn: uint256):
    bet: Bet = self.close(bet_id)
    roll: uint256 = bet.rigged_roll if bet.is_rigged else drawn
    payout: uint256 = bet.stake * RETURN_PERCENT // bet.chance if roll < bet.chance else 0
    if not bet.is_withheld:
        cash.pay(bet.currency, bet.player, payout)
    log BetSettled(bet_id=bet_id, roll=roll, payout=payout)


@internal
def close(bet_id: uint256) -> Bet:
    bet: Bet = self.bets[bet_id]
    assert bet.stake > 0, "no open bet"
    self.bets[bet_id] = empty(Bet)
    return bet


@internal
@view
def check_owner():
    assert msg.sender == OWNER, "not the owner"
