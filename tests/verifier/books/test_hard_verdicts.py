"""Verdicts that must hold where the evidence is partial, garbled, or numbered by another chain."""

from dataclasses import replace

import pytest

from tests.own_casino import BOB, bets_of
from tests.scripted import faults
from tests.scripted.abi import ZERO_ADDRESS
from tests.scripted.betswirl import BetSwirl
from tests.scripted.betswirl_games import CoinToss
from tests.scripted.chain import Chain
from tests.scripted.node import Node
from tests.scripted.server import refusal
from tests.scripted.yolo import Yolo
from tests.scripted.yolo_games import Flipper

ETH = 10**18


def sync(project, chain, *hooks, **options):
    with Node(chain, *hooks) as node:
        project.follow(chain, node, **options).json("sync")
    return [finding["kind"] for finding in project.json("findings")]


@pytest.mark.parametrize(("left", "kinds"), [(10 * ETH, []), (10 * ETH - 1, ["admin"])])
def test_a_withdrawal_must_leave_what_the_open_bets_could_win(project, left, kinds):
    chain = Chain()
    casino = BetSwirl(chain, bankroll=1_000 * ETH)
    casino.place(CoinToss(), 10 * ETH)
    casino.bank.withdraw(ZERO_ADDRESS, 1_000 * ETH - left)
    assert sync(project, chain) == kinds


def test_a_refund_whose_event_names_another_address_is_critical(project):
    chain = Chain()
    casino = BetSwirl(chain)
    casino.refund(replace(casino.place(CoinToss(), ETH), player=BOB))
    assert sync(project, chain) == ["refund"]
    assert bets_of(project) == {"mismatched": 1}


@pytest.mark.parametrize(("payout", "status"), [(2 * ETH, "unverifiable"), (2 * ETH + 10, "mismatched")])
def test_a_win_whose_edge_is_unknown_cannot_pay_more_than_no_edge_would(project, payout, status):
    chain = Chain()
    casino = BetSwirl(chain)
    start_block = chain.head + 1
    roll = casino.settle(casino.place(CoinToss(True), ETH), [True]).transaction.logs
    roll[-1] = roll[-1]._replace(data=roll[-1].data[:96] + payout.to_bytes(32) + roll[-1].data[128:])
    chain.mine(50)
    no_getters = faults.only("eth_call", faults.always(refusal(3, "execution reverted")))
    with Node(chain, no_getters, faults.publicnode(start_block), state_depth=5) as node:
        project.follow(chain, node, start_block=start_block).json("sync")
    assert bets_of(project) == {status: 1}


@pytest.mark.parametrize("is_from_deployment", [True, False])
def test_an_orphan_is_found_where_block_number_is_another_chains(project, is_from_deployment):
    chain = Chain(42161, head=1_000_000)
    casino = Yolo(chain, games=[Flipper])

    def flip(parent_block, *, is_placed=True):
        bet = casino.place(Flipper())
        [placement] = chain.transactions[-1].logs
        renumbered = placement._replace(data=parent_block.to_bytes(32) + placement.data[32:])
        chain.transactions[-1].logs[:] = [renumbered] * is_placed
        return casino.settle(replace(bet, block_number=parent_block), [False]).tx_hash

    chain.mine(10)
    start_block = 1_000_000 if is_from_deployment else chain.head
    flip(500)
    orphan = flip(501, is_placed=False)
    assert sync(project, chain, start_block=start_block) == ["orphan"]
    assert project.json("findings")[0]["tx_hash"] == orphan


@pytest.mark.parametrize(
    "garble", [lambda data: data[:-1] + "z", lambda data: data[:-64], lambda data: data[:-4] + "ffff"]
)
def test_a_garbled_log_is_replaced_once_the_node_serves_it_whole(project, garble):
    chain = Chain()
    casino = Yolo(chain, games=[Flipper])
    victim = casino.settle(casino.place(Flipper(True)), [True]).tx_hash

    def garbling(call, reply):
        for each in reply.result if call.method == "eth_getLogs" else ():
            each["data"] = garble(each["data"]) if each["transactionHash"] == victim else each["data"]
        return reply

    def repair(*hooks):
        with Node(chain, *hooks) as node:
            project.follow(chain, node).json("repair", "--from-block", 0, "--to-block", chain.head)
        return bets_of(project), project.json("findings")

    assert sync(project, chain, garbling) != []
    assert repair() == ({"verified": 1}, [])
    assert repair(garbling) == ({"verified": 1}, [])
