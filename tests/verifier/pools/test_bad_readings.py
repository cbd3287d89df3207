"""What a node says about state is a claim. No wrong one may accuse anybody, and no real theft may hide behind that."""

from dataclasses import replace

import pytest

from tests.indexing import assert_as_played
from tests.scripted.abi import address_of
from tests.scripted.betswirl import BetSwirl
from tests.scripted.faults import only
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.scripted.server import Reply
from tests.scripted.yolo import Yolo
from tests.scripted.yolo_games import Flipper

pytestmark = pytest.mark.usefixtures("short_pauses")
ETH, ALICE, ZERO = 10**18, address_of("alice"), "0x" + "00" * 32
OF_STATE = ("eth_call", "eth_getCode")


def block_of(call):
    return int(call.params[1], 16) if call.method in OF_STATE and call.params[1] != "latest" else None


def when_old(node, answer):
    def hook(call, _reply):
        is_old = block_of(call) is not None and block_of(call) < node.head - 16
        return answer(call) if is_old else None

    return hook


def at(node, call, block):
    return node.answer(replace(call, params=[call.params[0], block]))


def lagging(node):
    return lambda call, _reply: at(node, call, hex(max(block_of(call) - 3, 0))) if block_of(call) else None


def now_and_then(answer):
    calls = iter(range(10**6))
    return only("eth_call", lambda call, _reply: answer if block_of(call) and next(calls) % 17 == 5 else None)


LIARS = {
    "empty for old blocks": lambda node: when_old(node, lambda _: Reply("0x")),
    "zero for old blocks": lambda node: when_old(node, lambda call: Reply(ZERO if call.method == "eth_call" else "0x")),
    "the latest for old blocks": lambda node: when_old(node, lambda call: at(node, call, "latest")),
    "the latest for any block": lambda node: (
        lambda call, _: at(node, call, "latest") if block_of(call) is not None else None
    ),
    "three blocks behind": lagging,
    "zero now and then": lambda _: now_and_then(Reply(ZERO)),
    "too much now and then": lambda _: now_and_then(Reply("0x" + "11" * 32)),
    "half a word now and then": lambda _: now_and_then(Reply("0x" + "00" * 16)),
}


@pytest.fixture
def pool(chain):
    pool = Pool(chain, complete=True)
    pool.deposit(ALICE, 1_000 * ETH)
    return pool


def play(chain, pool, yolo):
    yolo.play(10)
    pool.deposit(address_of("bob"), 500 * ETH)
    chain.mine(10)
    pool.withdraw(ALICE, pool.shares(ALICE) // 3)
    chain.mine(30)


def thefts(project):
    return [int(each["expected"]["assets"]) - int(each["actual"]["assets"]) for each in project.json("findings")]


@pytest.mark.parametrize("liar", LIARS)
def test_a_wrong_reading_accuses_nobody_and_a_theft_is_still_found(liar, project, chain, pool):
    yolo, lies = Yolo(chain, pools=[pool]), []
    with Node(chain) as node:
        lie = LIARS[liar](node)

        def watched(call, reply):
            lies.append((told := lie(call, reply)) and told.result != reply.result)
            return told

        node.hooks.append(watched)
        for _ in range(3):
            play(chain, pool, yolo)
            project.follow(chain, node).json("sync")
        assert any(lies) and project.json("findings") == []

        pool.steal(7 * ETH)
        chain.mine(5)
        for _ in range(2):
            project.json("sync")
    assert thefts(project) == [7 * ETH]


def test_repair_with_a_sound_node_takes_back_what_a_steady_liar_caused(project, chain, pool):
    play(chain, pool, Yolo(chain, pools=[pool]))
    since = chain.head - 5

    def less(call, reply):
        is_assets = call.method == "eth_call" and call.params[0]["data"] == "0x01e1d114"
        return Reply(f"0x{int(reply.result, 16) - ETH:064x}") if is_assets and (block_of(call) or 0) >= since else None

    with Node(chain, less) as node:
        project.follow(chain, node).json("sync")
        assert thefts(project) == [ETH]
        node.hooks.clear()
        project.json("repair", "--from-block", 0, "--to-block", chain.head)
        chain.mine(3)
        project.json("sync")
    assert thefts(project) == []
    assert [each["state"] for each in project.json("incidents")] == ["retracted"]
    assert project.json("pools")[0]["assets"] == str(pool.assets())


def test_empty_code_in_an_old_block_does_not_make_an_orphan_of_an_earlier_bet(project, chain):
    casino = BetSwirl(chain)
    bet = casino.place_random()
    start_block = chain.head + 1
    casino.settle(bet)
    chain.mine(50)
    with Node(chain) as node:
        node.hooks.append(when_old(node, lambda _: Reply("0x")))
        assert project.follow(chain, node, start_block=start_block).json("sync")["bets"]["unverifiable"] == 1
    assert project.json("findings") == []


def test_a_lowered_start_makes_no_orphans_before_its_blocks_are_read(project, chain):
    yolo = Yolo(chain, games=[Flipper])
    bet = yolo.place(Flipper())
    start_block = chain.head + 1
    yolo.settle(bet, [True])
    with Node(chain) as node:
        project.follow(chain, node, start_block=start_block).json("sync")
        assert project.follow(chain, node).json("reverify")["chains"][0]["stale"]
        assert project.sql("SELECT count(*) FROM incidents") == [(0,)]
        project.json("sync")
    assert_as_played(project.database_url, chain)
    assert project.sql("SELECT count(*) FROM incidents") == [(0,)]
