"""Real daemons, and receivers on loopback.

A receiver gets its messages in order, so the arrival of a later fault's shows that nothing else was sent before it.
"""

import json
import re

import pytest
from standardwebhooks import Webhook

from countroom.config import Config
from countroom.on_call import outbox, sending
from countroom.on_call.receivers import receivers, try_out
from indexer.store.database import Database
from tests.harness import free_port, wait_for
from tests.on_call import DRIBBLE, HANG, ROUTING_KEY, SECRET, Inbox, Table
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.scripted.yolo import ADDRESSES
from tests.scripted.yolo_games import Flipper


@pytest.fixture
def table(project):
    table = Table(finality_depth=20, players=100)
    with Node(table.chain) as node:
        project.follow(table.chain, node, poll_seconds=0.05)
        yield table


def let_a_day_pass(project):
    project.sql("UPDATE incidents SET told_at = told_at - interval '1 day'")


def test_an_incident_from_its_page_to_its_end(project, table, inbox):
    project.append(inbox.webhook() + inbox.pagerduty())
    daemon = project.start()
    first = table.win("multiplier")
    opened = inbox.wait("multiplier")
    assert opened["severity"] == "critical"
    assert (opened["chain"], opened["contract"]) == ("test", ADDRESSES[Flipper])
    assert (opened["count"], opened["tx_hashes"]) == (1, [first.tx_hash])
    assert "paid 0.2156 ETH where 0.1960" in opened["summary"]

    assert project.json("ack", opened["id"], "--note", "Looking.")["state"] == "acknowledged"
    assert [incident["id"] for incident in daemon.get("/api/v1/incidents?state=live").json()] == [opened["id"]]
    assert project.json("incidents", "--state", "open") == []
    assert inbox.wait("multiplier", "acknowledged")["note"] == "Looking."
    table.win("multiplier")
    daemon.wait_for_block(table.chain.head)
    let_a_day_pass(project)
    with Database(project.database_url, None).connect() as connection:
        outbox.queue_updates(connection)
    project.json("reverify")
    resolved = daemon.get(f"/api/v1/incidents/{opened['id']}/resolve", body={"note": "Paused."}).json()
    assert (resolved["count"], [entry["note"] for entry in resolved["notes"]]) == (2, ["Looking.", "Paused."])
    assert inbox.wait("multiplier", "resolved")["note"] == "Paused."
    assert project.run("ack", opened["id"]).status == 2
    project.json("reverify")

    later = table.win("multiplier")
    reopened = inbox.wait("multiplier", nth=2)
    assert reopened["id"] != opened["id"]
    assert reopened["tx_hashes"] == [later.tx_hash]
    assert daemon.get(f"/api/v1/incidents/{reopened['id']}/ack?note=Mine.", body={}).status == 200
    assert project.json("resolve", reopened["id"], "--note", "Fixed.")["state"] == "resolved"
    assert inbox.wait("multiplier", "resolved", nth=2)["note"] == "Fixed."
    assert inbox.events("multiplier") == ["opened", "acknowledged", "resolved"] * 2
    for attempt in inbox.attempts["hook"]:
        Webhook(SECRET).verify(attempt.text, attempt.headers)
    assert len({attempt.headers["webhook-id"] for attempt in inbox.attempts["hook"]}) == 6

    wait_for(lambda: len(inbox.taken("pd")) == 6)
    events = inbox.taken("pd")
    assert [event["event_action"] for event in events] == ["trigger", "acknowledge", "resolve"] * 2
    assert {event["routing_key"] for event in events} == {ROUTING_KEY}
    keys = [event["dedup_key"] for event in events]
    assert keys == [keys[0]] * 3 + [keys[3]] * 3
    assert keys[0] != keys[3]
    assert events[0]["payload"]["summary"] == opened["summary"]


def test_one_bug_in_ten_thousand_bets_is_one_page(project, table, inbox):
    project.append(inbox.webhook())
    daemon = project.start()
    for _ in range(100):
        with table.chain.block():
            for player in table.players:
                table.win("multiplier", player=player)
        inbox.wait("multiplier")
    daemon.wait_for_block(table.chain.head)
    let_a_day_pass(project)

    [last] = wait_for(lambda: [body["data"] for body in inbox.taken() if is_all_counted(body["data"])])
    # Each paid 0.0196 ETH too much to the player, and 0.0002 too much to the protocol.
    assert [(loss["party"], int(loss["amount"])) for loss in last["losses"]] == [("pool", 198 * 10**18)]
    assert "10,000 multiplier findings" in last["summary"]
    assert "The pool lost 198.0000 ETH at Flipper" in last["summary"]
    assert inbox.events("multiplier") in [["opened"] + ["updated"] * updates for updates in (1, 2, 3)]


