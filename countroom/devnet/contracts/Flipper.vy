# pragma version ~=0.4.3
"""
@notice A coin toss that pays double. A result is 1 for gold and 0 for silver.
"""

from .modules import books
from .modules import chance
from .modules import faults
from .modules import table

initializes: table
exports: table.__interface__

event Flipper__GameCreated:
    blockNumber: uint256
    player: address
    numberOfRounds: uint256
    playAmountPerRound: uint256
    currency: address
    stopGain: int256
    stopLoss: int256
    isGold: bool

event Flipper__GameCompleted:
    blockNumber: uint256
    player: address
    results: DynArray[bool, books.MAX_ROUNDS]
    payouts: DynArray[uint256, books.MAX_ROUNDS]
    numberOfRoundsPlayed: uint256
    protocolFee: uint256
    liquidityPoolFee: uint256

event Flipper__GameRefunded:
    blockNumber: uint256
    player: address
    amount: uint256

MULTIPLIER_BPS: constant(uint256) = 20_000

chose_gold: HashMap[address, bool]


@deploy
def __init__(pools: table.Pool[2], fee_recipient: address):
    table.__init__(pools, fee_recipient)


@external
@payable
def play(terms: books.Terms, is_gold: bool):
    table.place(terms)
    self.chose_gold[msg.sender] = is_gold
    log Flipper__GameCreated(
        blockNumber=block.number,
        player=msg.sender,
        numberOfRounds=terms.rounds,
        playAmountPerRound=terms.stake,
        currency=terms.currency,
        stopGain=terms.stop_gain,
        stopLoss=terms.stop_loss,
        isGold=is_gold,
    )


@external
def settle(player: address, seed: uint256, forced: DynArray[uint256, books.MAX_ROUNDS], fault: faults.Fault):
    assert fault != faults.Fault.INVALID_RESULT, "the fault has no effect"
    bet: table.Bet = table.close(player, fault)
    rounds: DynArray[books.Round, books.MAX_ROUNDS] = []
    for i: uint256 in range(bet.terms.rounds, bound=books.MAX_ROUNDS):
        side: uint256 = chance.result(chance.draw(seed, i, 2), i, forced, fault)
        won: bool = (side == 1) == self.chose_gold[player]
        rounds.append(books.Round(result=side, multiplier_bps=MULTIPLIER_BPS if won else 0))

    settlement: books.Settlement = table.settle(player, bet.terms, rounds, table.ANY_RISK, fault)
    sides: DynArray[bool, books.MAX_ROUNDS] = []
    for side: uint256 in settlement.results:
        sides.append(side == 1)
    log Flipper__GameCompleted(
        blockNumber=bet.block_number,
        player=player,
        results=sides,
        payouts=settlement.payouts,
        numberOfRoundsPlayed=settlement.rounds_played,
        protocolFee=settlement.protocol_fee,
        liquidityPoolFee=settlement.lp_fee,
    )


@external
def refund(player: address, fault: faults.Fault):
    block_number: uint256 = 0
    amount: uint256 = 0
    block_number, amount = table.refund(player, fault)
    log Flipper__GameRefunded(blockNumber=block_number, player=player, amount=amount)


@external
def settle_orphan(player: address):
    """
    @notice A planted fault: settles a bet that nobody placed, and moves no cash.
    """
    table.check_owner()
    log Flipper__GameCompleted(
        blockNumber=block.number,
        player=player,
        results=[False],
        payouts=[0],
        numberOfRoundsPlayed=1,
        protocolFee=0,
        liquidityPoolFee=0,
    )
