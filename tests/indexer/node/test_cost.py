"""A history costs few calls a bet, and nothing that saves a call hides a fault or makes one up."""

import pytest

from countroom.devnet.anvil import Anvil
from tests.indexing import assert_same_state, following, stored_state
from tests.own_casino import bets_of
from tests.puppets import CALLS, ETH, Stage, call, call_data, pay
from tests.puppets.proxy import Proxy
from tests.recordings.replay import RpcError
from tests.scripted import faults
from tests.scripted.abi import address_of
from tests.scripted.rated_dice import GAME, RatedDice
from tests.scripted.server import Reply
from tests.scripted.tracing import TracingNode

pytestmark = pytest.mark.usefixtures("short_pauses")
BY_NODE = {"trace_filter": ("trace",), "debug": ("debug",), "balances": ()}


@pytest.fixture
def table(chain, project):
    def make(**options):
        RatedDice.write_rule(project.folder)
        return RatedDice(chain, **options)

    return make


def sync(project, chain, *hooks, **options):
    """Returns the calls, by method."""
    with TracingNode(chain, *hooks, **options) as node:
        project.follow(chain, node).json("sync")
        return node.calls


def found(project):
    return [(each["kind"], each["tx_hash"]) for each in project.json("findings")]


def changes(project):
    rows = sorted(project.json("changes"), key=lambda each: each["block_number"])
    return [(each["name"], each["block_number"], each["new"]) for each in rows if each["kind"] == "rate"]


# Rates.


def test_steady_rates_cost_few_calls_and_each_change_is_listed_at_its_block(project, chain, table):
    dice, expected = table(), []
    for edge_bps in 150, 200:
        dice.play(500)
        expected.append(("edgeBps", dice.set("edgeBps", edge_bps), str(edge_bps)))
    dice.play(500)
    calls = sync(project, chain)
    assert (bets_of(project), changes(project)) == ({"verified": 1_500}, expected)
    assert calls["eth_call"] < 450  # Of which the pool's first audit takes 256. Two a bet and rate would be 6,000.
    assert project.json("status")["chains"][0]["calls_per_bet"] < 0.2


def flip(dice, name, value, play, *, is_logged=False):
    """Changes a rate and changes it back, far within one stretch. Returns the two changes."""
    dice.play(310)
    before = dice.rate(name)
    there = dice.set(name, value, is_logged=is_logged)
    play()
    back = dice.set(name, before, is_logged=is_logged)
    dice.play(200)
    return [(name, there, str(value)), (name, back, str(before))]


@pytest.mark.parametrize("name", ["edgeBps", "feeBps"], ids=["read at placement", "shown by the cash alone"])
def test_a_rate_that_changes_and_changes_back_accuses_nobody_and_is_listed(project, chain, table, name):
    dice = table(fee_bps=50)
    expected = flip(dice, name, 300, lambda: dice.settle(dice.place(), wins=True))
    sync(project, chain)
    assert (found(project), bets_of(project), changes(project)) == ([], {"verified": 511}, expected)
    assert project.sql("SELECT * FROM incidents") == []

    project.json("reverify")
    assert (found(project), bets_of(project), changes(project)) == ([], {"verified": 511}, expected)
    with TracingNode(chain) as node:
        assert project.follow(chain, node).json("try", "--last", 2_000)["findings"] == []


def test_so_does_one_whose_bet_is_settled_in_a_later_sync(project, chain, table):
    dice, placed = table(), []
    expected = flip(dice, "edgeBps", 300, lambda: placed.append(dice.place()))
    sync(project, chain)
    dice.settle(placed[0], wins=True)
    sync(project, chain)
    assert (bets_of(project), changes(project)) == ({"verified": 511}, expected)
    assert {kind for kind, _ in found(project)} <= {"stuck"}


def test_so_does_one_that_is_first_judged_when_the_history_is_derived_again(project, chain, table):
    dice = table()
    flip(dice, "edgeBps", 300, lambda: dice.settle(dice.place(), wins=True))
    rule = project.folder / "rules.py"
    rule.write_text(rule.read_text().replace('self.read("edgeBps")', "100"))
    sync(project, chain)
    assert bets_of(project) == {"verified": 510, "mismatched": 1}
    dice.write_rule(project.folder)
    sync(project, chain)
    assert (found(project), bets_of(project)) == ([], {"verified": 511})


def test_a_bet_that_ignores_a_logged_change_is_found_however_soon_that_is_undone(project, chain, table):
    dice, settled = table(), []

    def pay_by_the_old_edge():
        settled.append(dice.settle(dice.place()._replace(edge_bps=100), wins=True))

    flip(dice, "edgeBps", 10, pay_by_the_old_edge, is_logged=True)
    sync(project, chain)
    assert found(project) == [("multiplier", settled[0].hash)]


def test_a_figure_that_keeps_moving_is_read_at_every_bet(project, chain, table):
    dice, settled = table(), []
    for number in range(300):
        dice.set("edgeBps", 100 if number % 3 else 200)
        bet = dice.place()
        settled.append(dice.settle(bet._replace(edge_bps=100) if number == 252 else bet, wins=True))
    sync(project, chain)
    assert [each for each in found(project) if each[0] == "multiplier"] == [("multiplier", settled[252].hash)]


def test_what_was_checked_by_a_stretch_stays_checked_once_the_state_is_gone(project, chain, table):
    table().play(400)
    sync(project, chain)
    chain.mine(100)
    (project.folder / "rules.py").write_text((project.folder / "rules.py").read_text() + '    title = "Other"\n')
    sync(project, chain, state_depth=10)
    assert bets_of(project) == {"verified": 400}


# The coin.


