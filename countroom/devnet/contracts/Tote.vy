# pragma version ~=0.4.3
"""
@notice Parimutuel rounds in the coin. The house takes one fee from each pot, and the winners claim the rest.
"""

event BetPlaced:
    gameId: indexed(uint256)
    player: indexed(address)
    amount: uint256
    side: uint256

event RoundResolved:
    gameId: indexed(uint256)
    winner: uint256

event RoundCancelled:
    gameId: indexed(uint256)

event WinningsClaimed:
    gameId: indexed(uint256)
    player: indexed(address)
    payout: uint256

event RefundClaimed:
    player: indexed(address)
    amount: uint256

flag Fault:
    OVERPAYS      # Winners share the pot as if there were no fee.
    HIGH_FEE
    SHORT_REFUND

struct Bet:
    stake: uint256
    side: uint256

FEE_BPS: constant(uint256) = 300

owner: public(immutable(address))
treasury: public(immutable(address))
round: public(uint256)
refundable: public(HashMap[address, uint256])
players: DynArray[address, 32]
bets: HashMap[uint256, HashMap[address, Bet]]
staked: HashMap[uint256, uint256[2]]
winners: HashMap[uint256, uint256]
faults: Fault


@deploy
@payable
def __init__(treasury_: address):
    owner = msg.sender
    treasury = treasury_
    self.round = 1


@external
@payable
def place(side: uint256):
    assert msg.value > 0 and self.bets[self.round][msg.sender].stake == 0, "one bet a round"
    self.bets[self.round][msg.sender] = Bet(stake=msg.value, side=side)
    self.staked[self.round][side] += msg.value
    self.players.append(msg.sender)
    log BetPlaced(gameId=self.round, player=msg.sender, amount=msg.value, side=side)


@external
def resolve(winner: uint256):
    assert msg.sender == owner, "only the owner"
    assert self.staked[self.round][winner] > 0, "nobody won, so cancel it"
    self.winners[self.round] = winner
    send(treasury, self.fee(self.round) * (2 if Fault.HIGH_FEE in self.faults else 1))
    log RoundResolved(gameId=self.round, winner=winner)
    self.next_round()


@external
def cancel():
    assert msg.sender == owner, "only the owner"
    for player: address in self.players:
        self.refundable[player] += self.bets[self.round][player].stake
        self.bets[self.round][player] = empty(Bet)
    log RoundCancelled(gameId=self.round)
    self.next_round()


@external
def claim(round: uint256):
    bet: Bet = self.bets[round][msg.sender]
    assert round < self.round and bet.stake > 0 and bet.side == self.winners[round], "nothing to claim"
    self.bets[round][msg.sender] = empty(Bet)
    shared: uint256 = self.pot(round) - (0 if Fault.OVERPAYS in self.faults else self.fee(round))
    payout: uint256 = shared * bet.stake // self.staked[round][bet.side]
    send(msg.sender, payout)
    log WinningsClaimed(gameId=round, player=msg.sender, payout=payout)


@external
def claim_refund():
    amount: uint256 = self.refundable[msg.sender]
    self.refundable[msg.sender] = 0
    send(msg.sender, amount // 2 if Fault.SHORT_REFUND in self.faults else amount)
    log RefundClaimed(player=msg.sender, amount=amount)


@external
def set_faults(faults: Fault):
    assert msg.sender == owner, "only the owner"
    self.faults = faults


@external
def sweep(to: address, amount: uint256):
    """@notice Sends the coin with no event, to repay a debt or to steal."""
    assert msg.sender == owner, "only the owner"
    send(to, amount)


@internal
def next_round():
    self.round += 1
    self.players = []


@internal
@view
def pot(round: uint256) -> uint256:
    return self.staked[round][0] + self.staked[round][1]


@internal
@view
def fee(round: uint256) -> uint256:
    return self.pot(round) * FEE_BPS // 10_000
