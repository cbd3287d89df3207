"""A test that asks for `project` gets a fresh database on one real Postgres, and runs the real commands against it."""

import os
from itertools import count

import psycopg
import pytest
from hypothesis import settings

from indexer.store.database import Database
from indexer.store.embedded import EmbeddedPostgres
from tests.harness import SHARED_DATA, Project
from tests.indexing import assert_as_played, shorten_pauses
from tests.on_call import Inbox
from tests.scripted import faults
from tests.scripted.chain import Chain
from tests.scripted.yolo import Yolo

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_numbers = count()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks what `make quick` leaves out."""
    for item in items:
        if {"postgres", "anvil", "browser"} & set(item.fixturenames):
            item.add_marker("services")


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """A connection to a server that has an empty, migrated database named `migrated` to copy."""
    server = EmbeddedPostgres(tmp_path_factory.mktemp("postgres"))
    try:
        with psycopg.connect(server.url(), autocommit=True) as connection:
            for setting in "fsync", "full_page_writes":  # No test cuts the machine's power.
                connection.execute(f"ALTER SYSTEM SET {setting} = off")
            connection.execute("SELECT pg_reload_conf()")
            connection.execute("CREATE DATABASE migrated")
            connection.url_of = lambda name: server.url().replace("/postgres?", f"/{name}?")
            Database(connection.url_of("migrated"), None).connect().close()
            yield connection
    finally:
        server.close()


@pytest.fixture
def new_project(postgres, tmp_path):
    projects = []

    def make(template="migrated"):
        name = f"test_{next(_numbers)}"
        postgres.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        projects.append((name, Project(tmp_path / name, postgres.url_of(name))))
        return projects[-1][1]

    yield make
    for name, project in projects:
        project.stop_daemons()
        postgres.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def project(new_project):
    return new_project()


@pytest.fixture
def inbox():
    with Inbox() as inbox:
        yield inbox


@pytest.fixture
def short_pauses(monkeypatch):
    shorten_pauses(monkeypatch)


@pytest.fixture
def chain():
    return Chain()


@pytest.fixture
def yolo(chain):
    games = Yolo(chain)
    games.play(20, fault_rate=0.2, gap_blocks=2)
    return games


@pytest.fixture
def sync(project, chain):
    """Syncs from these nodes, and checks that the database holds all that was played."""

    def run(*nodes, **settings):
        project.follow(chain, *nodes, **settings).json("sync")
        assert_as_played(project.database_url, chain)

    return run


@pytest.fixture
def shared_data():
    """Gives the path of a data file that is kept outside the repository."""

    def path(name):
        if not (SHARED_DATA / name).exists():
            pytest.skip(f"{name} is not part of this repository, and was not found beside it")
        return SHARED_DATA / name

    return path


@pytest.fixture(autouse=True)
def _every_planted_fault_strikes():
    faults.UNSTRUCK.clear()
    yield
    assert not faults.UNSTRUCK, "a fault that was planted with `times` never happened"


@pytest.fixture(autouse=True)
def _no_ambient_config(monkeypatch):
    if "COUNTROOM_CONFIG" in os.environ:
        monkeypatch.delenv("COUNTROOM_CONFIG")
