"""The dashboard as people use it: journeys in Chromium with scripts off, and the rules of access over plain HTTP."""

import csv
import http.client
import re
import threading
from decimal import Decimal
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from countroom.web import charts, visitor
from tests.browsing import browser, open_page  # noqa: F401
from tests.harness import OPS_TOKEN, READ_TOKEN, Project, Response
from tests.scripted.abi import address_of
from tests.scripted.chain import Chain
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.scripted.yolo import Yolo
from tests.scripted.yolo_games import Flipper, Quantum

# ruff: noqa: F811  # Fixtures are imported, and then named as parameters.

ETHER = 10**18
ALICE, BOB = address_of("alice"), address_of("bob")
SCRIPT, FORMULA = "<script>alert(1)</script>", "=1+1"
OPERATORS_PAGES = ("/incidents", "/incidents/1", "/findings", "/bets", "/bets/0x" + "00" * 32)
OPERATORS_PAGES += (f"/players/{ALICE}", f"/contracts/{ALICE}")
READERS_PAGES = (
    "/",
    "/?span=all",
    "/pools",
    "/pools?span=30d",
    "/search",
    "/lp",
    f"/lp?address={ALICE}",
    f"/lp/download?address={ALICE}",
)


@pytest.fixture(scope="module")
def site(postgres, tmp_path_factory):
    """100 days of play in three pools: 30 overpaid flips in ETH, and a wrong fee in each token with a hostile name."""
    chain = Chain()
    pools = [Pool(chain), *(Pool(chain, chain.deploy_token(symbol)) for symbol in (SCRIPT, FORMULA))]
    for pool in pools:
        pool.deposit(ALICE, 100 * ETHER)
        pool.deposit(BOB, 300 * ETHER)
    casino = Yolo(chain, games=(Flipper, Quantum), pools=pools)
    for _ in range(10):
        casino.play(5)
        chain.mine(1, seconds=10 * 86_400)
    for _ in range(30):
        overpaid = casino.settle(casino.place(Flipper(True), ETHER // 10, 2), [True, False], "multiplier")
    for pool, fault in zip(pools[1:], ("fee_total", "fee_split"), strict=True):
        hostile = casino.settle(casino.place(Flipper(True), currency=pool.currency), [True], fault)
    postgres.execute("CREATE DATABASE dashboard TEMPLATE migrated")
    project = Project(tmp_path_factory.mktemp("dashboard") / "project", postgres.url_of("dashboard"))
    with Node(chain) as node:
        project.follow(chain, node, end_block=chain.head).json("sync")
    yield SimpleNamespace(
        project=project,
        url=project.start("serve").url,
        pool=pools[0],
        incidents={row["kind"]: f"/incidents/{row['id']}" for row in project.json("incidents")},
        overpaid=f"/bets/{overpaid.transaction.hash}",
        hostile=f"/bets/{hostile.transaction.hash}",
    )
    project.stop_daemons()
    postgres.execute("DROP DATABASE dashboard WITH (FORCE)")


@pytest.fixture
def page(open_page, site):
    return open_page(site.url, java_script_enabled=False)


def visit(url, path, cookie="", form=None, **headers):
    """Follows no redirect. With a form, it is a POST."""
    headers = {"Accept": "text/html", "Cookie": cookie, "Content-Type": "application/x-www-form-urlencoded"} | {
        name.replace("_", "-"): value for name, value in headers.items()
    }
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)
    connection.request("GET" if form is None else "POST", path, urlencode(form or {}), headers)
    reply = connection.getresponse()
    response = Response(reply.status, reply.headers, reply.read().decode())
    connection.close()
    return response


def cookie_for(url, token):
    return visit(url, f"/sign-in?token={token}").headers["Set-Cookie"].partition(";")[0]


def amount_in(row):
    return Decimal(row.get_by_role("cell").last.inner_text().replace(",", "").replace("−", "-"))


def download(page, name):
    with page.expect_download() as started:
        page.get_by_role("link", name=name).click()
    return list(csv.DictReader(started.value.path().read_text().splitlines()))


def test_an_operator_follows_an_alert_to_the_arithmetic_and_acknowledges(page, site):
    page.goto(site.incidents["multiplier"])
    page.get_by_label("Token").fill("a guess")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not a token")
    page.get_by_label("Token").fill(OPS_TOKEN)
    page.keyboard.press("Enter")
    expect(page).to_have_url(site.incidents["multiplier"])

    page.locator(f"a[href='{site.overpaid}']").click()
    rounds = page.get_by_role("region", name="Rounds").locator("tbody tr")
    # 0.1 ETH at 2×, less 2% in fees, where the contract paid 2.2×.
    expect(rounds.first.get_by_role("cell")).to_have_text(["1", "2×", "0.1960", "0.2156", "overpaid"])
    expect(rounds.last).to_contain_text("agrees")

    page.go_back()
    page.get_by_label("Note").fill("Paused <b>Flipper</b>.")
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator("blockquote")).to_have_text("Paused <b>Flipper</b>.")
    page.get_by_role("button", name="Resolve").click()
    expect(page.get_by_label("Note")).to_have_count(0)
    [stored] = [row for row in site.project.json("incidents") if row["kind"] == "multiplier"]
    assert [entry["state"] for entry in stored["notes"]] == ["acknowledged", "resolved"]


