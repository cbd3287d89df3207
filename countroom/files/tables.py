"""Tables as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import chain, islice, pairwise
from pathlib import Path

from countroom.files.numbers import parse_number, readings
from countroom.files.source import MAX_BYTES, name_of, read_bytes
from verifier.errors import InputError

MAX_TITLE_LINES = 100
_DELIMITERS = ",;\t|"
_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum):?")
_END: tuple[int, list[str]] = 0, []
_NOT_IN_NAME = re.compile(r"\busd\b|[\W_]")


def read_table(path: Path, columns: Sequence[str]) -> Iterator["Row"]:
    """Yields the rows below the first line that names all the columns, except a closing total.

    The path "-" is standard input.
    """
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
        return self._cells.get(column, "")

    def number(self, column: str) -> Decimal:
        """Reads the cell as a number, and keeps the decimal places that were written."""
        return self._number(column, self.text(column))

    def numbers(self, column: str) -> list[Decimal]:
        """Reads the cell as numbers that are separated by spaces."""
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


class NoTableError(InputError):
    """No line names the columns."""


class Grid:
    """Reads a table's cells once, a line at a time."""

    def __init__(
        self, name: str, lines: Iterable[str], headings: Mapping[str, Sequence[str]], required: Sequence[str]
    ) -> None:
        """`headings` gives the names that each column may have, the likeliest first."""
        self._name, self._headings, self._rest = name, headings, iter(lines)
        self._top = list(islice(self._rest, MAX_TITLE_LINES + 1))
        self.delimiter, self._header_line, self._header = self._find_header(required)
        names = list(map(plain_name, self._header))
        self._places = self._places_in(names)
        self.is_row_cut = False
        """This is true if the row just read is the last, and has fewer cells than the one before."""
        for column, place in self._places.items():
            if names.count(names[place]) > 1:
                raise self.error(self._header_line, f"two columns are named {column}. Rename one.")

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Yields each row with its line number. A row that ends early lacks its last columns."""
        width, places = len(self._header), self._places.items()
        lines = chain(self._top[self._header_line - 1 :], self._rest)
        records = self._records(lines, self.delimiter, self._header_line, is_strict=True)
        body = ((line, cells) for line, cells in records if any(cells) and cells != self._header)
        last_width = 0
        for (line, cells), following in pairwise(chain(body, [_END])):
            self.is_row_cut = following is _END and len(cells) < min(last_width, width)
            last_width = len(cells)
            if following is _END and _TOTAL.fullmatch(next(filter(None, cells))):
                return
            # An unquoted 1,50 shifts the cells after it, which would then be read as other columns.
            if any(cells[width:]):
                problem = f"there are {len(cells)} cells under {width} headings"
                raise self.error(line, f"{problem}. Put quotes around a value that holds {self.delimiter!r}.")
            yield line, {column: cells[place] for column, place in places if place < len(cells)}

    def error(self, line: int, message: str) -> InputError:
        return _error(self._name, line, message)

    def _places_in(self, names: list[str]) -> dict[str, int]:
        return {
            column: names.index(heading)
            for column, headings in self._headings.items()
            for heading in map(plain_name, reversed(headings))
            if heading in names
        }

    def _find_header(self, required: Sequence[str]) -> tuple[str, int, list[str]]:
        nearest_line, fewest_missing = 0, list(required)
        for delimiter in _DELIMITERS:
            for line, cells in self._records(self._top, delimiter):
                places = self._places_in(list(map(plain_name, set(cells))))
                missing = [column for column in required if column not in places]
                if not missing:
                    return delimiter, line, cells
                if len(missing) < len(fewest_missing):
                    nearest_line, fewest_missing = line, missing
        needed = f"It needs a heading line with the columns {', '.join(required)}."
        if nearest_line:
            problem = f"the table has no column named {' or '.join(fewest_missing)}"
            raise NoTableError(f"{self._name}, line {nearest_line}: {problem}. {needed}")
        raise NoTableError(f"{self._name} holds no table that can be read. {needed}")

    def _records(
        self, lines: Iterable[str], delimiter: str, start: int = 1, *, is_strict: bool = False
    ) -> Iterator[tuple[int, list[str]]]:
        """Yields each record with the number of the line on which it begins."""
        csv.field_size_limit(MAX_BYTES)  # The default is less than a log's data can be.
        # Without `strict`, a stray quote in a note would swallow every later row, unchecked.
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=is_strict)
        line = start
        try:
            for cells in reader:
                yield line, [cell.strip() for cell in cells]
                line = start + reader.line_num
        except csv.Error as error:
            if is_strict:
                raise self.error(line, f"this is not valid CSV ({error}). Check its quotes.") from None


class Table:
    """Holds a whole table, since a number in one row may need the other rows to show its decimal mark."""

    def __init__(self, name: str, text: str, columns: Sequence[str]) -> None:
        self._name, self._text, self._columns = name, text, columns
        self._delimiter = self._grid().delimiter

    def error(self, line: int, message: str) -> InputError:
        return _error(self._name, line, message)

    def rows(self) -> Iterator[Row]:
        return (Row(line, cells, self) for line, cells in self._grid().rows())

    @cached_property
    def decimal_mark(self) -> str | None:
        """Returns the decimal mark that the table's unambiguous numbers use, or None if it cannot be told.

        If there are no such numbers, and commas only separate cells, it is taken to be a point.
        """
        words = (word for row in self.rows() for column in self._columns for word in row.text(column).split())
        marks = {next(iter(values)) for word in words if len(values := readings(word)) == 1}
        if (
            not marks
            and self._delimiter == ","
            and not any("," in r.text(c) for r in self.rows() for c in self._columns)
        ):
            return "."
        return marks.pop() if len(marks) == 1 else None

    def _grid(self) -> Grid:
        headings = {column: [column] for column in self._columns}
        return Grid(self._name, io.StringIO(self._text, newline=""), headings, self._columns)


def _error(name: str, line: int, message: str) -> InputError:
    return InputError(f"{name}, line {line}: {message.rstrip('.')}{'' if message.endswith('?') else '.'}")


def plain_name(heading: str) -> str:
    return _NOT_IN_NAME.sub("", heading.casefold().replace("_", " "))
