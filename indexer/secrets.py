"""Keeps secrets out of text that others wrote, such as a node's error that repeats the key in its URL."""

import re
from urllib.parse import unquote

_MIN_LENGTH = 6
"""Shorter parts of a URL are words like "v2" and "rpc"."""
_WORDS = re.compile(r"[a-z]{1,12}\d{0,2}([-_]([a-z]{1,12}|\d{1,2}))?")
"""Such as "polygon", "eth-mainnet" and "bsc-dataseed1"."""
_secrets: set[str] = set()
_names: set[str] = set()


def hide(secret: str) -> None:
    if len(secret) >= _MIN_LENGTH:
        _secrets.add(secret)


def hide_url(url: str) -> None:
    """Hides the path, the query, the credentials, and any part of the host's name that could be a key."""
    credentials, host, rest = re.findall(r"^(?:[^/]*//)?(?:([^/]*)@)?([^/?#]*)(.*)", url, re.DOTALL)[0]
    hide(rest)
    in_host = [label for label in host.split(".")[:-2] if not _WORDS.fullmatch(label.lower())]
    in_path = [part for part in re.split(r"[/?&#:=]", rest) if len(part) >= _MIN_LENGTH]
    # Beside something that looks like a key, a word is the name of a chain or a parameter.
    in_path = [part for part in in_path if not _WORDS.fullmatch(part)] or in_path
    for part in (*credentials.split(":"), *in_host, *map(str.lower, in_host), *in_path):
        hide(part)
        hide(unquote(part))


def note_name(name: str) -> None:
    """For a word that the user means to see, such as a chain's name, even if a URL has it too."""
    _names.add(name)


def known() -> list[str]:
    """Longest first, since one may hold another."""
    return sorted(_secrets - _names, key=len, reverse=True)


def scrub(text: str) -> str:
    for secret in known():
        text = text.replace(secret, "***")
    return text
