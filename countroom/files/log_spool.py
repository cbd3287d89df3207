"""A file's logs as one chain had them: in order, each once, and all of one fork.

No log can be judged before the last is read, which may precede it, take it back, or show which chain it is from.
So they wait in a temporary database, and memory does not grow with the file.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import groupby
from operator import itemgetter
from sqlite3 import Connection

import lz4.block

from indexer.store.sql import statements
from verifier.errors import InputError
from verifier.evm.addresses import to_hex
from verifier.evm.logs import Log

_SQL = statements(__file__)
_ROWS_PER_WRITE = 1_000
_ONE_FORK = "The file mixes forks or chains. Fetch these blocks again, from one chain."


class LogSpool:
    """Holds a file's logs. It is filled by `add`, put in order by `finish`, and then read by `blocks`."""

    def __init__(self, name: str, database: Connection) -> None:
        self.name, self.database = name, database
        self.addresses: Counter[bytes] = Counter()
        """This counts the logs that are kept, by contract."""
        self.ignored: Counter[str] = Counter()
        """This counts the logs that are left out, by reason."""
        self.notes: list[str] = []
        self._unwritten: dict[str, list[tuple[int | bytes, ...]]] = {"logs": [], "removed": []}
        database.executescript(_SQL["create"])

    def add(self, log: Log, *, is_removed: bool) -> None:
        rows = self._unwritten["removed" if is_removed else "logs"]
        data = lz4.block.compress(log.data)  # It is mostly zeros.
        rows.append(
            (
                log.block_number,
                log.log_index,
                log.block_hash,
                log.block_time,
                log.tx_hash,
                log.address,
                log.topics,
                data,
            )
        )
        if len(rows) == _ROWS_PER_WRITE:
            self._write()

    def finish(self) -> None:
        self._write()
        execute = self.database.execute
        self.database.executescript(_SQL["index"])
        if removed := execute("SELECT count(*) FROM removed").fetchone()[0]:
            self.ignored["removed by a reorg"] = removed + execute(_SQL["drop_removed"]).rowcount
        self._require_one_fork()
        self._drop_repeats()
        self.addresses.update(map(itemgetter(0), execute("SELECT address FROM logs")))

    def blocks(self, addresses: Collection[bytes]) -> Iterator[list[Log]]:
        """Yields these contracts' logs, a block at a time. A block's hash is empty if none of its logs gave it."""
        rows = self.database.execute("SELECT * FROM logs ORDER BY block_number, log_index")
        for _, block in groupby(rows, itemgetter(0)):
            logs, block_hash = [], b""
            for row in block:
                log = Log(*row)
                block_hash = block_hash or log.block_hash
                if log.address in addresses:
                    logs.append(log)
            for log in logs:
                log.block_hash, log.data = block_hash, lz4.block.decompress(log.data)
            yield logs

    def _write(self) -> None:
        for table, rows in self._unwritten.items():
            self.database.executemany(f"INSERT INTO {table} VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
            rows.clear()

    def _require_one_fork(self) -> None:
        for number, one, other in self.database.execute(_SQL["block_with_two_hashes"]):
            both = f"{to_hex(one)} and {to_hex(other)}"
            raise InputError(f"{self.name}: block {number} has two hashes, {both}. {_ONE_FORK}")
        # A transaction that was mined again at another height would pass for a second settlement.
        for tx_hash, first, last in self.database.execute(_SQL["transaction_in_two_blocks"]):
            raise InputError(f"{self.name}: transaction {to_hex(tx_hash)} is in blocks {first} and {last}. {_ONE_FORK}")

    def _drop_repeats(self) -> None:
        execute = self.database.execute
        execute(_SQL["repeated_positions"])
        for number, index, *tx_hashes in execute(_SQL["two_logs_at_one_position"]):
            transactions = " and ".join(map(to_hex, dict.fromkeys(tx_hashes)))
            raise InputError(
                f"{self.name}: two different logs are both number {index} of block {number}, "
                f"in {transactions}. Fetch that block again."
            )
        execute(_SQL["merge_repeats"])
        if repeats := execute(_SQL["drop_repeats"]).rowcount:
            self.ignored["repeats of another log"] = repeats
