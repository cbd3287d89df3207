# pragma version ~=0.4.3
"""
@notice A coin flip that keeps its players' balances. Tokens move only with a deposit or a withdrawal.
"""

from ethereum.ercs import IERC20

event Deposited:
    player: indexed(address)
    amount: uint256

event Withdrawn:
    player: indexed(address)
    amount: uint256

event Funded:
    amount: uint256

event BetPlaced:
    betId: indexed(uint256)
    player: indexed(address)
    amount: uint256
    side: uint256

event BetResolved:
    betId: indexed(uint256)
    player: indexed(address)
    result: uint256
    payout: uint256

event BetCancelled:
    betId: indexed(uint256)
    player: indexed(address)
    amount: uint256

flag Fault:
    OVERPAYS          # The event and the credit agree, and both are too high.
    CREDITS_MORE      # Than its event says.
    CREDITS_NOTHING
    FREE_STAKE        # It is not taken from the balance.
    SHORT_WITHDRAWAL

struct Bet:
    player: address
    stake: uint256
    side: uint256
    seed_block: uint256

owner: public(immutable(address))
token: public(immutable(IERC20))
balances: public(HashMap[address, uint256])
totalBalances: public(uint256)
bets: HashMap[uint256, Bet]
count: uint256
faults: Fault


@deploy
def __init__(token_: IERC20):
    owner = msg.sender
    token = token_


@external
def fund(amount: uint256):
    extcall token.transferFrom(msg.sender, self, amount)
    log Funded(amount=amount)


@external
def deposit(amount: uint256):
    extcall token.transferFrom(msg.sender, self, amount)
    self.credit(msg.sender, amount)
    log Deposited(player=msg.sender, amount=amount)


@external
def withdraw(amount: uint256):
    self.debit(msg.sender, amount)
    extcall token.transfer(msg.sender, amount // 2 if Fault.SHORT_WITHDRAWAL in self.faults else amount)
    log Withdrawn(player=msg.sender, amount=amount)


@external
def place(stake: uint256, side: uint256):
    assert side < 2, "no such side"
    if Fault.FREE_STAKE not in self.faults:
        self.debit(msg.sender, stake)
    self.count += 1
    self.bets[self.count] = Bet(player=msg.sender, stake=stake, side=side, seed_block=block.number)
    log BetPlaced(betId=self.count, player=msg.sender, amount=stake, side=side)


@external
def resolve(id: uint256):
    bet: Bet = self.take(id)
    result: uint256 = convert(keccak256(abi_encode(blockhash(bet.seed_block), id)), uint256) % 2
    payout: uint256 = 0
    if result == bet.side:
        payout = bet.stake * (199 if Fault.OVERPAYS in self.faults else 196) // 100
    if Fault.CREDITS_NOTHING not in self.faults:
        self.credit(bet.player, payout + (bet.stake if Fault.CREDITS_MORE in self.faults else 0))
    log BetResolved(betId=id, player=bet.player, result=result, payout=payout)


@external
def cancel(id: uint256):
    assert msg.sender == owner, "only the owner"
    bet: Bet = self.take(id)
    self.credit(bet.player, bet.stake)
    log BetCancelled(betId=id, player=bet.player, amount=bet.stake)


@external
def set_faults(faults: Fault):
    assert msg.sender == owner, "only the owner"
    self.faults = faults


@external
def gift(player: address, amount: uint256):
    """@notice A planted fault: a credit with no event."""
    assert msg.sender == owner, "only the owner"
    self.credit(player, amount)


@external
def sweep(to: address, amount: uint256):
    """@notice Sends tokens with no event of its own, to repay a debt or to steal."""
    assert msg.sender == owner, "only the owner"
    extcall token.transfer(to, amount)


@internal
def take(id: uint256) -> Bet:
    bet: Bet = self.bets[id]
    assert bet.player != empty(address), "no such bet"
    self.bets[id] = empty(Bet)
    return bet


@internal
def credit(player: address, amount: uint256):
    self.balances[player] += amount
    self.totalBalances += amount


@internal
def debit(player: address, amount: uint256):
    assert self.balances[player] >= amount, "balance too low"
    self.balances[player] -= amount
    self.totalBalances -= amount
