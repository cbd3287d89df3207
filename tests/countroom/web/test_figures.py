"""Figures that people act on, read in Chromium on a desktop and on a phone."""

import csv
import io
import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.browsing import browser, open_page, screen  # noqa: F401
from tests.countroom.odds.test_rule_odds import served
from tests.countroom.web.test_pages import rows, search
from tests.harness import OPS_TOKEN, READ_TOKEN, ROOT, Project
from tests.scripted.abi import ZERO_ADDRESS, address_of
from tests.scripted.chain import Chain
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.scripted.yolo import Yolo
from tests.scripted.yolo_games import Flipper

# ruff: noqa: F811  # Fixtures are imported, and then named as parameters.

ETH, DAY = 10**18, 86_400
ALICE, BOB, CAROL = map(address_of, ("alice", "bob", "carol"))
NEW_YEAR = 1_767_225_600


@pytest.fixture(scope="module")
def site(postgres, tmp_path_factory):
    """From 1 January 2026, ten days of flips with an LP fee of 4%. Then 30 ETH are stolen, and refunds go short."""
    chain = Chain(head=0, genesis_time=NEW_YEAR, finality_depth=0)
    pool, gold = Pool(chain), chain.deploy_token("GOLD")
    pool.deposit(ALICE, 100 * ETH)
    yolo = Yolo(chain, games=(Flipper,), pools=[pool])
    yolo.set_fees(Flipper, 400, 100)
    for _ in range(10):
        for won in (True, False):  # The pool falls within each day, and has come back by its end.
            last = yolo.settle(yolo.place(Flipper(), ETH, player=CAROL), [won])
        chain.mine(1, seconds=DAY)
    pool.steal(30 * ETH)
    yolo.refund(yolo.place(Flipper(), ETH, player=BOB), ETH // 4)
    yolo.refund(yolo.place(Flipper(), 9 * ETH, player=CAROL, currency=gold), ETH)
    chain.mine(2, seconds=DAY)
    postgres.execute("CREATE DATABASE figures TEMPLATE migrated")
    project = Project(tmp_path_factory.mktemp("figures") / "project", postgres.url_of("figures"))
    with Node(chain) as node:
        project.follow(chain, node, end_block=chain.head).json("sync")
    yield SimpleNamespace(
        project=project,
        url=project.start("serve").url,
        pool=f"/pools/test/{pool.address}/{ZERO_ADDRESS}",
        incidents={row["kind"]: row["id"] for row in project.json("incidents")},
        tx_hash=last.tx_hash,
    )
    project.stop_daemons()
    postgres.execute("DROP DATABASE figures WITH (FORCE)")


@pytest.fixture
def visit(open_page, screen):
    def opened(url, path, token=OPS_TOKEN):
        page = open_page(url, viewport=screen)
        page.goto(f"/sign-in?token={token}")
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), "It scrolls sideways."
        return page

    return opened


def stat(page, name):
    return page.locator("dl.stats div").filter(has_text=name).locator("dd").first


def test_a_pools_page_names_its_loss_and_says_what_it_stands_to_lose(visit, site):
    page = visit(site.url, site.pool, READ_TOKEN)
    expect(page.get_by_text("Loss: 30 ETH left the pool")).to_be_visible()
    expect(page.get_by_text("reconciled", exact=True)).to_have_count(0)
    expect(stat(page, "Largest payout")).to_have_text("2.82% 2.0000 ETH")  # The pool holds 100 + 0.8 − 30.
    expect(stat(page, "one month in a hundred")).to_contain_text("%")
    expect(page.locator("#risk")).to_contain_text("The result ends outside the band")
    band = page.get_by_role("img", name="the band that chance allows").locator("polygon")
    expect(band).to_have_count(0)  # Day by day, it would show a reader where the open bug is.
    page.goto("/pools")
    expect(rows(page, "Pools")).to_contain_text("30.0000 lost, as in a theft")
    assert [row["pool_balance_loss"] for row in site.project.json("pools")] == [str(-30 * 10**18)]

    page = visit(site.url, site.pool)
    expect(page.get_by_role("img", name="the band that chance allows").locator("polygon")).to_have_count(1)


def test_the_worst_drawdown_is_the_deepest_point_of_its_chart(visit, site):
    page = visit(site.url, f"{site.pool}?to=2026-01-09")
    expect(stat(page, "Worst drawdown")).to_have_text(
        "0.92%"
    )  # The first win: 2 paid, less the stake and a fee of 0.08.
    page.get_by_text("Figures over time").click()
    assert max(rows(page, "Figures over time").locator("[data-name=Drawdown]").all_inner_texts()) == "0.92%"
    expect(page.get_by_text("Loss:")).to_have_count(0)
    expect(page.locator("#risk")).to_contain_text("The result ends inside the band")
    assert site.project.json("pools", "--to", "2026-01-09")[0]["worst_drawdown"] == "0.0092"


