"""Why a node said no. Error codes mean different things at different providers, so this goes by the wording."""

import re
from enum import Enum, auto

MAX_WAIT_SECONDS = 300


class Cause(Enum):
    RATE_LIMIT = auto()
    TOO_MANY_BLOCKS = auto()
    TOO_MANY_LOGS = auto()
    NO_HISTORY = auto()
    REVERTED = auto()
    UNSUPPORTED = auto()
    UNKNOWN_BLOCK = auto()
    NO_BLOCK = auto()
    """The chain has made no block at that height."""
    OTHER = auto()
    """The node answered, with an error that we do not know or a reply that makes no sense."""
    TIMEOUT = auto()
    UNREACHABLE = auto()
    DROPPED = auto()
    """The node took the connection, and closed it with no reply."""
    OVERLOADED = auto()


PUSHING_BACK = (Cause.RATE_LIMIT, Cause.OVERLOADED, Cause.TIMEOUT, Cause.DROPPED)
_WORDING = {
    Cause.REVERTED: r"revert|invalid opcode|invalid jump|out of gas",  # First: the rest may be the contract's words.
    Cause.RATE_LIMIT: r"rate.?limit|request rate|too many requests|request count|request limit|requests? per|rps limit|"
    r"per second|compute units|throughput|quota|credits|capacity limit|payment required",
    Cause.TOO_MANY_LOGS: r"more than [\d,]+ (results|logs)|response (size|is too|too)|too many (results|logs)|"
    r"max(imum)? results|exceeds? (the )?limit of [\d,]+ (results|logs)|query timeout",
    Cause.NO_HISTORY: r"archive|missing trie node|prun(ed|ing)|historical state|state (at block \S+ )?(is )?"
    r"(not |un)available|history (is|has been)|blockoutofrange|no state|old data not available",
    Cause.NO_BLOCK: r"null round",
    Cause.UNKNOWN_BLOCK: r"unknown block|(header|block)( \S+)? not found|beyond (the )?(current )?head|"
    r"unfinalized data|after last accepted block|is not executed",
    Cause.OTHER: r"invalid block range",  # From geth, this can be a replica that lags. It names no limit.
    Cause.TOO_MANY_BLOCKS: r"range|[\d,]+k? blocks|too many blocks",
    Cause.UNSUPPORTED: r"method.*(not found|not exist|not available|not allowed)|not supported|unsupported|"
    r"not implemented|unimplemented|no such method|unknown method|invalid (param|argument|block)",
}
_BY_STATUS = {402: Cause.RATE_LIMIT, 403: Cause.NO_HISTORY, 413: Cause.TOO_MANY_LOGS, 429: Cause.RATE_LIMIT}
_SPENT = r"^http 402|daily|monthly"
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60}


class RefusalError(Exception):
    def __init__(self, cause: Cause, message: str, wait_seconds: float | None = None) -> None:
        super().__init__(message)
        self.cause = cause
        self.wait_seconds = wait_seconds

    @property
    def is_allowance_spent(self) -> bool:
        """Says whether this is a rate limit that lasts for hours, such as a daily quota."""
        return self.cause is Cause.RATE_LIMIT and bool(re.search(_SPENT, str(self).lower()))

    def suggested_span(self) -> int | None:
        """Returns the number of blocks that the message says would work, if it names one."""
        number = r"(0x[0-9a-f]+|\d+)"
        text = re.sub(r"^http \d+", "", str(self).lower())  # Or "HTTP 400 ranges over..." would name a limit.
        text = re.sub(r"\b(\d+)k\b", r"\g<1>000", text)
        bounds = re.search(rf"\[{number},\s*{number}\]", text) or re.search(rf"range {number}\s*-\s*{number}", text)
        if bounds:
            first, last = (int(bound, 16 if bound.startswith("0x") else 10) for bound in bounds.groups())
            return last - first + 1
        limits = re.findall(r"(\d[\d,]*) (?:block|range)|(?:range|limit|filter|max\w*)\D{0,12}(\d[\d,]*)", text)
        if limits and self.cause is Cause.TOO_MANY_BLOCKS:
            return min(int("".join(limit).replace(",", "")) for limit in limits)  # It may name the range refused, too.
        return None


def classify(status: int, message: str, retry_after: str = "") -> RefusalError:
    text = message.lower()
    by_status = _BY_STATUS.get(status, Cause.OVERLOADED if status >= 500 else Cause.OTHER)
    cause = next((cause for cause, wording in _WORDING.items() if re.search(wording, text)), by_status)
    wait = None
    if retry_after.isdecimal():
        wait = float(retry_after)
    elif stated := re.search(r"(?:retry|try again) (?:in|after) ((?:[\d.]+ ?[a-z]+ ?)+)", text):
        parts = re.findall(r"(\d+(?:\.\d+)?) ?(ms|s|m)", stated[1].replace("milli", "ms"))
        wait = sum(float(amount) * _SECONDS_IN[unit] for amount, unit in parts)
    described = message if status == 200 else f"HTTP {status} {message}".strip()
    return RefusalError(cause, described, wait and min(wait, MAX_WAIT_SECONDS))
