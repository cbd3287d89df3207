"""`run` and `serve` as processes: blindness, standbys, and being started and stopped."""

import json
import os
import signal
import socket
import stat
import subprocess
import time

import psycopg
import pytest
import urllib3

from countroom.config import Config
from countroom.devnet.anvil import Anvil
from indexer.store import duties
from indexer.store.database import Database
from indexer.sync.repair import reverify_chain
from tests.harness import COMMAND, OPS_TOKEN, READ_TOKEN, free_port, run, wait_for
from tests.on_call import ROUTING_KEY, SECRET, URL_KEY, Table
from tests.scripted import faults
from tests.scripted.config import chain_tables
from tests.scripted.node import Node
from tests.scripted.server import API_KEY
from tests.scripted.yolo import ADDRESSES
from tests.scripted.yolo_games import Flipper

IMPATIENT = {"poll_seconds": 0.05, "max_lag_seconds": 2}


@pytest.fixture
def table():
    return Table()


@pytest.fixture
def node(table):
    with Node(table.chain) as node:
        yield node


def wait_for_health(daemon, reason=None):
    def is_so():
        response = daemon.get("/healthz", token=None)
        return (response.status == 503 and reason in response.text) if reason else response.status == 200

    wait_for(is_so)


def add_heartbeat(project, inbox):
    project.edit("database_url", f'heartbeat_url = "{inbox.url("beat")}"\nheartbeat_seconds = 0.1\ndatabase_url')


def wait_for_a_beat(inbox):
    beats = len(inbox.attempts["beat"])
    wait_for(lambda: len(inbox.attempts["beat"]) > beats)


def test_a_stalled_chain_pages_once_and_clears(project, table, node, inbox):
    project.follow(table.chain, node, **IMPATIENT).append(inbox.webhook())
    add_heartbeat(project, inbox)
    daemon = project.start()
    stalled = inbox.wait("stalled")
    assert stalled["severity"] == "critical"
    assert "test has stalled" in stalled["summary"]
    wait_for_health(daemon, "stalled")
    assert daemon.get("/livez", token=None).status == 200

    beats = len(inbox.attempts["beat"])
    project.json("resolve", stalled["id"])
    inbox.wait("stalled", "resolved")
    project.json("reverify")
    assert len(inbox.attempts["beat"]) == beats
    assert inbox.events("stalled") == ["opened", "resolved"]

    with table.ticking():
        wait_for_health(daemon)
        wait_for_a_beat(inbox)
    inbox.wait("stalled", nth=2)
    with table.ticking():
        assert inbox.wait("stalled", "resolved", nth=2)["note"] == "The condition has cleared."


def test_a_chain_that_advances_but_stays_old_is_lagging(project, inbox):
    table = Table(age_seconds=600)
    with Node(table.chain) as node:
        project.follow(table.chain, node, **IMPATIENT).append(inbox.webhook())
        daemon = project.start()
        wait_for(lambda: table.chain.mine() or inbox.taken())
        # On a busy machine the same trouble may be caught between two blocks, as a stall.
        [kind] = {body["data"]["kind"] for body in inbox.taken()}
        assert kind in ("lagging", "stalled")
        wait_for(lambda: table.chain.mine() or "test is lagging" in daemon.get("/healthz").text)
        table.chain.blocks.live = True
        with table.ticking():
            inbox.wait(kind, "resolved")
            wait_for_health(daemon)
        assert [body["type"] for body in inbox.taken()[:2]] == ["incident.opened", "incident.resolved"]


def test_frozen_finality_is_a_warning(project, table, node, inbox):
    node.hooks.append(faults.frozen_finality(node, table.chain.head))
    project.follow(table.chain, node, finality_depth=5, **IMPATIENT).append(inbox.webhook())
    with table.ticking():
        daemon = project.start()
        wait_for_health(daemon)
        project.sql("UPDATE segments SET finalized_at = now() - interval '2 hours'")
        wait_for_health(daemon, "finalized block of test")
        assert inbox.wait("finality")["severity"] == "warning"
        node.hooks.clear()
        inbox.wait("finality", "resolved")
        wait_for_health(daemon)