def test_the_sign_in_link_opens_the_overview_by_keyboard_until_sign_out(page):
    page.goto(f"/sign-in?token={OPS_TOKEN}")
    expect(page).to_have_url("/")
    expect(page.get_by_role("main")).to_contain_text("0% of settled bets passed all three checks: 0 of 82")
    expect(page.get_by_role("heading", level=1)).to_contain_text("need attention")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to content")).to_be_in_viewport()
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Review incidents")).to_be_focused()

    page.get_by_role("link", name="12 months").click()
    expect(page.get_by_role("img", name="wagered each day").locator("rect")).to_have_count(101)  # All that there are.
    page.get_by_role("button", name="Sign out").click()
    page.goto("/")
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")


def test_findings_are_filtered_and_paged(page):
    page.goto(f"/sign-in?token={OPS_TOKEN}&next=/findings")
    page.get_by_label("Kind").select_option("multiplier")
    page.get_by_role("button", name="Filter").click()
    expect(page.get_by_role("listitem")).to_have_count(25)
    page.get_by_role("link", name="Older").click()
    expect(page.get_by_role("listitem")).to_have_count(5)
    page.get_by_label("Player").fill(BOB)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="No findings match")).to_be_visible()


def test_an_lp_reads_an_exact_statement_and_downloads_it(page, site):
    page.goto(f"/sign-in?token={READ_TOKEN}&next=/lp")
    page.get_by_label("Address").fill(f" {ALICE} ")
    page.get_by_label("To", exact=True).fill("2999-01-01")
    page.get_by_role("button", name="Show statement").click()
    rows = page.get_by_role("region", name="Statement").first.get_by_role("row")
    fee_income = amount_in(rows.filter(has_text="Fee income")) * ETHER
    assert fee_income == round(site.pool.statement(ALICE)["fee_income"])
    assert amount_in(rows.filter(has_text="Closing value")) * ETHER == int(site.pool.value(ALICE))
    expect(page.get_by_role("img", name="Fee income comes to")).to_have_count(3)

    journal = download(page, "Download CSV")
    [fees] = [row for row in journal if (row["line"], row["symbol"]) == ("fee_income", "ETH")]
    assert Decimal(fees["amount"]) * ETHER == fee_income
    assert {row["symbol"] for row in journal} == {"ETH", SCRIPT, f"'{FORMULA}"}
    assert {row["Currency"] for row in download(page, "Download for Koinly")} == {"ETH", SCRIPT, f"'{FORMULA}"}
    in_base_units = page.request.get(f"/lp/download?address={ALICE}&format=csv").text().splitlines()
    assert int(next(csv.DictReader(in_base_units))["fee_income"]) == fee_income


def test_a_reader_is_told_when_the_split_of_a_short_period_is_withheld(page):
    for token, count in (READ_TOKEN, 3), (OPS_TOKEN, 0):
        page.goto(f"/sign-in?token={token}")
        page.goto(f"/lp?address={ALICE}&from=2024-05-20")
        expect(page.get_by_text("only for whole calendar months")).to_have_count(count)
        assert ("settlement_errors" in {row["line"] for row in download(page, "Download CSV")}) == (not count)


