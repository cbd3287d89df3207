"""`init`, then `sync` or `run`, is the whole set-up."""

import json
import tomllib

import pytest

from countroom import toml
from tests.scripted import faults
from tests.scripted.betswirl import BetSwirl
from tests.scripted.betswirl_games import CoinToss
from tests.scripted.chain import Chain
from tests.scripted.node import Node
from tests.scripted.server import API_KEY, Reply, refusal
from tests.scripted.socket_server import SocketServer
from tests.scripted.yolo import Yolo
from tests.scripted.yolo_games import Flipper, LaserBlast, Quantum

BANK_ON_BNB, WEIGHTED_ON_BNB = 43_721_711, 43_948_425
CHAIN_IDS = {"bnb": 56, "base": 8453, "polygon": 137, "arbitrum": 42161, "avalanche": 43114}


def amounts_passed(status):
    """The scripted games move no cash, so their bets are only partial."""
    return status["checks"]["amounts"]["passed"]


def init(project, preset, node, *options):
    result = project.run("init", preset, "--rpc", node.url, *options)
    assert API_KEY not in result.out + result.err
    if result.status == 0:
        project.edit('"embedded"', json.dumps(project.database_url))
    return result


def starts(project):
    return [contract["start_block"] for contract in tomllib.loads(project.config.read_text())["contracts"]]


def bnb():
    """The scripted contracts are deployed together, and only CoinToss, the first game, is played."""
    chain = Chain(56, head=BANK_ON_BNB + 80, block_seconds=1)
    casino = BetSwirl(chain)
    win(casino)
    chain.mine(WEIGHTED_ON_BNB + 10_000 - chain.head)
    return chain, casino


def win(casino):
    casino.settle(casino.place(CoinToss()), [True])


def no_old_headers(oldest_block):
    def hook(call, _reply):
        is_old = call.params[0].startswith("0x") and int(call.params[0], 16) < oldest_block
        return Reply(result=None) if is_old else None

    return faults.only("eth_getBlockByNumber", hook)


@pytest.mark.parametrize("name", [*CHAIN_IDS, "blast"])
def test_each_preset_finds_the_first_block_and_syncs(project, name):
    chain = Chain(CHAIN_IDS.get(name, 81457), head=1_234)
    casino = Yolo(chain, games=(Flipper, Quantum, LaserBlast)) if name == "blast" else BetSwirl(chain)
    casino.play(10)
    with Node(chain) as node:
        result = init(project, f"{'yolo' if name == 'blast' else 'betswirl'}-{name}", node)
        assert "found by asking the node: the earliest is 1234" in result.out
        assert set(starts(project)) == {1_234}
        assert amounts_passed(project.json("sync")) == 10


@pytest.mark.parametrize("state_depth", [None, 128])
def test_known_first_blocks_need_old_logs_but_no_old_state(project, state_depth):
    chain, _ = bnb()
    with Node(chain, state_depth=state_depth) as node:
        assert f"as the preset has it: the earliest is {BANK_ON_BNB}" in init(project, "betswirl-bnb", node).out
        assert amounts_passed(project.json("sync")) == 1


@pytest.mark.parametrize(
    "forgetful",
    [
        faults.publicnode,
        no_old_headers,
        lambda oldest: faults.on_logs(lambda logs: [log for log in logs if int(log["blockNumber"], 16) >= oldest]),
    ],
    ids=["refuses old logs", "has no old headers", "answers with no logs"],
)
def test_a_node_with_an_hour_of_history_starts_at_the_head(project, forgetful):
    chain, casino = bnb()
    with Node(chain, forgetful(chain.head - 3_600), state_depth=128) as node:
        assert f"starts at the head, block {chain.head}" in init(project, "betswirl-bnb", node).out
        casino.play(20)
        assert amounts_passed(project.json("sync")) == 20
    assert project.json("findings") == []


def test_run_follows_a_public_node_after_init(project):
    chain = Chain(8453)
    casino = BetSwirl(chain)
    chain.mine(10_000)
    with Node(chain, faults.publicnode(chain.head - 1_800), state_depth=128) as node:
        assert "starts at the head" in init(project, "betswirl-base", node).out
        project.edit("requests_per_day = 10000", "")
        project.edit('[server]\nlisten = "127.0.0.1:8600"', "")
        daemon = project.start()
        win(casino)
        daemon.wait_for_block(chain.head)
        assert amounts_passed(daemon.get("/api/v1/status").json()) == 1
        assert API_KEY not in daemon.log


def test_a_stopped_chain_is_read_from_block_0_when_the_node_has_no_old_state(project):
    chain = Chain(81457)
    Yolo(chain)
    chain.mine(1_000)
    with Node(chain, state_depth=128) as node:
        assert "starts at block 0" in init(project, "yolo-blast", node).out
        assert f"# end_block = {chain.head}\n" in project.config.read_text()
        node.hooks.append(faults.publicnode(1_000))
        assert "no bet will come: use an archive node" in init(project, "yolo-blast", node, "--force").out


@pytest.mark.parametrize("options", [(), ("--start-block", 5)])
def test_a_node_of_another_chain_is_refused(project, options):
    with Node(Chain(1)) as node:
        result = init(project, "betswirl-bnb", node, *options)
    assert result.status == 2
    assert "serves chain 1, but betswirl-bnb expects 56. Check --rpc." in result.err
    assert not project.config.exists()