def test_a_run_of_unverifiable_bets_is_blindness(project, table, node, inbox):
    earlier_bets = [table.place(Flipper()) for _ in range(10)]
    table.chain.mine()
    project.follow(table.chain, node, start_block=table.chain.head, poll_seconds=0.05).append(inbox.webhook())
    daemon = project.start()
    for bet in earlier_bets[:9]:
        table.settle(bet, [True])
        table.settle(table.place(Flipper()), [False])
    daemon.wait_for_block(table.chain.head)
    wait_for_health(daemon)
    table.settle(earlier_bets[9], [True])
    wait_for_health(daemon, "last 10 bets that it paid each lack a check")
    assert inbox.wait("unverifiable")["contract"] == ADDRESSES[Flipper]
    table.win()
    inbox.wait("unverifiable", "resolved")
    wait_for_health(daemon)


def test_a_backfill_that_outlasts_the_lag_limit_pages_nobody(project, inbox):
    table = Table(age_seconds=10**7)
    table.chain.mine(10**7, 1)
    with Node(table.chain, max_blocks=10) as node:
        project.follow(table.chain, node, max_lag_seconds=4, max_requests_per_second=100).append(inbox.webhook())
        add_heartbeat(project, inbox)
        daemon = project.start()
        wait_for(lambda: len(inbox.attempts["beat"]) >= 11)  # The watchdog looks twice a second.
        wait_for_health(daemon, "test is backfilling")
        assert project.json("incidents") == []


def test_a_lost_database_is_told_directly(project, postgres, table, node, inbox):
    project.follow(table.chain, node, **IMPATIENT).append(inbox.webhook())
    [(name,)] = project.sql("SELECT current_database()")
    with table.ticking():
        daemon = project.start()
        postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        postgres.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])
        missed = table.win("multiplier")
        wait_for_health(daemon, "database")
        assert inbox.wait("database")["severity"] == "critical"
        postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        inbox.wait("database", "resolved")
        assert inbox.wait("multiplier")["tx_hashes"] == [missed.tx_hash]
        wait_for_health(daemon)

        with psycopg.connect(project.database_url) as connection:
            connection.execute("LOCK TABLE chains")  # Now it hangs, where before it refused.
            wait_for_health(daemon, "database")
            inbox.wait("database", nth=2)
        inbox.wait("database", "resolved", nth=2)


def test_a_killed_embedded_postgres_is_started_again(project, table, node, inbox):
    project.database_url = "embedded"
    project.follow(table.chain, node, poll_seconds=0.05).append(inbox.webhook())
    pid_file = project.folder / ".countroom" / "postgres" / "postmaster.pid"
    daemon = project.start()
    try:
        table.win()
        daemon.wait_for_block(table.chain.head)
        os.kill(int(pid_file.read_text().split()[0]), signal.SIGKILL)
        table.win("multiplier")
        inbox.wait("multiplier")
        wait_for_health(daemon)
        assert daemon.get("/api/v1/status").json()["bets"]["verified"] == 1
    finally:
        assert daemon.stop() == 0
    assert not pid_file.exists()


def test_two_daemons_page_once_and_one_carries_on(project, table, node, inbox):
    project.follow(table.chain, node, poll_seconds=0.05).append(inbox.webhook())
    first = project.start()
    first.wait_for_block(table.chain.head)
    project.start()
    kinds = ["outcome", "multiplier", "fee_total"]
    for kind in kinds:
        table.win(kind)
        inbox.wait(kind)
    wait_for(lambda: project.sql("SELECT count(*) FROM deliveries") == [(3,)])
    first.kill()
    table.win("fee_split")
    inbox.wait("fee_split")
    assert [body["data"]["kind"] for body in inbox.taken()] == [*kinds, "fee_split"]
    assert project.json("status")["bets"]["mismatched"] == 4


