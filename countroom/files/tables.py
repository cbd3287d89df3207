"""Tables as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import chain, islice, pairwise
from pathlib import Path

from countroom.files.numbers import parse_number, readings
from countroom.files.source import name_of, read_bytes
from countroom.files.text import MAX_BYTES
from verifier.errors import InputError

MAX_TITLE_LINES = 100
_DELIMITERS = ",;\t|"
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum):?")
_END: tuple[int, list[str]] = 0, []
_NOT_IN_NAME = re.compile(r"\busd\b|[\W_]")


def read_table(path: Path, columns: Sequence[str]) -> Iterator["Row"]:
    """The rows below the first line that names all the columns, but for a closing total. "-" is standard input."""
    try:
        text = str(read_bytes(path, MAX_BYTES), "utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{name_of(path)} is not UTF-8 text (at byte {error.start}). Save it as CSV UTF-8.") from None
    return Table(name_of(path), text, columns).rows()


@dataclass(slots=True)
class Row:
    line: int
    _cells: dict[str, str]
    _table: "Table"

    def text(self, column: str) -> str:
        return self._cells[column]

    def number(self, column: str) -> Decimal:
        """With the decimal places that were written."""
        return self._number(column, self.text(column))

    def numbers(self, column: str) -> list[Decimal]:
        """Separated by spaces."""
        return [self._number(f"one of the {column}", word) for word in self.text(column).split()]

    def integer(self, column: str) -> int:
        number = self.number(column)
        if number != int(number):
            raise self.error(f"{column} is {self.text(column)!r}, which is not a whole number.")
        return int(number)

    def error(self, message: str) -> InputError:
        return self._table.error(self.line, message)

    def _number(self, what: str, text: str) -> Decimal:
        if not text:
            raise self.error(f"{what} is empty. Fill it in, or remove the row.")
        try:
            return parse_number(text, lambda: self._table.decimal_mark)
        except ValueError as error:
            raise self.error(f"{what} is {text[:40]!r}, which is {error}.") from None


class Table:
    def __init__(self, name: str, text: str, columns: Sequence[str]) -> None:
        self._name, self._text = name, text
        self._delimiter, self._header_line, self._header = self._find_header(columns)
        names = list(map(_plain_name, self._header))
        for column in columns:
            if names.count(_plain_name(column)) > 1:
                raise self.error(self._header_line, f"two columns are named {column}. Rename one.")
        self._places = {column: names.index(_plain_name(column)) for column in columns}

    def rows(self) -> Iterator[Row]:
        width = len(self._header)
        records = self._records(self._delimiter, self._header_line, is_strict=True)
        body = ((line, cells) for line, cells in records if any(cells) and cells != self._header)
        for (line, cells), following in pairwise(chain(body, [_END])):
            if following is _END and _TOTAL.fullmatch(next(filter(None, cells))):
                return
            # An unquoted 1,50 shifts the cells after it, which would then be read as other columns.
            if any(cells[width:]):
                problem = f"there are {len(cells)} cells under {width} headings"
                raise self.error(line, f"{problem}. Put quotes around a value that holds {self._delimiter!r}.")
            cells += [""] * (width - len(cells))
            yield Row(line, {column: cells[place] for column, place in self._places.items()}, self)

    def error(self, line: int, message: str) -> InputError:
        return InputError(f"{self._name}, line {line}: {message.rstrip('.')}{'' if message.endswith('?') else '.'}")

    @cached_property
    def decimal_mark(self) -> str | None:
        """As the table's unambiguous numbers show it. Failing those, commas between cells suggest points within."""
        words = (word for row in self.rows() for column in self._places for word in row.text(column).split())
        marks = {next(iter(values)) for word in words if len(values := readings(word)) == 1}
        if (
            not marks
            and self._delimiter == ","
            and not any("," in r.text(c) for r in self.rows() for c in self._places)
        ):
            return "."
        return marks.pop() if len(marks) == 1 else None

    def _find_header(self, columns: Sequence[str]) -> tuple[str, int, list[str]]:
        nearest_line, fewest_missing = 0, list(columns)
        for delimiter in _DELIMITERS:
            for line, cells in islice(self._records(delimiter), MAX_TITLE_LINES + 1):
                names = set(map(_plain_name, set(cells)))
                missing = [column for column in columns if _plain_name(column) not in names]
                if not missing:
                    return delimiter, line, cells
                if len(missing) < len(fewest_missing):
                    nearest_line, fewest_missing = line, missing
        needed = f"It needs a heading line with the columns {', '.join(columns)}."
        if nearest_line:
            raise self.error(nearest_line, f"the table has no column named {' or '.join(fewest_missing)}. {needed}")
        raise InputError(f"{self._name} holds no table that can be read. {needed}")

    def _records(self, delimiter: str, start: int = 1, *, is_strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Each with the line on which it begins."""
        # Without `strict`, a stray quote in a note would swallow every later row, unchecked.
        lines = islice(io.StringIO(self._text, newline=""), start - 1, None)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=is_strict)
        line = start
        try:
            for cells in reader:
                yield line, [cell.strip() for cell in cells]
                line = start + reader.line_num
        except csv.Error as error:
            if is_strict:
                raise self.error(line, f"this is not valid CSV ({error}). Check its quotes.") from None


def _plain_name(heading: str) -> str:
    return _NOT_IN_NAME.sub("", heading.casefold().replace("_", " "))