def is_all_counted(data):
    return (data["kind"], data["count"]) == ("multiplier", 10_000)


def test_updates_come_ever_further_apart_and_old_messages_go(project, table):
    table.win("multiplier")
    project.json("sync")
    with Database(project.database_url, None).connect() as connection:

        def updates_after(seconds):
            connection.execute("UPDATE outbox SET body = '{}'")
            grow = "UPDATE incidents SET told_count = 0, told_at = now() - make_interval(secs => %s)"
            with connection.transaction():  # Stops the clock.
                connection.execute(grow, [seconds])
                outbox.queue_updates(connection)
            return len(project.sql("SELECT id FROM outbox WHERE type = 'updated'"))

        for sent, gap in enumerate([10, 60, 300, 1_800, 7_200, 21_600, 21_600]):
            assert (updates_after(gap - 1), updates_after(gap + 1)) == (sent, sent + 1)

        connection.execute("UPDATE outbox SET queued_at = now() - interval '31 days'")
        outbox.prune(connection)
        assert project.sql("SELECT type FROM outbox") == [("opened",)]
        connection.execute("UPDATE incidents SET state = 'resolved', closed_at = now() - interval '31 days'")
        outbox.prune(connection)
        assert project.sql("SELECT type FROM outbox") == []


def test_sync_queues_what_run_sends_to_each_receiver_by_severity(project, table, inbox):
    project.append(inbox.webhook("all", 'min_severity = "info"') + inbox.webhook())
    project.append(inbox.webhook("worst", 'min_severity = "critical"'))
    table.win("rounding")
    table.win("outcome")
    for _ in range(3):
        table.win("fee_total")
    project.json("sync")
    assert not inbox.attempts
    [known] = [incident for incident in project.json("incidents") if incident["kind"] == "outcome"]
    project.json("resolve", known["id"])

    project.start()
    assert inbox.wait("fee_total")["count"] == 3
    slow_bet = table.place(Flipper())
    table.chain.mine(1, 3_600)
    assert inbox.wait("stuck")["severity"] == "warning"
    table.settle(slow_bet, [False])
    inbox.wait("stuck", "resolved")
    assert project.json("findings", "--kind", "stuck") == []

    table.win("fee_split")
    heard = {}
    for name in ("all", "hook", "worst"):
        inbox.wait("fee_split", name=name)
        heard[name] = [body["data"]["kind"] for body in inbox.taken(name)]
    assert heard == {
        "all": ["rounding", "fee_total", "stuck", "stuck", "fee_split"],
        "hook": ["fee_total", "stuck", "stuck", "fee_split"],
        "worst": ["fee_total", "fee_split"],
    }


def test_a_backfill_s_history_is_one_summary(project, inbox):
    table = Table()
    for _ in range(20):
        table.win("multiplier")
        table.chain.mine(50)
    with Node(table.chain, max_blocks=100, latency_seconds=0.01) as node:
        project.follow(table.chain, node).append(inbox.webhook())
        project.start()
        assert inbox.wait("multiplier")["count"] == 20


def test_delivery_outlasts_dead_receivers_and_a_kill(project, table, inbox):
    inbox.statuses.update(hung=[HANG], down=[500], pd=[429, 400, 200])
    project.append(inbox.webhook("hung") + inbox.webhook("down") + inbox.pagerduty() + inbox.webhook())
    daemon = project.start()
    table.win("multiplier")
    table.win("fee_total")
    inbox.wait("fee_total")
    wait_for(lambda: len(inbox.attempts["down"]) >= 2)

    wait_for(lambda: len(inbox.taken("pd")) == 2)
    tried = [(attempt.body["payload"]["class"], attempt.status) for attempt in inbox.attempts["pd"]]
    assert tried == [("multiplier", 429), ("multiplier", 400), ("multiplier", 200), ("fee_total", 200)]
    assert ["custom_details" in event["payload"] for event in inbox.taken("pd")] == [False, True]
    failures = dict(re.findall(r'delivery_failures{receiver="alerts\[(\d).* (.*)', daemon.get("/metrics").text))
    assert float(failures["1"]) > float(failures["3"]) == 0

    wait_for(lambda: project.sql("SELECT count(*) FROM deliveries") == [(4,)])
    daemon.kill()
    inbox.statuses.update(hung=[200], down=[200])
    project.start()
    for name in ("hung", "down"):
        inbox.wait("fee_total", name=name)
        retries = inbox.attempts[name][:-1]
        assert len({(attempt.headers["webhook-id"], attempt.text) for attempt in retries}) == 1
        assert Webhook(SECRET).verify(retries[-1].text, retries[-1].headers)["data"]["kind"] == "multiplier"
    assert len(inbox.attempts["hook"]) == 2