def test_broken_chains_stop_no_other_and_show_no_secret(project, table, node, inbox):
    leaky, wrong = Table(2), Table(3)
    inbox.statuses.update(pd=[500], chat=[500], beat=[500])
    with Node(leaky.chain, faults.key_in_error) as leaky_node:
        project.follow(table.chain, node, poll_seconds=0.05)
        project.append(chain_tables(leaky.chain, leaky_node.url, name="leaky", max_lag_seconds=2))
        project.append(chain_tables(wrong.chain, node.url, name="wrong", max_lag_seconds=2))
        project.append(inbox.webhook() + inbox.pagerduty() + inbox.apprise())
        project.edit("?", "?password=d4tabase-pa55word&")
        add_heartbeat(project, inbox)
        daemon = project.start()
        table.win("multiplier")
        assert inbox.wait("multiplier")["chain"] == "test"
        stalls = {data["chain"]: data["summary"] for data in (inbox.wait("stalled", nth=nth) for nth in (1, 2))}
        assert "serves chain 31337, but chains.wrong expects 3" in stalls["wrong"]
        wait_for_health(daemon, "leaky has stalled")
        wait_for(lambda: "upstream request" in daemon.get("/api/v1/status").text)
        paths = "/healthz", "/metrics", "/api/v1/status", "/api/v1/incidents", f"/sign-in?token={OPS_TOKEN}x"
        shown = [daemon.get(path).text for path in paths] + [attempt.text for attempt in inbox.attempts["hook"]]
        assert daemon.stop() == 0

    assert all({"time", "level", "message"} <= json.loads(line).keys() for line in daemon.log.splitlines())
    assert "alert not delivered" in daemon.log
    stored = project.sql("SELECT c::text FROM chains c UNION ALL SELECT r::text FROM receivers r")
    everything = str([shown, daemon.log, stored, project.run("alerts", "test"), project.run("status")])
    secrets = API_KEY, SECRET.removeprefix("whsec_"), ROUTING_KEY, URL_KEY, OPS_TOKEN, READ_TOKEN, "d4tabase-pa55word"
    assert [secret for secret in secrets if secret in everything] == []


def test_the_heartbeat_stops_while_nobody_can_be_paged(project, table, node, inbox):
    inbox.statuses["hook"] = [500]
    project.follow(table.chain, node, poll_seconds=0.05).append(inbox.webhook())
    add_heartbeat(project, inbox)
    project.start()
    wait_for_a_beat(inbox)
    table.win("multiplier")
    wait_for(lambda: len(inbox.attempts["hook"]) >= 2)
    beats = len(inbox.attempts["beat"])
    wait_for(lambda: len(inbox.attempts["hook"]) >= 3)
    assert len(inbox.attempts["beat"]) <= beats + 1  # One may have been on its way.


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("chain_id = 31337", "chain_id = 1", "serves chain 31337, but chains.test expects 1"),
        (ADDRESSES[Flipper], "0x" + "12" * 20, "There is no contract at"),
        ("rpc = ", "# rpc = ", "chains.test.rpc names no node"),
    ],
)
def test_a_configuration_that_cannot_work_exits_2(project, table, node, old, new, complaint):
    project.follow(table.chain, node).edit(old, new)
    daemon = project.start()
    assert daemon.process.wait(30) == 2
    assert complaint in daemon.log
    assert "Traceback" not in daemon.log


def test_a_port_in_use_exits_2(project, table, node):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        project.follow(table.chain, node).append(f'[server]\nlisten = "{listen}"')
        result = subprocess.run([*COMMAND, "--config", project.config, "run"], capture_output=True, text=True)
    assert result.returncode == 2
    assert result.stderr == f"Cannot listen on {listen}: Address already in use. Change server.listen.\n"


