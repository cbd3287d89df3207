"""The compare-and-set on a chain's row."""

import pytest

from indexer.store.chain import ChainStore, ConflictError, create, read_state
from indexer.store.database import Database


def test_a_write_changes_what_it_names_and_only_from_the_version_it_read(project):
    with Database(project.database_url, None).connect() as connection:
        create(connection, "test", 1, {b"game": 10}, "rules")
        store, rival = (ChainStore(connection, read_state(connection, "test")) for _ in range(2))
        project.sql("UPDATE chains SET derive_from = 7, advanced_at = 'epoch', finalized_at = 'epoch'")
        query = "SELECT version, final_block, derive_from, advanced_at > 'epoch', finalized_at > 'epoch' FROM chains"
        for changes, row in [
            ({}, (1, 9, 7, False, False)),
            ({"final_block": 20}, (2, 20, 7, False, True)),
            ({"derive_from": None, "is_backfilling": False}, (3, 20, None, True, True)),
        ]:
            with store.transaction(**changes):
                pass
            assert project.sql(query) == [row]
        with pytest.raises(ConflictError), rival.transaction(final_block=30):
            pass
        assert project.sql(query) == [(3, 20, None, True, True)]
