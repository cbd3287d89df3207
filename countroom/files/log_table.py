"""Finds the logs in a table with one log a row, as ethereum-etl, cryo and databases export it."""

from collections.abc import Iterable

from countroom.files.log_fields import NAMES, REQUIRED, is_removed, parse_log
from countroom.files.log_spool import LogSpool
from countroom.files.tables import Grid


def read_log_table(name: str, lines: Iterable[str], spool: LogSpool) -> None:
    grid = Grid(name, lines, NAMES, REQUIRED)
    for line, cells in grid.rows():
        try:
            log = parse_log(cells)
            # Where hexadecimal has its prefix, no data is "0x", and an empty cell is one that was cleared.
            if not cells["data"] and cells["address"].startswith("0x"):
                raise ValueError("this log has no data")
            # A file that was cut between two words of data would otherwise blame the contract.
            if grid.is_row_cut:
                raise ValueError("the row ends early. Was the file cut short?")
            spool.add(log, is_removed=is_removed(cells.get("removed")))
        except ValueError as error:
            raise grid.error(line, str(error)) from None