def test_reverify_and_repair_work_beside_the_daemon(project, table, node, inbox):
    hidden = table.win("fee_split")
    table.chain.mine()
    node.hooks.append(faults.empty)
    project.follow(table.chain, node, poll_seconds=0.05).append(inbox.webhook())
    daemon = project.start()
    daemon.wait_for_block(table.chain.head)
    node.hooks.clear()
    result = run("--config", daemon.config, "repair", "--from-block", 0, "--to-block", table.chain.head, "--json")
    assert json.loads(result.out)["logs_added"] == 2
    assert inbox.wait("fee_split")["tx_hashes"] == [hidden.tx_hash]

    rule = f"[[contracts.rules]]\nfrom_block = {table.chain.head + 1}\nlp_fee_bps = 150\n"
    table.set_fees(Flipper, 150, 100)
    table.win()
    inbox.wait("fee_total")
    daemon.config.write_text(daemon.config.read_text().replace("[[alerts]]", f"{rule}[[alerts]]"))
    assert run("--config", daemon.config, "reverify").status == 0
    inbox.wait("fee_total", "retracted")
    table.win()
    table.win("multiplier")
    inbox.wait("multiplier")
    assert daemon.get("/api/v1/status").json()["bets"]["verified"] == 2
    assert (inbox.events("fee_split"), inbox.events("fee_total")) == (["opened"], ["opened", "retracted"])
    wait_for_health(daemon)


def test_sigterm_exits_0_while_the_node_hangs(project, table, node):
    project.follow(table.chain, node, poll_seconds=0.05, timeout_seconds=3_600)
    daemon = project.start()
    daemon.wait_for_block(table.chain.head)
    hung = []
    node.hooks.append(lambda call, reply: hung.append(call) or faults.hang(call, reply))
    wait_for(lambda: hung)
    assert daemon.stop() == 0
    assert "No alert receiver is configured, so nobody will be paged" in daemon.log
    assert project.sql("SELECT writer FROM chains") == [(None,)]


def test_serve_needs_no_node_and_keeps_its_own_token_private(project, table, node):
    table.win("multiplier")
    port = free_port()
    project.follow(table.chain, node).append(f'[server]\nlisten = "127.0.0.1:{port}"')
    project.json("sync")
    project.edit("rpc = ", "# rpc = ")
    command = [*COMMAND, "--config", project.config, "serve"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, umask=0) as server:
        try:
            serving = server.stderr.readline()
            token_file = project.folder / ".countroom" / "ops_token"
            token = token_file.read_text().strip()
            response = urllib3.request(
                "GET", f"http://127.0.0.1:{port}/api/v1/findings", headers={"Authorization": f"Bearer {token}"}
            )
        finally:
            server.terminate()
    assert [finding["kind"] for finding in response.json()] == ["multiplier"]
    assert stat.S_IMODE(token_file.stat().st_mode) == 0o600
    assert json.loads(serving)["ops_token_in"] == str(token_file)
    assert token not in serving
    assert server.returncode == 0


def keep_failing(project, *names, until):
    with Database(project.database_url, None).connect() as connection:

        def fail():
            for name in names:
                duties.note(connection, 1, name, f"No broom for {name}.")
            return until()

        return wait_for(fail)


def succeed(project, *names):
    with Database(project.database_url, None).connect() as connection:
        for name in names:
            duties.note(connection, 1, name, None)


def test_any_duty_that_keeps_failing_pages_once_and_one_failure_does_not(project, table, node, inbox):
    project.follow(table.chain, node, **IMPATIENT).append(inbox.webhook())
    add_heartbeat(project, inbox)
    with table.ticking():
        daemon = project.start()
        wait_for_health(daemon)
        keep_failing(project, "dusting", until=lambda: True)
        keep_failing(project, "sweeping", "mopping", until=inbox.taken)
        blind = inbox.wait("blind")
        assert (blind["severity"], blind["is_ongoing"], "No broom for" in blind["summary"]) == ("critical", True, True)
        keep_failing(project, "sweeping", "mopping", until=lambda: len(daemon.get("/healthz").json()["reasons"]) == 2)
        beats, health = len(inbox.attempts["beat"]), daemon.get("/healthz", token=None)
        assert (health.status, "sweeping" in health.text, "broom" in health.text) == (503, True, False)
        wait_for(lambda: all(name in project.json("incidents")[0]["summary"] for name in ("sweeping", "mopping")))
        succeed(project, "mopping")
        table.win("multiplier")
        inbox.wait("multiplier")
        assert len(inbox.attempts["beat"]) <= beats + 1
        succeed(project, "sweeping")
        assert "dusting" not in inbox.wait("blind", "resolved")["summary"]
        wait_for_health(daemon)
        wait_for_a_beat(inbox)
    assert [event for event in inbox.events("blind") if event != "updated"] == ["opened", "resolved"]


