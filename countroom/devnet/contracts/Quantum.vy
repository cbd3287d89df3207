# pragma version ~=0.4.3
"""
@notice A roll of 0 to 9,999,999, over or under a line that the chosen multiplier sets.
"""

from .modules import books
from .modules import chance
from .modules import faults
from .modules import table

initializes: table
exports: table.__interface__

event Quantum__GameCreated:
    blockNumber: uint256
    player: address
    numberOfRounds: uint256
    playAmountPerRound: uint256
    currency: address
    stopGain: int256
    stopLoss: int256
    isAbove: bool
    multiplier: uint256

event Quantum__GameCompleted:
    blockNumber: uint256
    player: address
    results: DynArray[uint256, books.MAX_ROUNDS]
    payouts: DynArray[uint256, books.MAX_ROUNDS]
    numberOfRoundsPlayed: uint256
    protocolFee: uint256
    liquidityPoolFee: uint256

event Quantum__GameRefunded:
    blockNumber: uint256
    player: address
    amount: uint256

struct Choice:
    is_above: bool
    multiplier_bps: uint256

ROLLS: constant(uint256) = 10_000_000
MIN_MULTIPLIER_BPS: constant(uint256) = 10_526
MAX_MULTIPLIER_BPS: constant(uint256) = 10_000_000

choices: HashMap[address, Choice]


@deploy
def __init__(pools: table.Pool[2], fee_recipient: address):
    table.__init__(pools, fee_recipient)


@external
@payable
def play(terms: books.Terms, is_above: bool, multiplier_bps: uint256):
    assert multiplier_bps >= MIN_MULTIPLIER_BPS and multiplier_bps <= MAX_MULTIPLIER_BPS, "multiplier out of range"
    table.place(terms)
    self.choices[msg.sender] = Choice(is_above=is_above, multiplier_bps=multiplier_bps)
    log Quantum__GameCreated(
        blockNumber=block.number,
        player=msg.sender,
        numberOfRounds=terms.rounds,
        playAmountPerRound=terms.stake,
        currency=terms.currency,
        stopGain=terms.stop_gain,
        stopLoss=terms.stop_loss,
        isAbove=is_above,
        multiplier=multiplier_bps,
    )


@external
def settle(player: address, seed: uint256, forced: DynArray[uint256, books.MAX_ROUNDS], fault: faults.Fault):
    bet: table.Bet = table.close(player, fault)
    choice: Choice = self.choices[player]
    winning_rolls: uint256 = ROLLS * books.BPS // choice.multiplier_bps
    rounds: DynArray[books.Round, books.MAX_ROUNDS] = []
    for i: uint256 in range(bet.terms.rounds, bound=books.MAX_ROUNDS):
        roll: uint256 = chance.result(chance.draw(seed, i, ROLLS), i, forced, fault)
        won: bool = roll >= ROLLS - winning_rolls if choice.is_above else roll < winning_rolls
        rounds.append(books.Round(result=roll, multiplier_bps=choice.multiplier_bps if won else 0))

    settlement: books.Settlement = table.settle(player, bet.terms, rounds, table.ANY_RISK, fault)
    log Quantum__GameCompleted(
        blockNumber=bet.block_number,
        player=player,
        results=settlement.results,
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
    log Quantum__GameRefunded(blockNumber=block_number, player=player, amount=amount)


@external
def settle_orphan(player: address):
    """
    @notice A planted fault: settles a bet that nobody placed, and moves no cash.
    """
    table.check_owner()
    log Quantum__GameCompleted(
        blockNumber=block.number,
        player=player,
        results=[0],
        payouts=[0],
        numberOfRoundsPlayed=1,
        protocolFee=0,
        liquidityPoolFee=0,
    )
