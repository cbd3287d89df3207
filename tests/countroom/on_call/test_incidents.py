"""What an incident tells the person who is paged."""

import json
import re

import pytest

from countroom.on_call.advice import ADVICE
from tests.harness import ROOT, wait_for
from tests.on_call import Inbox, Table
from tests.scripted.betswirl_games import CoinToss
from tests.scripted.chain import Chain
from tests.scripted.full_betswirl import FullBetSwirl
from tests.scripted.node import Node
from tests.scripted.yolo_games import Flipper
from verifier.books.faults import SEVERITY


@pytest.fixture
def table(project):
    table = Table(players=30)
    with Node(table.chain) as node:
        project.follow(table.chain, node)
        yield table


def synced(project):
    project.json("sync")
    [incident] = project.json("incidents")
    return incident


def test_the_runbook_gives_the_advice_of_every_kind_in_the_same_words():
    rows = re.findall(r"^\| `(\w+)` \|.* \| (.*) \|$", (ROOT / "docs" / "runbook.md").read_text(), re.MULTILINE)
    assert dict(rows) == ADVICE
    assert SEVERITY.keys() < ADVICE.keys()


def test_each_player_s_loss_is_apart_and_the_largest_come_first(project, table):
    for number, player in enumerate(table.players, 1):
        for _ in range(2):
            table.refund(table.place(Flipper(), player=player), 10**17 - number * 10**14)
    incident = synced(project)
    assert [(loss["party"], int(loss["amount"])) for loss in incident["losses"]] == [("player", 30 * 31 * 10**14)]
    largest = [(table.players[number - 1], 2 * number * 10**14, "ETH") for number in range(30, 10, -1)]
    assert [(loss["player"], int(loss["amount"]), loss["symbol"]) for loss in incident["losses_by_player"]] == largest
    assert incident["more_losses_by_player"] == 10
    text = project.run("incidents").out
    assert f"{table.players[-1]} lost 0.0060 eth;" in text.lower()
    assert "; and 25 more." in text
    assert "Next: Pause the game if it returns too much." in text


def test_an_incident_is_going_on_until_an_hour_of_blocks_has_no_finding(project, table):
    table.chain.mine(1, 2_000_000_000 - table.chain.blocks.timestamp(table.chain.head))
    table.win("multiplier")
    table.chain.mine(1, 3_599)
    incident = synced(project)
    assert (incident["is_ongoing"], incident["last_finding_at"]) == (True, "2033-05-18T03:33:20Z")
    assert "It is still going on." in project.run("incidents").out
    table.chain.mine(1, 1)
    assert not synced(project)["is_ongoing"]
    assert "It has gone quiet. The latest finding is of 2033-05-18 03:33 UTC." in project.run("incidents").out
    table.win("multiplier")
    incident = synced(project)
    assert (incident["is_ongoing"], incident["last_finding_at"]) == (True, "2033-05-18T04:33:20Z")
    assert not project.json("resolve", 1)["is_ongoing"]


@pytest.mark.parametrize(
    ("errors", "lost"),
    [
        ((0, 0, 0, 7), {"pool": "7"}),
        ((-5, 0, 0, 5), {"dividend": "5"}),
        ((7, 0, -2, -3), {"pool": "2", "team": "3", "treasury": "2"}),
    ],
)
def test_fees_that_accrue_wrongly_are_somebody_s_loss(project, errors, lost):
    chain = Chain()
    casino = FullBetSwirl(chain, currencies=(token := chain.deploy_token("BETS"),))
    bet, key = casino.place(CoinToss(face=True), currency=token), (casino.bank.address, "tokens", token)
    with chain.transaction():
        casino.fulfil(bet, 0)
        *settings, split = chain.state.read(key)
        chain.write(key, (*settings, (*split[:5], *map(sum, zip(split[5:], errors, strict=True)))))
    with Node(chain) as node:
        incident = synced(project.follow(chain, node))
    assert (incident["kind"], {loss["party"]: loss["amount"] for loss in incident["losses"]}) == ("transfer", lost)


def test_an_incident_in_two_thousand_currencies_is_a_small_alert(project, table):
    with table.chain.block():
        for number in range(2_000):
            table.refund(table.place(Flipper(), currency=table.chain.deploy_token(f"T{number}")), 1)
    assert len(synced(project)["losses"]) == 2_000
    with Inbox() as inbox:
        project.append(inbox.webhook() + inbox.pagerduty() + inbox.apprise())
        project.start()
        data = inbox.wait("refund")
        wait_for(lambda: inbox.taken("pd") and inbox.taken("chat"))
    assert (len(data["losses"]), data["more_losses"], data["more_losses_by_player"]) == (20, 1_980, 1_980)
    assert " and 1,995 more tokens at Flipper." in data["summary"]
    assert max(len(json.dumps(inbox.taken(name))) for name in ("hook", "pd")) < 20_000
    chat = inbox.taken("chat")[0]["message"]
    assert len(chat) < 2_000  # Discord's limit.
    assert "It is still going on." in chat
    assert "Next: Pause the game if it returns too much." in chat


def test_a_note_holds_any_emoji_and_no_control_character(project, table):
    table.win("multiplier")
    synced(project)
    note = "👩\u200d💻 is on it,\nin 🏴\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f \U0001fae8"
    assert project.json("ack", 1, "--note", note)["notes"][0]["note"] == note
    assert [project.run("ack", 1, "--note", f"a{bad}b").status for bad in ("\x1b", "\x85", "\0")] == [2] * 3
    pasted = "\ufeffPaused\u2060 it\u200e \u202eat on\xadce.\u200b"
    assert project.json("ack", 1, "--note", pasted)["notes"][-1]["note"] == "Paused it at once."


@pytest.mark.parametrize("command", ["ack", "resolve"])
def test_a_request_that_is_repeated_changes_nothing(project, table, command):
    table.win("multiplier")
    synced(project)
    first, messages = project.json(command, 1, "--note", "Mine."), project.sql("SELECT * FROM outbox")
    assert project.json(command, 1, "--note", "Mine.") == project.json(command, 1) == first
    assert project.sql("SELECT * FROM outbox") == messages
    assert [entry["note"] for entry in project.json(command, 1, "--note", "More.")["notes"]] == ["Mine.", "More."]