def test_a_graver_duty_reaches_the_pager_after_a_lesser_one_was_acknowledged(project, table, node, inbox):
    project.follow(table.chain, node, **IMPATIENT)
    project.append(inbox.webhook() + inbox.webhook("pager", 'min_severity = "critical"'))
    with table.ticking():
        project.start()
        keep_failing(project, "stuck bets", "finality", until=lambda: len(inbox.taken()) == 2)
        lesser = inbox.wait("blind")
        assert lesser["severity"] == inbox.wait("finality")["severity"] == "warning"
        project.json("ack", lesser["id"])
        keep_failing(project, "reading state", until=lambda: inbox.taken("pager"))
    paged = inbox.wait("blind", name="pager")
    assert (paged["id"], paged["state"], "reading state" in paged["summary"]) == (lesser["id"], "open", True)


def test_a_receiver_that_keeps_refusing_is_reported_to_the_others(project, table, node, inbox):
    inbox.statuses["pd"] = [400]
    project.follow(table.chain, node, **IMPATIENT).append(inbox.pagerduty() + inbox.webhook())
    with table.ticking():
        daemon = project.start()
        table.win("multiplier")
        undelivered = inbox.wait("undelivered")
        assert "Delivery to alerts[0] (pagerduty) has kept failing" in undelivered["summary"]
        assert "does not accept its routing_key" in undelivered["summary"]
        wait_for_health(daemon, "alerts[0] (pagerduty)")
        assert daemon.get(f"/incidents/{undelivered['id']}").status == 200
        assert daemon.stop() == 0

        project.edit(ROUTING_KEY, "a-right-routing-key")
        inbox.statuses["pd"] = [200]
        daemon = project.start()
        inbox.wait("undelivered", "resolved")
        wait_for_health(daemon)
        wait_for(lambda: inbox.taken("pd"))
    assert [event["payload"]["class"] for event in inbox.taken("pd") if "payload" in event] == ["multiplier"]


def test_a_courier_that_cannot_read_the_outbox_says_so(project, table, node, inbox):
    project.follow(table.chain, node, **IMPATIENT).append(inbox.webhook())
    with table.ticking():
        daemon = project.start()
        wait_for_health(daemon)
        project.sql("ALTER TABLE deliveries RENAME TO mislaid")
        table.win("multiplier")
        assert '"deliveries" does not exist' in inbox.wait("database")["summary"]
        wait_for_health(daemon, "alerts[0] (webhook)")
        assert 1 <= daemon.log.count("outbox not read") <= 2
        project.sql("ALTER TABLE mislaid RENAME TO deliveries")
        inbox.wait("multiplier")
        inbox.wait("database", "resolved")
        wait_for_health(daemon)


FILL_THE_DISK = """
    CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
    CREATE TRIGGER full_disk BEFORE INSERT ON deliveries EXECUTE FUNCTION refuse()
"""


def test_a_full_disk_is_one_page_and_repeats_no_other(project, table, node, inbox):
    other = Table(2)
    with Node(other.chain) as other_node, table.ticking(), other.ticking():
        project.follow(table.chain, node, **IMPATIENT)
        project.append(chain_tables(other.chain, other_node.url, name="other", **IMPATIENT) + inbox.webhook())
        daemon = project.start()
        wait_for_health(daemon)
        project.sql(FILL_THE_DISK)
        table.win("multiplier")
        assert "disk is full" in inbox.wait("database")["summary"]
        project.sql("CREATE TRIGGER full_disk BEFORE INSERT ON logs EXECUTE FUNCTION refuse()")
        table.win("fee_total")
        other.win()
        wait_for(lambda: daemon.get("/healthz").text.count("has stalled") == 2)
        project.sql("DROP FUNCTION refuse CASCADE")
        inbox.wait("fee_total")
        inbox.wait("database", "resolved")
        wait_for_health(daemon)
        heard = [(body["data"]["kind"], body["type"]) for body in inbox.taken()]
    assert [kind for kind, event in heard if event == "incident.opened"] == ["multiplier", "database", "fee_total"]


