import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from hashlib import sha256

import pytest
from alembic.script import ScriptDirectory

from indexer.store.database import REVISION
from indexer.store.migrate import migrate
from tests.formats import recorded, segmented
from tests.formats.history import REPORTS, History, restore
from tests.harness import COMMAND, ROOT
from tests.indexing import assert_as_played, assert_same_state, stored_state
from tests.scripted import faults
from tests.scripted.chain import Chain
from tests.scripted.node import Node
from tests.scripted.records import expected
from tests.scripted.yolo import Yolo
from verifier.books.suspicion import RULE_IS_SUSPECT
from verifier.errors import InputError

RELEASED = {
    "0001_schema.sql": "f35bca48b214179c",
    "0002_rules.sql": "c0e845bc46e1b37b",
    "0003_checks.sql": "b7493abdab5a96bf",
    "0004_pools.sql": "9198ccf3dc7502bc",
    "0005_duties.sql": "1baf43e14c68396d",
    "0006_nodes.sql": "cf5dcae9b2ba5edc",
    "0007_lookups.sql": "b3a2bf6d166a4e5a",
    "0008_partial.sql": "3d294cbaf29cb8c0",
    "0009_returns.sql": "e984ca1836897796",
    "0010_answers.sql": "eaa5474161302606",
    "0011_segments.sql": "55f4ec5ec55b650f",
    "0012_debts.sql": "8cbebe7b8d8c8b19",
    "0013_sums.sql": "29b026d4f46a2fc3",
    "0014_prospects.sql": "f639220598e80ba6",
    "0015_late_bets.sql": "066912810b681456",
}


@contextmanager
def following(project):
    chain = Chain(31337, head=100, finality_depth=0)
    Yolo(chain).play(3)
    with Node(chain) as node:
        yield project.follow(chain, node)


def test_the_code_knows_the_newest_migration():
    assert ScriptDirectory(str(ROOT / "migrations")).get_heads() == [REVISION]


def test_no_released_migration_has_been_edited():
    for name, digest in RELEASED.items():
        assert sha256((ROOT / "migrations" / "versions" / name).read_bytes()).hexdigest()[:16] == digest


def as_far_as(released, now):
    """`now`, without the keys and the advice that have been added since."""
    if isinstance(now, str):
        return now.removesuffix(f" {RULE_IS_SUSPECT}")
    if isinstance(released, dict) and isinstance(now, dict):
        return {key: as_far_as(released[key], value) for key, value in now.items() if key in released}
    if isinstance(released, list) and isinstance(now, list) and len(released) == len(now):
        return list(map(as_far_as, released, now))
    return now


def test_a_database_of_format_0001_opens_whole_and_syncs_on(new_project):
    project, clean, history = new_project("template0"), new_project(), History()
    migrate(project.database_url, "0001")
    released = restore(project.database_url, "0001")
    messages = project.sql("SELECT id, incident, type, note, queued_at, body FROM outbox ORDER BY 1")
    assert {incident["state"] for incident in released["incidents"]} == {"open", "acknowledged", "resolved"}

    def assert_reports_as_released():
        for name, options in REPORTS.items():
            assert as_far_as(released[name], project.json(name, *options)) == released[name], name

    with Node(history.chain) as node:
        project.follow(history.chain, node)
        upgraded = project.config.read_text()  # The scripted games move no cash.
        project.config.write_text(upgraded.replace("check_transfers = false\n", ""))
        assert_reports_as_released()
        project.config.write_text(upgraded)
        assert project.sql("SELECT * FROM countroom_version") == [(REVISION,)]
        project.json("sync")
        for pool in released["statement"]["pools"]:
            del pool["rules"]
        # The scripted coin tosses have no coordinator, so those that were verified now lack their draw.
        partial = expected(history.chain).bets["partial"]
        released["status"]["bets"]["verified"] -= partial
        assert project.json("status")["bets"]["partial"] == partial > 0
        assert_reports_as_released()

        history.go_on()
        project.json("sync")
        clean.follow(history.chain, node).json("sync")
    assert project.sql("SELECT id, incident, type, note, queued_at, body FROM outbox ORDER BY 1") == messages
    assert_as_played(project.database_url, history.chain)
    derived = stored_state(clean.database_url)
    del derived["logs"]  # The old ones stay uncompressed.
    assert_same_state(stored_state(project.database_url), derived)