def test_two_hours_give_no_yearly_rate(visit, site):
    page = visit(site.url, f"{site.pool}?to=2026-01-01T02:00Z")
    expect(stat(page, "Fee APR")).to_have_text("– needs a day of history")
    [row] = site.project.json("pools", "--to", "2026-01-01T02:00Z")
    assert (row["fee_apr"], row["realised_apr"], row["bets"]) == (None, None, 2)


def test_the_overview_leads_from_each_reason_to_its_bets(visit, site):
    page = visit(site.url, "/")
    expect(page.get_by_role("main")).to_contain_text("0% of settled bets passed all three checks: 0 of 22")
    reason = rows(page, "Why bets did not pass all three checks")
    expect(reason).to_have_text(re.compile(r"check_transfers is false\s*Flipper on test\s*20"))
    reason.get_by_role("link").click()
    expect(rows(page, "Bets")).to_have_count(20)


def test_changes_lists_configured_rates_and_names_the_games_that_it_cannot_see(visit, site):
    page = visit(site.url, "/findings?only=changes")
    expect(page.get_by_text("cannot see a change to the rates of Flipper on test")).to_be_visible()
    expect(page.get_by_role("listitem").filter(has_text="lp_fee_bps (configured)")).to_contain_text("became 400")
    result = site.project.run("changes")
    assert ("lp_fee_bps (configured): none → 400" in result.out, "rates of Flipper" in result.err) == (True, True)


def test_the_odds_of_a_configured_game_use_its_fees(visit, site):
    expect(stat(visit(site.url, "/odds?game=flipper"), "Multiplier after fees")).to_have_text("1.9×")
    assert site.project.json("odds", "flipper")["net_multiplier"] == "1.9"


@pytest.mark.parametrize("path", ["/?", "/pools?", "/bets?", "/findings?", f"/lp?address={ALICE}&"])
def test_each_page_cuts_any_dates_to_the_data_and_says_which_it_shows(visit, site, path):
    page = visit(site.url, f"{path}from=1999-01-01&to=2099-12-31")
    expect(page.get_by_role("main")).to_contain_text(re.compile(r"Showing 1 Jan 2026, [^.]* to 13 Jan 2026"))


def test_dates_stay_in_the_links_between_pools_and_statements(visit, site):
    dates = "from=2026-01-03&to=2026-01-05"
    page = visit(site.url, f"/?{dates}")
    rows(page, "Pools").get_by_role("link").click()
    rows(page, "Holders").get_by_role("link").click()
    expect(page).to_have_url(f"/lp?address={ALICE}&{dates}")
    page.get_by_role("link", name="ETH pool").click()
    expect(page).to_have_url(f"{site.pool}?{dates}")


def test_a_withheld_statement_says_so_on_its_page_and_in_each_file(visit, site):
    query = f"address={ALICE}&from=2026-01-03&to=2026-01-05"
    page = visit(site.url, f"/lp?{query}", READ_TOKEN)
    expect(rows(page, "Statement").filter(has_text="Fee income")).to_have_text("+Fee incomewithheld")
    files = {
        name: page.request.get(f"/lp/download?{query}&format={name}").text() for name in ("csv", "journal", "koinly")
    }
    assert [name for name, text in files.items() if "withheld" not in text] == []
    assert [row["fee_income"] for row in csv.DictReader(io.StringIO(files["csv"]))] == ["withheld"]


def test_a_printed_statement_has_its_address_beside_its_figures(visit, site):
    page = visit(site.url, f"/lp?address={ALICE}")
    address = page.locator(".statements section").get_by_text(ALICE)
    expect(address).to_be_hidden()
    page.emulate_media(media="print")
    expect(address).to_be_visible()


def test_an_incident_leads_with_the_players_whole_loss_and_the_game(visit, site):
    headline = "Players lost 0.7500 ETH and 8.0000 GOLD at Flipper"
    expect(visit(site.url, f"/incidents/{site.incidents['refund']}").get_by_role("heading", level=1)).to_have_text(
        headline
    )
    [incident] = [row for row in site.project.json("incidents") if row["kind"] == "refund"]
    assert incident["summary"].startswith(headline)


def test_a_refund_is_listed_with_its_stake_and_what_came_back(visit, site):
    row = rows(visit(site.url, f"/bets?player={BOB}"), "Bets")
    expect(row.locator("[data-name=Stake]")).to_have_text("1.0000 ETH")
    expect(row.locator("[data-name=Paid]")).to_contain_text("0.2500 ETH")


