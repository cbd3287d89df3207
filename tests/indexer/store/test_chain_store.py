"""The compare-and-set on a segment's row."""

import pytest

from indexer.store import chain, segments
from indexer.store.database import Database
from indexer.store.segments import ConflictError, SegmentStore

QUERY = "SELECT version, final_block, derive_from, advanced_at > 'epoch', finalized_at > 'epoch' FROM segments"


@pytest.fixture
def stores(project):
    """Two of one segment, each on a connection of its own."""
    database = Database(project.database_url, None)
    with database.connect() as one, database.connect() as other:
        chain.create(one, "test", 1, {b"game": 10}, "rules")
        project.sql("UPDATE segments SET derive_from = 7, advanced_at = 'epoch', finalized_at = 'epoch'")
        yield [SegmentStore(each, *segments.of_chain(each, "test")) for each in (one, other)]


def test_a_write_changes_what_it_names_and_only_from_the_version_it_read(project, stores):
    store, rival = stores
    for changes, row in [
        ({}, (1, 9, 7, False, False)),
        ({"final_block": 20}, (2, 20, 7, False, True)),
        ({"derive_from": None, "is_backfilling": False}, (3, 20, None, True, True)),
    ]:
        store.update(**changes)
        assert project.sql(QUERY) == [row]
    with pytest.raises(ConflictError):
        rival.update(final_block=30)
    assert project.sql(QUERY) == [(3, 20, None, True, True)]


def test_a_write_does_not_wait_for_another_that_is_under_way(stores):
    store, rival = stores
    with store.transaction(), pytest.raises(ConflictError):
        rival.update(final_block=30)
