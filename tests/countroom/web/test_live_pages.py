"""Pages that keep up by themselves, and forms that lose nothing. The browser's clock is ours to wind on."""

from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.browsing import browser, open_page, screen  # noqa: F401
from tests.harness import OPS_TOKEN
from tests.on_call import Table
from tests.scripted.node import Node

# ruff: noqa: F811  # Fixtures are imported, and then named as parameters.

NOTE = "Paused by 👩‍💻 <b>on call</b>"


@pytest.fixture
def site(project):
    table = Table()
    table.win()
    with Node(table.chain) as node:
        project.follow(table.chain, node).json("sync")
        server = project.start("serve")

        def overpay():
            table.win("multiplier")
            project.json("sync")

        yield SimpleNamespace(server=server, overpay=overpay)


@pytest.fixture
def page(open_page, site, screen):
    page = open_page(site.server.url, viewport=screen)
    page.clock.install()
    page.goto(f"/sign-in?token={OPS_TOKEN}")
    return page


def refresh(page):
    page.clock.fast_forward(5_000)


def notes(project):
    return [(entry["state"], entry["note"]) for entry in project.json("incidents")[0]["notes"]]


def test_pages_update_in_place_and_say_when_the_server_is_lost(page, site):
    headline = page.get_by_role("heading", level=1)
    expect(headline).to_have_text("Current, and every amount is as due")
    expect(page.locator("#age")).to_contain_text("s ago")
    page.get_by_text("Figures by day").click()
    page.get_by_role("searchbox").fill("half typed")
    site.overpay()
    refresh(page)
    expect(headline).to_have_text("1 incident needs attention")
    expect(page.get_by_role("region", name="Volume and fees by day")).to_be_visible()
    expect(page.get_by_role("searchbox")).to_have_value("half typed")
    expect(page.get_by_role("searchbox")).to_be_focused()

    for count, (path, words) in enumerate((("/incidents", "findings at"), ("/incidents/1", "findings is of")), 2):
        page.goto(path)
        site.overpay()
        refresh(page)
        expect(page.get_by_role("main")).to_contain_text(f"{count} multiplier {words}" if count == 2 else f"3 {words}")
    page.goto("/findings")
    site.overpay()
    refresh(page)
    expect(page.get_by_role("listitem")).to_have_count(4)

    site.server.kill()
    page.clock.fast_forward(180_000)
    expect(page.get_by_role("alert")).to_have_text("Lost the server.")
    expect(page.locator("#lost")).to_contain_text("from 3 min ago")
    expect(page.locator("#lost")).to_be_in_viewport()
    assert page.title().startswith("Out of date")


def test_a_page_says_why_it_cannot_update_and_recovers(page, project):
    page.goto("/findings")
    project.sql("UPDATE segments SET rules_hash = 'other'")
    refresh(page)
    expect(page.get_by_role("alert")).to_contain_text("verdicts for test are stale")
    page.reload()
    project.sql("UPDATE segments SET rules_hash = (SELECT rules_hash FROM chains WHERE id = chain)")
    refresh(page)
    expect(page.get_by_role("heading", name="No findings")).to_be_visible()

    page.route("**/findings", lambda _: None)  # A server that never answers.
    refresh(page)
    page.clock.run_for(9_000)
    expect(page.get_by_role("alert")).to_have_text("Lost the server.")
    page.unroute_all()
    refresh(page)
    expect(page.locator("#lost")).to_be_hidden()
    page.context.clear_cookies()
    refresh(page)
    expect(page.get_by_role("alert")).to_contain_text("signed out")


def test_edited_rules_are_announced_until_they_are_applied(page, project, site):
    headline, config = page.get_by_role("heading", level=1), site.server.config
    for each in project.config, config:
        each.write_text(
            each.read_text().replace('"yolo.flipper"', '"yolo.flipper"\nrules = [{ protocol_fee_bps = 50 }]')
        )
    refresh(page)
    expect(headline).to_have_text("Verdicts are waiting to be derived again")
    restarted = page.context.new_page()
    restarted.goto(project.start("serve").url)
    expect(restarted.get_by_role("heading", level=1)).to_have_text("Verdicts are being derived again")
    restarted.close()
    project.json("reverify")
    refresh(page)
    expect(headline).to_have_text("1 incident needs attention")


def test_a_second_press_sends_nothing(page, project, site):
    site.overpay()
    page.goto("/incidents/1")
    page.get_by_label("Note").fill(NOTE)
    sent = []
    page.route("**/incidents/1", lambda route: sent.append(route.fetch().status) or route.fulfill(status=204))
    for _ in range(2):  # The page stays, as it does while a slow server thinks.
        page.get_by_role("button", name="Acknowledge").click()
    page.unroute_all(behavior="wait")
    page.reload()
    expect(page.locator("blockquote")).to_have_text([NOTE])
    assert (sent, notes(project)) == ([200], [("acknowledged", NOTE)])


def test_a_refused_form_keeps_its_note(page, project, site, postgres):
    def send(words):
        with page.expect_navigation():
            page.get_by_role("button", name="Acknowledge").click()
        expect(page.get_by_role("main")).to_contain_text(words)
        expect(page.get_by_label("Note")).to_have_value(NOTE)

    site.overpay()
    page.goto("/incidents/1")
    page.get_by_label("Note").fill(NOTE)
    page.request.get(f"/sign-in?token={OPS_TOKEN}")  # As in another tab.
    send("out of date")

    [(name,)] = project.sql("SELECT current_database()")
    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    postgres.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [name])
    send("database cannot be reached")
    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")

    page.context.clear_cookies()
    send("sign-in had lapsed")
    page.get_by_label("Token").fill(OPS_TOKEN)
    page.keyboard.press("Enter")
    assert notes(project) == []
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator("blockquote")).to_have_text([NOTE])
