"""The head comes first: new bets are checked while history loads behind them."""

import pytest

from countroom.config import Config
from indexer.store import history as stored_history
from indexer.store.database import Database
from indexer.sync import lead as leads
from indexer.sync.follower import Hint
from indexer.sync.lead import NoLeadError
from indexer.sync.repair import reverify_chain
from tests.harness import wait_for
from tests.indexing import assert_as_played, assert_same_state, following, stored_state
from tests.on_call import Inbox, Table
from tests.own_casino import EdgedCoin
from tests.project.test_examples import EXAMPLES, example, findings_of
from tests.recordings.replay import Replay, RpcError
from tests.scripted import faults
from tests.scripted.abi import address_of
from tests.scripted.betswirl import BetSwirl
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.scripted.server import refusal
from tests.scripted.yolo import Yolo
from tests.scripted.yolo_games import Flipper
from tests.verifier.books.test_three_checks import betswirl
from verifier.errors import ServiceError

pytestmark = pytest.mark.usefixtures("short_pauses")
ETH, ALICE = 10**18, address_of("alice")


def refusing_before(block):
    return faults.on_range(lambda first, *_: refusal(-32000, "this is an archive request") if first < block else None)


def start_lead(project):
    """As the daemon does when old blocks fail."""
    with following(project) as first, pytest.raises(ServiceError, match="archive"):
        first.converge(is_polling=True, hint=Hint())
    return project.json("status")["chains"][0]["recent_from_block"]


def lead_on(project):
    with following(project, is_lead=True) as lead:
        lead.converge()


def assert_as_a_clean_run(project, clean):
    clean.json("sync")
    assert_same_state(stored_state(project.database_url), stored_state(clean.database_url))


@pytest.fixture
def casinos(chain):
    pool = Pool(chain, complete=True)
    pool.deposit(ALICE, 10**24)
    yolo, betswirl = Yolo(chain, pools=[pool]), BetSwirl(chain)
    for casino in yolo, betswirl:
        casino.play(15, fault_rate=0.2)
    pool.steal(ETH)
    straddling = [(each, each.place_random()) for each in (yolo, betswirl)]
    chain.mine(300)
    for casino, bet in straddling:
        casino.settle(bet)
    return yolo, betswirl, pool


def test_the_lead_finds_new_faults_and_the_end_is_that_of_a_clean_run(project, new_project, chain, casinos):
    yolo, betswirl, pool = casinos
    with Node(chain, refusing_before(chain.head - 150)) as node:
        assert start_lead(project.follow(chain, node)) == chain.head - 100
        fault = yolo.settle(yolo.place(Flipper()), [True], "multiplier")
        betswirl.play(5)
        pool.steal(2 * ETH)
        lead_on(project)
        early = project.json("findings")
        assert [(each["kind"], each["tx_hash"]) for each in early] == [
            ("multiplier", fault.tx_hash),
            ("pool_balance", None),
        ]
        assert project.json("explain", fault.tx_hash)["bets"][0]["status"] == "mismatched"
        assert project.json("fees", "--include-unfinalized") == []
        assert "new bets are checked from block" in project.run("status").out

        node.hooks.clear()
        project.json("sync")
        assert_as_played(project.database_url, chain)
        assert_as_a_clean_run(project, new_project().follow(chain, node))
        with following(project, is_lead=True) as lead, pytest.raises(NoLeadError):
            lead.converge()
    assert all(each in project.json("findings") for each in early)
    assert project.json("incidents", "--state", "retracted") == []


def test_each_cursor_undoes_and_derives_only_its_own_blocks(project, new_project, chain, casinos):
    yolo, _, _ = casinos
    chain.finality_depth = 50
    with Node(chain, refusing_before(chain.head - 150)) as node:
        first_block = start_lead(project.follow(chain, node))
        kept = yolo.settle(yolo.place(Flipper()), [True], "multiplier")
        yolo.settle(yolo.place(Flipper()), [True], "outcome")
        lead_on(project)
        node.hooks.clear()
        project.json("sync", "--to-block", first_block - 20)
        history = [each for each in project.json("findings") if each["block_number"] < first_block]

        chain.reorg(2)
        chain.mine(5)
        lead_on(project)
        project.json("reverify")
        assert [each["tx_hash"] for each in project.json("findings")] == [each["tx_hash"] for each in history] + [
            kept.tx_hash
        ]
        project.json("sync")
        assert_as_a_clean_run(project, new_project().follow(chain, node))


@pytest.mark.parametrize("lead_runs", [True, False], ids=["while the lead runs", "after it has stopped"])
def test_a_contract_that_is_added_meanwhile_is_read_whole(lead_runs, project, chain, casinos):
    yolo, betswirl, _ = casinos
    with Node(chain, refusing_before(chain.head - 150)) as node:
        whole = project.follow(chain, node).config.read_text()
        project.config.write_text(
            "[[contracts]]".join(each for each in whole.split("[[contracts]]") if "betswirl" not in each)
        )
        start_lead(project)
        betswirl.play(5, fault_rate=0.5)
        yolo.play(5)
        lead_on(project)
        project.config.write_text(whole)
        if lead_runs:
            assert project.run("sync").status == 3
            lead_on(project)
        node.hooks.clear()
        project.json("sync")
    assert_as_played(project.database_url, chain)