def test_a_printed_page_names_its_gaps_and_loss_and_its_download_outlasts_new_blocks(page, project):
    chain = Chain(head=0, block_seconds=60, genesis_time=1_769_644_800)  # 29 January 2026.
    chain.mine(10)
    pool = Pool(chain, complete=True)
    pool.deposit(ALICE, 100 * ETHER)
    chain.mine(1_440)
    start_block = chain.head + 1
    pool.deposit(BOB, 100 * ETHER)
    with Node(chain) as node:
        project.follow(chain, node, start_block=start_block).json("sync")
        pool.steal(20 * ETHER)
        project.json("sync")
        pool.earn(2 * ETHER)
        project.json("sync")
        url = project.start("serve").url
        project.json("statement", ALICE, "--to-block", start_block)  # Stores the shares that she began with.
        page.goto(f"{url}/sign-in?token={READ_TOKEN}")
        page.goto(f"{url}/lp?address={ALICE}&from=2026-01-29")
        pool.earn(50 * ETHER)
        pool.deposit(ALICE, ETHER)
        project.json("sync")

    with page.expect_download() as started:
        page.get_by_role("link", name="Download CSV").click()
    assert started.value.suggested_filename == f"journal-{ALICE}-2026-01-30-to-2026-01-30.csv"
    assert [row["amount"] for row in download(page, "Download CSV")] == ["100", "-10", "1", "91"]
    assert [row["Amount"] for row in download(page, "Download for Koinly")] == ["-9"]
    link = page.get_by_role("link", name="Download CSV").get_attribute("href")
    assert page.request.get(url + link.replace("pinned=e", "pinned=f")).status == 400

    page.emulate_media(media="print")
    printed = " ".join(page.get_by_role("main").inner_text().lower().split())
    expected = [ALICE, "dates from 2026-01-29 00:00 utc to 2026-01-30 00:12 utc are missing", "incomplete"]
    expected += ["30 jan 2026, 00:12 utc to 30 jan 2026, 00:14 utc", "gain −9.0000 eth", "return −9.00%"]
    expected += ["as in a theft. your part, 10 eth", "opening value"]
    places = [printed.index(words) for words in expected]
    assert places == sorted(places)
    page.goto(f"{url}/lp?address={ALICE}&to=2026-01-29")
    expect(page.get_by_role("main")).to_contain_text("does not know whether")


def test_a_download_is_refused_once_a_reorg_has_replaced_its_page(page, project):
    chain = Chain()
    chain.finality_depth = 20
    pool = Pool(chain)
    pool.deposit(ALICE, ETHER)
    chain.mine(30)
    pool.deposit(ALICE, ETHER)
    with Node(chain) as node:
        project.follow(chain, node).json("sync")
        url = project.start("serve").url
        page.goto(f"{url}/sign-in?token={READ_TOKEN}")
        page.goto(f"{url}/lp?address={ALICE}&include_unfinalized=on")
        chain.reorg(1)
        chain.mine(2)
        project.json("sync")
    page.get_by_role("link", name="Download CSV").click()
    expect(page.get_by_role("alert")).to_contain_text("Reload the statement")


def test_anyone_can_use_the_calculator(page):
    page.goto("/odds")
    expect(page.get_by_role("heading", level=1)).to_have_text("Odds of Flipper")
    page.get_by_role("link", name="Don't Fall In").click()
    # 3 mines and 5 tiles, and then 2% in fees.
    expect(page.get_by_role("term").nth(1)).to_have_text("Multiplier before fees")
    expect(page.get_by_role("definition").nth(1)).to_have_text("2.0175×")
    expect(page.get_by_role("term").nth(2)).to_have_text("Multiplier after fees")
    expect(page.get_by_role("definition").nth(2)).to_contain_text("1.977")
    board = page.get_by_role("region", name="Heat map")
    expect(board.locator("a")).to_have_count(300)
    board.locator("a").last.click()
    expect(page.get_by_role("definition").first).to_have_text("4.00%")  # One safe tile in 25.
    page.get_by_label("Tiles to reveal").fill("2")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("“Tiles to reveal” is '2'")
    page.get_by_role("link", name="LaserBlast").click()
    expect(page.get_by_role("img", name="chance").locator("rect")).to_have_count(13)


