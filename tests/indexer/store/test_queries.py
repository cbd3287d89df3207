"""SQLAlchemy's tables against the migrations, and the commands that do without it."""

import subprocess
import sys

import psycopg
import pytest
import sqlalchemy as sa

from indexer.store.migrate import migrate
from indexer.store.tables import METADATA, SPLIT_TOTALS, TOTALS
from tests.formats.history import History, restore
from tests.scripted.chain import Chain
from tests.scripted.node import Node
from tests.scripted.yolo import Yolo


@pytest.mark.parametrize("table", METADATA.tables.values(), ids=str)
def test_each_table_has_the_migrated_columns_and_types(project, table):
    engine = sa.create_engine(
        "postgresql+psycopg://", creator=lambda: psycopg.connect(project.database_url), poolclass=sa.NullPool
    )
    migrated = [(c["name"], c["type"].compile(engine.dialect)) for c in sa.inspect(engine).get_columns(table.name)]
    defined = [(column.name, column.type.compile(engine.dialect)) for column in table.columns]
    assert set(defined) - set(migrated) == set()
    if table in (TOTALS, SPLIT_TOTALS):
        assert defined == migrated


def test_sync_and_the_other_quick_commands_do_not_import_sqlalchemy(project):
    def imports_sqlalchemy(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "countroom", "--config", project.config, *arguments]
        return "sqlalchemy" in subprocess.run(command, input="[]", capture_output=True, text=True, check=True).stderr

    chain = Chain(31337, head=100, finality_depth=0)
    Yolo(chain).play(3)
    with Node(chain) as node:
        project.follow(chain, node)
        assert not imports_sqlalchemy("sync")
    assert project.json("status")["bets"]["verified"] == 3
    for command in "status", "odds flipper", "--help":
        assert not imports_sqlalchemy(*command.split()), command
    assert imports_sqlalchemy("fees")


def test_a_filter_beyond_its_columns_range_finds_nothing(project):
    chain = Chain(31337, head=100, finality_depth=0)
    Yolo(chain).play(3, fault_rate=1)
    with Node(chain) as node:
        project.follow(chain, node).json("sync")
    server = project.start("serve")
    assert server.get("/api/v1/findings").json() != []
    assert server.get(f"/api/v1/findings?after=1-{10**17}-9999999999-{'0' * 24}").json() == []


def test_bets_of_the_first_format_are_found_by_transaction_and_by_player(new_project):
    project, history = new_project("template0"), History()
    migrate(project.database_url, "0001")
    restore(project.database_url, "0001")
    [(tx_hash, player)] = project.sql("SELECT tx_hash, player FROM v_bets WHERE status = 'verified' LIMIT 1")
    with Node(history.chain) as node:
        project.follow(history.chain, node)
    project.config.write_text(project.config.read_text().replace("check_transfers = false\n", ""))
    assert tx_hash in [row["tx_hash"] for row in project.json("bets", "--player", player)]
    assert project.json("explain", tx_hash)["indexed"]
