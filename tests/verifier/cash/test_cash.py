"""The three cash checks, on contracts that really move the money. A missed fault and a false one both fail."""

import re

import pytest

from countroom.devnet.anvil import Anvil
from countroom.devnet.bets import NATIVE, Fault, Flipper, Quantum
from countroom.devnet.casino import Casino
from countroom.devnet.traffic import Traffic
from tests.scripted.abi import address_of
from tests.scripted.chain import Chain
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.scripted.yolo import Yolo
from tests.scripted.yolo_games import Flipper as ScriptedFlipper

USD, ETH = 10**6, 10**18
LP = address_of("LP")


@pytest.fixture(scope="module")
def deployed():
    with Anvil() as anvil:
        yield Casino.deploy(anvil)


@pytest.fixture
def casino(deployed):
    snapshot = deployed.anvil.snapshot()
    yield deployed
    deployed.anvil.revert(snapshot)


def as_it_is(config):
    return config


def without_fee_recipient(config):
    return re.sub(r"fee_recipient = .*\n", "", config)


def without_pools(config):
    return re.sub(r'\[\[contracts]]\nchain = "devnet"\nkind = "erc4626"\n(.+\n)+', "", config)


def incomplete(config):
    return config.replace("complete = true", "")


def findings(project, casino, change=as_it_is):
    project.config.write_text(change(casino.config(project.database_url)))
    project.json("sync")
    return project.json("findings")


def flip(casino, *, wins=True, fault=Fault.NONE, currency=None, player=0):
    """Stakes 1 ether or 100 dollars. A win then pays 196 dollars, and 2 to the protocol."""
    currency = currency or casino.token.address
    bet = casino.place(casino.players[player], Flipper(), ETH if currency == NATIVE else 100 * USD, currency)
    return casino.settle(bet, results=[wins], fault=fault)


def blamed(rows):
    return [(row["kind"], row["tx_hash"], row["expected"], row["actual"]) for row in rows]


def transfer(transaction, line, owed, moved):
    return "transfer", transaction.hash, {line: str(owed)}, {line: str(moved)}


def losses(rows):
    assert {row["kind"] for row in rows} <= {"pool_balance"}
    return [(row["block_number"], int(row["expected"]["assets"]) - int(row["actual"]["assets"])) for row in rows]


@pytest.mark.parametrize("change", [as_it_is, without_fee_recipient, without_pools])
def test_honest_play_raises_nothing(project, casino, change):
    Traffic(casino, seed=3).play(120)
    assert findings(project, casino, change) == []
    assert project.json("status")["bets"]["unverifiable"] == 0


@pytest.mark.parametrize("change", [as_it_is, without_fee_recipient, without_pools, incomplete])
def test_cash_that_differs_from_its_event(project, casino, change):
    flip(casino)
    short, elsewhere, fee = (
        flip(casino, fault=fault) for fault in (Fault.SHORT_TRANSFER, Fault.WRONG_RECIPIENT, Fault.MISDIRECTED_FEE)
    )
    casino.set_undercharging("Flipper", True)
    bet = casino.place(casino.players[0], Flipper(), 100 * USD, casino.token.address)
    rows = findings(project, casino, change)
    assert blamed(rows) == [
        transfer(short, "payout", 196 * USD, 176_400_000),
        transfer(elsewhere, "payout", 196 * USD, 0),
        *([] if change is without_fee_recipient else [transfer(fee, "protocol", 2 * USD, 0)]),
        transfer(bet.placement, "stake", 100 * USD, 90 * USD),
    ]
    assert {row["severity"] for row in rows} == {"critical"}
    assert change is without_pools or casino.owner in rows[1]["message"].lower()
    [misdirected] = project.json("explain", fee.hash)["bets"]
    assert misdirected["checks"]["cash"] == ("unchecked" if change is without_fee_recipient else "failed")


def test_a_deposit_or_a_donation_in_a_bets_transaction_is_not_its_stake(project, casino):
    player, token = casino.players[0], casino.token.address

    def deposit_and_bet(choice):
        with casino.together(player) as transaction:
            casino.deposit(player, token, 500 * USD)
            casino.place(player, choice, 100 * USD, token)
        return transaction

    deposit_and_bet(Flipper())
    casino.token.send(casino.lps[0], "approve", casino.players[1], 7 * USD)
    with casino.together(casino.players[1]):
        casino.token.send(casino.players[1], "transferFrom", casino.lps[0], casino.pools[token].address, 7 * USD)
        casino.place(casino.players[1], Flipper(), 100 * USD, token)
    casino.set_undercharging("Quantum", True)
    short = deposit_and_bet(Quantum(True, 20_000))
    assert blamed(findings(project, casino)) == [transfer(short, "stake", 600 * USD, 590 * USD)]