def test_a_reorg_retracts_the_alert_and_a_deep_one_is_an_incident(project, table, inbox):
    project.append(inbox.webhook() + inbox.pagerduty())
    daemon = project.start()
    table.win("multiplier")
    opened = inbox.wait("multiplier")
    with table.chain.lock:
        table.chain.reorg(2)
        table.chain.mine(3)
    assert inbox.wait("multiplier", "retracted")["id"] == opened["id"]
    assert project.json("findings") == []
    wait_for(lambda: [event["event_action"] for event in inbox.taken("pd")] == ["trigger", "resolve"])

    table.win()
    table.chain.mine(25)
    wait_for(lambda: daemon.get("/api/v1/status").json()["chains"][0]["final_block"] == table.chain.finalized)
    with table.chain.lock:
        table.chain.reorg(27, remine=True)
    deep = inbox.wait("deep_reorg")
    assert deep["severity"] == "critical"
    assert "test" in deep["summary"]


def test_a_stranger_s_token_symbol_stays_text_in_chat(project, table, inbox):
    symbols = ["@everyone <!here>\0<@U1>", "[pay](https://a.example)`\x1b[2J"]
    project.append(inbox.apprise())
    tokens = [table.chain.deploy_token(symbol) for symbol in symbols]
    project.start()
    for token, fault in zip(tokens, ["multiplier", "fee_total"], strict=True):
        table.win(fault, currency=token)
    wait_for(lambda: len(inbox.taken("chat")) == 2)
    text = "\n".join(f"{body['title']} {body['message']}" for body in inbox.taken("chat"))
    assert "everyone" in text
    assert "a.example" in text
    assert [live for live in ("@", "<", "\0", "\x1b", "](", "`", "://a.example") if live in text] == []


def test_alerts_test_proves_each_receiver(project, table, inbox):
    assert "nobody would be paged" in project.run("alerts", "test").err
    project.append(inbox.webhook() + inbox.pagerduty() + inbox.apprise())
    assert [row["delivered"] for row in project.json("alerts", "test")] == [True] * 3
    [attempt] = inbox.attempts["hook"]
    assert Webhook(SECRET).verify(attempt.text, attempt.headers)["data"]["kind"] == "test"
    assert [event["event_action"] for event in inbox.taken("pd")] == ["trigger", "resolve"]
    assert "Nothing is wrong" in inbox.taken("chat")[0]["message"]

    inbox.statuses.update(pd=[400], chat=[500])
    project.append(inbox.webhook("gone").replace(str(inbox.server_port), str(free_port())))
    result = project.run("alerts", "test", "--json")
    assert result.status == 3
    assert [row["delivered"] for row in json.loads(result.out)] == [True, False, False, False]


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ('kind = "apprise"\nurl = "nonsense://hunter2hunter2"', "alerts[0].url"),
        ('kind = "webhook"\nurl = "http://127.0.0.1:1/"\nsecret = "whsec_hunter2hunter"', "alerts[0].secret"),
    ],
)
def test_a_receiver_that_could_never_work_is_refused(project, table, entry, complaint):
    project.append(f"[[alerts]]\n{entry}")
    result = project.run("alerts", "test")
    assert (result.status, complaint in result.err, "hunter2" in result.err) == (2, True, False)


