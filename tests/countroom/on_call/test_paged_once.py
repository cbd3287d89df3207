"""Nobody is paged twice for one fault, and nothing that is news goes unpaged."""

import pytest

from countroom.config import Config
from countroom.on_call import courier
from countroom.on_call.conditions import Conditions
from countroom.on_call.messages import Message, bare_incident, envelope
from countroom.on_call.receivers import receivers
from countroom.reports.session import Session
from indexer.store import duties
from indexer.store.database import Database
from tests.countroom.test_daemon import IMPATIENT, keep_failing, wait_for_health
from tests.harness import wait_for
from tests.on_call import Table
from tests.own_casino import COIN, GAME, edited, toss, write_rule
from tests.scripted import faults
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.scripted.server import refusal


@pytest.fixture
def table(project):
    table = Table(finality_depth=100)
    with Node(table.chain) as table.node:
        project.follow(table.chain, table.node, poll_seconds=0.05)
        yield table


def states(project):
    return [(each["id"], each["kind"], each["state"], each["count"]) for each in project.json("incidents")]


def told_and_acknowledged(project):
    project.json("sync")
    project.sql("UPDATE outbox SET body = '{}'; UPDATE incidents SET told_at = now(), told_count = count")
    project.json("ack", 1, "--note", "Looking.")


def messages(project):
    return [event for (event,) in project.sql("SELECT type FROM outbox WHERE incident = 1 ORDER BY id")]


def test_a_fault_that_a_reorg_mines_again_keeps_its_incident(project, table):
    table.win("multiplier")
    told_and_acknowledged(project)
    [before] = project.json("findings")
    table.chain.reorg(1, remine=True)
    project.json("sync")
    [after] = project.json("findings")
    assert (after["id"] != before["id"], after["tx_hash"]) == (True, before["tx_hash"])
    assert states(project) == [(1, "multiplier", "acknowledged", 1)]
    assert messages(project) == ["opened", "acknowledged"]


def test_another_fault_in_the_block_that_replaced_it_pages(project, table):
    table.win("multiplier")
    told_and_acknowledged(project)
    table.chain.reorg(2)
    table.win("multiplier")
    project.json("sync")
    assert sorted(states(project)) == [(1, "multiplier", "retracted", 0), (2, "multiplier", "open", 1)]


def test_a_reorg_after_a_theft_does_not_retract_it(project, table):
    pool = Pool(table.chain, complete=True)
    pool.deposit(table.players[0], 10**20)
    table.chain.mine(30)
    pool.steal(10**18)
    table.chain.mine(16)
    project.follow(table.chain, table.node)
    told_and_acknowledged(project)
    table.chain.reorg(2)
    table.chain.mine(3)
    project.json("sync")
    assert states(project) == [(1, "pool_balance", "acknowledged", 1)]
    assert messages(project) == ["opened", "acknowledged"]


class TestATypoInARule:
    @pytest.fixture(autouse=True)
    def mistyped(self, project, chain):
        chain.deploy(GAME, "rules.py:Coin", check_transfers=False)
        write_rule(project.folder)
        toss(chain, 1, payout=5_000)
        with Node(chain) as node:
            project.follow(chain, node)
            told_and_acknowledged(project)
            yield

    def break_and_mend(self, project, meanwhile=lambda: None):
        write_rule(project.folder, edited("bet.stake", "bet.steak"))
        project.json("reverify")
        assert states(project)[-1] == (1, "multiplier", "retracted", 0)
        meanwhile()
        write_rule(project.folder, COIN)
        project.json("reverify")
        return [each for each in states(project) if each[1] == "multiplier"]

    def test_gives_the_incident_back_with_its_notes(self, project):
        assert self.break_and_mend(project) == [(1, "multiplier", "acknowledged", 1)]
        assert project.json("incidents")[-1]["notes"][0]["note"] == "Looking."
        assert messages(project) == ["opened", "acknowledged"]

    def test_leaves_one_that_was_resolved_resolved(self, project):
        project.json("resolve", 1)
        assert self.break_and_mend(project) == [(1, "multiplier", "resolved", 1)]

    def test_pages_for_a_fault_that_came_meanwhile(self, project, chain):
        found = self.break_and_mend(project, lambda: (toss(chain, 2, payout=5_000), project.json("sync")))
        assert found == [(1, "multiplier", "open", 2)]
        assert messages(project)[-1] == "updated"

    def test_pages_anew_after_a_day(self, project):
        later = "UPDATE withdrawn_findings SET withdrawn_at = now() - interval '25 hours'"
        found = self.break_and_mend(project, lambda: project.sql(later))
        assert [each[2:] for each in found] == [("open", 1), ("retracted", 0)]


