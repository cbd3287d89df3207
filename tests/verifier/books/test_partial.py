"""A bet is verified only if every check that is called for has passed."""

import json

import pytest
from playwright.sync_api import expect

from tests.browsing import browser, open_page  # noqa: F401
from tests.harness import OPS_TOKEN
from tests.indexing import following
from tests.own_casino import COIN, GAME, edited, toss, write_rule
from tests.project.test_examples import example
from tests.recordings.replay import Replay
from tests.scripted.abi import ZERO_ADDRESS
from tests.scripted.betswirl_games import CoinToss
from tests.scripted.chain import Chain
from tests.scripted.full_betswirl import FullBetSwirl
from tests.scripted.node import Node

# ruff: noqa: F811  # Fixtures are imported, and then named as parameters.

NO_EVIDENCE = "the node has neither call traces nor balances for its block"


@pytest.fixture
def unshown(project):
    """dice2win pays in the coin, of which this node can show nothing. Gives the settled bets."""
    replay = Replay("dice2win", has_traces=False, state_blocks=0)
    with example(project, "dice2win", replay):
        project.json("sync")
        yield [bet for bet in replay.data["truth"]["bets"] if bet["status"] == "settled"]


def test_status_says_how_many_bets_lack_a_check_why_and_what_they_paid(project, unshown):
    status = project.json("status")
    assert (status["bets"]["verified"], status["bets"]["partial"], status["all_three"]) == (0, len(unshown), 0)
    assert status["unchecked"] == {NO_EVIDENCE: len(unshown)}
    paid = sum(bet["due"] for bet in unshown if bet["due"] > 1)  # A loser's one wei is no payout.
    assert status["unchecked_paid"] == [
        {"chain": "local", "currency": ZERO_ADDRESS, "symbol": "ETH", "decimals": 18, "amount": str(paid)}
    ]
    words = project.run("status").out
    assert f"{len(unshown)} partial" in words
    assert f"{len(unshown)} did not, as {NO_EVIDENCE}." in words
    assert f"Paid on partial and unverifiable bets: {paid // 10**18}." in words


def test_bets_lists_those_that_lack_a_check_each_with_its_reason(project, unshown):
    for options in ("--status", "partial"), ("--unchecked", "cash"):
        assert [row["reason"] for row in project.json("bets", *options)] == [NO_EVIDENCE] * len(unshown)
        assert NO_EVIDENCE in project.run("bets", *options).out
    assert project.json("bets", "--unchecked", "draw") == []
    assert 'Did you mean "cash"?' in project.run("bets", "--unchecked", "cahs").err
    assert project.sql("SELECT DISTINCT reason FROM v_bets WHERE status = 'partial'") == [(NO_EVIDENCE,)]
    assert project.sql("SELECT sum(bets) FROM v_daily_fees") == [(len(unshown),)]


def test_the_pages_and_the_api_show_partial_bets(project, unshown, open_page):
    server = project.start("serve")
    assert len(server.get("/api/v1/bets?unchecked=cash&limit=1000").json()) == len(unshown)
    assert f'countroom_bets{{status="partial"}} {len(unshown)}' in server.get("/metrics").text
    page = open_page(server.url)
    page.goto(f"/sign-in?token={OPS_TOKEN}")
    expect(page.get_by_text(NO_EVIDENCE)).to_be_visible()
    page.locator("a[href='/bets?status=partial']").click()
    page.get_by_role("link", name="Dice2Win").first.click()
    expect(page.get_by_role("main")).to_contain_text(f"This bet is partial, as {NO_EVIDENCE}")


def test_a_file_of_logs_calls_for_neither_the_draw_nor_the_cash(project, tmp_path):
    replay, file = Replay("vault777"), tmp_path / "logs.json"
    file.write_text(json.dumps(replay.logs({"fromBlock": "earliest"})))
    with example(project, "vault777", replay):
        assert project.json("verify", file)["bets"]["verified"] == 79


@pytest.mark.parametrize(("wins", "kinds"), [(9, []), (10, ["unverifiable"])])
def test_wins_that_keep_going_unchecked_are_a_problem_whatever_losses_come_between(project, wins, kinds):
    chain = Chain()
    chain.deploy(GAME, "rules.py:Coin", check_transfers=False)
    for number in range(wins):
        toss(chain, 2 * number)
        toss(chain, 2 * number + 1, result=0, payout=0)
    with Node(chain) as node:
        write_rule(
            project.follow(chain, node, max_lag_seconds=10**9).folder, edited("198", 'self.read("houseEdge")', COIN)
        )
        assert project.json("sync")["bets"]["verified"] == wins
        health = project.start("serve").get("/healthz")
    assert ["unverifiable"] * ("each lack a check" in health.text) == kinds


@pytest.mark.parametrize("is_followed", [False, True])
def test_a_bet_that_is_settled_long_after_its_request_lapsed_fails_its_draw(project, is_followed):
    chain = Chain()
    casino = FullBetSwirl(chain, currencies=[chain.deploy_token("BETS")])
    bet = casino.place(CoinToss(face=True), currency=casino.currencies[0])
    with Node(chain) as node, following(project.follow(chain, node)) as follower:
        for _ in range(30):
            chain.mine(1, seconds=3_600)
            if is_followed:
                follower.converge(is_polling=True)
        settled = casino.fulfil(bet, 0).transaction
        settled.logs[:] = [log for log in settled.logs if log.address != casino.coordinator.address]
        follower.converge()
    assert [(each["kind"], each["tx_hash"]) for each in project.json("findings")] == [("draw", settled.hash)]
