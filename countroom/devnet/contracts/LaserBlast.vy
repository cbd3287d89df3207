# pragma version ~=0.4.3
"""
@notice Plinko. A result is the path, one bit a row, and the slot is the number of bits set.
"""

from .modules import books
from .modules import chance
from .modules import faults
from .modules import table

initializes: table
exports: table.__interface__

event LaserBlast__GameCreated:
    blockNumber: uint256
    player: address
    numberOfRounds: uint256
    playAmountPerRound: uint256
    currency: address
    stopGain: int256
    stopLoss: int256
    riskLevel: uint256
    rowCount: uint256

event LaserBlast__GameCompleted:
    blockNumber: uint256
    player: address
    results: DynArray[uint256, books.MAX_ROUNDS]
    payouts: DynArray[uint256, books.MAX_ROUNDS]
    numberOfRoundsPlayed: uint256
    protocolFee: uint256
    liquidityPoolFee: uint256

event LaserBlast__GameRefunded:
    blockNumber: uint256
    player: address
    amount: uint256

struct Choice:
    risk: uint256
    rows: uint256

MIN_ROWS: constant(uint256) = 8
MAX_ROWS: constant(uint256) = 16
ROW_COUNTS: constant(uint256) = MAX_ROWS - MIN_ROWS + 1
SLOTS: constant(uint256) = MAX_ROWS + 1
CELL_BYTES: constant(uint256) = 4
PAYTABLE_BYTES: constant(uint256) = 3 * ROW_COUNTS * SLOTS * CELL_BYTES

# Multipliers in basis points, by risk, rows and slot. Not in storage, which anvil copies for every block.
PAYTABLES: immutable(Bytes[PAYTABLE_BYTES])

choices: HashMap[address, Choice]


@deploy
def __init__(pools: table.Pool[2], fee_recipient: address, paytables: Bytes[PAYTABLE_BYTES]):
    table.__init__(pools, fee_recipient)
    table.fees[1] = books.Fees(lp_bps=100, protocol_bps=100)
    table.fees[2] = books.Fees(lp_bps=150, protocol_bps=100)
    table.fees[3] = books.Fees(lp_bps=200, protocol_bps=100)
    PAYTABLES = paytables


@external
@payable
def play(terms: books.Terms, risk: uint256, rows: uint256):
    assert risk >= 1 and risk <= 3, "risk out of range"
    assert rows >= MIN_ROWS and rows <= MAX_ROWS, "rows out of range"
    table.place(terms)
    self.choices[msg.sender] = Choice(risk=risk, rows=rows)
    log LaserBlast__GameCreated(
        blockNumber=block.number,
        player=msg.sender,
        numberOfRounds=terms.rounds,
        playAmountPerRound=terms.stake,
        currency=terms.currency,
        stopGain=terms.stop_gain,
        stopLoss=terms.stop_loss,
        riskLevel=risk,
        rowCount=rows,
    )


@external
def settle(player: address, seed: uint256, forced: DynArray[uint256, books.MAX_ROUNDS], fault: faults.Fault):
    bet: table.Bet = table.close(player, fault)
    choice: Choice = self.choices[player]
    rounds: DynArray[books.Round, books.MAX_ROUNDS] = []
    for i: uint256 in range(bet.terms.rounds, bound=books.MAX_ROUNDS):
        path: uint256 = chance.result(chance.draw(seed, i, 1 << choice.rows), i, forced, fault)
        slot: uint256 = chance.count_bits(path, choice.rows)
        rounds.append(books.Round(result=path, multiplier_bps=self.multiplier_bps(choice, slot)))

    settlement: books.Settlement = table.settle(player, bet.terms, rounds, choice.risk, fault)
    log LaserBlast__GameCompleted(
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
    log LaserBlast__GameRefunded(blockNumber=block_number, player=player, amount=amount)


@external
def settle_orphan(player: address):
    """
    @notice A planted fault: settles a bet that nobody placed, and moves no cash.
    """
    table.check_owner()
    log LaserBlast__GameCompleted(
        blockNumber=block.number,
        player=player,
        results=[0],
        payouts=[0],
        numberOfRoundsPlayed=1,
        protocolFee=0,
        liquidityPoolFee=0,
    )


@internal
@view
def multiplier_bps(choice: Choice, slot: uint256) -> uint256:
    paytable: uint256 = (choice.risk - 1) * ROW_COUNTS + choice.rows - MIN_ROWS
    return convert(slice(PAYTABLES, (paytable * SLOTS + slot) * CELL_BYTES, CELL_BYTES), uint256)
