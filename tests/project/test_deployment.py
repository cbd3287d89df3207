"""The commands of the Dockerfile, the Compose file and the manual, read out of those files and run without Docker."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import pytest
import urllib3
import yaml

from bench.postgres import postgres as tcp_postgres
from indexer.store import conda, embedded
from tests.harness import ROOT, Project, free_port, wait_for
from tests.on_call import Table
from tests.scripted.chain import Chain
from tests.scripted.node import Node

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
DOCKERFILE = (ROOT / "Dockerfile").read_text()


def instruction(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)[-1]


def environment(**variables):
    folders = Path(sys.executable).parent, conda.install("postgresql", 17), os.environ["PATH"]
    return os.environ | {"PATH": os.pathsep.join(map(str, folders))} | variables


def localised(text, changes):
    """A container's addresses become free ports on loopback."""
    return re.sub("|".join(map(re.escape, changes)), lambda found: str(changes[found[0]]), text)


def passes(check, changes):
    command = [localised(word, changes) for word in check]
    return subprocess.run(command, env=environment(), capture_output=True).returncode == 0


@contextmanager
def container(service, changes, **variables):
    command = [localised(word, changes) for word in json.loads(instruction("ENTRYPOINT")) + service["command"]]
    with subprocess.Popen(command, env=environment(**variables), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.communicate()
    assert process.returncode == 0


def test_nothing_is_root_or_public_or_has_a_default_password():
    assert int(instruction("USER")) > 0
    assert "--constraint constraints.txt" in DOCKERFILE
    assert {port.rsplit(":", 2)[0] for each in SERVICES.values() for port in each.get("ports", [])} == {"127.0.0.1"}
    assert SERVICES["postgres"]["environment"]["POSTGRES_PASSWORD"].startswith("${POSTGRES_PASSWORD:?")
    assert all("healthcheck" in service for service in SERVICES.values())
    assert [name for name, service in SERVICES.items() if "profiles" in service] == ["demo"]


def test_the_build_context_holds_all_that_the_package_is_made_of():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = {*project["tool"]["setuptools"]["package-dir"].values(), project["project"]["readme"]}
    let_in = set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert let_in == needed | {"LICENSE", "constraints.txt", "pyproject.toml"}


def test_the_daemon_service_becomes_healthy_with_the_sample_configuration(tmp_path):
    sample = (ROOT / "deploy" / "countroom.toml").read_text()
    contracts = tomllib.loads(sample)["contracts"]
    chain = Chain(56, head=min(contract["start_block"] for contract in contracts), genesis_time=0)
    for contract in contracts:
        chain.deploy(contract["address"])
    chain.blocks.live = True
    chain.mine(300_000)
    with tcp_postgres() as database, Node(chain) as node:
        changes = {"8600": free_port(), "5432": database.port, "0.0.0.0": "127.0.0.1", "/var/lib/countroom": tmp_path}
        changes |= {"countroom@postgres": "postgres@127.0.0.1", '/countroom"  #': '/postgres"  #'}
        assert passes(SERVICES["postgres"]["healthcheck"]["test"][1:], changes)
        config, health = tmp_path / "countroom.toml", SERVICES["daemon"]["healthcheck"]["test"][1:]
        config.write_text(localised(sample, changes))
        assert not passes(health, changes)
        variables = {"COUNTROOM_CONFIG": str(config), "RPC_URL": node.url, "PGPASSWORD": database.password}
        with container(SERVICES["daemon"], changes, **variables):
            wait_for(lambda: passes(health, changes), 60)
            assert passes(json.loads(instruction("HEALTHCHECK CMD")), changes)


def test_the_demo_service_serves_a_chain_that_keeps_playing():
    changes = {"8601": free_port(), "0.0.0.0": "127.0.0.1"}
    with container(SERVICES["demo"], changes) as demo:
        link = next(line for line in demo.stdout if line.startswith("Dashboard: ")).split()[1]
        base, _, token = link.partition("/sign-in?token=")

        def verified():
            response = urllib3.request("GET", f"{base}/api/v1/status", headers={"Authorization": f"Bearer {token}"})
            return response.json()["bets"]["verified"]

        at_first = verified()
        wait_for(lambda: verified() > at_first)
        wait_for(lambda: passes(SERVICES["demo"]["healthcheck"]["test"][1:], changes))


def follow_the_manual(title, project, **variables):
    """Runs the block of commands whose first line is this comment."""
    [script] = re.findall(rf"```sh\n(# {title}\n.*?)```", (ROOT / "docs" / "deployment.md").read_text(), re.DOTALL)
    subprocess.run(["bash", "-ec", script], cwd=project.folder, env=environment(**variables), check=True)


@pytest.fixture
def indexed(project):
    """Indexes a fault into the project's database. Returns a check that the database holds it and can go on."""
    table = Table()
    table.win("multiplier")
    with Node(table.chain) as node:

        def index():
            project.follow(table.chain, node).json("sync")
            before = project.json("ack", 1, "--note", "Kept."), project.json("findings")

            def check(restored):
                restored.follow(table.chain, node)
                assert (restored.json("incidents")[0], restored.json("findings")) == before
                table.win()
                assert restored.json("sync")["bets"]["verified"] == 1

            return check

        yield index


def test_an_external_database_is_backed_up_and_restored(project, new_project, indexed):
    check, empty = indexed(), new_project("template0")
    follow_the_manual("Back up", project, DATABASE_URL=project.database_url)
    follow_the_manual("Restore, into a new and empty database", project, NEW_DATABASE_URL=empty.database_url)
    check(empty)


@pytest.fixture
def on_postgres_15(tmp_path, monkeypatch):
    """A project whose empty database belongs to an ordinary role, as on a hosted server."""
    with closing(embedded.EmbeddedPostgres(tmp_path / "fifteen")) as server:
        with monkeypatch.context() as patch:
            patch.setattr(embedded, "_MAJOR_VERSION", 15)
            url = server.url()
        with psycopg.connect(url, autocommit=True) as connection:
            assert connection.info.server_version // 10_000 == 15
            connection.execute("CREATE ROLE casino LOGIN")
            connection.execute("CREATE DATABASE moved OWNER casino")
        yield Project(tmp_path / "moved", url.replace("countroom@/postgres", "casino@/moved"))


def test_the_embedded_database_moves_to_an_older_server(project, on_postgres_15, indexed):
    project.database_url = "embedded"
    check = indexed()
    server = project.start("serve")
    try:
        follow_the_manual("Dump, while the daemon runs", project)
    finally:
        server.stop()
    follow_the_manual("Restore, into a new and empty database", project, NEW_DATABASE_URL=on_postgres_15.database_url)
    check(on_postgres_15)


def test_the_embedded_database_is_backed_up_and_restored(project, indexed):
    project.database_url = "embedded"
    check = indexed()
    follow_the_manual("Back up, with the daemon stopped", project)
    shutil.rmtree(project.folder / ".countroom" / "postgres" / "base")
    follow_the_manual("Restore, with the daemon stopped", project)
    check(project)


def test_every_package_is_in_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = [each.parent for top in ("countroom", "indexer", "verifier") for each in (ROOT / top).rglob("__init__.py")]
    assert {".".join(each.relative_to(ROOT).parts) for each in found} <= set(listed)
