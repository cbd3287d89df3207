"""The odds of a game in a rule file, on the page and over HTTP, for anyone."""

import pytest
from playwright.sync_api import expect

from tests.browsing import browser, open_page, screen  # noqa: F401
from tests.own_casino import COIN, COIN_ABI, GAME, write_rule
from tests.project.test_examples import EXAMPLES, example
from tests.recordings.replay import Replay
from tests.scripted.chain import Chain
from tests.scripted.node import Node

# ruff: noqa: F811  # Fixtures are imported, and then named as parameters.


def served(project, name):
    with example(project, name, Replay(name)):
        project.json("sync")
    return project.start("serve")


def test_a_player_prices_a_bet_starting_from_the_latest_one(project, open_page, screen):
    page = open_page(served(project, "overtime").url, viewport=screen)
    page.goto("/odds")
    expect(page.get_by_role("navigation", name="This casino’s games").get_by_role("link")).to_have_text(
        ["Dice", "Plinko"]
    )
    expect(page.get_by_label("betId")).to_have_count(0)
    for name, value in {"betType": "1", "target": "10", "Stake, in tokens": "1", "houseEdge": "2e16"}.items():
        page.get_by_label(name).fill(value)
    page.get_by_role("button", name="Calculate").click()
    expect(page.get_by_role("definition")).to_contain_text(["50.00%", "1.96×", "1.96×", "−2.00%"])
    page.get_by_label("target").fill("ten")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("“target” is 'ten'")
    expect(page.get_by_label("houseEdge")).to_have_value("2e16")


@pytest.mark.parametrize("name", [each for each in EXAMPLES if each != "tote"])  # A pot has no odds ahead of time.
def test_each_game_of_an_example_opens_with_its_odds(project, name):
    server = served(project, name)
    for game in {row["game"] for row in project.json("bets")}:
        page = server.get(f"/odds?game={game}", token=None)
        assert (page.status, "Kelly fraction" in page.text) == (200, True), game


def test_the_api_gives_the_commands_answer(project):
    reply = served(project, "overtime").get("/api/v1/odds/plinko?amount=1e18&risk=0&getPaytable=" + "1e18," * 9, None)
    options = "--amount", "1e18", "--risk", "0", "--getPaytable", "1e18," * 9
    assert reply.json() == project.json("odds", "rules.py:Plinko", *options)
    assert reply.json()["expected_value"] == "0"


def test_a_rule_that_never_returns_does_not_hold_up_the_server(project):
    slow = """
    def prepare(self, bet):
        print(sum(range(bet.stake)))
"""
    chain = Chain()
    chain.deploy(GAME, "rules.py:Coin", {"houseEdge()": ("uint256", 2)})
    with Node(chain) as node:
        write_rule(project.follow(chain, node).folder, "from countroom.rules import *\n" + COIN + slow, Coin=COIN_ABI)
    server = project.start("serve")
    path = "/api/v1/odds/coin?side=1&stake="
    refused = server.get(path + "1", None)
    assert (refused.status, "within 2 s" in refused.json()["detail"]) == (400, True)
    assert server.get(path + "0.000000000000001", None).json()["multiplier"] == "1.98"
    assert "1.98×" in server.get("/odds?side=1&stake=0.000000000000001", None).text
