"""A duty's record, and the health and pages that follow from it."""

import pytest

from indexer.secrets import hide
from indexer.store import duties
from indexer.store.database import Database
from indexer.store.migrate import migrate
from tests.formats.history import restore


@pytest.fixture
def connection(project):
    with Database(project.database_url, None).connect() as connection:
        yield connection


def fail(connection, error):
    with pytest.raises(type(error)), duties.attempt(connection, 1, "sweeping"):
        raise error


def test_a_failure_is_kept_without_its_secret_until_a_success(project, connection):
    hide("s3cr3t-broom")
    query = "SELECT name, succeeded_at IS NOT NULL, failed_at - failing_since >= '1 hour', error FROM duties"
    fail(connection, ValueError("No\0 s3cr3t-broom\nhere."))
    assert project.sql(query) == [("sweeping", False, False, "No *** here.")]
    project.sql("UPDATE duties SET failing_since = now() - interval '1 hour', failed_at = now() - interval '1 hour'")
    fail(connection, TimeoutError())
    assert project.sql(query) == [("sweeping", False, True, "TimeoutError")]
    with duties.attempt(connection, 1, "sweeping"):
        pass
    assert project.sql(query) == [("sweeping", True, None, None)]


@pytest.mark.parametrize("error", [None, "No broom."])
def test_a_repeated_outcome_writes_nothing(connection, error):
    with connection.transaction():  # Stops the clock.
        places = set()
        for _ in range(3):
            duties.note(connection, 1, "sweeping", error)
            places |= set(connection.execute("SELECT ctid FROM duties"))
    assert len(places) == 1


def test_a_lost_connection_does_not_hide_the_failure(connection):
    connection.close()
    fail(connection, ValueError("No broom."))


@pytest.mark.parametrize("earlier", ["0001", "0002", "0003", "0004"])
def test_a_database_from_before_duties_keeps_its_incidents_and_messages(new_project, earlier):
    project = new_project("template0")
    migrate(project.database_url, "0001")
    released = restore(project.database_url, "0001")
    migrate(project.database_url, earlier)
    queries = (
        "SELECT id, chain, state, count, notes FROM incidents ORDER BY 1",
        "SELECT id, type FROM outbox ORDER BY 1",
    )
    before = list(map(project.sql, queries))
    with Database(project.database_url, None).connect() as connection:
        duties.note(connection, 1, "sweeping", None)
    assert list(map(project.sql, queries)) == before
    assert len(before[0]) == len(released["incidents"])
