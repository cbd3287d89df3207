"""A `[[contracts]]` table of the configuration."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

from verifier.errors import InputError
from verifier.evm.addresses import parse_address, to_hex


def _address(value: object) -> bytes:
    if isinstance(value, bytes):
        return value
    if not isinstance(value, str):
        raise ValueError('put the address in quotes, as in "0x96648d17c273A932197aCF2232653Bed7D69EC6f"')
    try:
        return parse_address(value)
    except InputError as error:
        raise ValueError(str(error)) from None


Address = Annotated[bytes, BeforeValidator(_address), PlainSerializer(to_hex)]
Addresses = Annotated[
    list[Address],
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
    PlainSerializer(lambda value: to_hex(value[0]) if len(value) == 1 else list(map(to_hex, value))),
]
"""One, or a list."""
BlockNumber = Annotated[int, Field(ge=0, lt=2**62)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, defer_build=True)


class ContractSettings(Table):
    """Which of the optional keys apply depends on the kind: see its rule's `options`."""

    chain: str
    kind: str
    address: Address
    start_block: BlockNumber
    name: str | None = None
    check_transfers: bool = True
    coordinator: Addresses = []
    fee_recipient: Address | None = None
    max_randomness_fee: Annotated[int, Field(ge=0)] | None = None
    links: dict[str, Address] = {}
    rules: list[dict[str, Any]] = []
    abi: list[dict[str, Any] | str] | None = None
    events: dict[str, str] = {}
    fields: dict[str, str] = {}
    currency: Address | None = None
    currencies: list[Address] = []
    games: list[Address] | None = None
    complete: bool = False
