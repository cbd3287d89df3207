"""A temporary database, for what a large file would otherwise keep in memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from verifier.errors import InputError

_CACHE_KIB = 16 * 1024
_DISK_FAILURES = ("SQLITE_FULL", "SQLITE_CANTOPEN", "SQLITE_IOERR")


@contextmanager
def scratch_database() -> Iterator[sqlite3.Connection]:
    """Opens a database that uses the disk only once it outgrows its cache, and leaves no file even after a kill."""
    try:
        with closing(sqlite3.connect("")) as database:
            database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -{_CACHE_KIB}")
            yield database
    except sqlite3.OperationalError as error:
        if not error.sqlite_errorname.startswith(_DISK_FAILURES):
            raise
        raise InputError(f"Cannot write a temporary file: {error}. Set TMPDIR to a folder with more room.") from None