def test_a_form_on_another_port_cannot_resolve_an_incident(page, site, tmp_path):
    """To SameSite that is the same site, so the browser does send the cookie."""
    incident = site.incidents["fee_total"]
    form = f'<form method="post" action="{site.url}{incident}"><button name="action" value="resolve">Win</button>'
    (tmp_path / "index.html").write_text(form)
    page.goto(f"/sign-in?token={OPS_TOKEN}")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as other:
        threading.Thread(target=other.handle_request, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
    page.get_by_role("button").click()
    expect(page.get_by_role("alert")).to_contain_text("did not come from this dashboard")
    assert site.project.sql("SELECT state FROM incidents WHERE kind = 'fee_total'") == [("open",)]


def test_a_form_needs_its_own_visitors_key_and_our_origin(site):
    cookie, other = (cookie_for(site.url, OPS_TOKEN) for _ in range(2))
    key, others_key = (
        re.search(r'"form_key" value="(\w+)"', visit(site.url, "/odds", c).text)[1] for c in (cookie, other)
    )
    post = partial(visit, site.url, site.incidents["fee_split"], cookie)
    form = {"action": "acknowledge", "form_key": key}
    assert [post(form | {"form_key": wrong}).status for wrong in ("", "é", others_key)] == [403] * 3
    for foreign in ({"Origin": "http://elsewhere.test"}, {"Origin": "null"}, {"Sec_Fetch_Site": "cross-site"}):
        assert post(form, **foreign).status == 403
        assert visit(site.url, "/sign-in", form={"token": OPS_TOKEN}, **foreign).status == 403
    assert visit(site.url, "/sign-out", cookie, {}).status == 403
    assert site.project.sql("SELECT state FROM incidents WHERE kind = 'fee_split'") == [("open",)]

    refused = post(form | {"note": "x" * 2_001})
    assert (refused.status, "x" * 2_001 in refused.text) == (400, True)
    assert post(form, Origin=site.url).status == 303


def test_the_cookie_hides_the_token_and_opens_no_api(site):
    plain, proxied = (
        visit(site.url, f"/sign-in?token={OPS_TOKEN}", X_Forwarded_Proto=scheme).headers["Set-Cookie"]
        for scheme in ("http", "https")
    )
    assert [word in plain for word in (OPS_TOKEN, "HttpOnly", "SameSite=lax", "Secure")] == [False, True, True, False]
    assert "Secure" in proxied
    cookie = plain.partition(";")[0]
    assert visit(site.url, "/api/v1/findings", cookie).status == 401
    assert visit(site.url, "/api/v1/findings", Authorization=f"Bearer {cookie.partition('=')[2]}").status == 401
    assert not {"/", "/lp", "/sign-in"} & visit(site.url, "/openapi.json").json()["paths"].keys()


def test_an_expired_altered_or_foreign_pass_is_no_pass(site, monkeypatch):
    passes = [visitor.new_pass("an older token"), "9" + visitor.new_pass(OPS_TOKEN), OPS_TOKEN]
    monkeypatch.setattr(visitor, "PASS_SECONDS", -1)
    for each in (*passes, visitor.new_pass(OPS_TOKEN)):
        assert visit(site.url, "/", f"{visitor.COOKIE}={each}").status == 303


@pytest.mark.parametrize(
    "wanted", ["//elsewhere.test", "/\\elsewhere.test", "/\t/elsewhere.test", "https://a.test", ""]
)
def test_sign_in_never_leads_to_another_site(site, wanted):
    assert visit(site.url, "/sign-in?" + urlencode({"token": OPS_TOKEN, "next": wanted})).headers["Location"] == "/"


def test_readers_and_the_public_see_no_verdict(site):
    public_url = site.project.start("serve", "public_reports = true").url
    for url, cookie, refusal in ((site.url, cookie_for(site.url, READ_TOKEN), 403), (public_url, "", 303)):
        assert {visit(url, path, cookie).status for path in OPERATORS_PAGES} == {refusal}
        assert visit(url, "/incidents/1", cookie, {"action": "resolve"}).status == refusal
        for path in READERS_PAGES:
            response = visit(url, path, cookie)
            assert response.status == 200
            assert not re.search(r"(?i)incident|finding|mismatched|\bverified|unverifiable|observed", response.text)
    assert {visit(site.url, path).status for path in (*OPERATORS_PAGES, *READERS_PAGES)} == {303}


def test_a_hostile_token_name_stays_text(site):
    cookie = cookie_for(site.url, OPS_TOKEN)
    book = urlencode({"span": "all", "book": f"test:{address_of(SCRIPT)}"})
    for path in (
        f"/?{book}",
        "/incidents",
        site.incidents["fee_total"],
        "/findings",
        f"/lp?address={ALICE}",
        "/bets",
        "/pools",
    ):
        response = visit(site.url, path, cookie)
        assert "&lt;script&gt;alert(1)" in response.text and "<script>" not in response.text, path
        assert response.headers["Content-Security-Policy"].startswith("default-src 'none'")
        assert response.headers["Cache-Control"] == "no-store"
    assert FORMULA in visit(site.url, site.hostile, cookie).text


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/nowhere", 404, "no page at this address"),
        ("/incidents/999", 404, "no incident 999"),
        ("/incidents/first", 400, "valid integer"),
        ("/incidents?state=retracted", 200, "No retracted incidents"),
        ("/bets/0x" + "00" * 32, 404, "No indexed bet"),
        ("/bets/%3Cscript%3E", 400, "not a transaction hash"),
        ("/search?q=%22%3E%3Cscript%3E", 400, "cannot be looked up"),
        ("/search?q=" + address_of("stranger"), 404, "Nothing is known"),
        ("/bets?player=%3Cscript%3E", 400, "not an address"),
        ("/bets?after=x_y_z", 400, "not a page marker"),
        ("/bets?status=pending", 200, "No bets match"),
        (f"/players/{ALICE}", 200, "No bets"),
        (f"/contracts/{ALICE}", 404, "No followed contract"),
        (f"/pools/test/{ALICE}/{BOB}", 404, "No indexed pool"),
        ("/pools?from=soon", 400, "“From” is"),
        ("/pools?from=2999-01-01", 200, "are missing"),
        ("/pools?to=1999-01-01", 200, "No pool is indexed in this period"),
        ("/findings?contract=%3Cscript%3E", 400, "not an address"),
        ("/findings?chain=%00", 400, "no chain"),
        ("/findings?after=x", 400, "not a page marker"),
        ("/lp?address=%22%3E%3Cscript%3E", 400, "not an address"),
        (f"/lp?address={ALICE}&from=soon", 400, "“From” is"),
        (f"/lp?address={ALICE}&from=2999-01-01", 200, "Closing value"),
        (f"/lp?address={ALICE}&to=1999-01-01", 200, "No shares in this period"),
        ("/lp?address=" + address_of("stranger"), 200, "No shares in this period"),
        ("/odds?game=poker", 404, "no game"),
        ("/odds?game=roobet-mines&stake=500&bankroll=9&shade=expected_value", 200, "Top payout"),
        ("/odds?game=weighted&multipliers=0,0,0", 200, "Distribution"),
    ],
)
def test_wrong_and_empty_requests_are_explained(site, path, status, words):
    response = visit(site.url, path, cookie_for(site.url, OPS_TOKEN))
    assert (response.status, response.headers.get_content_type()) == (status, "text/html")
    assert words in response.text and "<script>" not in response.text