def test_settlements_deposits_and_withdrawals_in_one_transaction(project, casino):
    owner, token = casino.owner, casino.token.address

    def settle_together(fault):
        bets = [casino.place(player, Flipper(), 100 * USD, token) for player in casino.players[:2]]
        with casino.together(owner) as transaction:
            casino.deposit(owner, token, 900 * USD)
            casino.settle(bets[0], results=[True])
            casino.withdraw(owner, token, 50 * USD, receiver=casino.players[0])
            casino.settle(bets[1], results=[True], fault=fault)
        return transaction

    settle_together(Fault.NONE)
    faulty = settle_together(Fault.WRONG_RECIPIENT)
    rows = findings(project, casino)
    assert blamed(rows) == [transfer(faulty, "payout", 196 * USD, 0)]
    assert rows[0]["player"] == casino.players[1]


def test_cash_cannot_hide_by_going_to_a_depositor_in_the_same_transaction(project, casino):
    token = casino.token.address
    bet = casino.place(casino.players[0], Flipper(), 100 * USD, token)
    with casino.together(casino.owner) as transaction:
        casino.deposit(casino.owner, token, USD)
        casino.settle(bet, results=[False])
        casino.steal(token, 40 * USD)
    rows = findings(project, casino)
    assert blamed(rows)[0] == transfer(transaction, "protocol", 0, 40 * USD)
    assert losses(rows[1:]) == [(transaction.block_number, 40 * USD)]


@pytest.mark.parametrize(("change", "severity"), [(as_it_is, "critical"), (incomplete, "warning")])
def test_each_theft_is_narrowed_to_its_block_and_outlasts_reverifying(project, casino, change, severity):
    thefts = []
    for currency, amount in (NATIVE, 1), (casino.token.address, 5 * USD), (NATIVE, 3 * ETH):
        flip(casino, currency=currency)
        with casino.anvil.block():
            casino.deposit(casino.lps[0], currency, 10 * amount + 10)
            theft = casino.steal(currency, amount)
        thefts.append((theft.block_number, amount))
        casino.anvil.mine(30)
    rows = findings(project, casino, change)
    assert losses(rows) == thefts
    assert {row["severity"] for row in rows} == {severity}
    project.json("reverify")
    assert project.json("findings") == findings(project, casino, change) == rows


def test_yield_does_not_hide_a_smaller_theft(project, casino):
    assert findings(project, casino) == []
    casino.donate(NATIVE, 5 * ETH)
    flip(casino, currency=NATIVE)
    theft = casino.steal(NATIVE, ETH)
    casino.donate(NATIVE, 5 * ETH)
    assert losses(findings(project, casino)) == [(theft.block_number, ETH)]


def test_a_theft_that_a_reorg_undoes_is_retracted(project, casino):
    flip(casino)
    casino.steal(NATIVE, ETH)
    casino.anvil.mine(2)
    assert len(findings(project, casino)) == 1
    casino.anvil.reorg(3)
    assert findings(project, casino) == []
    assert project.sql("SELECT kind, state FROM incidents") == [("pool_balance", "retracted")]
    theft = casino.steal(NATIVE, 2 * ETH)
    assert losses(findings(project, casino)) == [(theft.block_number, 2 * ETH)]


def test_a_pruned_node_narrows_a_theft_only_as_far_as_its_state_goes(project):
    with Anvil("--prune-history", "20") as anvil:
        casino = Casino.deploy(anvil)
        old = casino.steal(NATIVE, ETH)
        for _ in range(40):
            anvil.mine()
        recent = casino.steal(NATIVE, 2 * ETH)
        anvil.mine()
        rows = findings(project, casino)
    first, last = map(int, re.search(r"somewhere in blocks (\d+) to (\d+)", rows[0]["message"]).groups())
    assert first < old.block_number < last < recent.block_number
    assert losses(rows) == [(last, ETH), (recent.block_number, 2 * ETH)]


def kelly_cap(assets):
    """For a fair coin that pays 2 less a 1% LP fee, the pool wins 1 or loses 0.98: k = (1 − 0.98) / (2 × 0.98)."""
    return assets // 98


