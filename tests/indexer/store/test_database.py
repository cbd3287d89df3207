"""Getting to the right database, or being told why not."""

import os
import shutil
import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
import pytest

from indexer.store import embedded
from indexer.store.embedded import EmbeddedPostgres
from tests.on_call import Table
from tests.scripted.config import chain_tables
from tests.scripted.node import Node
from verifier.errors import ServiceError


def sql(server, statement):
    with psycopg.connect(server.url(), autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def pid_file(data_dir):
    return data_dir / "postgres" / "postmaster.pid"


@pytest.fixture
def data_dir(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def server(data_dir):
    with closing(EmbeddedPostgres(data_dir)) as server:
        sql(server, "CREATE TABLE marks AS SELECT 'original' AS mark")
        yield server


def test_a_copy_of_a_running_database_is_its_own(server, data_dir, tmp_path):
    copy = shutil.copytree(data_dir, tmp_path / "copy")
    before = pid_file(data_dir).read_text()
    EmbeddedPostgres(copy).close()
    with closing(EmbeddedPostgres(copy)) as other:
        assert sql(other, "UPDATE marks SET mark = mark || ', copied' RETURNING mark") == [("original, copied",)]
    assert not pid_file(copy).exists()
    assert sql(server, "TABLE marks") == [("original",)]
    assert pid_file(data_dir).read_text() == before


def test_a_folder_that_is_moved_while_it_runs_gets_no_second_server(server, data_dir, tmp_path):
    url = server.url()
    moved = data_dir.rename(tmp_path / "moved")
    try:
        with closing(EmbeddedPostgres(moved)) as other:
            assert other.url() == url
    finally:
        moved.rename(data_dir)


@pytest.mark.parametrize("content", ["", "\0\0\0\0", "another program's"])
def test_a_pid_file_left_by_a_crash_is_passed_over(server, data_dir, content):
    _, *rest = pid_file(data_dir).read_text().splitlines(keepends=True)
    server._stop()
    with subprocess.Popen(["sleep", "60"]) as bystander:
        pid_file(data_dir).write_text("".join([f"{bystander.pid}\n", *rest]) if "program" in content else content)
        try:
            assert sql(server, "TABLE marks") == [("original",)]
            assert bystander.poll() is None
        finally:
            bystander.kill()


def test_a_socket_folder_that_a_cleaner_removed_is_made_again(server, data_dir):
    def clean():
        shutil.rmtree(pid_file(data_dir).read_text().splitlines()[4])

    clean()
    with closing(EmbeddedPostgres(data_dir)) as command:
        assert sql(command, "TABLE marks") == sql(server, "TABLE marks") == [("original",)]
    clean()
    assert sql(server, "TABLE marks") == [("original",)]


def test_a_server_with_a_private_tmp_is_left_running(server, data_dir, tmp_path, monkeypatch):
    pid, _, _, _, folder, *_ = pid_file(data_dir).read_text().splitlines()
    hidden = Path(folder).rename(f"{folder}-hidden")
    try:
        with monkeypatch.context() as patch:
            patch.setattr(embedded, "_SOCKETS", tmp_path)
            with closing(EmbeddedPostgres(data_dir)) as command, pytest.raises(ServiceError, match="another container"):
                command.url()
    finally:
        hidden.rename(folder)
    os.kill(int(pid), 0)
    assert folder in server.url()


@pytest.fixture
def table(project):
    table = Table()
    with Node(table.chain) as node:
        project.follow(table.chain, node)
        yield table


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("postgresql://me:hunter2@127.0.0.1:1/db?pgbouncer=true", 'parameter "pgbouncer", which'),
        ("postgres://me:hunter2@127.0.0.1:1/db?sslmode=require&schema=public", 'parameter "schema", which'),
        ("postgresql://me:a/b?hunter2=c@127.0.0.1:1/db", "/ as %2F"),
    ],
)
def test_a_url_with_another_client_s_parameter_is_refused_by_name(project, table, url, words):
    project.edit(project.database_url, url)
    result = project.run("status")
    assert (result.status, words in result.err, "hunter2" in result.err) == (2, True, False)


@pytest.mark.parametrize("revoked", ["CREATE", "ALL"])
def test_a_role_that_cannot_create_tables_is_given_the_grant_to_ask_for(new_project, revoked):
    project, table, role = new_project("template0"), Table(), f"Without {revoked}"
    project.sql(f'CREATE ROLE "{role}" LOGIN; REVOKE {revoked} ON SCHEMA public FROM PUBLIC')
    with Node(table.chain) as node:
        project.follow(table.chain, node).edit("countroom@", f"{role.replace(' ', '%20')}@")
        result = project.run("sync")
        assert (result.status, f'The role "{role}" in database_url cannot create' in result.err) == (2, True)
        project.sql(result.err.rpartition("run: ")[2])
        assert project.run("sync").status == 0


def test_a_chain_that_has_left_the_configuration_holds_up_no_report(project, table):
    left = Table(2)
    left.win()
    alone = project.config.read_text()
    with Node(left.chain) as node:
        project.append(chain_tables(left.chain, node.url, name="left"))
        project.json("sync")
    project.config.write_text(alone)
    table.win()
    table.chain.mine(20, 86_400)
    project.json("sync")
    end = f"{datetime.now(UTC) + timedelta(days=10):%Y-%m-%d}"
    derive_by = (
        "UPDATE segments SET rules_hash = chains.rules_hash || %s FROM chains WHERE (id, name) = (chain, 'left')"
    )
    for edit in "", "edited":
        project.sql(derive_by, [edit])
        assert [(row["chain"], row["bets"]) for row in project.json("fees", "--to", end)] == [("test", 1)]
        assert project.json("findings") == []
    project.sql(derive_by, [""])
    assert [(row["chain"], row["bets"]) for row in project.json("fees", "--chain", "left")] == [("left", 1)]
    assert "left is final to block" in project.run("fees", "--chain", "left", "--to", end).err
