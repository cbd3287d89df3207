"""Results go to standard output: a table on a terminal, plain text in a pipe, or JSON or CSV."""

import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from itertools import chain, islice
from typing import Any, TextIO, TypeVar

import msgspec

from countroom.spreadsheet import write_csv
from verifier.errors import InputError

T = TypeVar("T")
_ROWS_AT_ONCE = 1_000

STYLES = {
    "critical": "bold red",
    "warning": "yellow",
    "info": "dim",
    "verified": "green",
    "passed": "green",
    "failed": "red",
    "unchecked": "yellow",
    "mismatched": "bold red",
    "partial": "yellow",
    "unverifiable": "yellow",
    "open": "bold",
}
"""A cell that is one of these words is shown in its style."""
_results: ContextVar[TextIO | None] = ContextVar("results", default=None)


@contextmanager
def keeping_results_apart() -> Iterator[None]:
    """Sends whatever else is printed to standard error, so that a rule's `print` cannot spoil the JSON."""
    before = _results.set(_results.get() or sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _results.reset(before)


def emit(
    result: T,
    show: Callable[[T], None],
    as_json: bool,
    as_csv: bool = False,
    columns: Sequence[str] = (),
    rows: Iterable[Mapping[str, Any]] | None = None,
) -> None:
    """Prints a result as JSON, as CSV, or with `show`. CSV needs `rows` only if the result is not a list of them."""
    if as_json and as_csv:
        raise InputError("Give --json or --csv, not both.")
    out = _results.get() or sys.stdout
    if as_json:
        print(_indented(result), file=out)
    elif as_csv:
        write_csv(out, result if rows is None else rows, columns)  # type: ignore[arg-type]
    else:
        with redirect_stdout(out):
            show(result)


def stream(
    rows: Iterator[T], show: Callable[[Sequence[T]], None], as_json: bool, as_csv: bool, columns: Sequence[str]
) -> None:
    """Prints a list of any length as `emit` does, with only a part of it in memory at a time."""
    parts = iter(lambda: list(islice(rows, _ROWS_AT_ONCE)), [])
    out = _results.get() or sys.stdout
    if as_csv:
        emit(rows, print, as_json, as_csv, columns)
    elif not (first := next(parts, [])):
        emit(first, show, as_json)
    elif as_json:
        out.write(_indented(first).removesuffix("\n]"))
        for part in parts:
            out.write("," + _indented(part).removeprefix("[").removesuffix("\n]"))
        out.write("\n]\n")
    else:
        for part in chain([first], parts):
            emit(part, show, as_json)


def _indented(result: object) -> str:
    return msgspec.json.format(msgspec.json.encode(result)).decode()


def note(text: str) -> None:
    print(text, file=sys.stderr)


def heading(text: str) -> None:
    print(f"\033[1m{text}\033[0m" if sys.stdout.isatty() else text)


def sentence(text: str) -> None:
    """Prints the text indented. On a terminal it is also wrapped at words."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    print(textwrap.fill(text, width, initial_indent="  ", subsequent_indent="  ", break_long_words=False))


def styled(word: str) -> str:
    if not sys.stdout.isatty() or word not in STYLES:
        return word
    from rich.style import Style

    return Style.parse(STYLES[word]).render(word)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A header that ends in ">" is right-aligned. Cells are text, never markup."""
    names = [header.removesuffix(">") for header in headers]
    cells = [["" if cell is None else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(names, *cells, strict=True)]
    # A table that is too wide stays plain, since a number that is folded inside its cell can be misread.
    if not sys.stdout.isatty() or sum(widths) + 3 * (len(widths) - 1) > shutil.get_terminal_size().columns:
        pads = [str.rjust if header.endswith(">") else str.ljust for header in headers]
        for row in [names, *cells] if any(names) else cells:
            print("  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)).rstrip())
        return

    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, show_header=any(names))
    for name, header in zip(names, headers, strict=True):
        grid.add_column(Text(name), justify="right" if header.endswith(">") else "left", overflow="fold")
    for row in cells:
        grid.add_row(*(Text(cell, STYLES.get(cell, "")) for cell in row))
    Console().print(grid)