def test_skipped_history_is_joined_to_the_lead(project, chain, casinos):
    yolo, _, _ = casinos
    with Node(chain, refusing_before(chain.head - 150)) as node:
        first_block = start_lead(project.follow(chain, node))
        fault = yolo.settle(yolo.place(Flipper()), [True], "multiplier")
        lead_on(project)
        [gap] = project.json("skip", "--from-block", 0, "--to-block", chain.head)["gaps"]
        [status] = project.json("sync")["chains"]
    assert (gap["to_block"], status["recent_from_block"], status["indexed_block"]) == (
        first_block - 1,
        None,
        chain.head,
    )
    assert [each["tx_hash"] for each in project.json("findings")] == [fault.tx_hash]


def test_blocks_that_a_reorg_replaced_behind_a_lead_are_audited_again(project, chain):
    pool = Pool(chain, complete=True)
    pool.deposit(ALICE, 1_000 * ETH)
    chain.mine(5)
    with Node(chain) as node:
        project.follow(chain, node).json("sync")
        audited = chain.head
        chain.mine(300)
        node.hooks.append(refusing_before(chain.head - 150))
        start_lead(project)
        node.hooks.clear()
        chain.reorg(chain.head - audited + 4)
        pool.steal(ETH)
        theft = chain.head
        chain.mine(2, seconds=86_400)
        chain.mine(400)
        project.json("sync")
    assert [each["block_number"] for each in project.json("findings")] == [theft]


def test_a_bet_placed_just_before_a_lead_is_no_orphan_where_rules_are_remembered(project, chain):
    coin = EdgedCoin(chain, project.folder)
    chain.mine(300)
    settled = coin.win()
    chain.mine(100)
    with Node(chain, refusing_before(chain.head - 150)) as node:
        assert start_lead(project.follow(chain, node)) == settled.block_number
        node.hooks.clear()
        lead_on(project)
    assert (project.json("findings"), project.json("status")["bets"]["unverifiable"]) == ([], 1)


def test_a_lead_begins_within_what_a_node_keeps_and_one_skip_is_enough(project, chain, casinos):
    yolo, _, _ = casinos
    oldest = chain.head - 25
    with Node(chain, refusing_before(oldest)) as node:
        with (
            following(project.follow(chain, node)) as first,
            pytest.raises(ServiceError, match=f"--to-block {oldest - 1}`"),
        ):
            first.converge(is_polling=True, hint=Hint())
        fault = yolo.settle(yolo.place(Flipper()), [True], "multiplier")
        lead_on(project)
    assert [each["tx_hash"] for each in project.json("findings")] == [fault.tx_hash]


class Forgetful(Replay):
    oldest = 0

    def result(self, method, params):
        if method == "eth_getLogs" and int(params[0].get("fromBlock", hex(self.head)), 16) < self.oldest:
            raise RpcError(-32000, "this is an archive request")
        return super().result(method, params)


@pytest.mark.parametrize("name", [*EXAMPLES, "betswirl"])
def test_a_lead_accuses_no_honest_casino_and_joins_up(name, project, new_project, monkeypatch):
    monkeypatch.setattr(leads, "_LOOK_BACK_BLOCKS", 5)
    replay = Forgetful(name)
    last_block, replay.head = replay.head, replay.head // 2
    replay.oldest = replay.head - 10

    def recorded(project):
        return betswirl(project, replay) if name == "betswirl" else example(project, name, replay)

    with recorded(project):
        start_lead(project)
        replay.head = last_block
        lead_on(project)
        assert findings_of(project) == []
        assert project.json("status")["bets"]["verified"] > 10
        replay.oldest = 0
        project.json("sync")
    with recorded(new_project()) as clean:
        assert_as_a_clean_run(project, clean)


def test_the_daemon_pages_a_new_fault_once_while_a_long_history_loads(project):
    table = Table(age_seconds=3_600)
    old = table.win("outcome")
    table.chain.mine(500_000)
    table.chain.blocks.live = True
    with Node(table.chain, faults.alchemy(), latency_seconds=0.02) as node, Inbox() as inbox, table.ticking():
        project.follow(table.chain, node, poll_seconds=0.05).append(inbox.webhook())
        daemon = project.start()

        def status():
            return daemon.get("/api/v1/status").json()["chains"][0]

        wait_for(lambda: status()["recent_from_block"])
        fault = table.win("multiplier")
        assert inbox.wait("multiplier")["tx_hashes"] == [fault.tx_hash]
        assert status()["indexed_block"] < 400_000

        node.hooks.clear()
        node.latency_seconds = 0
        daemon.stop()
        daemon = project.start()
        assert inbox.wait("outcome")["tx_hashes"] == [old.tx_hash]
        wait_for(lambda: daemon.get("/healthz").status == 200)
        assert status()["recent_from_block"] is None
    assert inbox.events("multiplier") == ["opened"]
    assert_as_played(project.database_url, table.chain)


