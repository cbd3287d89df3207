"""Reads a file of logs, be it JSON or a table."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import BinaryIO, TextIO

from countroom.files.json_stream import JsonStream
from countroom.files.log_json import JsonLogs
from countroom.files.log_spool import LogSpool
from countroom.files.log_table import read_log_table
from countroom.files.scratch import scratch_database
from countroom.files.source import MAX_BYTES, name_of, opened
from countroom.files.tables import NoTableError
from verifier.errors import InputError

_FIRST_CHARS = 4_096
_JSON_LINE = re.compile(r'(?m)^[\[{]\s*["{\[]')


@contextmanager
def read_logs(path: Path) -> Iterator[LogSpool]:
    with scratch_database() as database:
        spool = LogSpool(name_of(path), database)
        with opened(path) as file:
            fill(spool, file)
        yield spool


def fill(spool: LogSpool, file: BinaryIO) -> None:
    text = io.TextIOWrapper(file, "utf-8-sig")
    try:
        start = text.read(_FIRST_CHARS)
        if start.lstrip()[:1] in ("[", "{", ""):
            spool.notes = JsonLogs(JsonStream(spool.name, text, start), spool).read()
        else:
            first_lines = io.StringIO(start + text.readline(MAX_BYTES))
            read_log_table(spool.name, chain(first_lines, _lines(spool.name, text)), spool)
    except NoTableError as error:
        if found := _JSON_LINE.search(start):
            line = start.count("\n", 0, found.start()) + 1
            raise InputError(
                f"{spool.name} has text before its JSON, which begins on line {line}. Remove it."
            ) from None
        raise InputError(f"{error} Logs may also be JSON. For a table of bets, give --game.") from None
    except UnicodeDecodeError as error:
        if error.object.startswith(b"PAR1"):
            raise InputError(f"{spool.name} is a Parquet file. Export it with cryo's --csv or --json.") from None
        raise InputError(f"{spool.name} is not UTF-8 text. Save it as UTF-8, or unpack it if it is packed.") from None
    finally:
        text.detach()  # Or it would close standard input.
    spool.finish()


def _lines(name: str, text: TextIO) -> Iterator[str]:
    while line := text.readline(MAX_BYTES):
        if len(line) == MAX_BYTES:
            raise InputError(f"{name} has a line of over {MAX_BYTES >> 20} MiB, so it is no table of logs.")
        yield line
