"""What to follow: the `[chains.*]` and `[[contracts]]` tables of the configuration."""

import re
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

from indexer.addresses import parse_address, to_hex
from indexer.errors import InputError
from indexer.secrets import hide_url


def _address(value: object) -> bytes:
    if isinstance(value, bytes):
        return value
    if not isinstance(value, str):
        raise ValueError('put the address in quotes, as in "0x96648d17c273A932197aCF2232653Bed7D69EC6f"')
    try:
        return parse_address(value)
    except InputError as error:
        raise ValueError(str(error)) from None


def _one_or_more(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _http_url(url: str) -> str:
    hide_url(url)
    if not re.fullmatch(
        r"(?i)https?://([^/@\s]*@)?([\w.-]+|\[[\da-f:]+\])(:(\d{1,4}|[1-5]\d{4}|6[0-5]\d{3}))?([/?#]\S*)?", url
    ):
        raise ValueError("it should be a URL that begins with http:// or https://")
    return url


HttpUrl = Annotated[str, AfterValidator(_http_url)]
Address = Annotated[bytes, BeforeValidator(_address), PlainSerializer(to_hex)]
BlockNumber = Annotated[int, Field(ge=0, lt=2**62)]
Seconds = Annotated[float, Field(gt=0, le=10**10)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, defer_build=True)


class ChainSettings(Table):
    chain_id: int = Field(gt=0, lt=2**63)
    rpc: Annotated[list[HttpUrl], BeforeValidator(_one_or_more), Field(repr=False)] = []
    poll_seconds: Seconds = 0.5
    max_lag_seconds: Seconds = 120
    timeout_seconds: Seconds = 10
    stuck_after_seconds: int = Field(3600, gt=0, le=10**10)
    max_requests_per_second: float | None = Field(None, gt=0)
    end_block: BlockNumber | None = None
    finality_depth: BlockNumber = 128
    block_seconds: int | None = Field(None, gt=0)
    native_symbol: str = "ETH"


class ContractSettings(Table):
    """Which of the optional keys apply depends on the kind: see each protocol's `OPTIONS`."""

    chain: str
    kind: str
    address: Address
    start_block: BlockNumber
    name: str | None = None
    check_transfers: bool = False
    fee_recipient: Address | None = None
    rules: list[dict[str, Any]] = []
    abi: list[dict[str, Any]] | None = None
    events: dict[str, str] = {}
    fields: dict[str, str] = {}
    currency: Address | None = None
    games: list[Address] | None = None
    complete: bool = False


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The sentence that follows a complaint about an unknown name."""
    choices = list(choices)
    if close := get_close_matches(word, choices, n=1):
        return f'Did you mean "{close[0]}"?'
    return f"Choose from: {', '.join(choices)}." if choices else "There is none to choose from."


def require_choice(what: str, word: str, choices: Collection[str]) -> str:
    if word not in choices:
        raise InputError(f"There is no {what} {word[:40]!r}. {suggestion(word[:40], choices)}")
    return word
