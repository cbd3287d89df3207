# pragma version ~=0.4.3
"""
@notice Mines on 25 tiles. The result is the mask of lava tiles, and the player wins by picking none of them.
@dev The lava is drawn at settlement, after the last turn. The number of tiles picked therefore says nothing about
     the outcome, and each settlement is a fair trial at its own odds.
"""

from .modules import books
from .modules import chance
from .modules import faults
from .modules import table

initializes: table
exports: table.__interface__

event DontFallIn__GameCreated:
    blockNumber: uint256
    player: address
    numberOfRounds: uint256
    playAmountPerRound: uint256
    currency: address
    stopGain: int256
    stopLoss: int256
    lavaCount: uint256

event DontFallIn__GameCompleted:
    blockNumber: uint256
    player: address
    results: DynArray[uint256, books.MAX_ROUNDS]
    revealed: DynArray[uint256, books.MAX_ROUNDS]
    payouts: DynArray[uint256, books.MAX_ROUNDS]
    numberOfRoundsPlayed: uint256
    protocolFee: uint256
    liquidityPoolFee: uint256

event DontFallIn__GameRefunded:
    blockNumber: uint256
    player: address
    amount: uint256

event DontFallIn__TilesRevealed:
    blockNumber: uint256
    player: address
    tiles: uint256

struct Board:
    lava_count: uint256
    revealed: uint256

TILES: constant(uint256) = 25

boards: HashMap[address, Board]


@deploy
def __init__(pools: table.Pool[2], fee_recipient: address):
    table.__init__(pools, fee_recipient)


@external
@payable
def play(terms: books.Terms, lava_count: uint256):
    assert terms.rounds == 1 and terms.stop_gain == 0 and terms.stop_loss == 0, "one round, with no stops"
    assert lava_count >= 1 and lava_count < TILES, "lava count out of range"
    table.place(terms)
    self.boards[msg.sender] = Board(lava_count=lava_count, revealed=0)
    log DontFallIn__GameCreated(
        blockNumber=block.number,
        player=msg.sender,
        numberOfRounds=terms.rounds,
        playAmountPerRound=terms.stake,
        currency=terms.currency,
        stopGain=terms.stop_gain,
        stopLoss=terms.stop_loss,
        lavaCount=lava_count,
    )


@external
def reveal(tiles: uint256):
    assert table.bets[msg.sender].is_open, "no open bet"
    board: Board = self.boards[msg.sender]
    assert tiles != 0 and tiles < 1 << TILES and tiles & board.revealed == 0, "not new tiles"
    assert chance.count_bits(board.revealed | tiles, TILES) <= TILES - board.lava_count, "too many tiles"
    self.boards[msg.sender].revealed = board.revealed | tiles
    log DontFallIn__TilesRevealed(blockNumber=table.bets[msg.sender].block_number, player=msg.sender, tiles=tiles)


@external
def settle(player: address, seed: uint256, forced: DynArray[uint256, books.MAX_ROUNDS], fault: faults.Fault):
    bet: table.Bet = table.close(player, fault)
    board: Board = self.boards[player]
    assert board.revealed != 0, "no tile revealed"
    lava: uint256 = chance.result(self.draw_lava(seed, board.lava_count), 0, forced, fault)
    won: bool = lava & board.revealed == 0
    round: books.Round = books.Round(result=lava, multiplier_bps=self.multiplier_bps(board) if won else 0)

    settlement: books.Settlement = table.settle(player, bet.terms, [round], table.ANY_RISK, fault)
    log DontFallIn__GameCompleted(
        blockNumber=bet.block_number,
        player=player,
        results=settlement.results,
        revealed=[board.revealed],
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
    log DontFallIn__GameRefunded(blockNumber=block_number, player=player, amount=amount)


@external
def settle_orphan(player: address):
    """
    @notice A planted fault: settles a bet that nobody placed, and moves no cash.
    """
    table.check_owner()
    log DontFallIn__GameCompleted(
        blockNumber=block.number,
        player=player,
        results=[1],
        revealed=[1],
        payouts=[0],
        numberOfRoundsPlayed=1,
        protocolFee=0,
        liquidityPoolFee=0,
    )


@internal
@pure
def draw_lava(seed: uint256, lava_count: uint256) -> uint256:
    """
    @notice Selection sampling: each tile is lava with the chance (lava left) / (tiles left), so all masks are alike.
    """
    lava: uint256 = 0
    lava_left: uint256 = lava_count
    for tile: uint256 in range(TILES):
        if chance.draw(seed, tile, TILES - tile) < lava_left:
            lava |= 1 << tile
            lava_left -= 1
    return lava


@internal
@pure
def multiplier_bps(board: Board) -> uint256:
    """
    @notice C(25, x) / C(25 - lava, x) for x tiles. The two x! cancel, which leaves falling factorials.
    """
    all_picks: uint256 = 1
    safe_picks: uint256 = 1
    for i: uint256 in range(chance.count_bits(board.revealed, TILES), bound=TILES):
        all_picks *= TILES - i
        safe_picks *= TILES - board.lava_count - i
    return books.BPS * all_picks // safe_picks
