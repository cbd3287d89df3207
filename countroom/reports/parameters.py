"""How a report declares what it can be asked. Its command's options, its route's query and its page's form follow.

A report's question is a dataclass. Each field is annotated with a `Parameter`, but for one named `period`, whose
annotation lists the parameters that make up a `Period`. This module is quick to import, since `--help` needs it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, TypeVar, get_args

from countroom.reports.period import Period, parse_period
from verifier.evm.logs import MAX_BLOCK

Q = TypeVar("Q")
MAX_ID = 2**63 - 1


@dataclass(frozen=True)
class Parameter:
    help: str
    metavar: str | None = None
    bounds: tuple[int, int] | None = None
    """A number must be within these, inclusive."""
    name: str = ""
    """This is the name in a query. It, `type` and `default` are taken from the field, if there is one."""
    type: Any = str | None
    default: Any = None

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    @property
    def keyword(self) -> str:
        """Returns the name with an underscore after it, since Python reserves names such as `from`."""
        return f"{self.name}_"


_ENDS = (
    Parameter("First day, or an ISO time. UTC.", "DATE", name="from"),
    Parameter("Last day, or the ISO time to stop before.", "DATE", name="to"),
    Parameter("First block.", "N", (0, MAX_BLOCK - 1), "from_block", int | None),
    Parameter("Last block.", "N", (0, MAX_BLOCK - 1), "to_block", int | None),
)
_OF_SUMS = (
    Parameter("Also cover blocks that are not yet final.", name="include_unfinalized", type=bool, default=False),
    Parameter("Accept a period that ends beyond the data.", name="partial", type=bool, default=False),
)

ListedPeriod = Annotated[Period, *_ENDS]
SummedPeriod = Annotated[Period, *_ENDS, *_OF_SUMS]
"""A sum covers only final blocks, and refuses a period that it cannot cover, unless it is told otherwise."""
Chain = Annotated[str | None, Parameter("Only this chain.", "NAME")]
Game = Annotated[str | None, Parameter("A contract kind, such as yolo.flipper.", "KIND")]
Player = Annotated[str | None, Parameter("Only this player.", "ADDRESS")]
Contract = Annotated[str | None, Parameter("Only this contract.", "ADDRESS")]
Incident = Annotated[int | None, Parameter("Only those of this incident.", "ID", (1, MAX_ID))]


def parameters_of(question: type[Any]) -> Iterator[Parameter]:
    for field in fields(question):
        kind, *declared = get_args(field.type)
        if field.name == "period":
            yield from declared
        else:
            yield replace(declared[0], name=field.name, type=kind, default=field.default)


def ask(question: type[Q], given: Mapping[str, Any]) -> Q:
    """Builds a question from values by their parameter's keyword. Raises InputError for a senseless period."""
    values = {each.name: given.get(each.keyword, each.default) for each in parameters_of(question)}
    if "from" in values:
        values["period"] = parse_period(*[values.pop(each.name) for each in _ENDS + _OF_SUMS if each.name in values])
    return question(**values)