@pytest.mark.parametrize("does_reverify", [False, True])
def test_a_warning_that_turns_critical_reaches_the_pager(project, inbox, does_reverify):
    table = Table(pools=[])
    pool = Pool(table.chain)
    pool.deposit(table.players[0], 10**20)
    with Node(table.chain) as node:
        project.follow(table.chain, node, poll_seconds=0.05)
        project.append(inbox.webhook() + inbox.webhook("pager", 'min_severity = "critical"'))
        pool.steal(10**18)
        daemon = project.start()
        warning = inbox.wait("pool_balance")
        project.json("ack", warning["id"])
        inbox.wait("pool_balance", "acknowledged")
        wait_for(lambda: project.sql("SELECT count(*) FROM deliveries") == [(2,)])
        daemon.kill()
        project.edit('kind = "erc4626"', 'kind = "erc4626"\ncomplete = true')
        if does_reverify:
            project.json("reverify")
        else:  # As if only the next theft were critical.
            project.json("sync")
            project.sql("UPDATE incidents SET severity = 'warning', state = 'acknowledged'")
            project.sql("DELETE FROM outbox WHERE body IS NULL; UPDATE outbox SET audience = NULL")
            pool.steal(10**18)
            project.json("sync")
        project.start()
        paged = inbox.wait("pool_balance", name="pager")
        assert (warning["severity"], paged["severity"], paged["state"]) == ("warning", "critical", "open")
        assert (paged["id"], paged["count"]) == (warning["id"], 1 if does_reverify else 2)
        project.json("resolve", paged["id"])
        for name in "hook", "pager":
            inbox.wait("pool_balance", "resolved", name)
    assert inbox.events("pool_balance") == ["opened", "acknowledged", "updated", "resolved"]
    assert inbox.events("pool_balance", "pager") == ["opened", "resolved"]


def test_an_update_does_not_wait_for_a_clock_that_was_set_back(project, table):
    table.win("multiplier")
    project.json("sync")
    project.sql("UPDATE outbox SET body = '{}'; UPDATE incidents SET told_count = 0, told_at = now() + '1 day'")
    with Database(project.database_url, None).connect() as connection:
        outbox.queue_updates(connection)
    assert project.sql("SELECT type FROM outbox ORDER BY id") == [("opened",), ("updated",)]


def test_a_receiver_may_take_five_seconds(project, table, inbox):
    inbox.delays.update(hook=5, chat=5)
    project.append(inbox.webhook() + inbox.apprise())
    assert [row["delivered"] for row in project.json("alerts", "test")] == [True, True]


def test_a_reply_that_comes_a_byte_at_a_time_is_given_up(project, table, inbox, monkeypatch):
    project.append(inbox.webhook() + inbox.pagerduty() + inbox.apprise())
    inbox.statuses.update({name: [DRIBBLE, 200] for name in ("hook", "pd", "chat")})
    for receiver in receivers(Config(project.config)):
        with monkeypatch.context() as patch:
            patch.setattr(sending, "TIMEOUT_SECONDS", 0.5)
            assert try_out(receiver) == "no answer within 0.5 s"
        assert try_out(receiver) is None


def test_a_receiver_is_heard_again_however_many_of_its_replies_never_ended(project, table, inbox, monkeypatch):
    project.append(inbox.webhook())
    inbox.statuses["hook"] = [DRIBBLE] * 10 + [200]
    [receiver] = receivers(Config(project.config))
    with monkeypatch.context() as patch:
        patch.setattr(sending, "TIMEOUT_SECONDS", 0.2)
        assert {try_out(receiver) for _ in range(10)} == {"no answer within 0.2 s"}
    inbox.statuses["hook"] = [200]
    assert try_out(receiver) is None


def test_retry_after_is_obeyed_and_gone_is_for_good(project, table, inbox):
    inbox.statuses.update(hook=[429, 200], gone=[410, 200], garbled=[503, 200])
    inbox.reply_headers.update(hook={"Retry-After": "3"}, garbled={"Retry-After": "soon"})
    project.append(inbox.webhook() + inbox.webhook("gone") + inbox.webhook("garbled"))
    daemon = project.start()
    table.win("multiplier")
    for name in "hook", "garbled":
        inbox.wait("multiplier", name=name)
    refused, taken = inbox.attempts["hook"]
    assert taken.at - refused.at >= 3
    assert len(inbox.attempts["gone"]) == 1
    assert "gone for good" in daemon.log
    daemon.kill()
    project.start()
    inbox.wait("multiplier", name="gone")


def test_receivers_are_reached_through_the_environment_s_proxy(project, table, inbox, monkeypatch):
    with Inbox() as proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("no_proxy", "")
        # Nothing listens at 127.0.0.2, and a proxy is never used for 127.0.0.1.
        project.append((inbox.webhook() + inbox.pagerduty()).replace("127.0.0.1", "127.0.0.2"))
        assert [row["delivered"] for row in project.json("alerts", "test")] == [True, True]
        monkeypatch.setenv("no_proxy", "127.0.0.2")
        assert project.run("alerts", "test").status == 3
        assert (len(proxy.taken()), len(proxy.taken("pd"))) == (1, 2)