def test_a_chain_without_the_contracts_is_refused(project):
    with Node(Chain(8453)) as node:
        result = init(project, "betswirl-base", node)
    assert (result.status, "no contract at 0x8FB3" in result.err) == (2, True)


def test_a_failing_node_gets_a_file_only_with_a_start_block(project):
    with Node(Chain(8453), faults.key_in_error) as node:
        result = init(project, "betswirl-base", node)
        assert (result.status, "give --start-block" in result.err, project.config.exists()) == (3, True, False)
        assert "has not been checked" in init(project, "betswirl-base", node, "--start-block", 5).out
    assert set(starts(project)) == {5}


def test_an_unreachable_node_is_named_by_its_place_alone(project):
    with Node(Chain(56)) as node:
        pass
    result = init(project, "betswirl-base", node)
    assert (result.status, "The node at --rpc failed" in result.err, "127.0.0.1" in result.err) == (3, True, False)


def test_a_node_that_refuses_the_key_gets_no_file_even_where_first_blocks_are_known(project):
    with Node(Chain(56), faults.key_in_error) as node:
        result = init(project, "betswirl-bnb", node)
    assert (result.status, "give --start-block" in result.err, project.config.exists()) == (3, True, False)


def test_known_first_blocks_need_no_node(project):
    with Node(Chain(56)) as node:
        pass
    assert "has not been checked" in init(project, "betswirl-bnb", node).out
    assert "start_block = 43721711" in project.config.read_text()


def test_the_file_is_private_and_replaced_only_by_force(project):
    project.config.write_text("mine")
    project.config.chmod(0o644)
    with Node(Chain(56)) as node:
        assert init(project, "betswirl-bnb", node, "--start-block", 5).status == 2
        assert project.config.read_text() == "mine"
        assert init(project, "betswirl-bnb", node, "--start-block", 5, "--force", "--json").status == 0
    assert project.config.stat().st_mode & 0o777 == 0o600


def test_a_variable_keeps_the_url_out_of_the_file(project, monkeypatch):
    with Node(Chain(56)) as node:
        monkeypatch.setenv("RPC_URL", node.url)
        result = project.run("init", "betswirl-bnb", "--rpc", "${RPC_URL}", "--start-block", 5)
    assert "not been checked" not in result.out
    assert 'rpc = ["${RPC_URL}"]' in project.config.read_text()


@pytest.mark.parametrize(
    ("preset", "url", "message"),
    [("betswirl-bsc", "none", "Did you mean"), ("betswirl-bnb", f"wss://127.0.0.1/{API_KEY}", "--rpc:")],
)
def test_bad_arguments_are_named(project, preset, url, message):
    result = project.run("init", preset, "--rpc", url)
    assert (result.status, message in result.err, API_KEY in result.err) == (2, True, False)


def test_a_node_whose_last_blocks_are_empty_shows_its_traces_by_what_it_cannot_find(project):
    chain, _ = bnb()
    chain.mine(20)
    as_hardhat = faults.always(refusal(-32000, f"Unable to find a block containing transaction 0x{'00' * 32}"))
    with Node(chain, faults.only("debug_traceTransaction", as_hardhat)) as node:
        assert "gives traces" in init(project, "betswirl-bnb", node).out


def test_a_free_plan_is_tried_and_its_costs_are_told(project):
    chain, _ = bnb()
    with Node(chain, faults.alchemy(), state_depth=128) as node:
        result = init(project, "betswirl-bnb", node)
    blocks = chain.head - BANK_ON_BNB
    assert "10 blocks a request, keeps state for 128 blocks, gives no traces and has no WebSocket" in result.out
    assert "about 17,300 calls a day" in result.out  # A block a second, in tens, twice.
    assert f"backfill of {blocks:,} blocks takes at least {2 * -(-blocks // 10):,} calls" in result.out
    assert tomllib.loads(project.config.read_text())["chains"]["bnb"]["requests_per_day"] == 10_000


@pytest.mark.parametrize("options", [(), ("--start-block", 5)])
def test_a_node_that_serves_no_logs_is_not_approved(project, options, short_pauses):
    with Node(bnb()[0], faults.only("eth_getLogs", faults.always(refusal(-32005, "limit exceeded")))) as node:
        result = init(project, "betswirl-bnb", node, *options)
    assert (result.status, "serves no logs" in result.err, project.config.exists()) == (3, True, False)
    assert "--start-block" not in result.err


def test_a_socket_that_is_given_is_tried_and_written(project):
    chain, _ = bnb()
    with Node(chain) as node, SocketServer(chain) as socket:
        result = init(project, "betswirl-bnb", node, "--ws", socket.url)
    assert "has old state" in result.out and "A new bet is seen at once" in result.out
    assert tomllib.loads(project.config.read_text())["chains"]["bnb"]["ws"] == socket.url


def test_a_written_table_reads_back_the_same():
    settings = {"text": 'a "b" \\ \n \x7f é 🎲', "on": True, "rules": [{"share": 0.5}], "fields": {"bet.id": 7, "": []}}
    assert tomllib.loads(toml.table("[[contracts]]", settings)) == {"contracts": [settings]}