def test_every_game_opens_with_a_worked_example(site):
    for path in re.findall(r'href="(/odds\?game=[\w-]+)"', visit(site.url, "/odds").text):
        assert "Kelly fraction" in visit(site.url, path).text, path


def test_stale_verdicts_are_withheld_but_the_incident_can_be_handled(site):
    cookie = cookie_for(site.url, OPS_TOKEN)
    site.project.sql("UPDATE segments SET rules_hash = 'other'")
    try:
        overview, incident, findings = (
            visit(site.url, path, cookie) for path in ("/", site.incidents["fee_total"], "/findings")
        )
    finally:
        site.project.sql("UPDATE segments SET rules_hash = (SELECT rules_hash FROM chains WHERE id = chain)")
    assert all(words in overview.text for words in ("Verdicts are being derived again", "Figures are withheld"))
    assert "were paid exactly" not in overview.text
    assert "Findings are withheld" in incident.text and "Acknowledge" in incident.text
    assert (findings.status, "<code>countroom sync</code>" in findings.text) == (409, True)


def test_an_empty_database_and_a_lost_one_are_explained(project, postgres):
    chain = Chain()
    Yolo(chain)
    with Node(chain) as node:
        url = project.follow(chain, node).start("serve").url
    get = partial(visit, url, cookie=cookie_for(url, OPS_TOKEN))
    assert all(words in get("/").text for words in ("Nothing is indexed yet", "No settled bets", "No pool"))
    assert "No findings" in get("/findings").text

    [(name,)] = project.sql("SELECT current_database()")
    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    postgres.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [name])
    lost = get("/")
    assert (lost.status, "database cannot be reached" in lost.text) == (503, True)
    assert get("/odds").status == 200


def test_charts_are_drawn_to_round_numbers():
    chart = charts.columns(["a", "b"], [1000, 0], [500, 2000])
    assert [label for _, label in chart.grid] == ["0", "500", "1k", "1.5k", "2k"]
    assert [bar.spans for bar in chart.bars] == [[(50, 50), (25, 25)], [(100, 0), (0, 100)]]
    assert charts.running_totals(["a", "b"], [2, -4]).lines == ["0.0,50.0 50.0,0.0 100.0,100.0"]
    assert charts.columns(["a"], [0]).bars[0].spans == [(100, 0)]