def test_a_database_that_is_back_within_the_limit_pages_nobody(project, postgres, table, node, inbox):
    project.follow(table.chain, node, poll_seconds=0.05).append(inbox.webhook())
    [(name,)] = project.sql("SELECT current_database()")
    daemon = project.start()
    daemon.wait_for_block(table.chain.head)
    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    postgres.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])
    table.win("multiplier")
    wait_for_health(daemon, "database")
    time.sleep(7)  # With the probe's wait, about as long as a pooler takes to come back.
    postgres.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    inbox.wait("multiplier")
    assert inbox.events("database") == []


def test_a_stall_is_paged_after_the_clock_was_set_back(project, table, node, inbox):
    project.follow(table.chain, node, **IMPATIENT).append(inbox.webhook())
    table.chain.mine(1, 86_400)
    project.json("sync")
    project.sql("UPDATE segments SET advanced_at = now() + interval '1 day', finalized_at = now() + interval '1 day'")
    daemon = project.start()
    inbox.wait("stalled")
    wait_for_health(daemon, "stalled")
    assert project.sql("SELECT finalized_at < now() FROM cursors") == [(True,)]


def outlast_the_limit(project, limit_seconds=IMPATIENT["max_lag_seconds"]):
    """Until the chain has gone without a new block for twice `max_lag_seconds`."""
    query = "SELECT extract(epoch FROM now() - advanced_at) > %s FROM cursors"
    wait_for(lambda: project.sql(query, [2 * limit_seconds + 0.5]) == [(True,)])


def test_a_long_reverify_pages_nobody(project, table, node, inbox):
    """Its limit leaves the daemon time to load its books again afterwards, also on a busy machine."""
    table.win()
    project.follow(table.chain, node, **IMPATIENT | {"max_lag_seconds": 6}).append(inbox.webhook())

    def dawdle(*_):
        outlast_the_limit(project, 6)
        wait_for_health(daemon, "derived again")

    with table.ticking():
        daemon = project.start()
        wait_for_health(daemon)
        with Database(project.database_url, None).connect() as connection:
            reverify_chain(Config(project.config).plan("test"), connection, dawdle)
        table.win("multiplier")
        inbox.wait("multiplier")
        assert [body["data"]["kind"] for body in inbox.taken()] == ["multiplier"]


def test_a_chain_with_uneven_pauses_may_rest_but_not_lose_its_node(project, inbox):
    table = Table(age_seconds=2_000)
    for seconds in 1, 700, 2, 0, 400, 30:
        table.chain.mine(1, seconds)
    with Node(table.chain) as node:
        project.follow(table.chain, node, **IMPATIENT).append(inbox.webhook())
        daemon = project.start()
        daemon.wait_for_block(table.chain.head)
        outlast_the_limit(project)
        wait_for_health(daemon)
        assert project.json("incidents") == []
        node.hooks.append(faults.broken_body)
        inbox.wait("stalled")


def test_anvil_may_rest_while_it_mines_on_demand(project, inbox):
    with Anvil() as anvil:
        anvil.rpc("anvil_setCode", ADDRESSES[Flipper], "0x00")
        anvil.rpc("evm_mine")
        project.follow(Table().chain, anvil, start_block=0, **IMPATIENT).append(inbox.webhook())
        daemon = project.start()
        daemon.wait_for_block(anvil.block_number)
        outlast_the_limit(project)
        wait_for_health(daemon)
        assert project.json("incidents") == []