@pytest.mark.usefixtures("short_pauses")
@pytest.mark.parametrize("name", recorded.NAMES)
def test_a_check_made_in_format_0007_stays_made_on_a_node_that_has_dropped_its_history(new_project, name):
    project, history = new_project("template0"), recorded.on_an_archive_node(name)
    migrate(project.database_url, "0007")
    released = restore(project.database_url, f"0007-{name}")
    assert any(bet["checks"]["cash"] == "passed" for bet in released["bets"])

    history.has_traces = history.finds_transactions = False
    history.state_blocks, history.oldest_logs = 0, history.head - 2
    with history.serving() as url:
        history.configure(project, url, None)
        assert len(project.json("bets")) == len(released["bets"])
        project.json("sync")
    for report in ("findings", "fees", "changes"):
        rows = [row for row in project.json(report) if row.get("kind") != "insolvent"]  # That release had none.
        assert as_far_as(released[report], rows) == released[report], report
    assert [bet["checks"] for bet in project.json("bets")] == [bet["checks"] for bet in released["bets"]]


@pytest.mark.usefixtures("short_pauses")
def test_a_database_with_a_gap_and_a_lead_opens_whole_and_needs_only_the_blocks_that_it_lacks(new_project):
    project, history = new_project("template0"), segmented.Segmented()
    migrate(project.database_url, "0007")
    released = restore(project.database_url, "0007-segmented")
    with Node(history.chain, faults.publicnode(history.ends[2] + 1)) as node:
        [status], [before] = project.follow(history.chain, node).json("status")["chains"], released["status"]["chains"]
        for name in "indexed_block", "final_block", "gaps", "recent_from_block", "recent_to_block", "stale":
            assert status[name] == before[name]
        for report in segmented.REPORTS:
            assert as_far_as(released[report], project.json(report)) == released[report], report

        project.json("sync")
        assert {each["id"] for each in project.json("findings")} == {each["id"] for each in released["findings"]}
        node.hooks.clear()
        project.json("repair", "--from-block", history.gap[0], "--to-block", history.gap[1])
        clean = new_project().follow(history.chain, node)
        clean.json("sync")
    assert_same_state(stored_state(project.database_url), stored_state(clean.database_url))


def test_several_processes_can_migrate_an_empty_database_at_once(new_project):
    project = new_project("template0")
    with following(project), ThreadPoolExecutor() as pool:
        syncs = [
            pool.submit(subprocess.run, [*COMMAND, "--config", project.config, "sync"], capture_output=True)
            for _ in range(3)
        ]
        assert [(sync.result().returncode, sync.result().stderr) for sync in syncs] == [(0, b"")] * 3
    assert project.json("status")["bets"]["verified"] == 3


def test_a_database_from_a_newer_release_is_refused_untouched(project):
    project.sql("UPDATE countroom_version SET version_num = '9999'")
    with following(project):
        result = project.run("sync")
    assert (result.status, "newer release" in result.err) == (2, True)
    assert project.sql("SELECT * FROM countroom_version") == [("9999",)]


def test_a_server_that_is_too_old_is_named(project, monkeypatch):
    [(number,)] = project.sql("SHOW server_version_num")
    major = int(number) // 10_000
    monkeypatch.setattr("indexer.store.migrate.OLDEST_POSTGRES", major + 1)
    with pytest.raises(InputError, match=f"names Postgres {major}. countroom needs {major + 1} or later"):
        migrate(project.database_url)


def test_a_database_in_other_use_is_refused_untouched(new_project):
    project = new_project("template0")
    project.sql("CREATE TABLE logs (line text)")
    with following(project):
        result = project.run("sync")
    assert (result.status, "other use" in result.err) == (2, True)
    assert project.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == [("logs",)]
