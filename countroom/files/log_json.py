"""Finds the logs in JSON as nodes, explorers and tools write it."""

import json
import re
from typing import Any

from countroom.files.json_stream import JsonStream
from countroom.files.log_fields import is_removed, is_unmined, keys_by_field, parse_log
from countroom.files.log_spool import LogSpool
from verifier.evm.tokens import plain_text

MAX_DEPTH = 8
EXPLORER_PAGE = 1_000
"""An explorer puts at most this many logs in one reply."""
_HOLDERS = (
    "result",
    "logs",
    "receipts",  # Foundry's broadcast files.
    "params",  # A subscription's messages.
)


class JsonLogs:
    def __init__(self, stream: JsonStream, spool: LogSpool) -> None:
        self._stream, self._spool = stream, spool
        self._null_replies = self._full_pages = self._other_items = 0

    def read(self) -> list[str]:
        """Puts the logs in the spool, and returns notes for the report."""
        while self._stream.peek():
            self._read_value(0)
        notes = []
        if self._null_replies:
            notes.append(f"Replies with a null result, as for a transaction that is not mined: {self._null_replies:,}.")
        if self._full_pages:
            notes.append(
                f"An explorer's reply is full, at {EXPLORER_PAGE:,} logs. Make sure that its next page is here."
            )
        if self._other_items:
            notes.append(f"Exported items that are not logs, such as blocks: {self._other_items:,}.")
        return notes

    def _read_value(self, depth: int) -> int | None:
        """Reads the logs in the next value. Returns its length if it is an array."""
        stream = self._stream
        opener, place = stream.peek(), stream.place
        try:
            if depth > MAX_DEPTH:
                raise ValueError("this is nested too deeply to be a log")
            if opener == "[":
                length = 0
                for _ in stream.items():
                    self._read_value(depth + 1)
                    length += 1
                return length
            if opener != "{":
                raise ValueError(f"this is no log, receipt or reply: {plain_text(json.dumps(stream.value()), 40)}")
            if (entry := stream.small_object()) is None or not self._take_log(entry):
                # Read again piece by piece, so that an error in one of its logs has its own line.
                stream.go_back(place)
                self._read_holder(depth)
        except UnicodeError:
            raise
        except RecursionError:
            raise stream.error(place, "this is nested too deeply to be a log.") from None
        except ValueError as error:
            raise stream.error(place, f"{str(error).rstrip('.')}.") from None
        return None

    def _take_log(self, entry: dict[str, Any]) -> bool:
        """Takes in the object if it is a log, and returns whether it is."""
        fields = keys_by_field(tuple(entry))
        if "topics" not in fields:
            return False
        values = {field: entry[key] for field, key in fields.items()}
        if is_unmined(values):
            self._spool.ignored["not yet in a block"] += 1
        else:
            self._spool.add(parse_log(values), is_removed=is_removed(values.get("removed")))
        return True

    def _read_holder(self, depth: int) -> None:
        stream = self._stream
        entry: dict[str, Any] = {}
        lengths: dict[str, int | None] = {}
        for key in stream.keys():  # noqa: SIM118
            if key in _HOLDERS and stream.peek() in ("[", "{"):
                lengths[key] = self._read_value(depth + 1)
            else:
                entry[key] = stream.value()
        if lengths or not self._take_log(entry):
            self._check_holder(entry, lengths)

    def _check_holder(self, entry: dict[str, Any], lengths: dict[str, int | None]) -> None:
        """Refuses an object that is an error reply, or is of no known shape.

        `lengths` has the members that held logs, and `entry` has the others.
        """
        message, result = entry.get("message"), entry.get("result")
        if entry.get("error") is not None:
            raise ValueError(_refusal(json.dumps(entry["error"], ensure_ascii=False)))
        if lengths:
            if message is not None:
                if lengths.get("result") == 0 and not re.match(r"(?i)ok|no \w+ found", str(message)):
                    raise ValueError(_refusal(message))
                self._full_pages += lengths.get("result") == EXPLORER_PAGE
        elif result is not None:
            if not re.fullmatch(r"0x[0-9a-fA-F]+", str(result)):  # Else a subscription's id, or a block number.
                raise ValueError(_refusal(result))
        elif "result" in entry:
            if message:
                raise ValueError(_refusal(message))
            self._null_replies += 1
        elif "item_id" in entry and entry.get("type", "log") != "log":  # `ethereumetl stream` mixes its items.
            self._other_items += 1
        else:
            raise ValueError('this object has no "topics", "logs" or "result", so it is no log, receipt or reply')


def _refusal(text: object) -> str:
    return f"this reply is an error, so logs are missing. Fetch them again. It says: {plain_text(str(text), 200)}"
