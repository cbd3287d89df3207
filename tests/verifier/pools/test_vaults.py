"""Vaults whose logs do not match their supply or their assets."""

from random import Random

import pytest

from tests.countroom.pools import test_statements
from tests.countroom.pools.test_statements import ALICE, BOB, ETH
from tests.indexing import assert_same_state, stored_state
from tests.scripted.abi import ZERO_ADDRESS, address_of
from verifier.books.pools.ledger import Ledger

world = test_statements.world


@pytest.fixture
def vault(world):
    """Alice has 300 shares, each worth 1 ETH."""
    world.open().deposit(ALICE, 300 * ETH)
    world.chain.mine(3)
    return world


def act(world, holder, shares=0, assets=0, *, has_transfer=True, event=None):
    """One transaction that changes a holder's shares and the vault's assets. `event` is a name, assets and shares."""
    pool = world.pool
    with world.chain.transaction():
        pool.add("totalAssets", amount=assets)
        if shares:
            pool.add("totalSupply", amount=shares)
            pool.add("balanceOf", holder, amount=shares)
        if shares and has_transfer:
            sender, receiver = (ZERO_ADDRESS, holder) if shares > 0 else (holder, ZERO_ADDRESS)
            pool.emit("Transfer", **{"from": sender, "to": receiver, "value": abs(shares)})
        if event:
            parties = {"sender": holder, "owner": holder} | ({"receiver": holder} if event[0] == "Withdraw" else {})
            pool.emit(event[0], **parties, assets=event[1], shares=event[2])
    world.chain.mine(3)


def lines(world, lp, *names):
    entry = world.statement(lp)
    assert entry["reconciled"]
    assert int(entry["closing_shares"]) == world.pool.shares(lp)
    return [int(entry[name]) for name in names]


def losses(world):
    findings = [each for each in world.project.json("findings") if each["kind"] == "pool_balance"]
    return [int(each["expected"]["assets"]) - int(each["actual"]["assets"]) for each in findings]


def assert_only_a_theft_is_found(world):
    assert losses(world) == []
    world.pool.steal(7 * ETH)
    world.sync()
    assert losses(world) == [7 * ETH]
    state = stored_state(world.project.database_url)
    world.project.json("reverify")
    assert_same_state(stored_state(world.project.database_url), state)


