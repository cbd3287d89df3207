"""What a rule may offer with no chain: a calculator, and tables that people bring."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any, Protocol

Values = range | tuple[str, ...]


@dataclass(frozen=True)
class Option:
    """An option of `countroom odds`. Its value reaches `Game.sample` under its name."""

    label: str
    help: str
    values: Values | Callable[[Mapping[str, Any]], Values]
    """The values that it allows, or a function that gives them from the settings and the player's earlier choices."""
    example: str = ""
    """An option with no example may be left out."""
    is_choice: bool = False
    """Whether the player chooses it, so that a table lists every value."""
    scale: int = 1
    """What is typed is multiplied by this."""
    is_list: bool = False

    @property
    def words(self) -> tuple[str, ...]:
        return self.values if isinstance(self.values, tuple) else ()


@dataclass(frozen=True)
class Calculator:
    title: str
    options: Mapping[str, Option]


class Row(Protocol):
    """A row of a table, as a spreadsheet saved it."""

    line: int

    def text(self, column: str) -> str: ...

    def integer(self, column: str) -> int: ...

    def number(self, column: str) -> Decimal: ...

    def numbers(self, column: str) -> list[Decimal]: ...

    def error(self, message: str) -> Exception:
        """Returns an error for the rule to raise, which names the file and the line."""


@dataclass(frozen=True)
class Sheet:
    """A table that `[[contracts.rules]]` names by its path."""

    columns: Sequence[str]
    read: Callable[[Iterator[Row]], Any]


@dataclass(frozen=True)
class RowFault:
    """A fault in one row of a table of bets. Amounts are in the currency's smallest coin."""

    kind: str
    message: str
    paid: Fraction
    due: Fraction | None = None
