"""The list of bets, and long lists as streams."""

import csv
import json
from collections import Counter

import pytest

from countroom.cli import output
from countroom.reports import paging
from tests.own_casino import ALICE, BOB, COIN, COIN_ABI, GAME, PLACED, log, write_rule
from tests.project.test_examples import each_example, example
from tests.recordings.replay import Replay
from tests.scripted.abi import address_of
from tests.scripted.chain import Chain
from tests.scripted.config import chain_tables
from tests.scripted.node import Node
from tests.scripted.yolo import Yolo
from tests.scripted.yolo_games import Flipper, Quantum

ETH = 10**18


def every_page(server, path):
    url, rows = f"/api/v1/{path}", []
    while url:
        response = server.get(url)
        rows += response.json()
        url = (link := response.headers["Link"]) and link[1:].partition(">")[0]
    return rows


def test_bets_are_narrowed_by_player_game_status_and_period(project):
    chain = Chain(genesis_time=1_767_225_600, head=0)  # 1 January 2026.
    yolo, namesake = Yolo(chain, games=(Flipper, Quantum)), ALICE[:-2] + "00"
    won = yolo.settle(yolo.place(Flipper(), ETH, player=ALICE), [True]).tx_hash
    chain.mine(50_000)
    yolo.place(Quantum(), 2 * ETH, 3, player=ALICE)
    waits = chain.transactions[-1].hash
    overpaid = yolo.settle(yolo.place(Flipper(), ETH, player=BOB), [True], "multiplier").tx_hash
    chain.mine(50_000)
    refunded = yolo.refund(yolo.place(Quantum(), player=ALICE)).hash
    others = yolo.settle(yolo.place(Flipper(), player=namesake), [False]).tx_hash
    with Node(chain) as node:
        project.follow(chain, node).json("sync")

    for options, wanted in {
        "": [won, waits, overpaid, refunded, others],
        "--newest-first --limit 2": [others, refunded],
        f"--player {ALICE}": [won, waits, refunded],
        f"--player {address_of('stranger')}": [],
        "--game yolo.quantum": [waits, refunded],
        f"--contract {yolo.addresses[Flipper]} --newest-first": [others, overpaid, won],
        "--status mismatched": [overpaid],
        f"--status pending --player {ALICE}": [waits],
        f"--status pending --player {BOB}": [],
        "--from 2026-01-02 --to 2026-01-02": [waits, overpaid],
        "--from-block 60000": [refunded, others],
    }.items():
        assert [row["tx_hash"] for row in project.json("bets", *options.split())] == wanted, options

    _, pending, wrong, *_ = project.json("bets")
    assert (pending["status"], pending["player"], pending["staked"]) == ("pending", ALICE, str(6 * ETH))
    assert set(pending["checks"].values()) == {"unchecked"}
    assert (wrong["paid"], wrong["paid_due"]) == (str(2_156 * 10**15), str(1_960 * 10**15))
    [row] = csv.DictReader(project.run("bets", "--status", "mismatched", "--csv").out.splitlines())
    assert [row[name] for name in ("draw", "amounts", "cash", "symbol")] == ["unchecked", "failed", "unchecked", "ETH"]
    assert "2.1560 ETH  mismatched" in project.run("bets").out
    assert project.run("bets", "--player", address_of("stranger")).out == "No bets.\n"


@each_example
def test_an_example_lists_each_players_bets(project, name):
    replay = Replay(name)
    with example(project, name, replay):
        project.json("sync")
    played = replay.data["truth"]["bets"]
    assert Counter(row["player"] for row in project.json("bets")) == Counter(bet["player"] for bet in played)


def test_pages_give_each_bet_of_two_chains_once(project):
    chains = Chain(), Chain(8453)
    for seed, chain in enumerate(chains):
        yolo = Yolo(chain, seed)
        for _ in range(3):
            yolo.play(2, gap_blocks=20_000)
            yolo.place_random()
    with Node(chains[0]) as first, Node(chains[1]) as second:
        project.follow(chains[0], first, extra=chain_tables(chains[1], second.url, name="other")).json("sync")
    server = project.start("serve")
    for narrowed, count in ("", 18), ("status=verified", 12), ("status=pending", 6):
        rows = every_page(server, f"bets?{narrowed}&limit=1")
        assert len({(row["chain"], row["tx_hash"]) for row in rows}) == len(rows) == count
        assert every_page(server, f"bets?{narrowed}&limit=1&newest_first=true") == rows[::-1]


def test_a_log_that_closes_one_bet_and_places_another_is_on_two_pages(project):
    doubled = "event Doubled(uint256 id, uint256 next, address player)"
    handler = """
    @on("Doubled")
    def double(self, id, next, player):
        return [Settlement(id, 0, 0), Bet(next, player, NATIVE, 2_000, **self.describe(self.bet(id)))]
"""
    chain = Chain()
    chain.deploy(GAME, "rules.py:Coin", {"houseEdge()": ("uint256", 2)}, check_transfers=False)
    chain.emit(log(PLACED, 1, ALICE, 1_000, 1))
    chain.emit(log(doubled, 1, 2, ALICE))
    with Node(chain) as node:
        rule = "from countroom.rules import *\n" + COIN + handler
        write_rule(project.follow(chain, node).folder, rule, Coin=[*COIN_ABI, doubled])
        project.json("sync")
    server = project.start("serve")
    for order, statuses in ("false", ["verified", "pending"]), ("true", ["pending", "verified"]):
        assert [row["status"] for row in every_page(server, f"bets?limit=1&newest_first={order}")] == statuses


@pytest.mark.parametrize("command", ["bets", "findings"])
def test_a_long_list_is_written_as_it_is_read(project, monkeypatch, command):
    chain = Chain()
    yolo = Yolo(chain)
    wrong = [yolo.refund(yolo.place(Flipper()), 1).hash for _ in range(50)]
    with Node(chain) as node:
        project.follow(chain, node).json("sync")
    fetch_select, written_before = paging.fetch_select, []

    def noting(*arguments):
        written_before.append(output._results.get().getvalue().count("yolo.flipper"))
        return fetch_select(*arguments)

    monkeypatch.setattr(paging, "fetch_select", noting)
    monkeypatch.setattr(output, "_ROWS_AT_ONCE", 7)
    for option, parse in ("--json", json.loads), ("--csv", lambda text: csv.DictReader(text.splitlines())):
        written_before.clear()
        assert [row["tx_hash"] for row in parse(project.run(command, option).out)] == wrong
        assert written_before[-1] > 20
