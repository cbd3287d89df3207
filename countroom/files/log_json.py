"""Finds the logs in JSON as nodes, explorers and tools write it."""

import re
from binascii import a2b_hex
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections import Counter
from functools import lru_cache

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from countroom.files.source import Content
from verifier.errors import InputError
from verifier.evm.logs import LATEST_TIME, MAX_BLOCK, MAX_LOG_INDEX, Log
from verifier.evm.tokens import plain_text

MAX_DEPTH = 8
EXPLORER_PAGE = 1_000
"""The most logs that an explorer puts in one reply."""
_ABSENT = Raw()
_PIECE = 2**20

Number = int | str | None


class _Entry(Struct, rename="camel", gc=False):
    """A log, or anything that holds logs. One shape for both lets each be decoded without a first look."""

    address: str | None = None
    topics: list[str | None] | None = None
    data: str | None = None
    block_number: Number | UnsetType = UNSET
    log_index: Number = None
    index: Number = None  # As ethers names it.
    block_hash: str | None = None
    transaction_hash: str | None = None
    block_timestamp: Number = None
    time_stamp: Number = None  # As explorers name it.
    removed: bool | None = None

    result: "list[Raw] | _Entry | str | UnsetType | None" = UNSET
    logs: list[Raw] | None = None
    receipts: list[Raw] | None = None  # Foundry's broadcast files.
    params: Raw = _ABSENT  # A subscription's messages.
    error: Raw = _ABSENT
    message: str | None = None


_documents = msgspec.json.Decoder(Raw).decode_lines  # Despite the name, a value may span lines or share one.
_decode = msgspec.json.Decoder(list[Raw] | _Entry).decode


class FoundLogs:
    """In the file's order. A block hash that the file does not give is empty."""

    def __init__(self, name: str, content: Content) -> None:
        self.logs: list[Log] = []
        self.removed: list[Log] = []
        self.ignored: Counter[str] = Counter()
        self.null_replies = self.full_pages = 0
        self._name, self._content = name, content
        start = len(BOM_UTF8) if content[: len(BOM_UTF8)] == BOM_UTF8 else 0
        try:
            documents = _documents(memoryview(content)[start:])
        except msgspec.DecodeError as error:
            raise self._syntax_error(str(error), start) from None
        except RecursionError:
            raise InputError(f"{name} is nested too deeply to be a file of logs.") from None
        self._read(documents, 0)

    def _read(self, values: list[Raw], depth: int) -> None:
        for raw in values:
            try:
                if depth > MAX_DEPTH:
                    raise ValueError("this is nested too deeply to be a log")
                value = _decode(raw)
                if isinstance(value, list):
                    self._read(value, depth + 1)
                else:
                    self._enter(value, depth)
            except (ValueError, msgspec.DecodeError, RecursionError) as error:
                # msgspec keeps no offset. The first value with the same text has the same fault.
                raise self._error(self._content.find(raw), _explained(error)) from None

    def _enter(self, entry: _Entry, depth: int) -> None:
        if entry.topics is not None:
            if entry.block_number is None:
                self.ignored["not yet in a block"] += 1
            else:
                (self.removed if entry.removed else self.logs).append(_log(entry, entry.topics))
        elif entry.error and bytes(entry.error) != b"null":
            raise ValueError(_refusal(bytes(entry.error).decode(errors="replace")))
        elif isinstance(entry.result, str):
            if not re.fullmatch(r"0x[0-9a-fA-F]+", entry.result):  # Else a subscription's id, or a block number.
                raise ValueError(_refusal(entry.result))
        elif isinstance(entry.result, list):
            if entry.message is not None and not entry.result and not re.match(r"(?i)ok|no \w+ found", entry.message):
                raise ValueError(_refusal(entry.message))
            self.full_pages += entry.message is not None and len(entry.result) == EXPLORER_PAGE
            self._read(entry.result, depth + 1)
        elif isinstance(entry.result, _Entry):
            self._enter(entry.result, depth + 1)
        elif entry.result is None:
            if entry.message:
                raise ValueError(_refusal(entry.message))
            self.null_replies += 1
        elif entry.logs is not None or entry.receipts is not None:
            self._read((entry.logs or []) + (entry.receipts or []), depth + 1)
        elif entry.params:
            self._read([entry.params], depth + 1)
        else:
            raise ValueError('this object has no "topics", "logs" or "result", so it is no log, receipt or reply')

    def _syntax_error(self, message: str, start: int) -> InputError:
        found = re.fullmatch(r"JSON is malformed: (.*) \(byte (\d+)\)", message)
        if found is None:
            return self._error(len(self._content), "the JSON ends too early. Was the file cut short?")
        problem = f"this is not valid JSON ({found[1]})."
        if self._content[:2] in (BOM_UTF16_LE, BOM_UTF16_BE):
            problem += " Save it as UTF-8."
        elif not re.match(rb"\s*[\[{]", self._content[start : start + 4096]):
            problem += " Logs must be JSON, as from `cast logs --json`. For a table of bets, give --game."
        return self._error(start + int(found[2]), problem)

    def _error(self, offset: int, problem: str) -> InputError:
        pieces = (self._content[start : min(start + _PIECE, offset)] for start in range(0, offset, _PIECE))
        line = sum(piece.count(b"\n") for piece in pieces) + 1
        column = offset - self._content.rfind(b"\n", 0, offset)
        return InputError(f"{self._name}, line {line}, column {column}: {problem}")


