"""A file's logs as one chain had them: in order, each once, and all of one fork."""

from collections import Counter
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from countroom.files.log_json import EXPLORER_PAGE, FoundLogs
from countroom.files.source import Content, name_of, read_bytes
from verifier.errors import InputError
from verifier.evm.addresses import to_hex
from verifier.evm.logs import Log

MAX_BYTES = 2 * 2**30

_position = attrgetter("block_number", "log_index")
_content = attrgetter("block_number", "log_index", "tx_hash", "address", "topics", "data")
_ONE_FORK = "The file mixes forks or chains. Fetch these blocks again, from one chain."


@dataclass
class LogFile:
    name: str
    logs: list[Log]
    ignored: Counter[str]
    """Those that are not among `logs`, by reason."""
    notes: list[str]


def read_logs(path: Path) -> LogFile:
    return parse_logs(name_of(path), read_bytes(path, MAX_BYTES))


def parse_logs(name: str, content: Content) -> LogFile:
    found = FoundLogs(name, content)
    standing = _without_removed(found.logs, found.removed)
    _require_one_fork(name, standing)
    logs = _each_once(name, sorted(standing, key=_position))
    dropped = {
        "removed by a reorg": len(found.logs) + len(found.removed) - len(standing),
        "repeats of another log": len(standing) - len(logs),
    }
    notes = []
    if found.null_replies:
        notes.append(f"Replies with a null result, as for a transaction that is not mined: {found.null_replies:,}.")
    if found.full_pages:
        notes.append(f"An explorer's reply is full, at {EXPLORER_PAGE:,} logs. Make sure that its next page is here.")
    return LogFile(name, logs, found.ignored + Counter(dropped), notes)


def _without_removed(logs: list[Log], removed: list[Log]) -> list[Log]:
    """A node announces a reorg by sending logs again as removed. Their whole block is gone with them."""
    if not removed:
        return logs
    blocks = {log.block_hash for log in removed} - {b""}
    twins = set(map(_content, removed))
    twins_of_any_hash = {_content(log) for log in removed if not log.block_hash}
    return [
        log
        for log in logs
        if log.block_hash not in blocks and _content(log) not in (twins_of_any_hash if log.block_hash else twins)
    ]


def _require_one_fork(name: str, logs: list[Log]) -> None:
    """Also fills in missing block hashes, since the ids of findings are made from them."""
    hashes: dict[int, bytes] = {}
    blocks: dict[bytes, int] = {}
    for log in logs:
        number = log.block_number
        if log.block_hash and (other := hashes.setdefault(number, log.block_hash)) != log.block_hash:
            both = f"{to_hex(other)} and {to_hex(log.block_hash)}"
            raise InputError(f"{name}: block {number} has two hashes, {both}. {_ONE_FORK}")
        # A transaction that was mined again at another height would pass for a second settlement.
        if (first := blocks.setdefault(log.tx_hash, number)) != number:
            raise InputError(
                f"{name}: transaction {to_hex(log.tx_hash)} is in blocks {first} and {number}. {_ONE_FORK}"
            )
    for log in logs:
        if not log.block_hash:
            log.block_hash = hashes.setdefault(log.block_number, log.block_number.to_bytes(32))


def _each_once(name: str, ordered: list[Log]) -> list[Log]:
    logs = ordered[:1]
    for log in ordered:
        last = logs[-1]
        if log.log_index != last.log_index or log.block_number != last.block_number:
            logs.append(log)
        elif _content(log) == _content(last):
            last.block_time = last.block_time or log.block_time
        else:
            transactions = " and ".join(map(to_hex, dict.fromkeys([last.tx_hash, log.tx_hash])))
            raise InputError(
                f"{name}: two different logs are both number {log.log_index} of block {log.block_number}, "
                f"in {transactions}. Fetch that block again."
            )
    return logs
