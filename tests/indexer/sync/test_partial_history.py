"""Bets and pages while history is loading, after a gap, and with rates that were set before `start_block`."""

import pytest
from playwright.sync_api import expect

from tests.browsing import browser, open_page  # noqa: F401
from tests.harness import OPS_TOKEN
from tests.indexer.sync.test_lead import lead_on, refusing_before, start_lead
from tests.on_call import Table
from tests.own_casino import ALICE, COIN, COIN_ABI, GAME, PLACED, edited, log, toss, write_rule
from tests.scripted.betswirl import BetSwirl
from tests.scripted.betswirl_games import Dice
from tests.scripted.chain import Chain
from tests.scripted.node import Node

# ruff: noqa: F811  # Fixtures are imported, and then named as parameters.

pytestmark = pytest.mark.usefixtures("short_pauses")
ETH = 10**18
CHANGED = "event PercentChanged(uint256 percent)"
REMEMBERS = """
    @remember("PercentChanged")
    def change(self, percent):
        self.percent = percent
"""


def test_a_bets_working_uses_a_rate_from_before_start_block(project):
    chain = Chain()
    chain.deploy(GAME, "rules.py:Coin", check_transfers=False)
    chain.emit(log(CHANGED, 150))
    chain.mine(10)
    start_block, won = chain.head, toss(chain, 1, payout=1_500)
    chain.emit(log(PLACED, 2, ALICE, 1_000, 1))
    rule = "from countroom.rules import *\n" + edited("198", "self.percent", COIN) + REMEMBERS
    with Node(chain) as node:
        write_rule(project.follow(chain, node, start_block=start_block).folder, rule, Coin=[*COIN_ABI, CHANGED])
        project.json("sync")
    [bet] = project.json("explain", won)["bets"]
    assert (bet["status"], bet["expected"]) == ("verified", {"payout": "1500"})


def test_a_new_bet_has_its_working_while_history_loads_and_after_that_is_skipped(project, open_page):
    chain = Table().chain
    betswirl = BetSwirl(chain)
    chain.mine(300)
    with Node(chain, refusing_before(chain.head - 150)) as node:
        first_block = start_lead(project.follow(chain, node))
        won = betswirl.settle(betswirl.place(Dice(75), ETH), [76]).tx_hash
        betswirl.place(Dice(75), 2 * ETH)
        lead_on(project)
        page = open_page(project.start("serve").url)

        def assert_shown(words):
            [bet] = project.json("explain", won)["bets"]
            assert (bet["status"], bet["expected"]["payout"]) == ("verified", str(388 * 10**16))  # 4×, less 3%.
            assert [row["staked"] for row in project.json("bets")] == [None, str(2 * ETH)]
            page.goto(f"/sign-in?token={OPS_TOKEN}")
            expect(page.get_by_role("main")).to_contain_text(words)

        assert_shown(f"new bets are checked from block {first_block} on")
        expect(page.get_by_role("heading", level=1)).to_have_text("New bets are checked, while history loads")
        project.json("skip", "--from-block", 0, "--to-block", chain.head)
        project.json("sync")
        assert_shown(f"to {first_block - 1} are skipped")
    page.get_by_text("calls to the nodes of test").click()
    expect(page.get_by_text("eth_getLogs")).to_be_visible()
    expect(page.get_by_text("Sees a new bet within 0.")).to_be_visible()
