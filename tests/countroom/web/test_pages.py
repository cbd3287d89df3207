"""The operator's and the LP's questions, answered in Chromium with scripts on, on a desktop and on a phone."""

import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.browsing import browser, open_page, screen  # noqa: F401
from tests.harness import OPS_TOKEN, READ_TOKEN, Project
from tests.own_casino import log
from tests.scripted.abi import ZERO_ADDRESS, address_of
from tests.scripted.chain import Chain
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.scripted.yolo import Yolo
from tests.scripted.yolo_games import Flipper, Quantum

# ruff: noqa: F811  # Fixtures are imported, and then named as parameters.

ETH, DAY = 10**18, 86_400
ALICE, BOB, CAROL, DAVE = map(address_of, ("alice", "bob", "carol", "dave"))
OWNED = "event OwnershipTransferred(address indexed previous, address indexed owner)"


@pytest.fixture(scope="module")
def site(postgres, tmp_path_factory):
    """From 1 January 2026. Most bets are in ETH, and all of the last month's are in GOLD."""
    chain = Chain(head=0, genesis_time=1_767_225_600)
    eth, gold, *idle = pools = [
        Pool(chain),
        *(Pool(chain, chain.deploy_token(name)) for name in ("GOLD", "TIN", "ZINC")),
    ]
    for pool in pools:
        pool.deposit(ALICE, 25 * ETH)
        pool.deposit(BOB, 75 * ETH)
    yolo = Yolo(chain, games=(Flipper, Quantum), pools=pools)
    flipper = yolo.addresses[Flipper]
    # The ETH pool goes from 100 to 110, and then to 100.2: a win of 10 pays 19.6, and 0.2 goes to the protocol.
    for won in (False, True):
        chain.mine(1, seconds=DAY)
        yolo.settle(yolo.place(Flipper(), 10 * ETH, player=CAROL), [won])
    chain.mine(1, seconds=DAY)
    for _ in range(26):
        yolo.refund(yolo.place(Quantum(), player=ALICE))
    short = yolo.refund(yolo.place(Flipper(), ETH, player=CAROL), ETH // 4)
    chain.emit(log(OWNED, ALICE, BOB, at=flipper))
    chain.mine(1, seconds=60 * DAY)
    with chain.transaction() as placing:
        bet = yolo.place(Flipper(), ETH, 3, player=DAVE, currency=gold.currency)
    stopped = yolo.settle(bet, [False, False, True], "stop_rule")
    yolo.place(Flipper(), 2 * ETH, player=CAROL)
    idle[0].deposit(DAVE, ETH)
    deposit = chain.transactions[-1]
    postgres.execute("CREATE DATABASE pages TEMPLATE migrated")
    project = Project(tmp_path_factory.mktemp("pages") / "project", postgres.url_of("pages"))
    with Node(chain) as node:
        project.follow(chain, node, end_block=chain.head).json("sync")
    yield SimpleNamespace(
        url=project.start("serve").url,
        incidents={row["kind"]: row["id"] for row in project.json("incidents")},
        pool=f"/pools/test/{eth.address}/{ZERO_ADDRESS}",
        eth=eth.address,
        flipper=flipper,
        placing=placing.hash,
        stopped=stopped.tx_hash,
        short=short.hash,
        deposit=deposit.hash,
    )
    project.stop_daemons()
    postgres.execute("DROP DATABASE pages WITH (FORCE)")


@pytest.fixture
def page(open_page, site, screen):
    page = open_page(site.url, viewport=screen)
    page.goto(f"/sign-in?token={OPS_TOKEN}")
    return page


def search(page, text):
    with page.expect_navigation():
        page.get_by_role("searchbox").fill(text)
        page.keyboard.press("Enter")


def rows(page, name):
    return page.get_by_role("region", name=name).locator("tbody tr")


def stat(page, name):
    return page.locator(".stats div").filter(has=page.get_by_text(name, exact=True)).get_by_role("definition")


def test_one_box_finds_a_hash_a_wallet_a_contract_and_an_incident(page, site):
    for typed, path in {
        f" {site.stopped.upper()} ": f"/bets/{site.stopped}",
        f"https://explorer.test/tx/{site.short}#logs": f"/bets/{site.short}",
        CAROL: f"/players/{CAROL}",
        BOB[2:]: f"/lp?address={BOB}",
        site.flipper: f"/contracts/{site.flipper}",
        "#2": "/incidents/2",
    }.items():
        search(page, typed)
        expect(page).to_have_url(path)
    search(page, ALICE)
    expect(page.get_by_role("listitem").get_by_role("link")).to_have_text(["Player", "Liquidity provider"])


def test_a_readers_search_says_nothing_of_bets(page, site):
    page.goto(f"/sign-in?token={READ_TOKEN}")
    for typed, heading in {
        site.eth: "ETH pool",
        ALICE: "Liquidity provider’s statement",
        CAROL: "Nothing is known of this address",
        site.stopped: "Not allowed",
        "0x" + "00" * 32: "Not allowed",
        "1": "Not allowed",
    }.items():
        search(page, typed)
        expect(page.get_by_role("heading", level=1)).to_have_text(heading)


def test_the_list_of_bets_leads_to_a_players_page(page):
    page.get_by_role("link", name="Bets", exact=True).click()
    expect(rows(page, "Bets")).to_have_count(25)
    page.get_by_role("link", name="Older").click()
    expect(rows(page, "Bets")).to_have_count(6)
    page.get_by_label("Status").select_option("pending")
    page.get_by_role("button", name="Filter").click()
    expect(rows(page, "Bets")).to_contain_text(["2.0000 ETH"])
    page.locator(f"a[href='/players/{CAROL}']").click()
    expect(rows(page, "Bets").locator(".badge")).to_have_text(["pending", "mismatched", "verified", "verified"])
    totals = ["3", "20.0000", "19.6000", "19.6000", "0.7500", "−0.4000", "0", "1", "0"]
    expect(rows(page, "Totals").get_by_role("cell")).to_have_text(totals)


def test_a_bet_has_one_page_that_marks_what_is_wrong(page, site):
    shown = []
    for tx_hash in site.placing, site.stopped:
        page.goto(f"/bets/{tx_hash}")
        shown.append(page.get_by_role("main").inner_text())
    assert shown[0] == shown[1]
    checks = page.get_by_role("group", name="The three checks").get_by_role("heading")
    expect(checks).to_have_text(["Draw unchecked", "Amounts failed", "Cash unchecked"])
    expect(rows(page, "Rounds").locator(".verdict")).to_contain_text(["agrees", "ended with no stop reached"])
    page.goto(f"/bets/{site.short}")
    expect(rows(page, "Totals").get_by_role("cell")).to_contain_text(["1.00", "0.25", "refunded 0.2500 ETH where"])
    page.goto(f"/bets/{site.deposit}")
    expect(page.get_by_role("main")).to_contain_text("Deposits: 1 TIN in the TIN pool")


def test_an_incident_leads_with_the_loss_its_state_and_the_next_step(page, site):
    page.goto(f"/incidents/{site.incidents['refund']}")
    expect(page.get_by_role("heading", level=1)).to_have_text("The player lost 0.7500 ETH at Flipper")
    for words in ("It has gone quiet.", "repay the player"):
        expect(page.get_by_text(words)).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("main")).to_contain_text(re.compile("Latest changes to this contract.*owner", re.DOTALL))
    page.locator(f"a[href='/players/{CAROL}']").first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Player")


