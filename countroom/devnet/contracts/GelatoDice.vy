# pragma version ~=0.4.3
"""
@notice A die of 100 sides in the coin, drawn by Gelato's VRF. As in every consumer of that, the game itself logs its
        request, and believes whatever number its operator delivers.
"""

event RequestedRandomness:
    round: uint256
    data: Bytes[128]

event BetPlaced:
    requestId: indexed(uint256)
    player: indexed(address)
    amount: uint256
    chance: uint256

event BetSettled:
    requestId: indexed(uint256)
    roll: uint256
    payout: uint256

event BetCancelled:
    requestId: indexed(uint256)
    amount: uint256

flag Fault:
    OVERPAYS     # Winners are paid as if there were no edge.
    STALE_ROUND  # A bet is drawn by the latest round that is out, and not by the next.

struct Bet:
    player: address
    stake: uint256
    chance: uint256
    request_hash: bytes32

# drand's quicknet.
GENESIS_TIME: constant(uint256) = 1692803367
PERIOD: constant(uint256) = 3

owner: public(immutable(address))
operator: public(immutable(address))
request_count: public(uint256)
bets: HashMap[uint256, Bet]
faults: Fault


@deploy
@payable
def __init__(operator_: address):
    owner = msg.sender
    operator = operator_


@external
@payable
def place(chance: uint256):
    assert msg.value > 0 and chance >= 1 and chance <= 95, "no such bet"
    request_id: uint256 = self.request_count
    self.request_count += 1
    latest: uint256 = (block.timestamp - GENESIS_TIME) // PERIOD + 1
    round: uint256 = latest if Fault.STALE_ROUND in self.faults else latest + 1
    extra: Bytes[32] = b""
    data: Bytes[128] = abi_encode(request_id, extra)
    self.bets[request_id] = Bet(
        player=msg.sender, stake=msg.value, chance=chance, request_hash=keccak256(abi_encode(round, data))
    )
    log RequestedRandomness(round=round, data=data)
    log BetPlaced(requestId=request_id, player=msg.sender, amount=msg.value, chance=chance)


@external
def fulfillRandomness(randomness: uint256, dataWithRound: Bytes[224]):
    assert msg.sender == operator, "only the operator"
    # The round, the offset of the data and their length come before the id.
    request_id: uint256 = extract32(dataWithRound, 96, output_type=uint256)
    bet: Bet = self.bets[request_id]
    assert bet.request_hash == keccak256(dataWithRound), "no such request"
    self.bets[request_id] = empty(Bet)

    roll: uint256 = convert(keccak256(abi_encode(randomness, self, chain.id, request_id)), uint256) % 100
    payout: uint256 = 0
    if roll < bet.chance:
        payout = bet.stake * (100 if Fault.OVERPAYS in self.faults else 98) // bet.chance
        send(bet.player, payout)
    log BetSettled(requestId=request_id, roll=roll, payout=payout)


@external
def cancel(request_id: uint256):
    bet: Bet = self.bets[request_id]
    assert msg.sender == owner and bet.stake > 0, "only the owner, and an open bet"
    self.bets[request_id] = empty(Bet)
    send(bet.player, bet.stake)
    log BetCancelled(requestId=request_id, amount=bet.stake)


@external
def set_faults(faults: Fault):
    assert msg.sender == owner, "only the owner"
    self.faults = faults