def test_a_stake_is_over_the_cap_from_one_wei_above_it(project, casino):
    cap = kelly_cap(casino.total_assets(NATIVE))
    casino.place(casino.players[0], Flipper(), cap)
    with casino.anvil.block():
        over = casino.place(casino.players[1], Flipper(), cap + 1)
        casino.deposit(casino.lps[0], NATIVE, 500 * ETH)  # Too late to raise the cap.
    rows = findings(project, casino)
    assert blamed(rows) == [("over_max_bet", over.placement.hash, {"stake": str(cap)}, {"stake": str(cap + 1)})]
    assert rows[0]["severity"] == "warning"
    project.json("reverify")
    assert project.json("findings") == rows


def test_explain_shows_the_real_transfer_of_a_stake_that_is_over_the_cap(project, casino):
    stake = kelly_cap(casino.total_assets(NATIVE)) + ETH
    settled = casino.settle(casino.place(casino.players[0], Flipper(), stake), results=[False])
    assert [row["kind"] for row in findings(project, casino)] == ["over_max_bet"]
    line = project.json("explain", settled.hash)["bets"][0]["cash"][0]
    assert (line["line"], line["due"], line["moved"]) == ("stake", str(stake), str(stake))


def test_yield_that_no_log_shows_raises_the_cap(project, casino):
    casino.donate(NATIVE, 100 * ETH)
    casino.place(casino.players[0], Flipper(), kelly_cap(2_100 * ETH))
    with casino.anvil.block():
        casino.donate(NATIVE, 100 * ETH)
        casino.place(casino.players[1], Flipper(), kelly_cap(2_200 * ETH))
    assert findings(project, casino) == []


# What anvil cannot stage: a million blocks, and contracts that start late.


def scripted():
    chain = Chain()
    pool = Pool(chain, complete=True)
    return chain, pool


def scripted_findings(project, chain, **node_options):
    with Node(chain, **node_options) as node:
        project.follow(chain, node).json("sync")
    return project.json("findings")


def capped_casino():
    """Its pool holds 110 ETH, of which the logs explain 100."""
    chain, pool = scripted()
    casino = Yolo(chain, games=[ScriptedFlipper], pools=[pool])
    [game] = casino.addresses.values()
    chain.contracts[game].settings["rules"] = [{"from_block": 0, "max_bet_factor_bps": 10_000}]
    pool.deposit(LP, 100 * ETH)
    pool.earn(10 * ETH)
    return chain, casino


def test_a_stake_that_a_pruned_node_cannot_show_to_be_too_large_raises_nothing(project):
    chain, casino = capped_casino()
    casino.place(ScriptedFlipper(), kelly_cap(110 * ETH))
    chain.mine(50)
    assert scripted_findings(project, chain, state_depth=10) == []


@pytest.mark.parametrize(("excess", "kinds"), [(0, []), (1, ["over_max_bet"])])
def test_a_win_later_in_its_block_does_not_lower_a_stakes_cap(project, excess, kinds):
    chain, casino = capped_casino()
    with chain.block():
        casino.settle(casino.place(ScriptedFlipper(), kelly_cap(110 * ETH) + excess), [True])
    assert [row["kind"] for row in scripted_findings(project, chain)] == kinds


def test_a_recent_theft_is_narrowed_after_a_long_history_on_a_pruned_node(project):
    chain, pool = scripted()
    pool.deposit(LP, 100 * ETH)
    chain.mine(1_000_000, seconds=0)
    theft = pool.steal(ETH)
    chain.mine(20)
    assert losses(scripted_findings(project, chain, state_depth=128)) == [(theft.block_number, ETH)]


def test_a_game_that_is_deployed_later_does_not_excuse_an_earlier_theft(project):
    chain, pool = scripted()
    pool.deposit(LP, 100 * ETH)
    theft = pool.steal(ETH)
    chain.mine(10)
    Yolo(chain, pools=[pool]).play(5)
    assert losses(scripted_findings(project, chain)) == [(theft.block_number, ETH)]
    project.json("reverify")
    assert losses(project.json("findings")) == [(theft.block_number, ETH)]


@pytest.mark.parametrize("state_depth", [None, 5])
def test_wins_from_before_a_games_start_block_are_no_theft(project, state_depth):
    chain, pool = scripted()
    casino = Yolo(chain, games=[ScriptedFlipper], pools=[pool])
    pool.deposit(LP, 100 * ETH)
    casino.settle(casino.place(ScriptedFlipper(), ETH), [True])
    [game] = casino.addresses.values()
    chain.contracts[game].settings["start_block"] = chain.head + 1
    chain.mine(50)
    assert scripted_findings(project, chain, state_depth=state_depth) == []