def test_changes_stand_among_the_findings_in_order_of_time(page):
    page.goto("/findings")
    kinds = page.locator(".kind b")
    assert kinds.all_inner_texts() in (
        ["stop_rule", *two, "refund"] for two in (("admin", "owner"), ("owner", "admin"))
    )
    page.get_by_role("link", name="Changes only").click()
    expect(kinds).to_have_text(["owner"])


def test_the_overview_counts_the_three_checks_and_keeps_its_currency(page):
    counts = ["0 passed0 failed4 unchecked", "2 passed2 failed0 unchecked", "0 passed0 failed4 unchecked"]
    expect(page.get_by_role("group", name="The three checks").locator(".meta")).to_have_text(counts)
    currency = page.get_by_role("navigation", name="Currency").locator("[aria-current]")
    for chosen, bets in ("ETH", "3"), ("GOLD", "1"):
        if chosen == "GOLD":
            page.get_by_role("navigation", name="Currency").get_by_text(chosen).click()
        for period in ("30 days", "All time"):
            page.get_by_role("link", name=period).click()
            expect(currency).to_have_text(chosen)
        expect(stat(page, "Bets")).to_have_text(bets)


def test_pools_compare_over_one_period_and_each_leads_to_its_holders(page, site):
    page.get_by_role("link", name="Pools", exact=True).click()
    expect(page.get_by_role("img", name="Each pool’s return").locator("polyline")).to_have_count(4)
    for name in ("From", "To"):
        page.get_by_label(name, exact=True).fill("2026-01-03")
    page.get_by_role("button", name="Show").click()
    figures = ["100.2000", "1.0020", "0.2000", "−10.0000", "66.36%", "−8.91%", "8.91%"]  # 0.2 ÷ 110 × 365; 9.8 ÷ 110.
    expect(rows(page, "Pools").filter(has_text="ETH").get_by_role("cell")).to_have_text(figures)

    page.get_by_role("link", name="ETH", exact=True).click()
    expect(stat(page, "Return")).to_have_text("−8.91%")
    page.get_by_role("link", name="All time").click()
    expect(stat(page, "Return")).to_have_text("0.20%")
    for name, lines in ("The share price", 1), ("The fall from", 1), ("fee income and luck", 2):
        expect(page.get_by_role("img", name=name).locator("polyline")).to_have_count(lines)
    page.get_by_text("Figures over time").click()
    day = rows(page, "Figures over time").filter(has_text=re.compile(r"\b4 Jan"))
    expect(day.get_by_role("cell")).to_have_text(["1.0020", "0.20%", "8.91%", "0.2000", "0.0000"])
    expect(rows(page, "Holders").get_by_role("cell")).to_have_text(
        ["75.00%", "75.0000", "75.1500 ETH", "25.00%", "25.0000", "25.0500 ETH"]
    )
    rows(page, "Holders").get_by_role("link").first.click()
    expect(page).to_have_url(f"/lp?address={BOB}")