@pytest.mark.parametrize(("node", "most"), [("trace_filter", 20), ("debug", 810), ("balances", 500)])
def test_the_coin_costs_what_its_evidence_must_and_is_checked_again_with_no_node(project, chain, table, node, most):
    table(in_coin=True).play(400)
    calls = sync(project, chain, families=BY_NODE[node])
    assert bets_of(project) == {"verified": 400}
    assert sum(count for method, count in calls.items() if "trace" in method or "Balance" in method) < most
    project.json("reverify")
    assert bets_of(project) == {"verified": 400}
    assert project.sql("SELECT derive_from FROM segments") == [(None,)]


@pytest.mark.parametrize("node", BY_NODE)
def test_no_theft_of_the_coin_hides_among_honest_bets(project, chain, table, node):
    dice = table(in_coin=True)
    chain.pay(address_of("owner"), GAME, ETH)
    dice.play(70)
    bet = dice.place(short_by=1)
    staked = chain.transactions[-1]
    dice.settle(bet)
    dice.play(70)
    underpaid = dice.settle(dice.place(), wins=True, short_by=1)
    dice.play(70)
    robbed = dice.settle(dice.place(), wins=True, stolen=1)
    dice.play(70)
    sync(project, chain, families=BY_NODE[node])
    assert set(found(project)) >= {("transfer", staked.hash), ("transfer", underpaid.hash)}
    assert project.json("explain", robbed.hash)["bets"][0]["status"] == ("mismatched" if BY_NODE[node] else "partial")
    assert bets_of(project)["verified"] == 280


def test_a_search_of_traces_keeps_to_the_nodes_range_limit_or_is_given_up(project, new_project, chain, table):
    table(in_coin=True).play(300)
    with TracingNode(chain, families=("trace",)) as node:
        node.max_trace_blocks = 100
        project.follow(chain, node).json("sync")
        assert node.calls["trace_filter"] < 20 and node.calls["trace_transaction"] < 5
        node.max_trace_blocks, other = 1, new_project()
        node.calls.clear()
        RatedDice.write_rule(other.folder)
        other.follow(chain, node).json("sync")
        assert node.calls["trace_filter"] < 5
    assert bets_of(project) == bets_of(other) == {"verified": 300}


@pytest.mark.parametrize("lacks", ["everything", "the payment to a stranger"])
def test_a_search_of_traces_that_leaves_calls_out_hides_nothing(project, chain, table, lacks):
    dice = table(in_coin=True)
    dice.play(10)
    robbed = dice.settle(dice.place(), stolen=5)

    def leave_out(_, reply):
        calls = reply.result if lacks != "everything" else []
        return Reply([each for each in calls if each["action"]["value"] != "0x5"])

    with TracingNode(chain, faults.only("trace_filter", leave_out), families=("trace",)) as node:
        project.follow(chain, node).json("sync")
    assert (found(project), bets_of(project)["verified"]) == ([("transfer", robbed.hash)], 10)


class OnlyFlatTraces(Proxy):
    def result(self, method, params):
        if method.startswith("debug_"):
            raise RpcError(-32601, f"the method {method} does not exist/is not available")
        return super().result(method, params)


def test_on_anvil_a_payment_inside_a_call_that_reverted_does_not_count(project):
    """The call that reverts is neither from the house nor to it, so `trace_filter` does not show it."""
    with Anvil() as anvil:
        stage = Stage(anvil, project)
        entry_point, wallet = stage.deploy("Puppet"), stage.deploy("Puppet")
        for _ in range(5):
            stage.place(value=ETH)
            stage.settle(pay(stage.player, 2 * ETH))
        stage.place(value=ETH)
        payment = call(stage.game, f"executeBatch({CALLS})", [pay(stage.player, 2 * ETH)])
        undone = call_data(f"executeBatch({CALLS})", [payment, call(wallet, "wager(uint256)", 2)])
        operation = "(address,uint256,bytes,bytes,bytes32,uint256,bytes32,bytes,bytes)"
        fields = wallet, 0, b"", undone, b"", 0, b"", b"", b""
        bundle = call(entry_point, f"handleOps({operation}[],address)", [fields], wallet)
        settled = stage.act(bundle, stage.settlement(), on=wallet)
        with (proxy := OnlyFlatTraces(anvil)).serving() as url:
            stage.follow("\n    currency = NATIVE\n", url=url)
            assert stage.sync() == [("transfer", settled.hash)]
        assert stage.statuses() == ["verified"] * 5 + ["mismatched"]
        assert proxy.calls["trace_transaction"] == 1


# Many open bets.


def test_a_reorg_handles_again_only_the_open_bets_that_it_touched(project, new_project, chain, table):
    chain.finality_depth, dice = 20, table()
    handled = project.folder / "handled"
    rule = project.folder / "rules.py"
    note = f"        with open({str(handled)!r}, 'a') as file:\n            file.write(f'{{id}} ')\n        return Bet("
    rule.write_text(rule.read_text().replace("        return Bet(", note))
    bets = [dice.place() for _ in range(30)]
    chain.mine(30)
    with TracingNode(chain) as node, following(project.follow(chain, node)) as follower:
        follower.converge()
        dice.settle(bets[4], wins=True)
        dice.place()
        follower.converge()
        handled.unlink()
        chain.reorg(2, remine=True)
        follower.converge()
        assert set(handled.read_text().split()) == {"5", "31"}
        for bet in bets[5:]:
            dice.settle(bet)
        follower.converge()
        fresh = new_project()
        (fresh.folder / "rules.py").write_text(rule.read_text())
        fresh.follow(chain, node).json("sync")
    assert bets_of(project) == {"verified": 26, "pending": 5}
    assert_same_state(stored_state(project.database_url), stored_state(fresh.database_url))
