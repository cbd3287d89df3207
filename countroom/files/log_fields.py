"""One log from its named fields, whichever tool named them, and whether they come from JSON or from a table's row."""

import re
from binascii import a2b_hex
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from countroom.files.numbers import readings
from countroom.files.tables import plain_name
from verifier.evm.logs import LATEST_TIME, MAX_BLOCK, MAX_LOG_INDEX, Log

NAMES = {
    "address": ("address", "contract_address"),
    "topics": ("topics", "topic0"),
    "topic1": ("topic1",),
    "topic2": ("topic2",),
    "topic3": ("topic3",),
    "data": ("data",),
    "blockNumber": ("block_number",),
    "logIndex": ("log_index", "index"),
    "transactionHash": ("transaction_hash", "tx_hash"),
    "blockHash": ("block_hash",),
    "timestamp": ("block_timestamp", "timestamp", "block_time"),
    "removed": ("removed",),
}
"""These are the names that tools give each field, the likeliest first. Case, spaces and underscores do not count."""
REQUIRED = ("address", "topics", "data", "blockNumber", "logIndex", "transactionHash")

_NULLS = {"", "null", "none", "nan", "na", "n/a", "#n/a", "<nil>", "\\n", "-"}
_PREFIXES = ("0x", "0X", "\\x")  # The last is Postgres's.
_NO_HASH = bytes(32)
_TOPIC = re.compile(r"""[^\s,;|'"\[\]{}]+""")
_SPREADSHEET_CELL_CHARS = 32_767
_EXPORT_AGAIN = "Export the logs again, and do not save them from a spreadsheet"


@lru_cache(maxsize=256)
def keys_by_field(keys: tuple[str, ...]) -> dict[str, str]:
    """Returns which of an object's keys holds each field."""
    by_name = {plain_name(key): key for key in keys}
    return {
        field: by_name[plain_name(name)]
        for field, names in NAMES.items()
        for name in reversed(names)
        if plain_name(name) in by_name
    }


def is_unmined(values: Mapping[str, Any]) -> bool:
    """Says whether the log is not yet in a block.

    A node then leaves out more than the block's number. If only that is null, an export has lost it.
    """
    if values.get("blockNumber", 0) is not None:
        return False
    return values.get("logIndex") is None or values.get("blockHash", "") in (None, "0x" + _NO_HASH.hex())


def _is_null(written: object) -> bool:
    return written is None or (type(written) is str and len(written) < 6 and written.lower() in _NULLS)


def is_removed(written: object) -> bool:
    word = str(written).lower()
    if word in ("true", "t", "1", "yes"):
        return True
    if word in ("false", "f", "0", "no") or _is_null(written):
        return False
    raise ValueError(f"this log's removed is {str(written)[:40]!r}, not true or false")


def parse_log(values: Mapping[str, Any]) -> Log:
    """Builds a log from values under the keys of NAMES, or raises a ValueError that says what is wrong.

    A block hash that is not given is left empty.
    """
    get = values.get
    written_hash, time = get("blockHash"), get("timestamp")
    block_hash = b"" if _is_null(written_hash) or written_hash == "0x" else _bytes("blockHash", written_hash, 32)
    return Log(
        _number("blockNumber", get("blockNumber"), MAX_BLOCK),
        _number("logIndex", get("logIndex"), MAX_LOG_INDEX),
        # Nodes that send a receipt before its block is sealed put zeros for the hash, and Foundry keeps them.
        b"" if block_hash == _NO_HASH else block_hash,
        0 if _is_null(time) else _time(time),
        _bytes("transactionHash", get("transactionHash"), 32),
        _bytes("address", get("address"), 20),
        _topics(values),
        _data(get("data")),
    )


def _topics(values: Mapping[str, Any]) -> bytes:
    """Reads topics that are written as a list, as a list joined into one text, or in a field each."""
    if "topics" not in values:
        raise ValueError("this log has no topics")
    first = values["topics"]
    written: Sequence[Any] = first if type(first) is list else (type(first) is str and _TOPIC.findall(first)) or [first]
    if written and written[0] in ("[]", "{}"):
        return b""
    topics = [*written, values.get("topic1"), values.get("topic2"), values.get("topic3")]
    while topics and (_is_null(topics[-1]) or topics[-1] == "0x"):  # Blockscout and cryo pad them to four.
        topics.pop()
    return b"".join([_bytes("topic", topic, 32) for topic in topics])


def _data(written: Any) -> bytes:
    """Reads a log's data. Nothing says how long it should be, so damage has to be recognised by its form."""
    if type(written) is str:
        if len(written) == _SPREADSHEET_CELL_CHARS:
            raise ValueError(f"this log's data was cut to the size of a spreadsheet's cell. {_EXPORT_AGAIN}")
        if len(written) % 64 and written[:2] not in _PREFIXES and readings(written):
            raise ValueError(_made_a_number("data", written))
    return _bytes("data", written)


def _time(written: Any) -> int:
    if type(written) is str and "-" in written[1:]:
        try:
            moment = datetime.fromisoformat(written.removesuffix(" UTC"))
        except ValueError:
            raise ValueError(f"this log's timestamp is {written[:40]!r}, not like 2024-02-29 12:00:00") from None
        written = int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    return _number("timestamp", written, LATEST_TIME)


def _number(name: str, written: Any, limit: int) -> int:
    number = written
    if type(written) is str:
        try:
            number = int(written[2:] or "0", 16) if written[:2] in ("0x", "0X") else int(written)
        except ValueError:
            number = _formatted_number(name, written)
    if type(number) is not int or not 0 <= number < limit:
        if _is_null(written):
            raise ValueError(f"this log has no {name}")
        raise ValueError(f"this log's {name} is {str(written)[:40]!r}, not a whole number from 0 to {limit - 1}")
    return number


def _formatted_number(name: str, written: str) -> int | None:
    """Reads a whole number that is written like 1,234,567 or 12.0. Returns None if the text is not one."""
    values = readings(written).values()
    if values and "e" in written.lower():
        raise ValueError(f"this log's {name} is {written!r}, so its last digits may be lost. {_EXPORT_AGAIN}")
    whole = sorted({int(value) for value in values if value == int(value)})
    if len(whole) > 1:
        raise ValueError(f"this log's {name} is {written!r}, which is ambiguous. Write {whole[0]} or {whole[1]}")
    return whole[0] if whole else None


def _bytes(name: str, written: Any, size: int | None = None) -> bytes:
    try:
        value = a2b_hex(written[2:] if written[:2] in _PREFIXES else written)
        if not size or len(value) == size:
            return value
        problem = f"has {len(value)} bytes, not {size}"
    except (ValueError, TypeError, KeyError):
        if type(written) is str and written != written.strip():
            return _bytes(name, written.strip(), size)
        problem = f"is not whole bytes in hexadecimal: {str(written)[:70]!r}"
    if _is_null(written):
        raise ValueError(f"this log has no {name}")
    if readings(str(written)):
        raise ValueError(_made_a_number(name, str(written)))
    raise ValueError(f"this log's {name} {problem}")


def _made_a_number(name: str, written: str) -> str:
    return f"this log's {name} is {written[:40]!r}: its hexadecimal was turned into a number. {_EXPORT_AGAIN}"