def test_a_young_pools_curve_follows_its_bets(open_page, project):
    chain = Chain()
    yolo = Yolo(chain, pools=[pool := Pool(chain)])
    pool.deposit(ALICE, 100 * ETH)
    for won in (False, False, True):
        yolo.settle(yolo.place(Flipper(), 10 * ETH), [won])
    with Node(chain) as node:
        project.follow(chain, node).json("sync")
    page = open_page(project.start("serve", "public_reports = true").url)
    page.goto(f"/pools/test/{pool.address}/{ZERO_ADDRESS}")
    expect(page.locator("td[data-name='Share price']")).to_have_text(["–", "1.1000", "1.2000", "1.1020"])


def test_a_reader_cannot_date_a_live_bug_from_a_pools_page(page, site):
    page.goto(f"/sign-in?token={READ_TOKEN}")
    page.goto(f"{site.pool}?from=2026-01-03&to=2026-01-03")
    expect(stat(page, "Fee APR")).to_have_text("–")
    expect(page.get_by_role("main")).not_to_contain_text("Settlement errors")
    page.goto(site.pool)
    expect(page.get_by_role("img", name="fee income and luck")).to_have_count(0)
    for name in "Luck", "Fee income":  # The last row has the totals of all time, which date nothing.
        assert set(page.locator(f"td[data-name='{name}']").all_text_contents()[:-1]) == {"–"}


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_a_statement_prints_on_one_page_with_its_address_and_dates(open_page, site, paper):
    page = open_page(site.url)
    page.goto(f"/sign-in?token={READ_TOKEN}")
    page.emulate_media(media="print")
    for holder, pool_count in (DAVE, 1), (ALICE, 4):
        page.goto(f"/lp?address={holder}")
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1
        printed = page.get_by_role("main").inner_text().lower()
        assert holder in printed
        assert len(re.findall(r"1 jan 2026, 00:00 utc to 5 mar 2026", printed)) == pool_count


def test_every_figure_is_on_the_screen_or_behind_a_sign(page, site, screen):
    paths = ["/", "/incidents", "/incidents/1", "/findings", "/bets", f"/players/{CAROL}", f"/contracts/{site.flipper}"]
    paths += [f"/bets/{site.stopped}", f"/bets/{site.short}", "/pools", site.pool, "/lp", f"/lp?address={ALICE}"]
    cut_off = "all => all.filter(each => each.scrollWidth > each.clientWidth).map(each => each.ariaLabel)"
    for path in (*paths, "/odds?game=laserblast", "/odds?game=dontfallin"):
        page.goto(path)
        page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == screen["width"], path
        assert page.locator("td").count() == page.locator("td:visible").count(), path
        has_sign = page.get_by_text("Swipe sideways").is_visible()
        assert page.locator(".scroll").evaluate_all(cut_off) == ["Heat map by mines and tiles"] * has_sign, path
