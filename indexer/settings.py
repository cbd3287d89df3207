"""A `[chains.NAME]` table of the configuration."""

import re
from functools import partial
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from indexer.secrets import hide, hide_url
from verifier.settings import BlockNumber, Table


def _one_or_more(value: object) -> object:
    return [value] if isinstance(value, str | dict) else value


def _as_table(value: object) -> object:
    return {"url": _url("http", value)} if isinstance(value, str) else value


def _url(scheme: str, url: str) -> str:
    hide_url(url)
    host_and_port = r"([\w.-]+|\[[\da-f:]+\])(:(\d{1,4}|[1-5]\d{4}|6[0-5]\d{3}))?"
    if not re.fullmatch(rf"(?i){scheme}s?://([^/@\s]*@)?{host_and_port}([/?#]\S*)?", url):
        raise ValueError(f"it should be a URL that begins with {scheme}:// or {scheme}s://")
    return url


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        for part in (value, *value.split()[-1:]):  # "Bearer KEY" may come back as the key alone.
            hide(part)
        if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not re.fullmatch(r"[ -~]+", value.strip()):
            raise ValueError("each should have a name of letters, digits and hyphens, and a value of one plain line")
    return {name.lower(): value.strip() for name, value in headers.items()}


HttpUrl = Annotated[str, AfterValidator(partial(_url, "http"))]
WsUrl = Annotated[str, AfterValidator(partial(_url, "ws"))]
Seconds = Annotated[float, Field(gt=0, le=10**10)]


def socket_url(url: str) -> str:
    """Returns where a provider usually has the WebSocket that goes with an HTTP URL."""
    return "ws" + re.sub(r"(\.infura\.io)/v3/", r"\1/ws/v3/", url[4:])


class Rpc(Table):
    url: HttpUrl
    headers: Annotated[dict[str, str], AfterValidator(_headers)] = {}


class ChainSettings(Table):
    chain_id: int = Field(gt=0, lt=2**63)
    rpc: Annotated[
        list[Annotated[Rpc, BeforeValidator(_as_table)]], BeforeValidator(_one_or_more), Field(repr=False)
    ] = []
    ws: WsUrl | None = Field(None, repr=False)
    requests_per_day: int | None = Field(None, ge=100, le=10**10)
    poll_seconds: Seconds = 0.5
    max_lag_seconds: Seconds = 120
    timeout_seconds: Seconds = 10
    stuck_after_seconds: int = Field(3600, gt=0, le=10**10)
    max_requests_per_second: float | None = Field(None, gt=0)
    end_block: BlockNumber | None = None
    finality_depth: BlockNumber = 128
    block_seconds: int | None = Field(None, gt=0)
    native_symbol: str = "ETH"

    @field_validator("ws", mode="before")
    @classmethod
    def _of_first_rpc(cls, value: object, info: ValidationInfo) -> object:
        """Turns `ws = true` into the WebSocket that goes with the first `rpc`, and `ws = false` into none."""
        if not isinstance(value, bool):
            return value
        rpc = info.data.get("rpc")
        return socket_url(rpc[0].url) if value and rpc else None
