"""JSON of any size, read through a window. The caller steps into large containers, and `json` decodes the rest."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO, cast

from verifier.errors import InputError

MAX_VALUE_CHARS = 64 * 2**20
WINDOW_CHARS = 2**18
"""At least this much lies ahead when a value is decoded."""
_LONGEST_TOKEN = len("-Infinity")
_TOKEN = re.compile(r"[^ \t\r\n]")
# Fractions stay as written, so that 1.2E+18 is never taken for a whole number. pandas writes NaN for null.
_decode = json.JSONDecoder(parse_float=str, parse_constant=lambda _: None).raw_decode

Place = tuple[str, int, int, int]
"""A place is a window, an index in it, and the line and column at which the window begins.

Lines are counted only for an error.
"""


class JsonStream:
    def __init__(self, name: str, file: TextIO, start: str = "") -> None:
        """`start` is what was already read from the file."""
        self._name, self._file = name, file
        self._text, self._index, self._line, self._column = start, 0, 1, 1
        self._is_all_read = False

    @property
    def place(self) -> Place:
        return self._text, self._index, self._line, self._column

    def error(self, place: Place, problem: str) -> InputError:
        line, column = _line_and_column(place)
        return InputError(f"{self._name}, line {line}, column {column}: {problem}")

    def peek(self) -> str:
        """Moves to the next character that is no white space, and returns it. It is empty at the end."""
        while True:
            token = _TOKEN.search(self._text, self._index)
            self._index = token.start() if token else len(self._text)
            if self._is_all_read or len(self._text) - self._index >= WINDOW_CHARS:
                return token[0] if token else ""
            self._read(4 * WINDOW_CHARS)

    def small_object(self) -> dict[str, Any] | None:
        """Decodes the object that `peek` found. Returns None, without moving, if it is broken or passes the window."""
        try:
            value, self._index = _decode(self._text, self._index)
        except ValueError:
            return None
        return cast(dict[str, Any], value)

    def go_back(self, place: Place) -> None:
        """Moves back to the place where `small_object` began."""
        self._index = place[1]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, self._index = _decode(self._text, self._index)
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos + _LONGEST_TOKEN > len(self._text)
                if not is_cut or self._is_all_read:
                    self._index = len(self._text) if error.msg.startswith("Unterminated") else error.pos
                    raise self._syntax_error(error.msg.removesuffix(" at").lower()) from None
                if len(self._text) - self._index > MAX_VALUE_CHARS:
                    problem = f'this value is over {MAX_VALUE_CHARS >> 20} MiB, and is not under "logs" or "result".'
                    raise self.error(self.place, problem) from None
                self._read(len(self._text))
            except ValueError:
                raise self._syntax_error("a number with too many digits") from None
            else:
                return value

    def items(self, closer: str = "]") -> Iterator[None]:
        """Steps into the container that `peek` found, and stops before each item for the caller to read it."""
        self._index += 1
        if self.peek() != closer:
            yield
            while (mark := self.peek()) != closer:
                if mark != ",":
                    raise self._syntax_error(f"expecting ',' or '{closer}'")
                self._index += 1
                yield
        self._index += 1

    def keys(self) -> Iterator[str]:
        """Steps into the object that `peek` found, and yields each key for the caller to read its value."""
        for _ in self.items("}"):
            if self.peek() != '"':
                raise self._syntax_error("expecting a key in double quotes")
            key = self.value()
            if self.peek() != ":":
                raise self._syntax_error("expecting ':'")
            self._index += 1
            yield key

    def _read(self, size: int) -> None:
        more = self._file.read(size)
        self._line, self._column = _line_and_column(self.place)
        self._text, self._index, self._is_all_read = self._text[self._index :] + more, 0, not more

    def _syntax_error(self, what: str) -> InputError:
        if self._index >= len(self._text):
            return self.error(self.place, "the JSON ends too early. Was the file cut short?")
        return self.error(self.place, f"this is not valid JSON ({what}).")


def _line_and_column(place: Place) -> tuple[int, int]:
    text, index, line, column = place
    last_break = text.rfind("\n", 0, index)
    return (line, column + index) if last_break < 0 else (line + text.count("\n", 0, index), index - last_break)