def test_deposits_and_withdrawals_with_no_transfer_move_the_shares(vault):
    act(vault, BOB, 100 * ETH, 100 * ETH, has_transfer=False, event=("Deposit", 100 * ETH, 100 * ETH))
    vault.flip(4 * ETH, wins=False)
    act(vault, BOB, -50 * ETH, -505 * ETH // 10, has_transfer=False, event=("Withdraw", 505 * ETH // 10, 50 * ETH))
    vault.sync()
    half = 505 * ETH // 10
    assert lines(vault, BOB, "deposits", "withdrawals", "luck", "other") == [100 * ETH, half, ETH, 0]
    assert_only_a_theft_is_found(vault)


def test_a_mint_with_no_deposit_is_a_deposit_of_what_the_vault_gained(vault):
    vault.pool.earn(30 * ETH)
    vault.chain.mine(2)
    act(vault, BOB, 100 * ETH, 110 * ETH)
    act(vault, BOB, -50 * ETH, -55 * ETH)
    vault.sync()
    assert lines(vault, BOB, "deposits", "withdrawals", "other", "closing_value") == [110 * ETH, 55 * ETH, 0, 55 * ETH]
    assert losses(vault) == []


def test_a_supply_that_falls_with_no_log_is_yield(vault):
    pool = vault.pool
    act(vault, pool.address, 30 * ETH, 30 * ETH)  # A profit is locked up in shares that the vault holds itself.
    act(vault, pool.address, -20 * ETH, has_transfer=False)
    vault.sync()
    gain = 300 * ETH * 330 // 310 - 300 * ETH
    assert lines(vault, ALICE, "other", "dust", "unlogged_burns") == [gain, 0, 20 * ETH]

    vault.chain.mine(1_500)
    with vault.chain.transaction():  # The next day, the vault logs what it had released.
        pool.emit("Transfer", **{"from": pool.address, "to": ZERO_ADDRESS, "value": 20 * ETH})
    vault.flip(31 * ETH, wins=False)
    vault.sync()
    assert lines(vault, ALICE, "other", "luck", "unlogged_burns") == [gain, 30 * ETH, 0]
    assert vault.project.json("pools")[0]["fee_apr"] is not None
    assert_only_a_theft_is_found(vault)


def test_entry_and_exit_fees_are_their_payers_cost_and_no_theft(world):
    world.open()
    act(world, ALICE, 300 * ETH, 300 * ETH, event=("Deposit", 303 * ETH, 300 * ETH))
    world.pool.earn(30 * ETH)
    world.chain.mine(2)
    act(world, BOB, 100 * ETH, 110 * ETH, event=("Deposit", 111 * ETH, 100 * ETH))
    act(world, BOB, -50 * ETH, -55 * ETH, event=("Withdraw", 54 * ETH, 50 * ETH))
    world.sync()
    assert lines(world, ALICE, "deposits", "other") == [303 * ETH, 27 * ETH]
    assert lines(world, BOB, "deposits", "withdrawals", "other") == [111 * ETH, 54 * ETH, -2 * ETH]
    assert_only_a_theft_is_found(world)


def test_a_fee_on_a_first_deposit_of_a_round_sum_is_no_theft(world):
    world.open()
    act(world, ALICE, 990 * ETH, 990 * ETH, event=("Deposit", 1_000 * ETH, 990 * ETH))
    world.sync()
    assert losses(world) == []
    assert lines(world, ALICE, "deposits", "other") == [1_000 * ETH, -10 * ETH]


@pytest.mark.parametrize("fee", [0, ETH])
def test_a_theft_in_a_deposits_block_is_not_taken_for_a_fee(vault, fee):
    act(vault, BOB, 100 * ETH, 100 * ETH - 1_000, event=("Deposit", 100 * ETH + fee, 100 * ETH))
    vault.sync()
    assert losses(vault) == [1_000]


@pytest.mark.parametrize("state_depth", [None, 4])
@pytest.mark.parametrize("unit", [ETH, 10**6])
def test_fees_among_bets_and_yield_raise_nothing(world, unit, state_depth):
    """The arithmetic is that of OpenZeppelin's ERC4626Fees, at 1% each way."""
    pool, random = world.open(), Random(unit)
    world.node.state_depth = state_depth
    for turn in range(40):
        lp, assets, supply = random.choice((ALICE, BOB)), pool.assets() + 1, pool.supply() + 1
        if turn % 3 == 2 and (shares := pool.shares(lp) // random.randint(2, 9)):
            gross = shares * assets // supply
            act(world, lp, -shares, -gross, event=("Withdraw", gross * 100 // 101, shares))
        else:
            paid = random.randint(100 * unit, 900 * unit)
            net = paid * 100 // 101
            act(world, lp, net * supply // assets, net, event=("Deposit", paid, net * supply // assets))
        world.flip(random.randint(1, unit), wins=random.random() < 0.5)
        if turn % 5 == 4:
            pool.earn(random.randint(1, unit))
        if turn % 10 == 9:
            world.sync()
    assert losses(world) == []
    assert lines(world, ALICE, "closing_value") == [int(pool.value(ALICE))]


CLAIM = ("Withdraw", 100 * ETH, 100 * ETH)
QUEUES = {
    "set aside at the request": ({"assets": -100 * ETH}, {"event": CLAIM}),
    "counted until the Withdraw": ({}, {"assets": -100 * ETH, "event": CLAIM}),
    "paid with no log": ({}, {"assets": -100 * ETH}),
    "logged at the request": ({"event": CLAIM}, {"assets": -100 * ETH}),
}


@pytest.mark.parametrize("syncs_between", [False, True])
@pytest.mark.parametrize("queue", QUEUES)
def test_shares_burned_days_before_their_assets_leave_are_one_withdrawal(vault, queue, syncs_between):
    request, claim = QUEUES[queue]
    vault.pool.deposit(BOB, 100 * ETH)
    vault.chain.mine(2)
    act(vault, BOB, -100 * ETH, **request)
    if syncs_between:
        vault.sync()
    vault.chain.mine(3_000)
    act(vault, BOB, **claim)
    vault.sync()
    assert lines(vault, BOB, "deposits", "withdrawals", "other") == [100 * ETH, 100 * ETH, 0]
    assert lines(vault, ALICE, "closing_value", "other") == [300 * ETH, 0]
    assert_only_a_theft_is_found(vault)


def test_shares_that_wait_in_the_vault_are_withdrawn_by_their_owner(vault):
    pool = vault.pool
    pool.transfer(ALICE, pool.address, 100 * ETH)
    with vault.chain.transaction():
        pool.add("totalAssets", amount=-100 * ETH)
        pool.move_shares(pool.address, ZERO_ADDRESS, 100 * ETH)
        pool.emit("Withdraw", sender=ALICE, receiver=ALICE, owner=ALICE, assets=100 * ETH, shares=100 * ETH)
    vault.sync()
    assert lines(vault, ALICE, "withdrawals", "transfers_in", "transfers_out", "other") == [100 * ETH] * 3 + [0]
    assert_only_a_theft_is_found(vault)


def test_a_token_with_no_symbol_keeps_its_decimals(world):
    token = world.chain.deploy(address_of("nameless"), getters={"decimals()": ("uint8", 6)})
    world.open(token).deposit(ALICE, 5_000_000)
    world.sync()
    entry = world.statement(ALICE)
    assert (entry["symbol"].lower(), entry["decimals"]) == (token, 6)


def test_a_pool_that_takes_stakes_at_placement_holds_them_until_they_are_returned():
    ledger = Ledger(assets=1_000)
    ledger.take_stake(200)
    ledger.take_stake(50)
    assert (ledger.assets, ledger.explained) == (1_250, 250)
    ledger.return_stake(200, 200)
    assert (ledger.assets, ledger.explained) == (1_050, 50)
