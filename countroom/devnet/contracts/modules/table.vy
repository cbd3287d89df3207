# pragma version ~=0.4.3
"""
@notice Holds each player's one open bet and its stakes, and moves the cash when the bet ends.
"""

from . import books
from . import cash
from . import faults

interface Pool:
    def asset() -> address: view
    def cover(amount: uint256): nonpayable

struct Bet:
    block_number: uint256
    terms: books.Terms
    is_open: bool

# The risk level of a game that has only one LP fee.
ANY_RISK: constant(uint256) = 0

OWNER: immutable(address)
FEE_RECIPIENT: immutable(address)

pools: public(HashMap[address, Pool])
fees: public(HashMap[uint256, books.Fees])  # By risk level.
bets: public(HashMap[address, Bet])  # By player.
is_undercharging: bool


@deploy
def __init__(pools: Pool[2], fee_recipient: address):
    OWNER = msg.sender
    FEE_RECIPIENT = fee_recipient
    for pool: Pool in pools:
        self.pools[staticcall pool.asset()] = pool
    self.fees[ANY_RISK] = books.Fees(lp_bps=100, protocol_bps=100)


@external
@payable
def __default__():
    assert msg.sender == self.pools[cash.NATIVE].address, "not the native pool"


@external
def set_fees(risk: uint256, fees: books.Fees):
    self.check_owner()
    assert fees.lp_bps + fees.protocol_bps <= books.BPS, "fees exceed the payout"
    self.fees[risk] = fees


@external
def set_undercharging(is_undercharging: bool):
    """
    @notice A planted fault: a tenth of each token bet's stakes stays with its player.
    """
    self.check_owner()
    self.is_undercharging = is_undercharging


@internal
@payable
def place(terms: books.Terms):
    assert not self.bets[msg.sender].is_open, "the player has an open bet"
    assert terms.rounds >= 1 and terms.rounds <= books.MAX_ROUNDS, "rounds out of range"
    assert terms.stake > 0, "no stake"
    assert terms.stop_gain >= 0 and terms.stop_loss <= 0, "a stop has the wrong sign"
    assert self.pools[terms.currency].address != empty(address), "no pool for the currency"
    self.bets[msg.sender] = Bet(block_number=block.number, terms=terms, is_open=True)
    stakes: uint256 = terms.rounds * terms.stake
    if self.is_undercharging and terms.currency != cash.NATIVE:
        stakes -= stakes // 10
    cash.collect(terms.currency, stakes)


@internal
def close(player: address, fault: faults.Fault) -> Bet:
    self.check_owner()
    bet: Bet = self.bets[player]
    if fault == faults.Fault.SECOND_SETTLEMENT:
        assert bet.block_number != 0 and not bet.is_open, "no settled bet"
    else:
        assert bet.is_open, "no open bet"
    self.bets[player].is_open = False
    return bet


@internal
def settle(
    player: address,
    terms: books.Terms,
    rounds: DynArray[books.Round, books.MAX_ROUNDS],
    risk: uint256,
    fault: faults.Fault,
) -> books.Settlement:
    assert fault != faults.Fault.SHORT_REFUND, "the fault has no effect"
    settlement: books.Settlement = books.book(terms, rounds, self.fees[risk], fault)
    if faults.changes_books(fault):
        # A fault that spoils nothing would make a correct verifier seem to have missed it.
        honest: books.Settlement = books.book(terms, rounds, self.fees[risk], empty(faults.Fault))
        assert keccak256(abi_encode(settlement)) != keccak256(abi_encode(honest)), "the fault has no effect"

    held: uint256 = terms.rounds * terms.stake
    unplayed: uint256 = held - settlement.rounds_played * terms.stake
    to_player: uint256 = settlement.paid + unplayed
    recipient: address = player
    fee_recipient: address = FEE_RECIPIENT
    if fault == faults.Fault.SECOND_SETTLEMENT:
        # The stakes left with the first settlement, so the pool bears all of this one.
        held = 0
        to_player = settlement.paid
    elif fault in (faults.Fault.SHORT_TRANSFER | faults.Fault.WRONG_RECIPIENT):
        assert terms.currency != cash.NATIVE, "the native coin leaves no logs to show the fault"
        assert settlement.paid >= 10, "the fault has no effect"
        if fault == faults.Fault.SHORT_TRANSFER:
            to_player -= settlement.paid // 10
        else:
            recipient = OWNER
    elif fault == faults.Fault.MISDIRECTED_FEE:
        assert terms.currency != cash.NATIVE, "the native coin leaves no logs to show the fault"
        assert settlement.protocol_fee > 0, "the fault has no effect"
        fee_recipient = OWNER

    self.square_with_pool(terms.currency, held, to_player + settlement.protocol_fee)
    cash.pay(terms.currency, recipient, to_player)
    cash.pay(terms.currency, fee_recipient, settlement.protocol_fee)
    return settlement


@internal
def refund(player: address, fault: faults.Fault) -> (uint256, uint256):
    """
    @return The bet's block number and the amount sent back.
    """
    assert fault == empty(faults.Fault) or fault == faults.Fault.SHORT_REFUND, "the fault has no effect"
    bet: Bet = self.close(player, fault)
    amount: uint256 = bet.terms.rounds * bet.terms.stake
    if fault == faults.Fault.SHORT_REFUND:
        amount = amount * 9 // 10
    cash.pay(bet.terms.currency, player, amount)
    return bet.block_number, amount


@internal
def square_with_pool(currency: address, held: uint256, owed: uint256):
    pool: Pool = self.pools[currency]
    if owed > held:
        extcall pool.cover(owed - held)
    else:
        cash.pay(currency, pool.address, held - owed)


@internal
@view
def check_owner():
    assert msg.sender == OWNER, "not the owner"
