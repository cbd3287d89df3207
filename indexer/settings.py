"""A `[chains.NAME]` table of the configuration."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from indexer.secrets import hide_url
from verifier.settings import BlockNumber, Table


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
Seconds = Annotated[float, Field(gt=0, le=10**10)]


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