def test_the_daemon_pages_a_new_fault_while_an_edited_rule_derives_the_history_again(project, inbox, monkeypatch):
    monkeypatch.setattr(stored_history, "_PAGE_LOGS", 10)
    table = Table()
    for _ in range(20):
        table.win()
    paged_meanwhile = []

    def plant_and_wait(*_):
        if not paged_meanwhile:
            fault = table.win("multiplier")
            paged_meanwhile.append(inbox.wait("multiplier")["tx_hashes"] == [fault.tx_hash])

    with Node(table.chain) as node, table.ticking():
        project.follow(table.chain, node, poll_seconds=0.05).append(inbox.webhook())
        daemon = project.start()
        wait_for(lambda: daemon.get("/healthz").status == 200)
        daemon.config.write_text(daemon.config.read_text().replace("[[contracts]]", '[[contracts]]\nname = "Renamed"'))
        with Database(project.database_url, None).connect() as connection:
            reverify_chain(Config(daemon.config).plan("test"), connection, plant_and_wait)
        wait_for(lambda: daemon.get("/api/v1/status").json()["chains"][0]["recent_from_block"] is None)
        wait_for(lambda: daemon.get("/healthz").status == 200)
    assert (paged_meanwhile, inbox.events("multiplier")) == ([True], ["opened"])
    assert_as_played(project.database_url, table.chain)


def test_a_daemon_that_starts_on_an_edited_rule_begins_a_lead_before_it_derives(project, chain, yolo, monkeypatch):
    monkeypatch.setattr(stored_history, "_PAGE_LOGS", 10)
    faults_found = []

    def follow_the_head(activity, *_):
        if activity == "verifying" and not faults_found:
            fault = yolo.settle(yolo.place(Flipper()), [True], "multiplier")
            lead_on(project)
            faults_found.extend(project.sql("SELECT kind FROM v_findings WHERE tx_hash = %s", [fault.tx_hash]))

    with Node(chain) as node:
        project.follow(chain, node).json("sync")
        project.edit("[[contracts]]", '[[contracts]]\nname = "Renamed"')
        with following(project, follow_the_head) as daemon:
            daemon.converge(is_polling=True, hint=Hint())
        assert (faults_found, project.json("sync")["chains"][0]["recent_from_block"]) == ([("multiplier",)], None)
    assert_as_played(project.database_url, chain)


def test_the_history_leaves_the_head_its_share_of_an_allowance_and_pages_nobody(project):
    table = Table(age_seconds=3_600)
    table.chain.mine(500_000)
    table.chain.blocks.live = True
    with Node(table.chain, faults.alchemy(), latency_seconds=0.02) as node, Inbox() as inbox, table.ticking():
        project.follow(table.chain, node, requests_per_day=1_000).append(inbox.webhook())
        daemon = project.start()
        wait_for(lambda: "has had its share" in (daemon.get("/api/v1/status").json()["chains"][0]["error"] or ""))
        [(reached, advanced_at)] = project.sql("SELECT indexed_block, advanced_at FROM cursors")
        wait_for(lambda: project.sql("SELECT advanced_at > %s + interval '1 s' FROM cursors", [advanced_at])[0][0])
        assert project.sql("SELECT indexed_block FROM cursors") == [(reached,)]
        daemon.stop()
        node.hooks.clear()
        assert project.json("sync")["chains"][0]["recent_from_block"] is None
    assert reached < 100_000 and inbox.taken() == []


@pytest.mark.parametrize("has_old_logs", [True, False])
def test_a_lead_finds_the_rates_that_events_set_or_else_accuses_nobody(has_old_logs, project, chain):
    coin = EdgedCoin(chain, project.folder)
    coin.set_edge(300)
    chain.mine(300)
    with Node(chain, refusing_before(chain.head - 150)) as node:
        start_lead(project.follow(chain, node))
        node.hooks = [] if has_old_logs else node.hooks
        coin.win()
        fault = coin.win(extra=50)
        lead_on(project)
        assert [each["tx_hash"] for each in project.json("findings")] == [fault.hash] * has_old_logs
        node.hooks = []
        project.json("sync")
    assert_as_played(project.database_url, chain)


def test_a_late_start_takes_its_rates_from_the_events_before_it(project, chain):
    coin = EdgedCoin(chain, project.folder)
    coin.set_edge(300)
    start_block = chain.head + 1
    honest = coin.win()
    with Node(chain, state_depth=0) as node:
        assert project.follow(chain, node, start_block=start_block).json("sync")["bets"]["verified"] == 1
        assert project.json("try")["bets"]["verified"] == 1
    assert project.json("reverify")["bets"]["verified"] == 1
    [bet] = project.json("explain", honest.hash)["bets"]
    assert (bet["status"], bet["findings"]) == ("verified", [])