def _refusal(text: str) -> str:
    return f"this reply is an error, so logs are missing. Fetch them again. It says: {plain_text(text, 200)}"


def _explained(error: Exception) -> str:
    if isinstance(error, msgspec.ValidationError):
        return f"this is no log, receipt or reply: {error}."
    return "this is not UTF-8 text." if isinstance(error, UnicodeError) else f"{str(error).rstrip('.')}."


def _log(entry: _Entry, topics: list[str | None]) -> Log:
    while topics and topics[-1] is None:  # Blockscout pads them to four.
        topics.pop()
    time = entry.block_timestamp or entry.time_stamp
    return Log(
        _number("blockNumber", None if entry.block_number is UNSET else entry.block_number, MAX_BLOCK),
        _number("logIndex", entry.index if entry.log_index is None else entry.log_index, MAX_LOG_INDEX),
        b"" if entry.block_hash in (None, "", "0x") else _recurring("blockHash", entry.block_hash, 32),
        _number("timestamp", time, LATEST_TIME) if time else 0,
        _bytes("transactionHash", entry.transaction_hash, 32),
        _recurring("address", entry.address, 20),
        _topics(*topics),
        _bytes("data", entry.data),
    )


def _number(name: str, written: Number, limit: int) -> int:
    if written is None:
        raise ValueError(f"this log has no {name}")
    try:
        if isinstance(written, str):
            number = int(written[2:] or "0", 16) if written[:2] in ("0x", "0X") else int(written)
        else:
            number = written
    except ValueError:
        number = -1
    if not 0 <= number < limit:
        raise ValueError(f"this log's {name} is {str(written)[:40]!r}, not a whole number from 0 to {limit - 1}")
    return number


def _bytes(name: str, written: str | None, size: int | None = None) -> bytes:
    if written is None:
        raise ValueError(f"this log has no {name}")
    try:
        value = a2b_hex(written[2:] if written[:2] in ("0x", "0X") else written)
    except ValueError:
        raise ValueError(f"this log's {name} is not whole bytes in hexadecimal: {written[:70]!r}") from None
    if size and len(value) != size:
        raise ValueError(f"this log's {name} has {len(value)} bytes, not {size}")
    return value


_recurring = lru_cache(maxsize=1024)(_bytes)


@lru_cache(maxsize=1024)
def _topics(*written: str | None) -> bytes:
    return b"".join([_bytes("topic", topic, 32) for topic in written])