def test_a_warning_that_turns_critical_is_a_new_alert_at_pagerduty(project, table, inbox):
    pool = Pool(table.chain)
    pool.deposit(table.players[0], 10**20)
    project.follow(table.chain, table.node, poll_seconds=0.05).append(inbox.pagerduty())
    pool.steal(10**18)
    project.start()
    wait_for(lambda: inbox.taken("pd"))
    pool.steal(5 * 10**19)
    table.chain.mine(20)
    wait_for(lambda: len(inbox.taken("pd")) >= 3)
    sent = [(each["event_action"], each.get("payload", {}).get("severity")) for each in inbox.taken("pd")]
    assert sent[:3] == [("trigger", "warning"), ("resolve", None), ("trigger", "critical")]


def test_a_long_message_is_cut_to_what_the_service_takes_and_keeps_its_link(project, table, inbox, monkeypatch):
    monkeypatch.setattr("apprise.plugins.custom_json.NotifyJSON.body_maxlen", 500)
    project.append(inbox.apprise())
    [receiver] = receivers(Config(project.config))
    incident = bare_incident("test", "info", "word " * 1_000) | {"url": "http://127.0.0.1:8600/incidents/7"}
    receiver.send(Message("id", "key", envelope("opened", incident)))
    [sent] = inbox.taken("chat")
    assert 400 < len(sent["title"] + sent["message"]) <= 500
    assert sent["message"].endswith("…\nhttp://127.0.0.1:8600/incidents/7")


def test_a_message_that_is_always_refused_does_not_hold_back_a_critical_one(project, table, inbox, monkeypatch):
    monkeypatch.setattr(courier, "_RETRY_SECONDS", (0,))
    for fault in "multiplier", "fee_split", "outcome":
        table.win(fault)
    project.append(inbox.webhook())
    project.json("sync")
    config, database = Config(project.config), Database(project.database_url, None)
    [receiver] = receivers(config)
    send = receiver.send

    def send_only_the_last(message):
        inbox.statuses["hook"] = [200 if message.body["data"]["kind"] == "outcome" else 400]
        send(message)

    receiver.send = send_only_the_last
    sender = courier.Courier(receiver, config, database)
    with sender._connect() as connection:
        for _ in range(5):
            sender._send_from_outbox(connection)
    assert [body["data"]["kind"] for body in inbox.taken()] == ["outcome"]
    assert sender.failures == 5


def test_one_cause_that_blinds_the_daemon_and_then_stalls_it_is_one_incident(project, table, inbox):
    project.follow(table.chain, table.node, **IMPATIENT).append(inbox.webhook())
    with table.ticking():
        wait_for_health(project.start())
        keep_failing(project, "pool audits", "sweeping", until=inbox.taken)
        table.node.hooks.append(faults.always(refusal(-32000, "gone away", status=503)))
        wait_for(lambda: project.json("incidents")[0]["kind"] == "stalled")
    assert [each["id"] for each in project.json("incidents")] == [1]
    assert [body["type"] for body in inbox.taken()].count("incident.opened") == 1


def test_losing_the_head_pages_though_the_stalled_history_was_acknowledged(project, inbox):
    table = Table()
    table.chain.mine(1_000)
    with Node(table.chain, faults.publicnode(500)) as node, table.ticking():
        project.follow(table.chain, node, **IMPATIENT).append(inbox.webhook())
        project.start()
        stalled = inbox.wait("stalled")
        project.json("ack", stalled["id"])
        inbox.wait("stalled", "acknowledged")
        node.hooks.append(faults.always(refusal(-32000, "this is an archive request")))
        update = inbox.wait("stalled", "updated")
    assert (update["id"], update["state"], duties.LEAD in update["summary"]) == (stalled["id"], "open", True)


def test_a_run_of_unchecked_bets_pages_only_once_all_that_is_stored_has_been_derived(project, table, inbox):
    table.win()
    project.append(inbox.webhook())
    project.json("sync")
    project.sql("UPDATE contracts SET unverifiable_run = 10; UPDATE segments SET derive_from = 1")
    with Database(project.database_url, None).connect() as connection:
        config = Config(project.config)
        conditions = Conditions(config)
        conditions.review(Session(connection, config))
        assert states(project) == []
        project.sql("UPDATE segments SET derive_from = NULL")
        conditions.review(Session(connection, config))
    assert states(project) == [(1, "unverifiable", "open", 1)]