def test_search_takes_a_hash_among_words(visit, site):
    page = visit(site.url, "/")
    search(page, f"0x{'ab' * 20} says: my bet was {site.tx_hash}. Please look")
    expect(page).to_have_url(f"/bets/{site.tx_hash}")


def test_an_incident_is_resolved_once_and_links_to_its_return(visit, project, chain):
    yolo = Yolo(chain, games=(Flipper,))
    with Node(chain) as node:
        yolo.refund(yolo.place(Flipper(), ETH), 1)
        project.follow(chain, node).json("sync")
        page = visit(project.start("serve").url, "/incidents/1")
        project.json("resolve", 1, "--note", "By a colleague.")
        page.get_by_label("Note").fill("Mine.")
        page.get_by_role("button", name="Resolve").click()
        expect(page.get_by_role("alert").filter(has_text="already resolved")).to_be_visible()
        expect(page.get_by_label("Note")).to_have_value("Mine.")
        assert [entry["note"] for entry in project.json("incidents")[0]["notes"]] == ["By a colleague."]
        yolo.refund(yolo.place(Flipper(), ETH), 2)
        project.json("sync")
    page.goto("/incidents/1")
    page.get_by_role("link", name="incident 2").click()
    expect(page).to_have_url("/incidents/2")


def test_vault777_shows_whole_shares_and_real_bets_to_price(visit, project):
    page = visit(served(project, "vault777").url, "/pools")
    rows(page, "Pools").get_by_role("link", name="USDC").click()
    expect(stat(page, "Share price")).to_have_text("1.0000 USDC")
    expect(rows(page, "Holders").locator("[data-name=Shares]").first).to_have_text("30,000.00")
    expect(page.get_by_text("holders do not bear the bets")).to_be_visible()
    page.goto("/odds?game=rules.py:CoinFlip")
    page.get_by_label("Stake, in tokens").fill("1")
    page.get_by_role("button", name="Calculate").click()
    expect(stat(page, "Multiplier before fees")).to_have_text("1.98×")
    terms = "--numBets", "1", "--stopGain", "1e30", "--stopLoss", "1e30", "--isHeads", "true"
    assert project.json("odds", "CoinFlip", "--stake", "1", *terms)["expected_value"] == "-0.01"
    page.goto(
        page.get_by_role("navigation", name="This casino’s games")
        .get_by_role("link", name="Dice")
        .get_attribute("href")
    )
    other = page.get_by_role("navigation", name="Recent bets").get_by_role("link").nth(1)
    stake, multiplier = re.fullmatch(r"([\d,.]+) .* for (.*)", other.inner_text()).groups()
    other.click()
    expect(stat(page, "Multiplier before fees")).to_have_text(multiplier)
    assert float(page.get_by_label("Stake, in tokens").input_value()) == pytest.approx(float(stake), rel=0.01)


def test_a_rule_files_stake_is_in_tokens(visit, project):
    rule = ROOT / "countroom" / "devnet" / "contracts" / "dice_rule.py"
    chain = Chain()
    chain.deploy(address_of("dice"), f"{rule}:Dice")
    with Node(chain) as node:
        project.follow(chain, node)
    page = visit(project.start("serve").url, "/odds?chance=60&stake=1")
    expect(stat(page, "Multiplier after fees")).to_have_text("1.6333×")
    expect(stat(page, "Expected value")).to_have_text("−2.00%")


@pytest.mark.parametrize("ends", [["--include-unfinalized"], ["--include-unfinalized", "--to-block", "{before_head}"]])
def test_a_known_theft_stays_in_a_statement_whose_end_has_no_reading(project, ends):
    chain = Chain(head=0, genesis_time=NEW_YEAR, finality_depth=50)
    pool = Pool(chain)
    pool.deposit(ALICE, 100 * ETH)
    yolo = Yolo(chain, games=(Flipper,), pools=[pool])
    chain.mine(100)
    pool.steal(30 * ETH)
    yolo.settle(yolo.place(Flipper(), ETH), [False])
    chain.mine(5)
    with Node(chain) as node:
        project.follow(chain, node).json("sync")
    project.sql("DELETE FROM readings WHERE block_number > 100")
    [entry] = project.json("statement", ALICE, *(each.format(before_head=chain.head - 1) for each in ends))["pools"]
    assert (entry["closing_value"], entry["other"], entry["pool_balance_loss"]) == (
        str(71 * ETH),
        str(-30 * ETH),
        str(-30 * ETH),
    )
